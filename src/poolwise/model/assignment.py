"""Which prior each parameter gets: the user's by name, the user's by class, or a scaled default."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from poolwise.model import names
from poolwise.model.model import Design, Model
from poolwise.model.observations import Observations
from poolwise.model.priors import LKJ, Normal, Prior, StudentT, as_prior
from poolwise.runtime.errors import InputError, listing, suggestion

_WIDTH = 2.5
_VARIANCE = "^2"


@dataclass(frozen=True)
class Assigned:
    """A parameter's prior, and exactly what it applies to."""

    prior: Prior
    default: bool = True
    on_variance: bool = False  # it is the prior of the parameter's square
    centred: bool = False  # it applies with the design's columns centred, not as reported
    # Where coefficients share one default, this one's sd under it. `prior` is then that of its
    # centred coefficient.
    joint_sd: float | None = None
    widened: bool = False  # a default that gave way to the data

    @property
    def stated(self) -> str:
        """The prior as a reader is told it."""
        prior = self.prior if self.joint_sd is None else Normal(0, self.joint_sd)
        return format(prior, "z.3g" if self.default else "") + " on the variance" * self.on_variance


@dataclass(frozen=True)
class _Slot:
    """A parameter that needs a prior."""

    name: str
    kind: str  # a prior class, or the parameter's own name
    default: Prior
    low: float = -math.inf
    high: float = math.inf
    centred: bool = False

    @property
    def keys(self) -> list[str]:
        """The keys that reach it, strongest first."""
        suffixes = ("", _VARIANCE) if self.kind in ("sd", "sigma") else ("",)
        return [
            key + suffix for key in dict.fromkeys((self.name, self.kind)) for suffix in suffixes
        ]


def _pooled(rows: Observations) -> Observations:
    """All the trials as one row, which is the same however they were tallied."""
    return Observations.of([rows.weights @ rows.y], trials=rows.weights @ rows.trials)


def eta_scale(model: Model) -> tuple[float, float]:
    """A typical value of the linear predictor less its offset, and a typical change in it."""
    rows = model.rows
    start = model.family.start(_pooled(rows) if model.family.counts_trials else rows) - model.offset
    counts = rows.weights * rows.trials
    centre = float(np.average(start, weights=counts if counts.any() else None))
    if not model.family.has_sigma:
        return centre, 1.0
    spread = math.sqrt(np.average((start - centre) ** 2 + rows.se**2, weights=rows.weights))
    if not model.fixed.levelling:
        spread = math.hypot(spread, centre)  # the other terms must carry the response's level too
    return centre, spread or abs(centre) or 1.0


def _slots(model: Model) -> Iterator[_Slot]:
    centre, scale = eta_scale(model)
    # Spreads of the response's own size are the most that data allow; on a link's scale, not so.
    spread = scale if model.family.has_sigma else _WIDTH
    width = _WIDTH * scale if model.family.has_sigma else 2 * _WIDTH
    fixed, penalised = model.fixed, set(model.penalised.tolist())
    for column, name in enumerate(fixed.names):
        if column in penalised or (model.categories and name == names.INTERCEPT):
            continue
        levelling = column in fixed.levelling
        prior = (
            Normal(centre, width)
            if levelling
            else Normal(0, _WIDTH * scale / fixed.spreads[column])
        )
        centred = bool(np.count_nonzero(fixed.basis[column]) > 1)
        yield _Slot(name, name if name == names.INTERCEPT else "coef", prior, centred=centred)
    for name in model.threshold_names:
        centred = bool(np.count_nonzero(fixed.basis[0]) > 1)
        yield _Slot(name, "threshold", Normal(-centre, width), centred=centred)
    for term in model.groups:
        design = term.design
        moved = np.count_nonzero(design.basis, axis=1) > 1
        for name, size, centred in zip(term.sd_names, design.spreads, moved, strict=True):
            yield _Slot(name, "sd", StudentT(3, 0, spread / size), 0, centred=bool(centred))
        for name in term.cor_names:
            yield _Slot(name, "cor", LKJ(1), -1, 1, centred=bool(moved.any()))
    for smooth in model.smooths:
        yield _Slot(names.smoothness(smooth.name), "sd", StudentT(3, 0, spread), 0)
    for name in model.sigma_names:
        yield _Slot(name, "sigma", StudentT(3, 0, scale), 0)
    for own in model.family.parameters:
        yield _Slot(own.name, own.name, own.default_prior, 0, own.high)


def _check_suits(slot: _Slot, prior: Prior) -> None:
    if isinstance(prior, LKJ) != (slot.kind == "cor"):
        rule = "Correlations take lkj(eta), and nothing else does."
        raise InputError(f"{prior} cannot be the prior of {slot.name!r}. {rule}")
    if slot.kind != "cor":
        density = prior.density()
        if max(density.low, slot.low) >= min(density.high, slot.high):
            raise InputError(f"{prior} rules out every value that {slot.name!r} can take.")


def _read(given: Mapping[str, object] | None, slots: list[_Slot]) -> dict[str, Prior]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError("priors maps names to priors, such as {'coef': 'normal(0, 1)'}.")
    valid = list(dict.fromkeys(key for slot in slots for key in slot.keys))
    unspaced = {key.replace(" ", ""): key for key in valid}
    priors: dict[str, Prior] = {}
    for written, prior in given.items():
        key = written if written in valid else unspaced.get(str(written).replace(" ", ""))
        if key is None:
            advice = suggestion(written, valid)
            raise InputError(f"There is a prior for {written!r}, but no such parameter. {advice}")
        if key in priors or {key + _VARIANCE, key.removesuffix(_VARIANCE)} & priors.keys():
            raise InputError(f"There are two priors for {key.removesuffix(_VARIANCE)!r}. Keep one.")
        priors[key] = as_prior(prior)
    return priors


def _share_correlation_priors(model: Model, given: dict[str, Prior]) -> dict[str, Prior]:
    """An LKJ prior covers a whole matrix, so naming one correlation names its term's others."""
    shared = dict(given)
    for term in model.groups:
        named = [name for name in term.cor_names if name in given]
        if len({given[name] for name in named}) > 1:
            raise InputError(f"{listing(named)} are in one matrix, so they take one prior.")
        if named:
            shared.update(dict.fromkeys(term.cor_names, given[named[0]]))
    return shared


def assign_priors(model: Model, given: Mapping[str, object] | None = None) -> dict[str, Assigned]:
    """A prior for every reported population-level parameter, by name, in the order of a summary."""
    slots = list(_slots(model))
    priors = _share_correlation_priors(model, _read(given, slots))
    assigned = {}
    for slot in slots:
        key = next((key for key in slot.keys if key in priors), None)
        if key is None:
            assigned[slot.name] = Assigned(slot.default, centred=slot.centred)
        else:
            _check_suits(slot, priors[key])
            on_variance = key not in (slot.name, slot.kind)
            assigned[slot.name] = Assigned(priors[key], default=False, on_variance=on_variance)
    for places in model.fixed.shared_priors:
        _settle_joint_prior(model.fixed, places, assigned)
    _keep_one_frame_per_term(model, slots, assigned)
    return assigned


def _widening(design: Design, rows: range, columns: range) -> list[float]:
    """How much wider reported coefficients are than centred ones, by what some columns add."""
    root = design.basis[np.ix_(rows, columns)] / design.spreads[columns]
    return list((np.linalg.norm(root, axis=1) * design.spreads[rows]).tolist())


def _settle_joint_prior(design: Design, places: range, assigned: dict[str, Assigned]) -> None:
    """A prior on one contrast must not drag the others along, so it ends their joint default."""
    members = design.names[places.start : places.stop]
    if all(assigned[name].default for name in members):
        assigned |= _with_joint_sds(design, places, assigned)
        return
    for name, factor in zip(
        members, _widening(design, places, range(len(design.names))), strict=True
    ):
        own = assigned[name]
        if own.default and isinstance(own.prior, Normal):
            assigned[name] = Assigned(Normal(0, own.prior.sd * factor))


def _with_joint_sds(
    design: Design, places: range, assigned: Mapping[str, Assigned]
) -> dict[str, Assigned]:
    members = {name: assigned[name] for name in design.names[places.start : places.stop]}
    sds = [own.prior.sd for own in members.values() if isinstance(own.prior, Normal)]
    implied = np.linalg.norm(design.basis[np.ix_(places, places)] * sds, axis=1).tolist()
    return {
        name: replace(members[name], joint_sd=sd) for name, sd in zip(members, implied, strict=True)
    }


def restate_joint(design: Design, assigned: Mapping[str, Assigned]) -> dict[str, Assigned]:
    """What each joint default implies, after some of its parts have changed."""
    restated = dict(assigned)
    for places in design.shared_priors:
        if assigned[design.names[places.start]].joint_sd is not None:
            restated |= _with_joint_sds(design, places, assigned)
    return restated


def _keep_one_frame_per_term(
    model: Model, slots: list[_Slot], assigned: dict[str, Assigned]
) -> None:
    """A covariance matrix has one prior, so it is centred only if the user's parts allow that."""
    movable = {slot.name for slot in slots if slot.centred}
    for term in model.groups:
        members = [name for name in term.sd_names + term.cor_names if name in movable]
        if all(assigned[name].default for name in members):
            continue
        # An uncentred intercept also varies by what the slopes carry out to the origin.
        effects = range(len(term.sd_names))
        factors = dict(zip(term.sd_names, _widening(term.design, effects, effects), strict=True))
        for name in members:
            prior = assigned[name].prior
            if assigned[name].default:
                if isinstance(prior, StudentT):
                    prior = StudentT(prior.df, 0, prior.scale * factors[name])
                assigned[name] = Assigned(prior)
