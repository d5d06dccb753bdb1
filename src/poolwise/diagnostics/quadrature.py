"""Many integrals along a line at once, by the trapezoid rule on grids that find their own range."""

from collections.abc import Callable

import numpy as np

from poolwise.runtime.arrays import Floats, Ints

_INTERVALS = (40, 40, 40, 80, 80, 160, 160, 320, 320, 640, 1280, 2560)  # in each pass
_NEGLIGIBLE = 14.0  # below the peak of the log integrand
_LEAST_NODES = 8  # within that of the peak
_TOLERANCE = 0.002  # of the rule on every third node, which errs far more than the full one
_NODES_AT_ONCE = 1 << 14


def log_integrals(log_integrand: Callable[[Ints, Floats], Floats], reach: Floats) -> Floats:
    """The log of each integral, or NaN where no grid was good enough.

    `log_integrand(which, nodes)` takes and gives (node, integral). The first grid spans `reach` on
    both sides of zero. It then widens where it cuts the mass off, and closes in where it is coarse.
    """
    found, low, high = np.full(reach.size, np.nan), -reach, reach.copy()
    for intervals in _INTERVALS:
        left, size = np.flatnonzero(np.isnan(found)), _NODES_AT_ONCE // intervals
        for some in (left[first : first + size] for first in range(0, left.size, size)):
            nodes = np.linspace(low[some], high[some], intervals + 1)
            with np.errstate(all="ignore"):
                found[some], low[some], high[some] = _trapezoid(nodes, log_integrand(some, nodes))
    return found


def _trapezoid(nodes: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """The log integrals that have settled, and the range to try next."""
    values = np.fmax(values, -np.inf)
    peak, step, width = values.max(axis=0), nodes[1] - nodes[0], nodes[-1] - nodes[0]
    heights, live = np.exp(values - peak), values >= peak - _NEGLIGIBLE
    total = heights.sum(axis=0)
    thirds = np.array([heights[first::3].sum(axis=0) for first in range(3)])
    is_fine = np.ptp(thirds, axis=0) < _TOLERANCE * total
    settled = is_fine & (live.sum(axis=0) >= _LEAST_NODES) & ~live[0] & ~live[-1]
    low = np.where(live[0], nodes[0] - width, nodes[0] + step * (live.argmax(axis=0) - 1))
    high = np.where(live[-1], nodes[-1] + width, nodes[-1] - step * (live[::-1].argmax(axis=0) - 1))
    return np.where(settled, peak + np.log(total * step), np.nan), low, high
