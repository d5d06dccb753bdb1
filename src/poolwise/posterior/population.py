"""The normal population that a group term's effects come from."""

import hashlib
from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist

import numpy as np

from poolwise.model import names
from poolwise.model.draws import Draws, GroupDraws
from poolwise.posterior.estimates import columns_of
from poolwise.runtime.arrays import Floats


def covariances(draws: Draws, factor: str, effects: Sequence[str], stride: int = 1) -> Floats:
    """(draw, effect, effect). Effects with no correlation among the draws are independent."""
    sds = columns_of(draws, [names.sd(effect, factor) for effect in effects], stride)
    correlations = np.tile(np.eye(len(effects)), (len(sds), 1, 1))
    for a, b in combinations(range(len(effects)), 2):
        name = names.cor(effects[a], effects[b], factor)
        if name in draws.names:
            correlations[:, a, b] = correlations[:, b, a] = columns_of(draws, [name], stride)[:, 0]
    return correlations * sds[:, :, None] * sds[:, None, :]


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
) -> GroupDraws:
    """A deviation for every level, from each draw's own population."""
    roots = lower_roots(covariances(population, factor, effects))
    values = roots @ rng.standard_normal((*roots.shape[:2], len(levels)))
    return GroupDraws(
        factor, levels, effects, values[None], values.mean(axis=0), values.std(axis=0)
    )
