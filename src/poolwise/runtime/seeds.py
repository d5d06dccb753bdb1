"""Seeds, and independent random streams derived from them."""

import secrets
from enum import IntEnum

import numpy as np

from poolwise.runtime.errors import whole_number


class Purpose(IntEnum):
    """The branches of a seed. Chains, and the engines of ABC, take those numbered from 0.

    A new value would change results. Two that share one never meet in a single computation.
    """

    NEW_GROUPS = 7_001
    OUTCOMES = 7_002
    ANY_GROUP = 7_003
    SHARED_NOISE = 7_004
    RESIDUALS = 7_005
    BEYOND_LIMITS = AVERAGED_ROWS = 7_101
    PRIOR_DRAWS = 7_102
    SPLIT = CHECKED_ROWS = 7_103
    DEALING = 7_104
    FOLD_FITS = 7_105
    SCORED_EFFECTS = 7_106
    REFITS = GLANCED_ROWS = 7_107


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one short enough to write down."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


def stream(seed: int, *path: int) -> np.random.Generator:
    """The generator at `path` below a seed. It does not depend on which others were made."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))
