"""A covariance matrix between the levels that is given whole."""

import numpy as np
from scipy import sparse

from poolwise.model.structures.structure import Structure, from_innovations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

MOST_LEVELS = 1000  # its factorisation is dense
_NEGLIGIBLE = 1e-12


def matrix(levels: tuple[str, ...], covariance: Floats) -> Structure:
    """It is used as it is, not rescaled."""
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"The covariance matrix has {len(levels):,} levels, and the limit is {MOST_LEVELS:,}. "
            "A pedigree or a tree has no limit."
        )
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    if (uneven := np.abs(covariance - covariance.T) > 1e-6 * sizes * sizes[:, None]).any():
        first, second = (levels[at] for at in np.argwhere(uneven)[0])
        raise InputError(
            f"The covariance matrix is not symmetric, as for {first!r} and {second!r}."
        )
    try:
        root = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        root = np.zeros_like(covariance)
    if not (root.diagonal() > 1e-6 * sizes).all():
        raise InputError(
            "The covariance matrix is not positive definite: some level is a combination of "
            "others. Merge duplicates, or add a little to its diagonal."
        )
    whitener = np.tril(np.linalg.inv(root))
    whitener[np.abs(whitener) * sizes < _NEGLIGIBLE] = 0
    return from_innovations(levels, sparse.csr_array(whitener), float(covariance.diagonal().mean()))
