"""Several normal responses, as strata whose scales are the entries of the residuals' precision.

Rows that have the same responses share a precision matrix, and each of its entries multiplies one
sum of squares or of products. So no sweep reads the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from poolwise.model.model import Model
from poolwise.model.response import Response
from poolwise.runtime.arrays import Bools, Floats

_MOST_STRATA = 60  # each has a Gram matrix


class Entry(NamedTuple):
    """Of one pattern's precision matrix."""

    pattern: int
    first: int  # response
    second: int


@dataclass(frozen=True)
class Joint:
    """In the model's order of rows. Independent responses each have a pattern of their own."""

    predictors: list[int]  # each response's
    present: Bools  # (pattern, response)
    weights: Floats  # (pattern, row)
    entries: list[Entry]  # one for each stratum; the first is on a diagonal, and so positive

    def rows(self, stratum: int) -> Floats:
        """The weights of the squares that a stratum holds. Products are none."""
        own = self.entries[stratum]
        return np.asarray(self.weights[own.pattern] * (own.first == own.second))

    def pattern(self, stratum: int) -> Floats:
        """A stratum's weights, (predictor, predictor, row)."""
        own, size = self.entries[stratum], len(self.predictors)
        j, k = self.predictors[own.first], self.predictors[own.second]
        found = np.zeros((size, size, self.weights.shape[1]))
        found[j, k] = found[k, j] = self.weights[own.pattern]
        return found


def _is_plain(response: Response) -> bool:
    has_extras = response.shaping or response.moments is not None or response.is_imputed
    is_exact = not (response.rows.censoring.any() or response.rows.se.any() or has_extras)
    has_one_sigma = len(response.sigmas) == len(response.predictors) == 1
    return response.family.is_normal and is_exact and has_one_sigma


def _entries(present: Bools) -> Iterator[Entry]:
    for pattern, has in enumerate(present):
        own = np.flatnonzero(has).tolist()
        yield from (Entry(pattern, j, j) for j in own)
        yield from (Entry(pattern, j, k) for j, k in combinations(own, 2))


def find_joint(model: Model) -> Joint | None:
    """None unless all responses are plain normals, and all or none are correlated."""
    size = len(model.responses)
    if size < 2 or size != len(model.predictors) or len(model.correlated) not in (0, size):
        return None
    if not all(map(_is_plain, model.responses)):
        return None
    present = np.eye(size, dtype=np.bool_)
    weights = np.array([x.rows.weights for x in model.responses])
    if model.correlated:
        if not np.isin(weights, (0, 1)).all():
            return None
        present, patterns = np.unique(weights.T > 0, axis=0, return_inverse=True)
        if len(present) > _MOST_STRATA:
            return None
        weights = 1.0 * (patterns == np.arange(len(present))[:, None])
    entries = list(_entries(present))
    predictors = [own.predictor for own in model.responses]
    return Joint(predictors, present, weights, entries) if len(entries) <= _MOST_STRATA else None
