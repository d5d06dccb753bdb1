"""Seeds, and independent random streams derived from them."""

import secrets

import numpy as np

from poolwise.runtime.errors import whole_number


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one short enough to write down."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


def stream(seed: int, *path: int) -> np.random.Generator:
    """The generator at `path` below a seed. It does not depend on which others were made."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))
