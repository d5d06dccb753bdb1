"""Default priors give way to clear data.

No scale that is set from the columns alone suits every table: a few rows of a skewed predictor can
ask for a slope of hundreds of logits for each sd. Heavy tails would still pull such an estimate in
by a standard error or two, and would let a separated one run off. So a normal default is doubled
for as long as three quarters of the posterior lie beyond its sd. Under separation the posterior
stays mostly inside the prior, and the doubling soon stops. The Student-t default of a spread has a
tail of its own, so it is widened only once the posterior lies several scales out.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from poolwise.model.assignment import Assigned, restate_joint
from poolwise.model.draws import Draws
from poolwise.model.model import Model
from poolwise.model.priors import Normal, StudentT
from poolwise.runtime.arrays import Floats
from poolwise.workflow.priors.quantities import prior_quantities

_NEAR = 0.75  # of the limit: Monte Carlo error could hide that a prior has passed it
_MOST_ROUNDS = 12
_TAIL = 4  # scales


def may_be_too_narrow(
    model: Model, priors: Mapping[str, Assigned], quantities: Mapping[str, Floats]
) -> bool:
    """Whether a posterior comes near to leaving some default behind."""
    return any(distance > _NEAR for _, distance in _distances(model, priors, quantities))


def widened_for_starts(model: Model, priors: Mapping[str, Assigned]) -> dict[str, Assigned]:
    """Bad values inflate a column's sd, and would put the mode that ignores them out of reach."""
    found = dict(priors)
    for start in model.rival_starts:
        beta = model.least_squares(start)[:, None]
        by_name = zip(model.fixed.names, beta, model.fixed.basis @ beta, strict=True)
        quantities = {
            name: centred if found[name].centred else reported
            for name, centred, reported in by_name
            if name in found
        }
        found |= _doubled(model, found, quantities)
    return restate_joint(model.fixed, found)


def widened(
    model: Model,
    priors: Mapping[str, Assigned],
    trial: Callable[[Mapping[str, Assigned]], Draws],
) -> dict[str, Assigned]:
    """The priors, doubled until a `trial` run under them leaves none behind."""
    found = dict(priors)
    for _ in range(_MOST_ROUNDS):
        wider = _doubled(model, found, prior_quantities(model, found, trial(found)))
        if not wider:
            break
        found |= wider
    return restate_joint(model.fixed, found)


def _doubled(
    model: Model, priors: Mapping[str, Assigned], quantities: Mapping[str, Floats]
) -> dict[str, Assigned]:
    return {
        name: _times(priors[name], 2 ** math.ceil(math.log2(distance)))
        for members, distance in _distances(model, priors, quantities)
        if 1 < distance < math.inf
        for name in members
    }


def _times(own: Assigned, factor: int) -> Assigned:
    if isinstance(own.prior, StudentT):
        return replace(
            own, prior=replace(own.prior, scale=_TAIL * factor * own.prior.scale), widened=True
        )
    assert isinstance(own.prior, Normal)
    prior = replace(own.prior, sd=factor * own.prior.sd)
    return replace(own, prior=prior, widened=True)


def _distances(
    model: Model, priors: Mapping[str, Assigned], quantities: Mapping[str, Floats]
) -> Iterator[tuple[list[str], float]]:
    """Defaults that widen together, and the lower quartile of their distance in prior sds."""
    squares = {}
    for name, values in quantities.items():
        match priors[name]:
            case Assigned(Normal(mean, sd), default=True):
                squares[name] = ((values - mean) / sd) ** 2
            case Assigned(StudentT(scale=scale), default=True):
                squares[name] = (values / (_TAIL * scale)) ** 2
    if thresholds := [name for name in model.threshold_names if name in squares]:
        yield thresholds, max(_lower_quartile(squares.pop(name)) for name in thresholds)
    for places in model.fixed.joint:
        members = [model.fixed.names[place] for place in places]
        if priors[members[0]].joint_sd is not None:  # a mean square is the same under any coding
            yield members, _lower_quartile(np.mean([squares.pop(x) for x in members], axis=0))
    for name, values in squares.items():
        yield [name], _lower_quartile(values)


def _lower_quartile(squares: Floats) -> float:
    return math.sqrt(np.partition(squares, squares.size // 4)[squares.size // 4])
