"""A user's simulator for one group as a hierarchy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.abc.calling import GroupColumns, GroupSimulate, simulate_group
from poolwise.abc.groups.hierarchy import Correlated, Group, GroupCovariance, Hierarchy, Normals
from poolwise.abc.groups.reporting import Report
from poolwise.abc.groups.rounds import run
from poolwise.abc.options import RunOptions
from poolwise.abc.priors import WIDEST_START, Bounds, TruncatedPrior
from poolwise.model.draws import Draws, Verdict
from poolwise.model.latent import Latent
from poolwise.model.parameters import Parameter, Parameters
from poolwise.model.priors import LKJ
from poolwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class VaryingEffect:
    """A varying parameter. On its scale, the population's mean is linear in group-level columns."""

    name: str  # as the simulator takes it
    reported: str
    scale: Bounds
    coefficients: Mapping[str, TruncatedPrior]  # by reported name, the intercept first
    columns: Floats  # (coefficient, group)
    sd: TruncatedPrior


@dataclass(frozen=True)
class CustomModel:
    """A simulator, its parameters and its data."""

    simulate: GroupSimulate
    factor: str
    labels: Sequence[str]
    rows: Sequence[GroupColumns]
    observed: Sequence[Floats]  # NaN where a row has no response
    effects: Sequence[VaryingEffect]
    shared: Mapping[str, TruncatedPrior]
    correlation: LKJ | None

    @property
    def latent(self) -> Latent:
        """The varying parameters' deviations."""
        effects, ones = tuple(own.reported for own in self.effects), np.ones(len(self.effects))
        return Latent(
            self.factor, tuple(self.labels), effects, bool(self.correlation), np.diag(ones), ones
        )

    @property
    def priors(self) -> dict[str, TruncatedPrior]:
        """Of every population-level parameter, in the order of a summary."""
        priors = {name: own for effect in self.effects for name, own in effect.coefficients.items()}
        priors |= zip(self.latent.sd_names, (effect.sd for effect in self.effects), strict=True)
        if self.correlation:
            priors |= dict.fromkeys(self.latent.cor_names, TruncatedPrior(self.correlation))
        return {**priors, **self.shared}


@dataclass(frozen=True)
class _CustomSimulator:
    simulate: GroupSimulate
    bounds: Mapping[str, Bounds]
    rows: GroupColumns
    label: str
    seen: Ints | slice  # the rows with a response; the others' outputs are ignored

    def __call__(self, free: Floats, rng: np.random.Generator) -> Floats:
        columns = zip(self.bounds.items(), free.T, strict=True)
        parameters = {name: bounds.value(column) for (name, bounds), column in columns}
        return simulate_group(self.simulate, parameters, self.rows, self.label, rng)[:, self.seen]


def _maps(model: CustomModel) -> Floats:
    blocks = [effect.columns for effect in model.effects]
    blocks += [np.ones((1, len(model.labels)))] * len(model.shared)
    owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return np.asarray(np.vstack(blocks).T[:, None] * np.eye(len(blocks))[:, owners])


def _hierarchy(model: CustomModel, coefficients: Sequence[TruncatedPrior]) -> Hierarchy:
    bounds = {effect.name: effect.scale for effect in model.effects}
    bounds |= {name: parameter.bounds for name, parameter in model.shared.items()}
    groups = []
    for label, y, rows in zip(model.labels, model.observed, model.rows, strict=True):
        seen = np.flatnonzero(~np.isnan(y)) if np.isnan(y).any() else slice(None)
        groups.append(
            Group(label, y[seen], _CustomSimulator(model.simulate, bounds, rows, label, seen))
        )
    sds = tuple(effect.sd for effect in model.effects)
    blocks = (Correlated(range(len(sds)), model.correlation.eta),) if model.correlation else ()
    maps = _maps(model)
    guess, scale = np.array([parameter.typical() for parameter in coefficients]).T
    sd_guess = np.array([sd.typical()[0] for sd in sds])
    variances = maps**2 @ scale**2
    for index, (effect, free) in enumerate(zip(model.effects, sd_guess, strict=True)):
        variances[:, index] += effect.sd.bounds.value(free) ** 2
        if effect.scale.sides:
            variances[:, index] = np.minimum(variances[:, index], WIDEST_START**2)
    return Hierarchy(
        groups=tuple(groups),
        maps=maps,
        log_prior=lambda free: np.sum([*map(TruncatedPrior.log_density, coefficients, free)], 0),
        limits=np.array([parameter.limits for parameter in coefficients]).T,
        spread=GroupCovariance(sds, blocks, np.eye(len(sds))),
        start=Normals(maps @ guess, variances[:, None] * np.eye(len(bounds))),
        coefficient_guess=guess,
        coefficient_scale=scale,
        sd_guess=sd_guess,
    )


def fit_custom(model: CustomModel, options: RunOptions) -> tuple[Draws, Verdict]:
    """The joint posterior of population, group and shared parameters."""
    means = {name: own for effect in model.effects for name, own in effect.coefficients.items()}
    coefficients = {**means, **model.shared}
    hierarchy = _hierarchy(model, list(coefficients.values()))
    spreads = {row.name: row for row in model.latent.parameters}
    table = Parameters(spreads.get(name, Parameter(name)) for name in model.priors)

    def reported(free: Floats) -> dict[str, Floats]:
        drawn = zip(coefficients.items(), free, strict=True)
        return {name: prior.bounds.value(own) for (name, prior), own in drawn}

    return run(hierarchy, options, Report(reported, [model.latent], table))
