"""A formula and a table in; a model, and an encoding for new rows, out."""

from poolwise.formula.build import Built, BuiltResponse, build_model
from poolwise.formula.encoding.encoded import Encoded, EncodedGroup
from poolwise.formula.encoding.encoding import Encoding, InputColumn
from poolwise.formula.encoding.report import Report
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.syntax.mentions import columns_named

__all__ = [
    "Built",
    "BuiltResponse",
    "Encoded",
    "EncodedGroup",
    "Encoding",
    "InputColumn",
    "Report",
    "ResponseLabels",
    "build_model",
    "columns_named",
]
