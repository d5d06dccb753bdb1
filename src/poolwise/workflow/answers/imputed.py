"""What a fit makes of the gaps and errors in a predictor."""

from dataclasses import replace

import numpy as np

from poolwise.formula.evaluation.reading import doubt_source
from poolwise.model import names
from poolwise.model.names import MU
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import Request
from poolwise.runtime.errors import InputError, listing, one_of
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.results import check_fit, check_single, convergence_caveat


def imputed(
    fit: Fit,
    predictor: str | None = None,
    *,
    level: float = 0.95,
    interval: str = "central",
    rope: Rope = None,
) -> Answer:
    """The true value of a mi() predictor in each fitted row that lacks it, or has it with error.

    It is given all the data, that row's response included. Rows keep the labels of their index.
    """
    owners = {
        x: own for own in check_fit(fit).regressions.values() for x in own.encoding.plan.imputed
    }
    if not owners:
        raise InputError("This needs a formula with mi(): y ~ mi(x); x | mi() ~ z.")
    if predictor is None and len(owners) > 1:
        raise InputError(f"This fit imputes {listing(owners)}. Say which.")
    name = one_of(
        "imputed predictor", next(iter(owners)) if predictor is None else predictor, owners
    )
    regression, posterior = owners[name], check_single(fit).posterior
    noises = {own.factor: own for own in posterior.standard}
    if names.noise(name) not in noises:
        raise InputError(f"Every fitted row has its {name}, so none was imputed.")
    places = np.array(noises[names.noise(name)].levels, np.intp)
    rows, model = fit.own_rows().iloc[places], regression.encoding.plan.imputed[name]
    paired = replace(posterior, values=posterior.values[:, :: posterior.stride], stride=1)
    asked = f"mi({doubt_source(model).node.operands[0].text})"
    request = Request(seed=fit.seed, outcomes=False, withhold=False, parameter=asked)
    predictive = regression.predictive(paired, rows, request)
    linear = predictive.linear(slice(None))
    for own in noises.values():  # a row in which another predictor is exact never reads its noise
        at = np.searchsorted(np.array(own.levels, np.intp), places).clip(max=len(own.levels) - 1)
        linear[own.factor] = own.values[:, :, 0, at].reshape(-1, places.size)
    return Answer(
        quantity=f"true {name}",
        axes={"row": rows.index.tolist()},
        computed=predictive.shaped(linear, slice(None))[MU],
        averaged_over=f"Each is given its own model and the row's {regression.response}.",
        level=level,
        interval=interval,
        rope=rope,
        remarks=tuple(convergence_caveat(fit)),
    )
