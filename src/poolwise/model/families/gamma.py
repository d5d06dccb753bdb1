"""y ~ gamma with mean exp(eta) and variance mean^2 / shape."""

import numpy as np

from poolwise.jit.compile import callback
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import expm1, log
from poolwise.model.families.censoring import censor, rows_to_search
from poolwise.model.families.shared import LEAST_POSITIVE, SHAPE, log_scale_constant, positive_rules
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family, Values
from poolwise.model.links import FOR_AMOUNTS, INVERSE_SQUARE, LOG
from poolwise.model.observations import Observations
from poolwise.model.special import log_gamma_rest
from poolwise.model.tails import gamma_tail_ratio
from poolwise.runtime.arrays import Floats


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """With d = log y - eta, log y has log density shape (d + 1 - e^d) - log_gamma_rest(shape).

    The weight is halfway between observed and expected curvature, which bounds a Newton step.
    """
    y, censoring = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        out[DENSITY, i] = log(y[i]) - eta[i]
    for i in range(eta.size):
        shape, growth = in_row(parameters, 0, i), expm1(out[DENSITY, i])
        out[DENSITY, i] = shape * (out[DENSITY, i] - growth) - log_gamma_rest(shape)
        out[SCORE, i] = shape * growth
        out[WEIGHT, i] = shape * (1 + 0.5 * growth)
    for i in range(rows_to_search(censoring, eta.size)):
        if censoring[i]:
            tail, ratio = gamma_tail_ratio(in_row(parameters, 0, i), log(y[i]) - eta[i])
            censor(out, i, censoring[i], tail, ratio)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    return np.maximum(rng.gamma(own["shape"], LOG.inverse(eta) / own["shape"]), LEAST_POSITIVE)


FAMILIES = (
    Family(
        name="gamma",
        link=LOG,
        kernel=_kernel,
        constant=log_scale_constant,
        mean=lambda eta, own, rows: LOG.inverse(eta),
        variance=lambda eta, own, rows: LOG.inverse(2 * eta) / own["shape"],
        draw=_draw,
        start=lambda rows: np.log(rows.y),
        rules=positive_rules,
        parameters=(SHAPE,),
        additions=frozenset({"cens"}),
        links=(*FOR_AMOUNTS, INVERSE_SQUARE),
        ratio="mean ratio",
    ),
)
