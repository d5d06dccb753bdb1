"""A response with unordered categories, as one binary response for each of them."""

from dataclasses import dataclass, fields, replace

import numpy as np

from poolwise.posterior.prediction.predictive import Predictive
from poolwise.runtime.arrays import Floats
from poolwise.workflow.checks.replicates import Replicator


@dataclass(kw_only=True, eq=False)
class _InCategory(Predictive):
    whole: Predictive
    place: int

    def mean(self, span: slice) -> Floats:
        return self.whole.probabilities(span)[..., self.place]

    def outcome(self, span: slice) -> Floats:
        return np.asarray(self.whole.outcome(span) == self.place + 1, np.float64)


def by_category(source: Replicator) -> dict[str, Replicator]:
    """All of them simulate the same outcomes."""
    shared = {own.name: getattr(source.rows, own.name) for own in fields(Predictive)}
    return {
        name: replace(
            source,
            rows=_InCategory(**shared, whole=source.rows, place=place),
            observed=1.0 * (source.observed == place + 1),
            kept=source.kept.copy(),
        )
        for place, name in enumerate(source.rows.categories)
    }
