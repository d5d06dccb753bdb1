"""A response with unordered categories, as one binary response for each of them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np

from poolwise.posterior.prediction.predictive import Predictive
from poolwise.runtime.arrays import Floats
from poolwise.workflow.checks.replicates import Replicator, lane_count


@dataclass(kw_only=True, eq=False)
class _InCategory(Predictive):
    shared: Callable[[int, int], tuple[Floats, Floats]]  # a span's probabilities and outcomes
    place: int

    def mean(self, span: slice) -> Floats:
        return self.shared(span.start, span.stop)[0][..., self.place]

    def outcome(self, span: slice) -> Floats:
        return np.asarray(self.shared(span.start, span.stop)[1] == self.place + 1, np.float64)


def by_category(source: Replicator) -> dict[str, Replicator]:
    """All of them simulate the same outcomes."""
    whole = source.rows
    given = {own.name: getattr(whole, own.name) for own in fields(Predictive)}

    @lru_cache(lane_count(len(whole.categories)))
    def shared(start: int, stop: int) -> tuple[Floats, Floats]:
        return whole.probabilities(slice(start, stop)), whole.outcome(slice(start, stop))

    return {
        name: replace(
            source,
            rows=_InCategory(**given, shared=shared, place=place),
            observed=1.0 * (source.observed == place + 1),
            kept=source.kept.copy(),
        )
        for place, name in enumerate(whole.categories)
    }
