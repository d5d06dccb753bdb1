"""How the surrogate should lean with the hypers.

More extra zeros, say, call for a higher intercept, and a larger sd of log rates for a lower one.
If the surrogate knows, coefficients move along with such a hyper, where they would hold it back.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from poolwise.mcmc.kernels.state import Tilt
from poolwise.mcmc.planning.data import Data
from poolwise.model.family import SCORE, WEIGHT
from poolwise.runtime.arrays import Floats

_NUDGE = 0.01

# A hyper, and how each row's mean score changes with its logarithm.
Change = tuple[int, Floats]


def find_tilts(data: Data, eta: Floats, hypers: Floats) -> list[Tilt]:
    """Around these values of eta and the hypers."""
    if not hypers.size:
        return []
    at = data.likelihood(eta, hypers)
    changes = chain(_family(data, eta, hypers, at[SCORE]), _sds(data, eta, hypers, at[WEIGHT]))
    tilts = (Tilt(hyper, hypers[hyper], data.gradient(change)) for hyper, change in changes)
    return [tilt for tilt in tilts if np.isfinite(tilt.slopes).all()]


def _family(data: Data, eta: Floats, hypers: Floats, score: Floats) -> Iterator[Change]:
    for hyper in (*data.layout.gap_hypers, *data.layout.own_hypers):
        lower = np.where(np.arange(hypers.size) == hyper, hypers * np.exp(-_NUDGE), hypers)
        yield hyper, (score - data.likelihood(eta, lower)[SCORE]) / _NUDGE


def _sds(data: Data, eta: Floats, hypers: Floats, weight: Floats) -> Iterator[Change]:
    """A variance v of eta adds v / 2 third derivatives to the mean score."""
    if data.layout.model.family.has_sigma:  # then the likelihood is about symmetric
        return
    third = (data.likelihood(eta - _NUDGE, hypers)[WEIGHT] - weight) / _NUDGE
    for bundle in data.layout.bundles:
        for hyper, effect in zip(bundle.hypers, data.effects[bundle.first], strict=False):
            sd, squares = hypers[hyper], effect.values**2 if effect.values.size else 1.0
            information = np.bincount(effect.codes, weight * squares)
            rise = (sd / (1 + information * sd**2)) ** 2  # half of dv / dlog sd, for each level
            yield hyper, third * squares * rise[effect.codes]
