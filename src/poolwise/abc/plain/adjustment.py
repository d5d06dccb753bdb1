"""Regression adjustment (Beaumont, Zhang and Balding 2002), only where it helps.

It acts on the unbounded coordinates, so bounds hold. One line through several modes would drag
draws into the gaps between them. So modes that are well apart are each adjusted alone, and modes
that overlap are left as they are. A curved ridge looks like overlapping modes from the side, so
with several parameters such a valley bars only an adjustment that would fill it.
"""

import numpy as np

from poolwise.abc.plain.modes import LEAST_MODE, modes
from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Floats

_OVERLAPPING = 0.5
_PER_SUMMARY = 10  # particles needed for each regression coefficient
_LEAST_EXPLAINED = 0.01
_FIRM = 25  # the share explained, times the effective size
_MOST_RESCALING = 1.0  # of a residual's logarithm


def _effects(targets: Floats, gaps: Floats, weights: Floats, least: float) -> Floats:
    """What the gaps add to each target of which they predict, left out, a share over `least`."""
    if effective_size(weights) < _PER_SUMMARY * (gaps.shape[1] + 1):
        return np.zeros_like(targets)
    root = np.sqrt(weights)[:, None]
    columns, targets = (gaps - weights @ gaps) * root, (targets - weights @ targets) * root
    sizes = np.linalg.norm(columns, axis=0)
    sizes = np.where(sizes > 1e-9 * np.abs(gaps).max(axis=0), sizes, np.inf)
    inverse = np.linalg.pinv(columns / sizes, 1e-6)
    slopes = inverse @ targets / sizes[:, None]
    leverage = np.einsum("nk,kn->n", columns / sizes, inverse) + weights
    left_out = (targets - columns @ slopes) / np.maximum(1 - leverage, 1e-6)[:, None]
    explained = 1 - (left_out**2).sum(axis=0) / ((targets**2).sum(axis=0) + 1e-300)
    return np.asarray(gaps @ slopes * (explained > least))


def _moved(targets: Floats, gaps: Floats, weights: Floats) -> Floats:
    """For the mean, and then for the spread round it (Blum and François 2010)."""
    firm = max(_LEAST_EXPLAINED, _FIRM / effective_size(weights))  # refinements need more evidence
    moved = targets - _effects(targets, gaps, weights, _LEAST_EXPLAINED)
    moved -= _effects(moved, np.hstack([gaps, gaps**2]), weights, firm)
    residuals = moved - weights @ moved
    sizes = np.abs(residuals)
    # The floor keeps residuals near zero from ruling the logarithms.
    logs = np.log(sizes + 0.1 * (weights @ sizes) + 1e-300)
    widening = _effects(logs, gaps, weights, firm)
    return np.asarray(
        moved + residuals * np.expm1(-widening.clip(-_MOST_RESCALING, _MOST_RESCALING))
    )


def adjust(free: Floats, gaps: Floats, weights: Floats) -> Floats | str:
    """The particles where their summaries would have matched the data's, or why they must stay.

    `free` is (particle, parameter) and `gaps` is (particle, summary).
    """
    if len(free) < LEAST_MODE:
        return "there are too few draws"
    moved = free.copy()
    for own, valley in modes(free, weights):
        moved[own] = _moved(free[own], gaps[own], weights[own] / weights[own].sum())
        if valley.height <= _OVERLAPPING and (
            free.shape[1] == 1 or valley.is_filled(free[own], moved[own], weights[own])
        ):
            return "the posterior has several modes"
    return moved if (moved != free).any() else "it would not improve the draws"
