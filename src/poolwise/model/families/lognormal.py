"""log y ~ normal(eta, sigma), so that exp(eta) is the median."""

import numpy as np

from poolwise.jit.compile import callback
from poolwise.jit.vectormath import log
from poolwise.model.families.gaussian import draw_normal, score_normal, squared_scale
from poolwise.model.families.shared import LEAST_POSITIVE, log_scale_constant, positive_rules
from poolwise.model.family import SCORE, SIGMA, Family, Values
from poolwise.model.links import LOG
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    y = rows.y[first:]
    for i in range(eta.size):
        out[SCORE, i] = log(y[i]) - eta[i]
    score_normal(rows, first, eta.size, parameters, out)


def _mean(eta: Floats, own: Values, rows: Observations) -> Floats:
    return LOG.inverse(eta + 0.5 * squared_scale(eta, own, rows))


def _variance(eta: Floats, own: Values, rows: Observations) -> Floats:
    spread = squared_scale(eta, own, rows)
    return LOG.inverse(2 * (eta + spread)) * -np.expm1(-spread)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
    return np.maximum(LOG.inverse(draw_normal(rng, eta, own, rows)), LEAST_POSITIVE)


FAMILIES = (
    Family(
        name="lognormal",
        link=LOG,
        kernel=_kernel,
        constant=log_scale_constant,
        mean=_mean,
        variance=_variance,
        draw=_draw,
        start=lambda rows: np.log(rows.y),
        rules=positive_rules,
        additions=frozenset({"cens"}),
        parameters=(SIGMA,),
        is_normal=True,
        ratio="median ratio",
    ),
)
