"""Predictors of fits that came from a simulator."""

from poolwise.abc.predictors.grouped import GroupedPredictor
from poolwise.abc.predictors.plain import PlainPredictor
from poolwise.posterior.storage.loading import KINDS


def register() -> None:
    """Say how saved fits of simulators are read back."""
    for predictor in (GroupedPredictor, PlainPredictor):
        KINDS[predictor.kind] = predictor.from_json
