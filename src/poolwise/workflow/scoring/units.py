"""The single observations that rows stand for, which are what is left out and scored."""

from typing import NamedTuple

import numpy as np

from poolwise.formula import Encoding
from poolwise.model.family import Family
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats, Ints


class Units(NamedTuple):
    """One entry for each outcome in each row: a binomial row has its successes and its failures."""

    rows: Ints  # ascending
    outcomes: Observations  # what is scored, for one observation
    counts: Floats  # how many such observations the row holds
    weights: Floats  # of each in the likelihood; 1 unless the rows' weights have fractions

    @property
    def worth(self) -> Floats:
        """What one observation's score is multiplied by."""
        return self.weights / self.outcomes.weights

    def totals(self, values: Floats, size: int) -> Floats:
        """Sums over the units of each of so many rows."""
        return np.bincount(self.rows, values, size).astype(np.float64)

    def by_row(self, scores: Floats, size: int) -> Floats:
        """The total score of each of so many rows."""
        return self.totals(self.counts * self.worth * scores, size)

    def lessened(self, rows: Observations, place: int, unit: int, weight: float) -> Observations:
        """`rows`, with so much weight of a unit's outcome taken from its row, at `place`."""
        y, trials, weights = rows.y.copy(), rows.trials.copy(), rows.weights.copy()
        if self.outcomes.trials[unit] == trials[place]:
            weights[place] = max(weights[place] - weight, 0)
        else:
            share = weight / weights[place]
            trials[place] -= share
            y[place] = np.clip(y[place] - share * self.outcomes.y[unit], 0, trials[place])
        return rows._replace(y=y, trials=trials, weights=weights)


def counts_in(weights: Floats) -> Floats:
    """How many equal observations each weight stands for.

    Weights are counts if they are whole, or average over 2, which a fit accepts only of counts.
    Any others are survey weights, and each belongs to one observation.
    """
    counts = np.ceil(weights * (1 - 1e-12))
    are_counts = np.allclose(counts, weights, rtol=1e-12, atol=0) or weights.mean() > 2
    return counts if are_counts else np.minimum(counts, 1)


def has_single_trials(encoding: Encoding) -> bool:
    """Whether they are independent. A beta-binomial's are not, nor are those that share a mi()."""
    family, plan = encoding.family, encoding.plan
    if plan.imputed and "trials" in plan.additions:
        return False
    return has_independent_trials(family)


def has_independent_trials(family: Family) -> bool:
    """As far as the family decides."""
    return family.counts_trials and not (family.parameters or family.wrappers)


def is_bounded(rows: Observations) -> bool:
    """Whether any is censored or truncated, which ties its trials together."""
    return bool(rows.censoring.any() or np.isfinite([rows.lower, rows.upper]).any())


def single_units(rows: Observations, *, trials: bool = True) -> Units:
    """Take weights apart, and trials too if asked."""
    each, size = counts_in(rows.weights), rows.y.size
    if trials and (rows.trials != 1).any() and not is_bounded(rows):
        counts = each[:, None] * np.column_stack([rows.y, rows.trials - rows.y])
        places, failed = np.nonzero(counts)
        outcomes = rows.take(places)._replace(
            y=np.where(failed, 0.0, 1.0), trials=np.ones(places.size)
        )
        counts = counts[places, failed]
    else:
        places = np.flatnonzero(each)
        outcomes, counts = rows if places.size == size else rows.take(places), each[places]
    outcomes = outcomes._replace(weights=np.ones(places.size))
    return Units(places, outcomes, counts, rows.weights[places] / each[places])
