"""Chains with a known memory."""

import numpy as np


def autoregressive(chains, draws, memories, seed=1):
    """(chain, draw, parameter). RandomState's stream is frozen, so references stay valid."""
    values = np.random.RandomState(seed).standard_normal((chains, draws, len(memories)))
    for draw in range(1, draws):
        values[:, draw] += np.array(memories) * values[:, draw - 1]
    return values
