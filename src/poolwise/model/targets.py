"""What a prediction's mean is of: the response, or one of its family's parameters."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from poolwise.model.family import Family, Values
from poolwise.model.links import IDENTITY, LOG, Link
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import one_of

NONZERO = "nonzero"  # a hurdle's mean, given that it is crossed

Function = Callable[[Floats, Values, Observations], Floats]


@dataclass(frozen=True)
class Target:
    """A function of eta and the family's parameters, with what makes it easy to average."""

    function: Function  # (..., row), or (..., row, category)
    links: dict[str, Link]  # of those that it depends on; eta goes by MU
    linear: frozenset[str]  # it is linear in the inverse link of each of these, given the others
    is_exponential: bool = False  # it is proportional to exp(eta)
    is_eta: bool = False  # it is the linear predictor itself
    is_softmax: bool = False  # of zero and the predictors
    unshaped: "Target | None" = None  # if expressions come first: the same, of what they give

    def is_straight(self, predicted: Collection[str]) -> bool:
        """Whether it is linear in these linear predictors, so that group effects average out."""
        own = [name for name in self.links if name in predicted]
        return len(own) < 2 and all(self.links[x] == IDENTITY and x in self.linear for x in own)


def find_target(family: Family, parameter: str | None = None) -> Target:
    """With no parameter, the expected response, or the probability of each category."""
    if parameter is not None:
        means = [] if family.categories else [MU, NONZERO] if family.hurdle else [MU]
        one_of(f"parameter of the {family.name} family:", parameter, means + family.predictable)
    return _target(family, parameter)


@functools.cache
def _target(family: Family, parameter: str | None) -> Target:
    links = {MU: family.link} | {own.name: own.link for own in family.parameters}
    if parameter == MU:
        return Target(lambda eta, *_: family.link.inverse(eta), {MU: family.link}, frozenset([MU]))
    if parameter in links:
        link = {parameter: links[parameter]}
        return Target(
            lambda eta, own, _: np.zeros_like(eta) + own[parameter], link, frozenset([parameter])
        )
    if (probabilities := family.probabilities) is not None:
        is_softmax = family.response == "categorical"
        return Target(
            lambda eta, own, _: probabilities(eta, own), links, frozenset(), is_softmax=is_softmax
        )
    mean = family.hurdle.mean if family.hurdle and parameter else family.mean
    if "trunc" in family.wrappers:  # the bounds count all of a binomial's trials
        return Target(
            lambda eta, own, rows: mean(eta, own, rows) / rows.trials.clip(1), links, frozenset()
        )
    typical = float(family.link.forward(np.array(0.4)))

    def at(eta: float, changed: str = "", step: float = 0.0) -> float:
        """Away from the first guesses, where symmetry may hide what a parameter does."""
        values = {x.name: x.start + 0.07 + step * (x.name == changed) for x in family.parameters}
        own = {name: np.full(1, value) for name, value in values.items()}
        return float(mean(np.full(1, eta), own, Observations.of([0.0]))[0])

    moving, linear = {MU}, {MU} if family.follows_link else set()
    for own in family.parameters:
        first, second = np.diff([at(typical, own.name, step) for step in (0.0, 0.1, 0.2)])
        if first:
            moving.add(own.name)
            linear |= {own.name} if abs(second / first - 1) < 1e-9 else set()
    is_exponential = MU in linear and family.link == LOG and at(-700.0) < 1e-100
    is_eta = family.link == IDENTITY and family.unlinked is None and moving == linear == {MU}
    return Target(
        mean, {x: links[x] for x in links if x in moving}, frozenset(linear), is_exponential, is_eta
    )
