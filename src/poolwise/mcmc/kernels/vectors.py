"""The vector loops that every kernel shares."""

from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import step


@step
def dot(a: Floats, b: Floats) -> float:
    """a' b, over the length of a."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@step
def add(into: Floats, factor: float, vector: Floats) -> None:
    """into += factor * vector."""
    for i in range(into.size):
        into[i] += factor * vector[i]


@step
def assign(into: Floats, factor: float, vector: Floats) -> None:
    """into = factor * vector."""
    for i in range(into.size):
        into[i] = factor * vector[i]


@step
def clear(vector: Floats) -> None:
    """vector = 0."""
    for i in range(vector.size):
        vector[i] = 0.0
