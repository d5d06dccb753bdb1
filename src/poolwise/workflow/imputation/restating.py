"""A fit's draws, restated for the transforms as another fit of the same formula learnt them.

scale(x) has a different mean and sd in each imputed table, so its coefficients are in different
units. Where one design is a linear map of the other, the same map carries the draws across.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from poolwise.formula.design.estimability import Estimability
from poolwise.model.covariance import named_spreads
from poolwise.model.draws import Draws, GroupDraws
from poolwise.model.parameters import Role
from poolwise.posterior.fit import Fit
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_ROUNDING = 1e-8


def _refusal(label: str, what: str) -> InputError:
    return InputError(
        f"{label} learnt other values than the first for a transform in {what}, and its draws "
        "cannot be restated for the first's. Transform the column in the same way in every table "
        "before fitting, or use poly(x, 3) in place of a spline."
    )


def _learnt_alike(regression: Regression, like: Regression) -> bool:
    own, other = regression.encoding.learnt, like.encoding.learnt
    return all(own.get(topic) == other.get(topic) for topic in ("statistic", "curve"))


def _rows(regression: Regression) -> pd.DataFrame:
    if regression.data is None:
        raise InputError(
            "These fits' transforms learnt different values, and restating them needs their rows. "
            "Combine fits that were saved with their data."
        )
    return regression.data


def shared_estimability(regressions: Sequence[Regression]) -> Estimability:
    """What every fit of one response can estimate, in the columns of the first."""
    first = regressions[0]
    each = [own.encoding.estimability for own in regressions]
    for place, regression in enumerate(regressions):
        if any(each[place].relations) and not _learnt_alike(regression, first):
            each[place] = first.encoding.estimability_in(_rows(regression))
    relations = tuple(
        tuple({repr(one[:3]): one for own in design for one in own}.values())
        for design in zip_longest(*(own.relations for own in each), fillvalue=())
    )
    return replace(each[0], relations=relations, complete=all(own.complete for own in each))


def restated(fit: Fit, like: Fit, label: str) -> Draws:
    """Draws that predict with the encoding of `like` as those of `fit` do with its own."""
    draws = fit.posterior
    found: dict[str, Floats] = {}
    pairs = [(own, like.regression(name)) for name, own in fit.regressions.items()]
    if not (pairs := [pair for pair in pairs if not _learnt_alike(*pair)]):
        return draws
    mappings = [np.eye(len(term.effects)) for term in draws.groups]
    refusals = [_refusal(label, f"the effects of {term.factor}") for term in draws.groups]
    for regression, model in pairs:
        rows = pd.concat([_rows(regression), _rows(model)], ignore_index=True)
        ours, theirs = (
            x.encoding.encode(rows, response=True, groups=False, withhold=False)
            for x in (regression, model)
        )
        _check_alike(ours.rows.y, theirs.rows.y, _refusal(label, "the response"))
        for name, part in regression.parts.items():
            own, other = ours.parts[name], theirs.parts[name]
            _check_alike(own.offset, other.offset, _refusal(label, "the offset"))
            mapping = _linear_map(own.fixed, other.fixed, _refusal(label, "the fixed terms"))
            found |= _coefficients(draws, regression, part.coefficients, mapping)
            for (at, first), old, new in zip(part.terms, own.groups, other.groups, strict=True):
                run = slice(first, first + len(old.columns))
                mappings[at][run, run] = _linear_map(old.columns, new.columns, refusals[at])
    for term, mapping, refusal in zip(draws.groups, mappings, refusals, strict=True):
        if not np.array_equal(mapping, np.eye(len(mapping))):
            found |= _spreads(draws, term, mapping, refusal)
    groups = map(_effects, draws.groups, mappings)
    values = draws.values.copy()
    for name, column in found.items():
        values[..., draws.names.index(name)] = column.reshape(values.shape[:2])
    return replace(draws, values=values, groups=tuple(groups), convergence=None)


def _check_alike(own: Floats, other: Floats, refusal: InputError) -> None:
    if not np.allclose(own, other, rtol=_ROUNDING, atol=0):
        raise refusal


def _coefficients(
    draws: Draws, regression: Regression, names: Sequence[str], mapping: Floats
) -> dict[str, Floats]:
    hidden = len(mapping) - len(names)
    moved = mapping[:, hidden:] @ draws.columns(names).T
    found = dict(zip(names, moved[hidden:], strict=True))
    if hidden:  # an ordinal model's thresholds take over the intercept
        cuts = draws.parameters.named(Role.THRESHOLD, owner=regression.response)
        found |= dict(zip(cuts, draws.columns(cuts).T - moved[0], strict=True))
    return found


def _linear_map(own: Floats, other: Floats, refusal: InputError) -> Floats:
    """T with own = T' other, so that coefficients b of `own` are T b of `other`."""
    mapping = np.eye(len(own))
    changed = (own != other).any(axis=1)
    sizes = np.linalg.norm(other, axis=1, keepdims=True)
    shares = np.linalg.lstsq((other / sizes).T, own[changed].T)[0]
    limits = _ROUNDING * np.linalg.norm(own[changed], axis=1)
    mapping[:, changed] = np.where(np.abs(shares) > 1e-4 * limits, shares, 0) / sizes
    if (np.linalg.norm(mapping[:, changed].T @ other - own[changed], axis=1) > limits).any():
        raise refusal
    return mapping


def _spreads(
    draws: Draws, term: GroupDraws, mapping: Floats, refusal: InputError
) -> dict[str, Floats]:
    matrices = mapping @ draws.covariance(term.factor, term.effects) @ mapping.T / term.variance
    found = named_spreads(matrices, term.effects, term.factor)
    # Effects that are independent at one origin are not at another.
    if any(np.abs(found.pop(name)).max() > 1e-6 for name in found.keys() - set(draws.names)):
        raise refusal
    return found


def _effects(term: GroupDraws, mapping: Floats) -> GroupDraws:
    if np.array_equal(mapping, np.eye(len(mapping))):
        return term
    values = mapping @ term.values
    return replace(term, values=values, mean=mapping @ term.mean, sd=values.std(axis=(0, 1)))
