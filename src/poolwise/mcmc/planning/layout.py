"""Where each of a model's parameters sits in the sampler's vectors, and how it is reported."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from poolwise.mcmc.planning.components import Component, covariance_at
from poolwise.mcmc.planning.joint import find_joint
from poolwise.mcmc.planning.lags import MOST_LENGTHS, find_lags
from poolwise.model.covariance import in_frame, sds_and_correlations
from poolwise.model.defaults import scales
from poolwise.model.frames import Assigned, Priors, linear_priors
from poolwise.model.horseshoe import horseshoes, unmixed, with_horseshoes
from poolwise.model.model import Model
from poolwise.model.parameters import Parameter, Role
from poolwise.model.priors import Constant
from poolwise.model.response import Response
from poolwise.model.total_covariance import occasions
from poolwise.runtime.arrays import Bools, Floats, Ints

_FEW_GROUPS = 100
_LARGE = 5  # effects in one covariance
_LEAST_SEATS = 128


class Layout:
    """Hypers run: each component's, each curve's, the structures' and horseshoes', the anchors, and
    the responses'.

    A coefficient whose prior is no mixture of normals is an *anchor*: a hyper with that prior,
    which holds its part of beta far more tightly than the data could tell.
    """

    def __init__(self, model: Model, priors: Priors) -> None:
        model = with_horseshoes(model, priors)
        self.horseshoes, model = list(horseshoes(model, priors)), unmixed(model, priors)
        standard = (name for own in model.latents if own.is_standard for name in own.sd_names)
        self.model, self.scales, self.lags = model, scales(model, priors), find_lags(model)
        self.joint = find_joint(model)
        self.priors = {**priors, **dict.fromkeys(standard, Assigned(Constant(1)))}
        self.fixed = len(model.basis)
        self.components: list[Component] = []
        first, hyper, slot = self.fixed, 0, 1
        for place, latent in enumerate(model.latents):
            size = len(latent.effects) if latent.correlated else 1
            for effect in range(0, len(latent.effects), size):
                own = Component(latent, place, slice(effect, effect + size), first, hyper, slot)
                self.components.append(own)
                first, hyper, slot = own.coefficients.stop, own.hypers.stop, slot + size**2
        self.coefficients, self.slots = first, slot
        # By the name of each curve's sd or length-scale: its part of beta.
        self.smooths = {
            name: [span[column] for column in smooth.columns]
            for predictor, span in zip(model.predictors, model.spans, strict=True)
            for smooth in predictor.smooths
            for name in (smooth.sd_name, *smooth.widths)
        }
        linear = model.parameters.named(Role.INTERCEPT, Role.COEFFICIENT, Role.THRESHOLD)
        loose = [name for name in linear if not priors[name].prior.is_normal_mixture]
        # By name: the weights on beta of what each anchor holds.
        self.anchors = (
            {x: own for x, own in linear_priors(model, priors).items() if x in loose}
            if loose
            else {}
        )
        # A threshold's hyper is the gap below it. The first has none: the intercept sets the level.
        lowest = {own[0] for own in map(self._thresholds, model.responses) if own}
        # A share's hyper is its fraction of what the earlier ones left. The last takes the rest.
        lowest |= {shares[-1] for shares in model.simplexes}
        # Residual correlations move as (1 + r) / 2, for canonical partial correlations r.
        self.residual = model.parameters.named(Role.RESIDUAL_CORRELATION)
        self.scalars = [
            x for own in model.responses for x in own.scalars if x not in lowest
        ] + self.residual
        self.smooth_hypers = range(hyper, hyper + len(self.smooths))
        structures = [row.name for own in model.latents if (row := own.structure_parameter)]
        structures += model.parameters.named(Role.SHRINKAGE)
        self.structure_hypers = _after(self.smooth_hypers, len(structures))
        self.anchor_hypers = _after(self.structure_hypers, len(self.anchors))
        self.family_hypers = _after(self.anchor_hypers, len(self.scalars))
        self.hypers = self.family_hypers.stop
        named = [*self.smooth_hypers, *self.structure_hypers, *self.family_hypers]
        self.hyper_of = dict(zip([*self.smooths, *structures, *self.scalars], named, strict=True))
        # What the families' kernels read. None is a sigma of zero.
        arguments = (own for response in model.responses for own in response.arguments.values())
        self.values = [
            x for own in arguments if own.predictor is None for x in own.scalars or [None]
        ]
        self.values += [x for own in model.responses for x in own.extras if x not in lowest]
        self.values += self.residual

    def codes(self, place: int) -> list[Ints]:
        """Each row's levels of a latent: its memberships, and any others of its predecessors."""
        own = list({id(x.codes): x.codes for _, x in self.model.loadings(place)}.values())
        lagged = (codes[lag.previous] for lag in self.lags for codes in own)
        return own + [x for x in lagged if not any(np.array_equal(x, codes) for codes in own)]

    def hypers_of(self, component: Component) -> list[int]:
        """All that its precision depends on."""
        row = component.latent.structure_parameter
        return [*component.hypers, *([self.hyper_of[row.name]] if row else [])]

    @cached_property
    def couplings(self) -> tuple[Floats, list[int]]:
        """A one, and then each structure's entries and log determinant; and where each's begin."""
        own = [x.structure for x in self.model.latents]
        parts = [np.ones(1), *(np.append(x.precision.data, 0) if x else np.zeros(0) for x in own)]
        return np.concatenate(parts), np.cumsum([part.size for part in parts]).tolist()

    @cached_property
    def seats(self) -> list[int]:
        """How many of each horseshoe's p columns a trunk takes: its factor costs about p^2."""
        counts = (len(own.columns) for own in self.horseshoes)
        return [min(count, max(_LEAST_SEATS, round(count ** (2 / 3)))) for count in counts]

    @property
    def has_wide_horseshoe(self) -> bool:
        """Whether no block holds all of beta."""
        return sum(self.seats) < sum(len(own.columns) for own in self.horseshoes)

    @cached_property
    def first_scales(self) -> dict[int, float]:
        """Where the horseshoes' hypers start."""
        pairs = (zip(own.scale_names, own.usual, strict=True) for own in self.horseshoes)
        return {self.hyper_of[name]: value for own in pairs for name, value in own}

    @cached_property
    def first_local_scales(self) -> Floats:
        """For each of beta. Where a block holds them all, nothing is shrunk to begin with."""
        found = np.ones(self.fixed)
        for own in () if self.has_wide_horseshoe else self.horseshoes:
            found[own.columns] = own.usual[1] / own.usual[0]
        return found

    def _thresholds(self, response: Response) -> list[str]:
        return self.model.parameters.named(Role.THRESHOLD, owner=response.name)

    @cached_property
    def hyper_parameters(self) -> list[Parameter]:
        """The one that each hyper moves."""
        own = [row for component in self.components for row in component.parameters]
        table = self.model.parameters
        own += [table[name] for name, at in self.hyper_of.items() if at < self.anchor_hypers.start]
        own += [replace(table[name], role=Role.COEFFICIENT) for name in self.anchors]
        return own + [table[name] for name in self.scalars]

    def has_role(self, *roles: Role) -> Bools:
        """A mask over the hypers."""
        return np.array([row.role in roles for row in self.hyper_parameters], np.bool_)

    @cached_property
    def is_angle(self) -> Bools:
        """A mask over the hypers."""
        return self.has_role(Role.CORRELATION)

    @cached_property
    def is_spread(self) -> Bools:
        """A mask over the hypers: the sds of group effects and of splines."""
        return self.has_role(Role.SD, Role.SMOOTHNESS)

    @cached_property
    def units(self) -> Floats:
        """For each hyper whose parameter may be negative, that parameter's unit; otherwise 0."""
        signed = [row.low < 0 for row in self.hyper_parameters]
        units = (self.has_role(Role.FAMILY, Role.STRUCTURE) & np.array(signed, np.bool_)).astype(
            np.float64
        )
        for hyper, (name, weights) in zip(self.anchor_hypers, self.anchors.items(), strict=True):
            if self.priors[name].prior.density().low < 0:
                units[hyper] = np.linalg.norm(weights * self.typical_beta)
        return units

    @cached_property
    def typical_beta(self) -> Floats:
        """The size of each centred coefficient that moves its predictor by a unit."""
        own = zip(self.model.predictors, self.scales, strict=True)
        return np.concatenate([scale.unit / predictor.fixed.spreads for predictor, scale in own])

    @cached_property
    def constants(self) -> dict[str, float]:
        """The parameters that are not estimated."""
        return {
            x: own.prior.value for x, own in self.priors.items() if isinstance(own.prior, Constant)
        }

    @cached_property
    def is_held(self) -> Bools:
        """A mask over the hypers: those of constants. A threshold is held by its anchor."""
        held = [row.name in self.constants for row in self.hyper_parameters]
        return np.array(held, np.bool_) & ~self.has_role(Role.THRESHOLD)

    @cached_property
    def _has_one_spread(self) -> bool:
        """Whether a lone response's eta is in the units of a sigma with no formula."""
        response, *others = self.model.responses
        spreads = sum(own.is_measured for own in response.family.parameters)
        is_plain = not others and len(response.predictors) == spreads == 1
        if self.lags:
            is_plain &= len(response.sigmas) == len(self.model.predictors) == 1
            is_plain &= response.shaping is None and self.lags[0].lengths.size <= MOST_LENGTHS
        return is_plain and response.family.is_location

    @cached_property
    def is_location_model(self) -> bool:
        """Whether that eta is a linear predictor, so that the likelihood is about quadratic."""
        return bool(self.joint) or (self._has_one_spread and not self.model.responses[0].shaping)

    @cached_property
    def sigma_hypers(self) -> list[int]:
        """Those that scale the surrogate, as they do if each row's variance is its sigma^2."""
        response = self.model.responses[0]
        scaled = self._has_one_spread and not response.rows.se.any()
        return [self.hyper_of[name] for name in response.sigmas] if scaled else []

    @cached_property
    def ar_hypers(self) -> list[int]:
        """That of the residuals' autocorrelation, if it scales the surrogate too."""
        is_scaled = self.lags and self.surrogate_is_exact
        return [self.hyper_of[self.model.responses[0].ar_name]] if is_scaled else []

    @cached_property
    def scaling_hypers(self) -> list[int]:
        """All that scale the surrogate's strata."""
        return list(self.family_hypers) if self.joint else [*self.sigma_hypers, *self.ar_hypers]

    @cached_property
    def surrogate_is_exact(self) -> bool:
        """Whether the likelihood is the surrogate itself, so that sampling never reads the rows."""
        response = self.model.responses[0]
        is_normal = self.is_location_model and response.family.is_normal
        scaled_or_known = bool(self.sigma_hypers or self.joint) or not response.sigmas
        return is_normal and scaled_or_known and not response.rows.censoring.any()

    @cached_property
    def strata(self) -> int:
        """The number of parts of the surrogate that are scaled apart."""
        if self.joint:
            return len(self.joint.entries)
        return 1 + 2 * self.lags[0].lengths.size if self.ar_hypers else len(self.sigma_hypers) or 1

    @cached_property
    def totals(self) -> dict[int, Floats]:
        """By first coefficient: the covariance R by which a component can imitate a sigma of one.

        With one row for each group and effect, as in `(0 + C(week) | patient)`, the data fix only
        the total covariance S + sigma^2 R. The hypers then describe that, which removes the ridge.
        But it makes a funnel of an sd near zero, which is the worse of the two in a small sample.
        """
        is_plain = self.is_location_model and not (self.constants or self.lags)
        for component in self.components if is_plain and len(self.sigma_hypers) == 1 else ():
            rows = occasions(self.model, component.place)
            if rows is not None and not _may_vanish(self.model, component.place):
                inverse = np.linalg.inv(self.model.columns(component.place)[:, rows])
                return {component.first: np.asarray(inverse.T @ inverse)}
        return {}

    @cached_property
    def large_covariances(self) -> list[Component]:
        """Those that suit slice steps badly, and can take Hamiltonian ones.

        They have many hypers, or a total that leaves sigma a sharp edge where they are singular.
        """
        is_plain = self.surrogate_is_exact and self.strata == 1 == len(self.sigma_hypers)
        if not is_plain or self.horseshoes or self.anchors or self.is_held[self.sigma_hypers[0]]:
            return []
        each = (x for x in self.components if x.size >= (2 if x.first in self.totals else _LARGE))
        return [x for x in each if x.latent.is_plain and not self.is_held[x.hypers].any()]

    def covariance(self, component: Component, hypers: Floats) -> Floats:
        """A component's covariance (..., effect, effect), from all hypers (..., hyper)."""
        covariance = covariance_at(hypers[..., component.hypers], component.size)
        if component.first in self.totals:
            sigma = hypers[..., self.sigma_hypers[0], None, None]
            covariance -= sigma**2 * self.totals[component.first]
        return covariance

    @cached_property
    def value_map(self) -> Floats:
        """`values` from the parameters of the family hypers.

        Thresholds add up their gaps from the point that the data pin down best, which leaves the
        gaps nearly independent of the hidden intercept.
        """
        matrix = np.array([[x == y for y in self.scalars] for x in self.values], np.float64)
        matrix = matrix.reshape(len(self.values), len(self.scalars))
        for response in self.model.responses:
            if rows := [self.values.index(name) for name in self._thresholds(response)]:
                counts, sums = response.category_counts, matrix[rows].cumsum(axis=0)
                beside = counts[1:] + counts[:-1]
                matrix[rows] = sums - beside @ sums / beside.sum()
        return matrix

    def hyper_at(self, hyper: int, value: float) -> float:
        """What a hyper is when its parameter has this value."""
        unit = self.units[hyper]
        return float(np.exp(np.arcsinh(value / unit))) if unit else value

    def values_at(self, hypers: Floats) -> Floats:
        """`values` (..., value), from all hypers (..., hyper)."""
        return self._parameters_at(hypers)[..., self.family_hypers.start :] @ self.value_map.T

    def _parameters_at(self, hypers: Floats) -> Floats:
        if not self.units.any():
            return hypers
        return np.where(self.units > 0, self.units * (hypers - 1 / hypers) / 2, hypers)

    def residual_correlations(self, hypers: Floats) -> Floats:
        """(..., response, response) for the correlated responses, from all hypers."""
        size, own = len(self.model.correlated), hypers[..., self.hypers - len(self.residual) :]
        angles = np.concatenate([np.ones((*own.shape[:-1], size)), np.arccos(2 * own - 1)], axis=-1)
        return covariance_at(angles, size)

    def shares(self, values: Mapping[str | None, Floats]) -> dict[str | None, Floats]:
        """Those of monotonic effects, from `values` by name."""
        found: dict[str | None, Floats] = {}
        for *earlier, last in self.model.simplexes:
            left = np.ones_like(values[earlier[0]])
            for name in earlier:
                found[name], left = left * values[name], left * (1 - values[name])
            found[last] = left
        return found

    def scalars_at(self, hypers: Floats) -> dict[Any, Floats]:
        """The responses' parameters by name, as families and expressions read them."""
        values = dict(zip(self.values, self.values_at(hypers), strict=True))
        return values | self.shares(values)

    def report(self, trace: Floats) -> Floats:
        """The table's parameters (..., parameter), from a trace (..., beta and then hypers)."""
        states = trace.reshape(math.prod(trace.shape[:-1]), trace.shape[-1])
        found, names = self._reported(np.array(states, order="F")), self.model.parameters.names
        values = np.ascontiguousarray(np.array([found[name] for name in names]).T)
        return values.reshape(*trace.shape[:-1], len(names))

    def _reported(self, states: Floats) -> dict[str | None, Floats]:
        """By name, from (state, beta and then hypers). It overwrites beta."""
        model, beta, hypers = self.model, states[:, : self.fixed].T, states[:, self.fixed :]
        mixed = (model.basis != np.eye(self.fixed)).any(axis=1)
        beta[mixed] = model.basis[mixed] @ beta
        found: dict[str | None, Floats] = dict(zip(model.coefficient_names, beta, strict=True))
        for own in self.components:
            spreads = hypers[None, :, own.first_hyper]
            if own.size > 1:
                spreads = sds_and_correlations(in_frame(own.basis, self.covariance(own, hypers)))
            found.update(zip((row.name for row in own.parameters), spreads, strict=True))
        lone = self._parameters_at(hypers).T
        found.update(
            {x: lone[at] for x, at in self.hyper_of.items() if at < self.anchor_hypers.start}
        )
        found.update(zip(self.values, self.values_at(hypers).T, strict=True))
        found.update(self.shares(found))
        for response in model.responses:
            for name in self._thresholds(response):
                found[name] = found[name] - beta[model.spans[response.predictor].start]
        if self.residual:
            pairs = sds_and_correlations(self.residual_correlations(hypers))
            found.update(zip(self.residual, pairs[len(model.correlated) :], strict=True))
        held = {name: lone[at] for name, at in zip(self.anchors, self.anchor_hypers, strict=True)}
        held |= {name: np.full(len(states), x) for name, x in self.constants.items()}
        found.update({name: x for name, x in held.items() if not self.priors[name].centred})
        return found


def _may_vanish(model: Model, place: int) -> bool:
    """Whether a latent's groups are few, and their rows not clearly correlated."""
    if len(model.latents[place].levels) > _FEW_GROUPS:
        return False
    response, predictor, codes = model.responses[0], model.predictors[0], model.codes(place)
    y, design = response.family.start(response.rows) - predictor.offset, predictor.fixed.columns.T
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    sums, sizes = np.bincount(codes, residuals), np.bincount(codes)
    squares, pairs = residuals @ residuals, sizes @ (sizes - 1)
    # The correlation within groups, against 2 / sqrt(groups)
    return bool((sums @ sums - squares) * y.size * np.sqrt(sizes.size) <= 2 * squares * pairs)


def _after(earlier: range, count: int) -> range:
    return range(earlier.stop, earlier.stop + count)
