"""The normal population that a group term's effects come from."""

import hashlib
from statistics import NormalDist

import numpy as np

from poolwise.model.draws import Draws, GroupDraws
from poolwise.runtime.arrays import Floats


def lower_roots(matrices: Floats) -> Floats:
    """Cholesky factors, which also exist here for an sd of 0 or a correlation of 1."""
    roots = np.zeros_like(matrices)
    for j in range(matrices.shape[1]):
        rest = matrices[:, j:, j] - np.vecdot(roots[:, j:, :j], roots[:, j, None, :j])
        left = rest[:, :1] > 1e-14 * matrices[:, j, j, None]
        roots[:, j:, j] = rest / np.sqrt(np.where(left, rest[:, :1], np.inf))
    return roots


def stratified_normals(rng: np.random.Generator, size: int) -> Floats:
    """One value from each of `size` equally likely slices of the standard normal, shuffled.

    Each is an exact normal draw, but together they have far less Monte Carlo error.
    """
    chances = ((rng.permutation(size) + rng.random(size)) / size).clip(1e-16, 1 - 1e-16)
    return np.fromiter(map(NormalDist().inv_cdf, chances.tolist()), np.float64)


def label_key(label: str) -> int:
    """A number for a label that is the same in every process, to seed its group's draws."""
    digest = hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest)


def fresh_effects(
    factor: str,
    levels: tuple[str, ...],
    effects: tuple[str, ...],
    population: Draws,
    rng: np.random.Generator,
    normals: Floats | None = None,
) -> GroupDraws:
    """A deviation for every level, from each draw's own population.

    `normals` (draw, effect, level) take the place of independent ones, if the levels are related.
    """
    roots = lower_roots(population.covariance(factor, effects))
    values = roots @ (
        rng.standard_normal((*roots.shape[:2], len(levels))) if normals is None else normals
    )
    return GroupDraws(
        factor, levels, effects, values[None], values.mean(axis=0), values.std(axis=0)
    )
