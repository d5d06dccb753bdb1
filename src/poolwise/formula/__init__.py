"""A formula and a table in; a model, and an encoding for new rows, out."""

from poolwise.formula.build import Built, build_model
from poolwise.formula.encoding import Encoded, EncodedGroup, Encoding, Predictor
from poolwise.formula.plan import columns_named
from poolwise.formula.report import Report
from poolwise.formula.response import Response

__all__ = [
    "Built",
    "Encoded",
    "EncodedGroup",
    "Encoding",
    "Predictor",
    "Report",
    "Response",
    "build_model",
    "columns_named",
]
