"""Regression adjustment (Beaumont, Zhang and Balding 2002), only where it helps.

It acts on the unbounded coordinates, so bounds hold. One line through several modes would drag
draws into the gaps between them. So modes that are well apart are each adjusted alone, and modes
that overlap are left as they are. A curved ridge looks like overlapping modes from the side, so
with several parameters such a valley bars only an adjustment that would fill it.
"""

import numpy as np

from poolwise.abc.plain.modes import LEAST_MODE, modes
from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Bools, Floats

_OVERLAPPING = 0.5
_PER_SUMMARY = 10  # particles needed for each regression coefficient
_LEAST_EXPLAINED = 0.01
_LEAST_IF_LOGGED = 0.03  # for a spread, a weaker slope is no larger than the curvature it ignores
_FIRM = 25  # the share explained, times the effective size
_POWERS = np.array([0, 0.25, 0.5, 1])
_LEAST_GAIN = 0.02  # in log-likelihood for each particle, to prefer a power to the logarithm
_MOST_RESCALING = 1.0  # of a residual's logarithm


def _regress(targets: Floats, gaps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """What the gaps add to each target, and its squared error in left-out particles."""
    root = np.sqrt(weights)[:, None]
    columns, targets = (gaps - weights @ gaps) * root, (targets - weights @ targets) * root
    sizes = np.linalg.norm(columns, axis=0)
    sizes = np.where(sizes > 1e-9 * np.abs(gaps).max(axis=0), sizes, np.inf)
    inverse = np.linalg.pinv(columns / sizes, 1e-6)
    slopes = inverse @ targets / sizes[:, None]
    leverage = np.einsum("nk,kn->n", columns / sizes, inverse) + weights
    left_out = (targets - columns @ slopes) / np.maximum(1 - leverage, 1e-6)[:, None]
    return gaps @ slopes, (left_out**2).sum(axis=0)


def _effects(
    targets: Floats, gaps: Floats, weights: Floats, least: Floats | float = _LEAST_EXPLAINED
) -> Floats:
    """What the gaps add to each target of which they predict a share over `least`."""
    if effective_size(weights) < _PER_SUMMARY * (gaps.shape[1] + 1):
        return np.zeros_like(targets)
    effects, errors = _regress(targets, gaps, weights)
    explained = 1 - errors / (weights @ (targets - weights @ targets) ** 2 + 1e-300)
    return np.asarray(effects * (explained > least))


def linear_shifts(targets: Floats, gaps: Floats, weights: Floats) -> Floats:
    """What the gaps add to each target, by one line for each mode."""
    shifts = np.zeros_like(targets)
    for own, _ in modes(targets, weights):
        shifts[own] = _effects(targets[own], gaps[own], weights[own] / weights[own].sum())
    return shifts


def _moved(targets: Floats, gaps: Floats, weights: Floats, logged: Bools) -> Floats:
    """For the mean, and then for the spread round it (Blum and François 2010)."""
    least = np.where(logged, _LEAST_IF_LOGGED, _LEAST_EXPLAINED)
    firm = np.maximum(least, _FIRM / effective_size(weights))  # refinements need more evidence
    moved = targets - _effects(targets, gaps, weights, least)
    moved -= _effects(moved, np.hstack([gaps, gaps**2]), weights, firm)
    residuals = moved - weights @ moved
    sizes = np.abs(residuals)
    # The floor keeps residuals near zero from ruling the logarithms.
    logs = np.log(sizes + 0.1 * (weights @ sizes) + 1e-300)
    widening = _effects(logs, gaps, weights, firm)
    return np.asarray(
        moved + residuals * np.expm1(-widening.clip(-_MOST_RESCALING, _MOST_RESCALING))
    )


def _raised(logs: Floats, powers: Floats) -> Floats:
    return np.where(powers, np.expm1(powers * logs) / np.where(powers, powers, 1), logs)


def _shifts(free: Floats, gaps: Floats, weights: Floats, logged: Bools) -> Floats:
    """Each logged parameter is raised to the power that makes its residuals most nearly normal.

    The logarithm of one that may be near zero has a long tail. Shifting it alike everywhere would
    blow up the large values.
    """
    weights = weights / weights.sum()
    centred, powers = free - weights @ free, np.zeros(free.shape[1])
    if logged.any() and effective_size(weights) >= _PER_SUMMARY * (gaps.shape[1] + 1):
        # The Jacobians are all one, as the logarithms are centred.
        tried = _raised(centred[:, None, logged].clip(max=300), _POWERS[:, None])
        errors = _regress(tried.reshape(len(free), -1), gaps, weights)[1].reshape(len(_POWERS), -1)
        losses = np.log(errors + 1e-300) / 2 + _LEAST_GAIN * (_POWERS[:, None] > 0)
        powers[logged] = _POWERS[losses.argmin(axis=0)]
    raised = _raised(centred, powers)
    moved = _moved(raised, gaps, weights, logged)
    # What is moved below zero is reflected.
    logs = np.where(powers, np.log(np.abs(1 + powers * moved) + 1e-300) / powers, moved)
    return np.where(moved == raised, 0, centred - logs)


def adjust(free: Floats, gaps: Floats, weights: Floats, logged: Bools) -> Floats | str:
    """The particles where their summaries would have matched the data's, or why they must stay.

    `free` is (particle, parameter) and `gaps` is (particle, summary). `logged` marks the
    coordinates that are logarithms.
    """
    if len(free) < LEAST_MODE:
        return "there are too few draws"
    moved = free.copy()
    for own, valley in modes(free, weights):
        moved[own] -= _shifts(free[own], gaps[own], weights[own], logged)
        if valley.height <= _OVERLAPPING and (
            free.shape[1] == 1 or valley.is_filled(free[own], moved[own], weights[own])
        ):
            return "the posterior has several modes"
    return moved if (moved != free).any() else "it would not improve the draws"
