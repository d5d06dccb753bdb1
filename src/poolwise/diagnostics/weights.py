"""What weighted draws are worth."""

from poolwise.runtime.arrays import Floats


def effective_size(weights: Floats) -> float:
    """How many equally weighted draws these are worth."""
    return float(weights.sum() ** 2 / (weights @ weights))
