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
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_ROUNDING = 1e-8


def _refusal(label: str, what: str) -> InputError:
    return InputError(
        f"{label} learnt other values than the first for a transform in {what}, and its draws "
        "cannot be restated for the first's. Transform the column in the same way in every table "
        "before fitting, or use poly(x, 3) in place of a spline."
    )


def _learnt_alike(fit: Fit, like: Fit) -> bool:
    own, other = (x.regression().encoding.learnt for x in (fit, like))
    return all(own.get(topic) == other.get(topic) for topic in ("statistic", "curve"))


def shared_estimability(fits: Sequence[Fit]) -> Estimability:
    """What every one of the fits can estimate, in the columns of the first."""
    first = fits[0].regression().encoding
    each = [fit.regression().encoding.estimability for fit in fits]
    for place, fit in enumerate(fits):
        if any(each[place].relations) and not _learnt_alike(fit, fits[0]):
            each[place] = first.estimability_in(fit.data)
    relations = tuple(
        tuple({repr(one[:3]): one for own in design for one in own}.values())
        for design in zip_longest(*(own.relations for own in each), fillvalue=())
    )
    return replace(each[0], relations=relations, complete=all(own.complete for own in each))


def restated(fit: Fit, like: Fit, label: str) -> Draws:
    """Draws that predict with the encoding of `like` as those of `fit` do with its own."""
    regression, draws = fit.regression(), fit.posterior
    if _learnt_alike(fit, like):
        return draws
    encodings = regression.encoding, like.regression().encoding
    rows = pd.concat([fit.data, like.data], ignore_index=True)
    own, other = (
        encoding.encode(rows, response=True, groups=False, withhold=False) for encoding in encodings
    )
    for what, a, b in ("response", own.rows.y, other.rows.y), ("offset", own.offset, other.offset):
        if not np.allclose(a, b, rtol=_ROUNDING, atol=0):
            raise _refusal(label, f"the {what}")
    mapping = _linear_map(own.fixed, other.fixed, _refusal(label, "the fixed terms"))
    count = len(regression.coefficients)
    moved = mapping[:, len(mapping) - count :] @ draws.columns(regression.coefficients).T
    found = dict(zip(regression.coefficients, moved[len(mapping) - count :], strict=True))
    if count < len(mapping):  # an ordinal model's thresholds take over the intercept
        cuts = [own.name for own in regression.encoding.family.parameters]
        found |= dict(zip(cuts, draws.columns(cuts).T - moved[0], strict=True))
    groups = []
    for term, old, new in zip(draws.groups, own.groups, other.groups, strict=True):
        refusal = _refusal(label, f"the effects of {term.factor}")
        mapping = _linear_map(old.columns, new.columns, refusal)
        found |= _spreads(draws, term, mapping, refusal)
        groups.append(_effects(term, mapping))
    values = draws.values.copy()
    for name, column in found.items():
        values[..., draws.names.index(name)] = column.reshape(values.shape[:2])
    return replace(draws, values=values, groups=tuple(groups), convergence=None)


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
    matrices = mapping @ draws.covariance(term.factor, term.effects) @ mapping.T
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
