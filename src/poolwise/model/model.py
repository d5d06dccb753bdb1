"""A regression: latent normal vectors, loaded onto linear predictors, which responses read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations
from typing import Self

import numpy as np

from poolwise.model import names
from poolwise.model.latent import Latent
from poolwise.model.observations import Observations
from poolwise.model.parameters import Parameter, Parameters, Role
from poolwise.model.predictor import LinearPredictor, Loading
from poolwise.model.response import Response, family_parameters
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError

_ORDER = (
    (Role.INTERCEPT, Role.COEFFICIENT),
    (Role.THRESHOLD, Role.SHARE),
    (Role.SD, Role.CORRELATION, Role.STRUCTURE),
    (Role.SMOOTHNESS, Role.LENGTH_SCALE, Role.SHRINKAGE),
    (Role.SIGMA,),
    (Role.FAMILY, Role.RESIDUAL_CORRELATION),
    (Role.BASIS,),
)
_RANK = {role: rank for rank, roles in enumerate(_ORDER) for role in roles}


@dataclass(frozen=True)
class Model:
    """Everything that an engine needs but the priors. All its parts have the same rows."""

    responses: tuple[Response, ...]
    predictors: tuple[LinearPredictor, ...]
    latents: tuple[Latent, ...] = ()
    correlated: tuple[int, ...] = ()  # the Gaussian responses whose residuals are; none, or several
    has_estimate: bool = True  # of maximum likelihood: no separation, and enough rows
    # Further predictors for expressions to read, whose places follow on. Each has the coefficients
    # of the one whose place it names, and is that one's derivative in some mo() or mi().
    slopes: tuple[tuple[int, LinearPredictor], ...] = ()

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.predictors[0].offset.size

    @cached_property
    def parameters(self) -> Parameters:
        """The table of its population-level parameters."""
        return Parameters(sorted(self._parameters(), key=lambda row: _RANK[row.role]))

    def _parameters(self) -> Iterator[Parameter]:
        for predictor in self.predictors:
            yield from predictor.coefficients()
            yield from predictor.shrinkage()
            for own in predictor.smooths:
                yield from own.parameters(predictor.name)
        for latent in (own for own in self.latents if not own.is_standard):
            yield from latent.parameters
            yield from filter(None, [latent.structure_parameter])
        for response in self.responses:
            yield from family_parameters(response.name, response.parameters, response.arguments)
            for name, extra in response.extras.items():
                yield Parameter(
                    name, extra.role, response.name, (extra.name, name), extra.low, extra.high
                )
        for pair in combinations((self.responses[at].name for at in self.correlated), 2):
            yield Parameter(names.residual_cor(*pair), Role.RESIDUAL_CORRELATION, "", pair, -1, 1)

    @cached_property
    def spans(self) -> list[range]:
        """Each predictor's part of beta, which is all their fixed coefficients end to end."""
        ends = [0, *accumulate(len(own.fixed.names) for own in self.predictors)]
        return list(map(range, ends, ends[1:]))

    @cached_property
    def basis(self) -> Floats:
        """Reported beta = basis @ centred beta."""
        basis = np.zeros((self.spans[-1].stop,) * 2)
        for predictor, span in zip(self.predictors, self.spans, strict=True):
            basis[span.start : span.stop, span.start : span.stop] = predictor.fixed.basis
        return basis

    def rebased(self, place: int, change: Floats, basis: Floats) -> "Model":
        """The same model, in which one predictor's former beta is `change` @ its new one."""

        def moved(own: LinearPredictor) -> LinearPredictor:
            columns = change.T @ own.fixed.columns
            return replace(own, fixed=replace(own.fixed, columns=columns, basis=basis))

        predictors = (moved(x) if at == place else x for at, x in enumerate(self.predictors))
        slopes = ((host, moved(x) if host == place else x) for host, x in self.slopes)
        return replace(self, predictors=tuple(predictors), slopes=tuple(slopes))

    @property
    def coefficient_names(self) -> list[str]:
        """Those of beta, a hidden intercept included."""
        return [name for predictor in self.predictors for name in predictor.fixed.names]

    @property
    def simplexes(self) -> list[tuple[str, ...]]:
        """The names of each monotonic effect's shares."""
        return [x for own in self.responses if own.shaping for x in own.shaping.simplexes]

    def loadings(self, latent: int) -> list[tuple[int, Loading]]:
        """Those on a latent, each with its predictor's place, in the order of the effects."""
        every = ((k, own) for k, x in enumerate(self.predictors) for own in x.loadings)
        return sorted((x for x in every if x[1].latent == latent), key=lambda x: x[1].effect)

    def codes(self, latent: int) -> Ints:
        """Each row's level of a latent that `is_plain`."""
        return self.loadings(latent)[0][1].codes

    def columns(self, latent: int) -> Floats:
        """What such a latent's centred effects multiply: (effect, row)."""
        return np.array([loading.values for _, loading in self.loadings(latent)])

    def observing(self, rows: Observations, response: int = 0) -> Self:
        """The same model, with other values or weights for one response."""
        own = (
            replace(x, rows=rows) if at == response else x for at, x in enumerate(self.responses)
        )
        return replace(self, responses=tuple(own))

    def lone(self, task: str) -> tuple[Response, LinearPredictor]:
        """For a task that has no meaning with several linear predictors."""
        if self.responses[0].shaping:
            raise InputError(f"{task} needs a linear formula, with no mo() or mi().")
        if len(self.predictors) > 1:
            raise InputError(f"{task} needs a model with one formula and one linear predictor.")
        return self.responses[0], self.predictors[0]
