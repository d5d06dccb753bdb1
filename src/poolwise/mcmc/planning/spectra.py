"""One eigendecomposition in place of all the factorisations of a wide block."""

import numpy as np

from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.spectra import rescale_axes, unwhiten_on_axes, whiten_on_axes
from poolwise.mcmc.kernels.state import Block, Spectrum
from poolwise.mcmc.planning.allocation import new_factor
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.layout import Layout
from poolwise.runtime.arrays import Floats
from poolwise.runtime.threads import one_blas_thread

LEAST_WIDTH = 128  # below it, a fit's factorisations take under a tenth of a second


def find_spectra(
    layout: Layout, block: Block, plan: BlockPlan, gram: Floats
) -> tuple[Spectrum, ...]:
    """The block's, if it is wide, would be factorised often, and only sigma changes its precision.

    `gram` has the first stratum's rows of beta.
    """
    is_renewed = bool(layout.sigma_hypers or plan.hypers)
    is_scaled = block.has_steady_priors and layout.strata == 1 and not plan.nodes.size
    if not (plan.trunk.size >= LEAST_WIDTH and is_renewed and is_scaled):
        return ()
    typical = layout.scales[0].unit ** -2 if layout.sigma_hypers else 1.0
    try:
        spectrum = _diagonalise(gram[:, : plan.trunk.size], plan.from_panels(block.steady), typical)
    except ValueError:  # singular or not finite here, which the factorisation will report
        return ()
    return (packed(_with_kernels(spectrum, plan)),)


def _diagonalise(gram: Floats, prior: Floats, typical: float) -> Spectrum:
    """Of scale * gram + prior, which must be positive definite at a typical scale."""
    from scipy import linalg

    with one_blas_thread():  # SciPy's own BLAS may have been loaded only now
        root = linalg.cholesky(typical * gram + prior, lower=True)
        whitened, _ = linalg.lapack.dsygst(typical * gram, root, lower=1)
        shares, vectors = linalg.eigh(whitened, overwrite_a=True, driver="evd")
        # With these lengths the axes have a determinant of 1, so the roots stand for a Cholesky's.
        lengths, shares = root.diagonal(), shares.clip(0, 1)
        axes = linalg.solve_triangular(root, vectors * lengths, trans="T", lower=True).T
    return Spectrum(
        axes=np.ascontiguousarray(axes),
        order=np.arange(len(axes), dtype=np.uint32),
        of_data=shares / typical * lengths**2,
        of_prior=(1 - shares) * lengths**2,
    )


def _with_kernels(spectrum: Spectrum, plan: BlockPlan) -> Spectrum:
    examples, vector = (packed(spectrum), packed(new_factor(plan))), np.zeros(1)
    return spectrum._replace(
        rescale=address_of_callback(rescale_axes, *examples, 1.0, vector),
        whiten=address_of_callback(whiten_on_axes, *examples, vector),
        unwhiten=address_of_callback(unwhiten_on_axes, *examples, vector),
    )
