"""What `OwnEffects` gives, for very many normal rows at once that each have one small group.

Given all the group's rows, a row's eta is normal with a variance h. Taking out a precision k widens
that variance, and the row's residual from its mean, by 1 / (1 - k h).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolwise.model.families.gaussian import squared_scale
from poolwise.model.family import at_rows
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.scoring.grouped_rows import GroupedRows
from poolwise.workflow.scoring.own_effects import normal_log_mean
from poolwise.workflow.scoring.units import Units

_VALUES_AT_ONCE = 1 << 17
_MOST_EFFECTS = 6
_LEAST_LEFT = 1e-8  # of 1 - k h, before rounding spoils it


class Batch(NamedTuple):
    """Units whose small group is of one latent."""

    latent: int
    units: Ints


def batches(groups: GroupedRows, units: Units, wanted: Ints, limits: Sequence[int]) -> list[Batch]:
    """The wanted units that have exactly one group within the first limit of rows that any is."""
    lead, places = groups.rows.lead, units.rows[wanted]
    if not (groups.latents and lead.family.is_normal) or lead.observations.censoring.any():
        return []
    every = [(place, own, term) for place, own in groups.latents.items() for term in own.terms]
    sizes = np.array([np.diff(own.starts)[term.codes[places]] for _, own, term in every])
    tiers = np.searchsorted(limits, sizes)
    is_small = (tiers == tiers.min(axis=0)) & (tiers < len(limits))
    found = []
    for (place, own, term), small, size in zip(every, is_small, sizes, strict=True):
        is_tied = len(own.terms) > 1 or (own.conditionals and own.conditionals.bound)
        if (
            is_tied
            or own.spread.roots.shape[1] != len(term.columns)
            or len(term.columns) > _MOST_EFFECTS
        ):
            continue
        chosen = np.flatnonzero(
            small & (is_small.sum(axis=0) == 1) & term.columns[:, places].any(0)
        )
        chosen = chosen[np.argsort(term.codes[places[chosen]], kind="stable")]
        opens = np.diff(term.codes[places[chosen]], prepend=-1) != 0
        pieces = np.cumsum(size[chosen] * opens) * lead.draw_count // _VALUES_AT_ONCE
        each = np.split(wanted[chosen], np.flatnonzero(np.diff(pieces)) + 1)
        found += [Batch(place, some) for some in each if some.size]
    return found


def log_likelihoods(groups: GroupedRows, units: Units, batch: Batch) -> tuple[Floats, Floats]:
    """(unit, draw): that of the weight that is left out, and that of what is scored.

    They are NaN where rounding would spoil them.
    """
    from scipy.sparse import csr_array

    own, asked = groups.latents[batch.latent], units.rows[batch.units]
    (term,) = own.terms
    codes, asked_group = np.unique(term.codes[asked], return_inverse=True)
    sizes = own.starts[codes + 1] - own.starts[codes]
    starts, group = np.append(0, sizes.cumsum()), np.arange(codes.size).repeat(sizes)
    places = own.order[np.arange(group.size) + (own.starts[codes] - starts[:-1])[group]]
    rows, z = groups.rows.lead.take(places), term.columns[:, places]
    known, eta = rows.observations, rows.centre(slice(None))
    variances = squared_scale(eta, at_rows(rows.scalars, known.stratum), known)
    precisions = np.ascontiguousarray(np.broadcast_to(1 / variances, eta.shape).T)
    residuals = rows.family.start(known)[:, None] - eta.T
    deviations, scales = groups.deviations(batch.latent, codes)
    residuals += np.einsum("er,red->rd", z, deviations[group])

    def summed(factors: Floats, values: Floats) -> Floats:
        return np.asarray(csr_array((factors * known.weights, range(group.size), starts)) @ values)

    pulls = precisions * residuals
    bend = np.array([[summed(a * b, precisions) for b in z] for a in z])
    roots = np.ascontiguousarray(own.spread.roots.transpose(1, 2, 0))[:, :, None] * scales
    halves = _half_covariance(roots, bend)
    centre = np.einsum("abgd,bgd->agd", halves, np.array([summed(a, pulls) for a in z]))
    order = np.argsort(places)
    at = order[np.searchsorted(places, asked, sorter=order)]
    along = np.einsum("abud,bu->aud", halves[:, :, asked_group], z[:, at])
    residuals = residuals[at] - np.einsum("aud,aud->ud", along, centre[:, asked_group])
    variances, precisions = np.einsum("aud,aud->ud", along, along), precisions[at]
    powers = units.weights[batch.units, None]
    left = 1 - powers * precisions * variances
    left[left < _LEAST_LEFT] = np.nan
    given = residuals / left, variances / left, precisions, rows.family.constant(known)[at, None]
    scored = normal_log_mean(*given, 1.0)
    return scored if (powers == 1).all() else normal_log_mean(*given, powers), scored


def _half_covariance(roots: Floats, bend: Floats) -> Floats:
    """W with W'W = L inverse(I + L' H L) L', by elimination. All are (effect, effect, ...)."""
    precision = np.einsum("ab...,ac...->bc...", roots, np.einsum("ab...,bc...->ac...", bend, roots))
    halves = np.broadcast_to(roots.swapaxes(0, 1), precision.shape).copy()
    for j, pivot_row in enumerate(precision):
        pivot = 1 + pivot_row[j]
        for i in range(j + 1, len(precision)):
            share = pivot_row[i] / pivot
            precision[i, i:] -= share * pivot_row[i:]
            halves[i] -= share * halves[j]
        halves[j] /= np.sqrt(pivot)
    return halves
