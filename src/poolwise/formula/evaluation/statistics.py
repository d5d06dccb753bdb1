"""Summaries of values that each occur some number of times, equal to those of the full list."""

from collections.abc import Callable

import numpy as np

from poolwise.runtime.arrays import Floats

Statistic = Callable[[Floats, Floats], float]  # of values, and of their positive frequencies


def mean(values: Floats, frequencies: Floats) -> float:
    """Exact for a constant."""
    return float(np.clip(np.average(values, weights=frequencies), values.min(), values.max()))


def median(values: Floats, frequencies: Floats) -> float:
    """The middle value, or halfway between the two."""
    if frequencies.min() == frequencies.max():
        return float(np.median(values))
    order = np.argsort(values)
    shares = np.cumsum(frequencies[order]) / frequencies.sum()
    return float(values[order[np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())


def quantiles(values: Floats, frequencies: Floats, shares: Floats) -> Floats:
    """R's usual ones. Frequencies with a mean below one are scaled up to it."""
    order = np.argsort(values)
    ends = np.cumsum(frequencies[order]) / min(frequencies.mean(), 1)
    whole, part = np.divmod(shares * (ends[-1] - 1), 1)
    places = np.searchsorted(ends, [whole + 0.5, whole + 1.5]).clip(max=values.size - 1)
    below, above = values[order[places]]
    return np.asarray(below + part * (above - below))


def root_mean_square(values: Floats, frequencies: Floats) -> float:
    """With n - 1 as the divisor, as R's scale has it, unless there are not even two rows."""
    total = frequencies.sum()
    return float(np.sqrt(frequencies @ values**2 / (total - 1 if total >= 2 else total)))


def sd(values: Floats, frequencies: Floats) -> float:
    """The standard deviation."""
    return root_mean_square(values - mean(values, frequencies), frequencies)


STATISTICS: dict[str, Statistic] = {
    "mean": mean,
    "median": median,
    "sd": sd,
    "min": lambda values, _: float(values.min()),
    "max": lambda values, _: float(values.max()),
}
