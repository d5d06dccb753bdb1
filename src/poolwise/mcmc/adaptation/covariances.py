"""Starting and tuning the Hamiltonian moves of large covariance matrices.

Short windows could never learn the covariance of hundreds of hypers. Fisher's information has it.
"""

import numpy as np

from poolwise.mcmc.adaptation.starts import allowed
from poolwise.mcmc.kernels.state import CovarianceMove
from poolwise.mcmc.planning.components import Component, covariance_root, sds_and_angles
from poolwise.mcmc.running.chains import Chains
from poolwise.runtime.arrays import Floats

_MOST_LEVELS, _MOST_DRAWS = 500, 128  # that stand for all
_NUDGE = 1e-6
_RIDGE = 0.05  # of the root of sigma
_LEAST_PRECISION = 2.0  # of an sd's logarithm, or of an angle


def large_by_block(chains: Chains) -> dict[int, Component]:
    """By block: the largest such covariance whose hypers move there."""
    large = sorted(chains.layout.large_covariances, key=lambda own: own.size)
    return {
        at: x for at, plan in enumerate(chains.plans) for x in large if x.first_hyper in plan.hypers
    }


def large_hypers(chains: Chains) -> set[int]:
    """Those covariances' own, which need no slice steps."""
    return {hyper for own in large_by_block(chains).values() for hyper in own.hypers}


def follow_effects(chains: Chains) -> None:
    """Set each such covariance to that of its chain's effects: a step of stochastic EM."""
    layout = chains.layout
    for state in chains.states:
        hypers = state.hypers.copy()
        for own in layout.components:  # `allowed` takes no total covariance
            covariance = layout.covariance(own, state.hypers)
            if own.first_hyper in large_hypers(chains):
                effects = state.coefficients[own.coefficients].reshape(own.size, -1)
                added = (
                    own.size * np.diag(covariance.diagonal()) / 4
                )  # few levels give no full rank
                covariance = (effects @ effects.T + added) / (own.levels + own.size / 4)
            hypers[own.hypers] = sds_and_angles(np.linalg.cholesky(covariance).astype(float))
        state.hypers[:] = allowed(layout, chains.priors, hypers)


def covariance_moves(chains: Chains, draws: Floats) -> dict[int, CovarianceMove]:
    """By block, around the mean of some draws (draw, hyper)."""
    return {at: _move(chains, own, draws) for at, own in large_by_block(chains).items()}


def _move(chains: Chains, own: Component, draws: Floats) -> CovarianceMove:
    layout, q, draws = chains.layout, own.size, draws[:: 1 + len(draws) // _MOST_DRAWS]
    covariances, sigmas = layout.covariance(own, draws), draws[:, layout.sigma_hypers[0]]
    positions = np.column_stack(
        [sds_and_angles(np.linalg.cholesky(covariances).astype(float)), np.sqrt(sigmas)]
    )
    positions[:, :q] **= 0.5
    centre, grams = positions.mean(axis=0), chains.surrogate.within_levels(own)
    information = _information(
        centre, grams / np.mean(sigmas**2), covariances.mean(axis=0), chains.data.weights.sum()
    )
    # Where sigma trades with the covariance, the ridge bends, so steps along it are kept short.
    of_sigma = max(_RIDGE**-2 / centre[-1] ** 2, 1 / positions[:, -1].var()) if layout.totals else 0
    of_angles = q - 1 - np.tril_indices(q, -1)[1] + _LEAST_PRECISION
    information += np.diag(
        [
            *(4 * _LEAST_PRECISION / centre[:q] ** 2),
            *of_angles,
            of_sigma + 4 * _LEAST_PRECISION / centre[-1] ** 2,
        ]
    )
    sizes = np.sqrt(information.diagonal())
    factor = (
        np.linalg.cholesky(np.linalg.inv(information / sizes / sizes[:, None])) / sizes[:, None]
    )
    place = [x.first for x in layout.components].index(own.first)
    plain = chains.priors.covariances[place]._replace(residual=np.zeros((0, 0)))
    hypers = np.array([*own.hypers, layout.sigma_hypers[0]], np.uint32)
    return CovarianceMove(plain, place, hypers, grams.reshape(q * q, -1), centre, factor, 0)


def _information(centre: Floats, grams: Floats, covariance: Floats, rows: float) -> Floats:
    """Fisher's, in the position. Raising sigma is scaling all variance up, and S down again."""
    q, levels, size = len(covariance), grams.shape[2], centre.size - 1
    points = centre[:-1] * (1 + _NUDGE * np.eye(size + 1, size, -1))
    points[:, :q] **= 2
    roots, scaling = covariance_root(points, q), np.append(np.zeros(size), 4 / centre[-1])
    matrices = (roots @ roots.mT).reshape(size + 1, -1)
    slopes = np.vstack(
        [
            (matrices[1:] - matrices[0]) / (_NUDGE * centre[:-1, None]),
            -scaling[-1] * covariance.ravel(),
        ]
    )
    some = grams.T[:: 1 + levels // _MOST_LEVELS]
    # The precision of a level's own estimates, which exists even where those do not.
    precisions = np.linalg.solve(np.eye(q) + some @ covariance, some).reshape(len(some), -1)
    pairs = (precisions.T @ precisions).reshape(q, q, q, q).swapaxes(1, 2).reshape(q * q, -1)
    mixed = np.outer(scaling, slopes @ precisions.mean(axis=0) * levels)
    whole = slopes @ pairs @ slopes.T * (levels / len(some)) + mixed + mixed.T
    sizes, axes = np.linalg.eigh(
        (whole + rows * np.outer(scaling, scaling)) * centre * centre[:, None]
    )
    return np.asarray(axes * sizes.clip(0) @ axes.T / centre / centre[:, None] / 2)
