"""Independent draws of every parameter of a model from its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from poolwise.model import names
from poolwise.model.assignment import Assigned
from poolwise.model.covariance import named_spreads
from poolwise.model.draws import Draws
from poolwise.model.model import GroupTerm, Model
from poolwise.model.priors import LKJ
from poolwise.posterior.population import fresh_effects
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing

_MOST_BATCHES = 200
_LEAST_BATCH = 1_000
_EXTREME = 1e100  # a vague prior's draws are kept where their squares are still numbers


@dataclass(frozen=True)
class _Source:
    """Where each parameter's values come from: a known number, or else its prior."""

    assigned: Mapping[str, Assigned]
    known: Mapping[str, float]
    count: int
    rng: np.random.Generator

    def is_centred(self, name: str) -> bool:
        return name not in self.known and self.assigned[name].centred

    def draw(self, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
        if name in self.known:
            return np.full(self.count, self.known[name])
        own = self.assigned[name]
        try:
            with np.errstate(all="ignore"):
                values = own.prior.draw(self.rng, self.count, low, high)
        except InputError as error:
            raise InputError(f"The prior of {name!r} is {own.prior}. {error}") from None
        values = np.sqrt(values) if own.on_variance else values
        return values.clip(1 / _EXTREME if low == 0 else -_EXTREME, _EXTREME)


def prior_draws(
    model: Model,
    assigned: Mapping[str, Assigned],
    count: int,
    rng: np.random.Generator,
    *,
    known: Mapping[str, float] | None = None,
) -> Draws:
    """One chain of `count` draws, named as a fit's are, with fresh effects for every group.

    `known` holds some parameters at a value, as reported. It has all or none of a term's
    correlations.
    """
    source = _Source(assigned, known or {}, count, rng)
    found = _in_order(model, source)
    for term in model.groups:
        found |= _covariance(term, source)
    found |= {name: source.draw(name, 0) for name in model.sigma_names}
    found |= {own.name: source.draw(own.name, 0, own.high) for own in model.family.parameters}
    hidden = [model.fixed.names[column] for column in model.penalised]
    order = (*assigned, *hidden)
    values = np.stack([found[name] for name in order], axis=-1)[None]
    population = Draws(order, values, hidden=frozenset(hidden))
    terms = ((term.factor, term.levels, term.design.names) for term in model.groups)
    return replace(population, groups=tuple(fresh_effects(*x, population, rng) for x in terms))


def _fixed(model: Model, source: _Source) -> dict[str, Floats]:
    """Coefficients, the splines' sds, and thresholds that may be out of order."""
    design, found = model.fixed, {}
    frame, values = np.eye(len(design.names)), np.zeros((len(design.names), source.count))
    for column, name in enumerate(design.names):
        if name in source.assigned:
            values[column] = source.draw(name)
            if not source.is_centred(name):
                frame[column] = design.basis[column]
    for smooth in model.smooths:
        name = names.smoothness(smooth.name)
        found[name] = source.draw(name, 0)
        for column in smooth.columns:
            values[column] = found[name] * source.rng.standard_normal(source.count)
    reported = design.basis @ np.linalg.solve(frame, values)
    found |= dict(zip(design.names, reported, strict=True))
    for name in model.threshold_names:
        found[name] = source.draw(name) - source.is_centred(name) * reported[0]
    return found | {name: source.draw(name) for name in source.known if name in design.names}


def _in_order(model: Model, source: _Source) -> dict[str, Floats]:
    """The prior of the thresholds is the product of their own, wherever they ascend."""
    cuts = model.threshold_names
    if len({source.assigned[name] for name in cuts}) <= 1 and not source.known.keys() & set(cuts):
        found = _fixed(model, source)
        ascending = np.sort([found[name] for name in cuts], axis=0)
        return found | dict(zip(cuts, ascending, strict=True))
    larger, kept, total = replace(source, count=max(source.count, _LEAST_BATCH)), [], 0
    for _ in range(_MOST_BATCHES):
        batch = _fixed(model, larger)
        ordered = (np.diff([batch[name] for name in cuts], axis=0) > 0).all(axis=0)
        kept.append(np.array(list(batch.values()))[:, ordered])
        if (total := total + int(ordered.sum())) >= source.count:
            return dict(zip(batch, np.hstack(kept)[:, : source.count], strict=True))
    raise InputError(
        f"{listing(cuts)} must ascend, and as given they almost never do. "
        "Give them ascending values, priors with ascending locations, or one prior for all."
    )


def _covariance(term: GroupTerm, source: _Source) -> dict[str, Floats]:
    sds = np.array([source.draw(name, 0) for name in term.sd_names])
    found = dict(zip(term.sd_names, sds, strict=True))
    if not term.cor_names or term.cor_names[0] in source.known:
        return found | {name: source.draw(name) for name in term.cor_names}
    prior = source.assigned[term.cor_names[0]].prior
    assert isinstance(prior, LKJ)
    roots = prior.draw_factors(source.rng, source.count, len(sds))
    moved = source.is_centred(term.cor_names[0]) and not source.known.keys() & found.keys()
    if moved:
        roots = term.design.basis @ (sds.T[:, :, None] * roots)
    spreads = named_spreads(roots @ roots.swapaxes(1, 2), term.design.names, term.factor)
    return spreads if moved else spreads | found
