"""One eigendecomposition in place of all the factorisations of a wide block."""

import numpy as np

from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.factors import Spectrum
from poolwise.mcmc.kernels.spectra import (
    AXES_PER_LOOSE,
    rescale_axes,
    unwhiten_on_axes,
    whiten_on_axes,
)
from poolwise.mcmc.kernels.state import Block, Chain, PriorTables
from poolwise.mcmc.planning.allocation import new_factor
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.prior_tables import prior_weights
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.threads import one_blas_thread

LEAST_WIDTH = 128  # below it, a fit's factorisations take under a tenth of a second
_DEPENDENT = 1e-8


def with_spectrum(
    layout: Layout, priors: PriorTables, block: Block, plan: BlockPlan, chain: Chain
) -> Block:
    """If the block is wide, is beta alone, and would be factorised often after small changes."""
    size = plan.trunk.size
    if size < LEAST_WIDTH or plan.nodes.size or layout.strata > 1 or layout.horseshoes:
        return block
    changing = np.flatnonzero([not prior.is_steady for prior in priors.linear])
    is_renewed = layout.sigma_hypers or plan.hypers or changing.size
    if not is_renewed or changing.size > size // AXES_PER_LOOSE:
        return block
    import scipy.linalg  # noqa: F401  its BLAS must be loaded before it can be held

    typical = layout.scales[0].unit ** -2 if layout.sigma_hypers else 1.0
    gram, prior = block.grams[0].dense[:, :size], plan.from_panels(block.steady)
    weights = prior_weights(layout, [priors.linear[k] for k in changing])
    try:
        with one_blas_thread():
            spectrum = _spectrum(gram, prior, typical, changing, weights)
    except ValueError:  # singular or not finite: the factorisation will cope, or say why not
        return block._replace(spectra=())
    return block._replace(spectra=(packed(_with_kernels(spectrum, plan, chain)),))


def _spectrum(
    gram: Floats, prior: Floats, typical: float, changing: Ints, weights: Floats
) -> Spectrum:
    """Of scale * gram + prior + a changing precision for each row of `weights`."""
    size = len(gram)
    loose = _pivots(weights / np.sqrt(typical * gram.diagonal() + prior.diagonal()))
    tight = np.setdiff1d(np.arange(size), loose)
    # How the loose coefficients must follow the others to leave the changing priors as they are.
    following = -np.linalg.solve(weights[:, loose], weights[:, tight])

    def restricted(matrix: Floats) -> Floats:
        if not loose.size:
            return matrix
        rows = matrix[tight] + following.T @ matrix[loose]
        return np.asarray(rows.take(tight, axis=1) + rows[:, loose] @ following)

    own, shares, squares = _diagonalise(typical * restricted(gram), restricted(prior))
    axes, of_data, of_prior = np.eye(size), np.zeros(size), np.full(size, np.inf)
    axes[np.ix_(tight, tight)], axes[np.ix_(tight, loose)] = own, own @ following.T
    of_data[tight], of_prior[tight] = shares / typical * squares, (1 - shares) * squares
    return Spectrum(
        axes=axes,
        order=np.arange(size, dtype=np.uint32),
        of_data=of_data,
        of_prior=of_prior,
        loose=loose.astype(np.uint32),
        data_rows=gram[loose] @ axes.T,
        prior_rows=prior[loose] @ axes.T,
        changing=changing.astype(np.uint32),
        weights=np.ascontiguousarray(weights[:, loose].T),
    )


def _pivots(weights: Floats) -> Ints:
    """A column for each row, such that they make a matrix that is far from singular."""
    from scipy import linalg

    if not len(weights):
        return np.zeros(0, np.intp)
    unit = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    triangle, order = linalg.qr(unit, mode="r", pivoting=True)
    if np.abs(triangle.diagonal()).min() < _DEPENDENT:
        raise linalg.LinAlgError("Several priors are on one quantity.")
    return np.asarray(order[: len(weights)])


def _diagonalise(data: Floats, prior: Floats) -> tuple[Floats, Floats, Floats]:
    """Axes as rows, the data's share in the precision along each, and that precision.

    The axes have a determinant of 1, so the precisions stand for the pivots of a factorisation.
    """
    from scipy import linalg

    root = linalg.cholesky(data + prior, lower=True)
    whitened, _ = linalg.lapack.dsygst(data, root, lower=1)
    shares, vectors = linalg.eigh(whitened, overwrite_a=True, driver="evd")
    axes = linalg.solve_triangular(root, vectors * root.diagonal(), trans="T", lower=True).T
    return axes, shares.clip(0, 1), root.diagonal() ** 2


def _with_kernels(spectrum: Spectrum, plan: BlockPlan, chain: Chain) -> Spectrum:
    examples, vector = (packed(spectrum), packed(new_factor(plan))), np.zeros(1)
    return spectrum._replace(
        rescale=address_of_callback(rescale_axes, *examples, 1.0, chain),
        whiten=address_of_callback(whiten_on_axes, *examples, vector),
        unwhiten=address_of_callback(unwhiten_on_axes, *examples, vector),
    )
