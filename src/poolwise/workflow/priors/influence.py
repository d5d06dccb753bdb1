"""Which estimates the priors decide, cheaply enough to ask of every fit.

Across the posterior's central 68%, a prior's log density has a slope, which is how many posterior
sds it moves the estimate, and a curvature, which is its share of the estimate's precision. Both
pass to other parameters through their correlation, as they would if all were normal.
"""

from collections.abc import Mapping

import numpy as np

from poolwise.model.draws import Draws
from poolwise.model.frames import Assigned
from poolwise.model.parameters import Role
from poolwise.runtime.arrays import Floats

_DECISIVE = 0.6  # a prior alone gives 1, and one that is cut off by separation about 0.75
_SLIGHT = 0.02
_NOISE = 0.15  # in a correlation


def decided_by_priors(
    priors: Mapping[str, Assigned], quantities: Mapping[str, Floats], draws: Draws
) -> list[str]:
    """The reported parameters that owe much of their size, or their precision, to the priors."""
    if not quantities:
        return []
    with np.errstate(all="ignore"):
        values = np.array(list(quantities.values()))
        points = np.sort(values)[:, (np.array([0.16, 0.5, 0.84]) * values.shape[1]).astype(int)]
        densities = [priors[name].prior.density() for name in quantities]
        low, middle, high = np.transpose(
            [own.at_few(three) for own, three in zip(densities, points.tolist(), strict=True)]
        )
        shifts, shares = (high - low) / 2, 2 * middle - low - high
        felt = np.isfinite(shares) & (np.hypot(shifts, shares) > _SLIGHT)
        if not felt.any():
            return []
        correlations = _unit_rows(draws.rows(priors)) @ _unit_rows(values[felt]).T
        correlations = np.where(np.abs(correlations) > _NOISE, correlations, 0)
        influence = np.hypot(correlations @ shifts[felt], correlations**2 @ shares[felt])
    decided = (name for name, own in zip(priors, influence, strict=True) if own > _DECISIVE)
    return [name for name in decided if draws.parameters[name].role != Role.SHRINKAGE]


def _unit_rows(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.sqrt(np.vecdot(centred, centred))[:, None])
