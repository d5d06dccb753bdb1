"""The vector loops that every kernel shares."""

from poolwise.jit.compile import elementwise, step
from poolwise.jit.structs import onward
from poolwise.runtime.arrays import Floats, Ints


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


@step
def add_rows(
    into: Floats, sign: float, factors: Floats, matrix: Floats, rows: Ints, start: int
) -> None:
    """into += sign * factors[rows] @ matrix[rows, start:]. Four rows share each pass."""
    for k in range(0, rows.size, 4):
        w, x, y, z = _four(rows, k)
        a, b = sign * factors[w], sign * factors[x] * (x != w)
        c, d = sign * factors[y] * (y != w), sign * factors[z] * (z != w)
        first, second = onward(matrix[w], start), onward(matrix[x], start)
        third, fourth = onward(matrix[y], start), onward(matrix[z], start)
        for i in range(into.size):
            into[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]


@step
def add_dots(
    into: Floats, sign: float, vector: Floats, matrix: Floats, rows: Ints, start: int
) -> None:
    """into[rows] += sign * matrix[rows, start:] @ vector. Four rows share each pass."""
    for k in range(0, rows.size, 4):
        w, x, y, z = _four(rows, k)
        first, second = onward(matrix[w], start), onward(matrix[x], start)
        third, fourth = onward(matrix[y], start), onward(matrix[z], start)
        a = b = c = d = 0.0
        for i in range(vector.size):
            a, b = a + first[i] * vector[i], b + second[i] * vector[i]
            c, d = c + third[i] * vector[i], d + fourth[i] * vector[i]
        into[w] += sign * a
        into[x] += sign * b * (x != w)
        into[y] += sign * c * (y != w)
        into[z] += sign * d * (z != w)


@elementwise
def _four(rows: Ints, k: int) -> tuple[int, int, int, int]:
    """rows[k : k + 4], filled up with the first of them."""
    some = onward(rows, k)
    return some[0], some[1 * (some.size > 1)], some[2 * (some.size > 2)], some[3 * (some.size > 3)]
