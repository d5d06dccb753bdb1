"""How far a design's columns imitate each other: wholly, or nearly.

Where columns nearly cancel, as `after - before` does, a modest effect needs large coefficients.
Independent default priors would forbid those, so they are stretched along such directions alone.
"""

from collections.abc import Sequence

import numpy as np

from poolwise.runtime.arrays import Bools, Floats

_LEAST_OWN = 1e-11  # share of a centred column's variance, or it is collinear
_WEAK = 0.25  # an eigenvalue of the correlations; two columns reach it at a correlation of 0.75


def _exceeds(correlations: Floats, least_pivot: float) -> bool:
    try:
        return bool((np.linalg.cholesky(correlations).diagonal() ** 2 > least_pivot).all())
    except np.linalg.LinAlgError:
        return False


def collinear(gram: Floats) -> Bools:
    """Which columns are combinations of earlier ones, by a Cholesky that skips them."""
    sizes = np.sqrt(gram.diagonal())
    correlations, redundant = gram / sizes / sizes[:, None], np.zeros(len(gram), np.bool_)
    if _exceeds(correlations, _LEAST_OWN):
        return redundant
    factor = np.zeros_like(gram)
    for place in range(len(gram)):
        rest = correlations[place:, place] - factor[place:, :place] @ factor[place, :place]
        redundant[place] = rest[0] <= _LEAST_OWN
        if not redundant[place]:
            factor[place:, place] = rest / np.sqrt(rest[0])
    return redundant


def stretch(gram: Floats, terms: Sequence[slice]) -> tuple[Floats, Floats] | None:
    """Combinations of the columns with no weak direction left, or None if there is none to mend.

    They are the identity plus the product of the two matrices that it returns.
    Each stays as near its own column as it can (Lowdin's symmetric orthogonalisation), so the
    columns' order does not matter. Nor does the coding of one of `terms`, which are whitened whole.
    """
    if len(gram) - sum(own.stop - own.start - 1 for own in terms) < 2:
        return None
    sizes = np.sqrt(gram.diagonal())
    correlations = gram / sizes / sizes[:, None]
    root, whitener = np.diag(sizes), np.diag(1 / sizes)
    for own in terms:
        values, vectors = np.linalg.eigh(correlations[own, own])
        lengths = np.sqrt(np.maximum(values, _LEAST_OWN))
        root[own, own] = (vectors * lengths).T * sizes[own]
        whitener[own, own] = vectors / lengths / sizes[own, None]
        correlations[:, own] = correlations[:, own] @ (vectors / lengths)
        correlations[own] = (vectors / lengths).T @ correlations[own]
    if _exceeds(correlations - _WEAK * np.eye(len(gram)), 0):
        return None
    values, vectors = np.linalg.eigh(correlations)
    weak = (values > _LEAST_OWN / len(gram)) & (values < _WEAK)  # the rest: more columns than rows
    if not weak.any():
        return None
    excess, vectors = np.sqrt(_WEAK / values[weak]) - 1, vectors[:, weak]
    return whitener @ vectors * excess, vectors.T @ root
