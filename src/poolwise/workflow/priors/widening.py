"""Default priors give way to the data.

No scale that is set from the columns alone suits every table: a few rows of a skewed predictor can
ask for a slope of hundreds of logits for each sd. Heavy tails would still pull such an estimate in
by a standard error or two, and would let a separated one run off. So defaults are doubled instead,
as often as it takes:

- any that three quarters of the posterior have left behind. That soon stops under separation, where
  the posterior stays mostly inside the prior;
- then, if the data bound every coefficient, any normal one in the formula for a mean that still
  decides its estimate.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from poolwise.model.assignment import restate_joint
from poolwise.model.draws import Draws
from poolwise.model.frames import (
    Assigned,
    Priors,
    across_categories,
    linear_priors,
    prior_quantities,
)
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.priors import Normal, StudentT
from poolwise.model.rivals import Guess
from poolwise.runtime.arrays import Floats

Quantities = Mapping[str, Floats]
# Defaults that widen together, and how many times too narrow they seem.
Measure = Callable[[Model, Priors, Quantities], Iterator[tuple[list[str], float]]]
Trial = Callable[[Priors], Iterable[Draws]]  # one run's draws, at ever greater lengths
Widening = tuple[dict[str, Assigned], bool]  # wider priors, and whether they were left behind

_NEAR = 0.75  # of the limit: Monte Carlo error could hide that a prior has passed it
_MOST_ROUNDS = 14
_TAIL = 4  # scales, as far as which a spread's Student-t gives way by itself
_DECISIVE = 0.4  # the posterior's variance plus its sd times its distance, in the prior's variance


def may_be_too_narrow(model: Model, priors: Priors, quantities: Quantities) -> bool:
    """Whether a posterior comes near to what `widened` mends."""
    found = [*_left_behind(model, priors, quantities), *_decisive(model, priors, quantities)]
    return any(excess > _NEAR for _, excess in found)


def widened(model: Model, priors: Priors, trial: Trial) -> dict[str, Assigned]:
    """The priors, doubled until a `trial` run under them finds none too narrow."""
    found, cautious = dict(priors), None
    for _ in range(_MOST_ROUNDS):
        wider, were_left_behind = _agreed(model, found, trial(found))
        if not were_left_behind:
            cautious = cautious or found
            if not wider:
                return restate_joint(model, found)
        found = found | wider
    return restate_joint(model, cautious or found)  # the data set no bound after all


def _agreed(model: Model, priors: Priors, run: Iterable[Draws]) -> Widening:
    """The run goes on while its chains would decide differently, so that chance seldom decides."""
    for draws in run:
        quantities, chains = prior_quantities(model, priors, draws), len(draws.values)
        found = _widening(model, priors, quantities)
        by_chain = {name: values.reshape(chains, -1) for name, values in quantities.items()}
        each = ({name: own[at] for name, own in by_chain.items()} for at in range(chains))
        if all(_widening(model, priors, own) == found for own in each):
            break
    return found


def _widening(model: Model, priors: Priors, quantities: Quantities) -> Widening:
    if wider := _doubled(_left_behind, model, priors, quantities):
        return wider, True
    return _doubled(_decisive, model, priors, quantities, least=2), False


def widened_for_guesses(
    model: Model, priors: Priors, guesses: Sequence[Guess]
) -> dict[str, Assigned]:
    """No default may put a rival mode out of reach, as one that is scaled to bad values would."""
    found = dict(priors)
    for guess in guesses:
        own, rows = model.spans[guess.response.predictor], linear_priors(model, found).items()
        quantities = {name: (row[own] @ guess.beta)[None] for name, row in rows if row[own].any()}
        quantities |= {name: np.array([value]) for name, value in guess.values.items()}
        found |= _doubled(_left_behind, model, found, quantities)
    return restate_joint(model, found) if guesses else found


def _doubled(
    measure: Measure, model: Model, priors: Priors, quantities: Quantities, least: int = 1
) -> dict[str, Assigned]:
    return {
        name: _times(priors[name], 2 ** max(math.ceil(math.log2(excess)), least))
        for members, excess in measure(model, priors, quantities)
        if 1 < excess < math.inf
        for name in members
    }


def _times(own: Assigned, factor: int) -> Assigned:
    if isinstance(own.prior, Normal):
        return replace(
            own,
            prior=replace(own.prior, sd=factor * own.prior.sd),
            joint_sd=own.joint_sd and factor * own.joint_sd,
            widened=True,
        )
    assert isinstance(own.prior, StudentT)
    scale = _TAIL * factor * own.prior.scale
    return replace(own, prior=replace(own.prior, scale=scale), widened=True)


def _standardised(
    model: Model, priors: Priors, quantities: Quantities
) -> Iterator[tuple[list[str], Floats]]:
    """Normal defaults that widen together, and their draws (member, draw) in prior sds."""
    scores = {
        name: (values - prior.mean) / prior.sd
        for name, values in quantities.items()
        if priors[name].default and isinstance(prior := priors[name].prior, Normal)
        if model.parameters[name].role != Role.SD  # which is normal where the data set no bound
    }
    for response in model.responses:
        own = model.parameters.named(Role.THRESHOLD, owner=response.name)
        if thresholds := [name for name in own if name in scores]:
            outer = max((scores.pop(name) for name in thresholds), key=lambda x: abs(x.mean()))
            yield thresholds, outer[None]
    terms = (
        [predictor.fixed.names[place] for place in places]
        for predictor in model.predictors
        for places in predictor.fixed.joint
    )
    categories = {name: members for members in across_categories(model, priors) for name in members}
    for term in (*terms, *([name] for name in categories)):
        members = [other for name in term for other in categories.get(name, [name])]
        if scores.keys() >= set(members) and priors[members[0]].joint_sd is not None:
            yield members, np.array([scores.pop(name) for name in members])
    yield from (([name], values[None]) for name, values in scores.items())


def _left_behind(
    model: Model, priors: Priors, quantities: Quantities
) -> Iterator[tuple[list[str], float]]:
    for members, scores in _standardised(model, priors, quantities):
        # A mean square is the same under any coding.
        yield members, math.sqrt(_lower_quartile((scores**2).mean(axis=0)))
    for name, values in quantities.items():
        if priors[name].default and isinstance(prior := priors[name].prior, StudentT):
            yield [name], _lower_quartile(values) / (_TAIL * prior.scale)


def _decisive(
    model: Model, priors: Priors, quantities: Quantities
) -> Iterator[tuple[list[str], float]]:
    """The variance is the prior's share of the precision, and the product its pull in sds."""
    further = (k for own in model.responses for k in own.predictors if k not in own.mean_predictors)
    # The likelihood levels off as a shape grows or a zi falls, so the data may set no bound.
    unbounded = {name for k in further for name in model.predictors[k].fixed.names}
    for members, scores in _standardised(model, priors, quantities) if model.has_estimate else ():
        if members[0] in unbounded:
            continue
        variance, distance = scores.var(axis=1).mean(), (scores.mean(axis=1) ** 2).mean()
        yield members, (variance + math.sqrt(variance * distance)) / _DECISIVE


def _lower_quartile(values: Floats) -> float:
    return float(np.partition(values, values.size // 4)[values.size // 4])
