"""Centring a design's columns, by least squares on their margins."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from poolwise.formula.design.contrasts import Ties
from poolwise.formula.design.matrix import Column, data_columns
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.squares import repeated_rows

_CHUNK_CELLS = 1 << 17
_ROUNDING = 3e-14  # what centring leaves of a column that its margins explain, relative to them


class Centred(NamedTuple):
    """What centring did to a matrix."""

    basis: Floats
    sizes: Floats  # each column's root mean square; 0 if nothing is left of it
    raw_sizes: Floats


def _chunks(height: int, size: int) -> Iterator[slice]:
    step = max(_CHUNK_CELLS // max(height, 1), 1024)
    return (slice(start, start + step) for start in range(0, size, step))


def mean_squares(matrix: Floats, shares: Floats | None) -> Floats:
    """Each column's mean square. `shares` are row weights with a mean of one."""
    if shares is None:
        return np.asarray(np.vecdot(matrix, matrix) / matrix.shape[1])
    return np.asarray(np.einsum("ij,ij,j->i", matrix, matrix, shares) / matrix.shape[1])


def products(matrix: Floats, left: list[int], right: list[int], shares: Floats | None) -> Floats:
    """Mean products of two sets of columns, in pieces that stay in the cache."""
    total = np.zeros((len(left), len(right)))
    for rows in _chunks(len(left) + len(right), matrix.shape[1]):
        first = matrix[left, rows]
        second = first if right is left else matrix[right, rows]
        total += (first if shares is None else first * shares[rows]) @ second.T
    return np.asarray(total / matrix.shape[1])


def _runs(columns: Sequence[Column], ties: Ties) -> list[list[int]]:
    """The places of each term's columns."""
    runs: list[list[int]] = []
    for place, column in enumerate(columns):
        if column.levelling or column.penalised:
            continue
        # Each raw power is centred on the lower ones, as if it were a term of its own.
        powers = any(node.head == "poly" and node.flag("raw") for node in column.term)
        apart = powers and column.term not in ties.joint
        if runs and not apart and columns[place - 1].term == column.term:
            runs[-1].append(place)
        else:
            runs.append([place])
    return runs


def _blocks(columns: Sequence[Column], ties: Ties) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of columns that have the same margins, each with those margins."""
    level = [place for place, column in enumerate(columns) if column.levelling]
    earlier: list[tuple[list[int], frozenset[str]]] = []
    block: list[int] = []
    shared = level
    for places in _runs(columns, ties):
        first = columns[places[0]]
        names, tangled = data_columns(first.term), first.term in ties.tangled
        # Which of a tangled term's columns survive, and what they span, depends on the baseline.
        # What they add to all the earlier ones does not.
        span = list(range(places[0])) if tangled else []
        margins = sorted({*level, *span, *(x for run, own in earlier if own <= names for x in run)})
        earlier.append((span + places, names))
        if not (level or tangled or any(part.contrast for part in first.parts)):
            margins = []  # the model depends on the origin, so the priors may too
        if block and margins != shared:
            yield block, shared
            block = []
        block, shared = block + places, margins
    if block:
        yield block, shared


def _check_work(margins: list[int], width: int, size: int) -> None:
    """Refuse a design whose centring would cost far more than fitting it."""
    if sum(count**2 * (10 * count + size) for count in margins) > 1e11 + 30 * width**2 * size:
        raise InputError(
            f"The formula builds {len(margins):,} terms on the same few columns, which is too "
            "many. Keep to the interactions that matter, and for a flexible curve write s(x)."
        )


def centre(
    matrix: Floats, columns: Sequence[Column], shares: Floats | None, ties: Ties | None
) -> Centred:
    """Take from each column, in place, its least-squares fit on its margins.

    With None for `ties`, the columns are only measured.
    """
    raw_sizes = np.sqrt(mean_squares(matrix, shares))
    basis, sizes = np.eye(len(columns)), raw_sizes.copy()
    blocks = [] if ties is None else [block for block in _blocks(columns, ties) if block[1]]
    _check_work([len(margins) for _, margins in blocks], *matrix.shape)
    for block, candidates in blocks:
        margins = [place for place in candidates if sizes[place] > 0]
        unit = sizes[margins, None]
        gram = products(matrix, margins, margins, shares) / unit / unit.T
        inverse = np.linalg.pinv(gram, 1e-13, hermitian=True) if len(margins) > 1 else gram
        own = slice(block[0], block[-1] + 1)
        for _ in range(3):  # a further pass removes what rounding left, when much has cancelled
            fit = inverse @ (products(matrix, margins, block, shares) / unit) / unit
            for rows in _chunks(len(margins) + len(block), matrix.shape[1]):
                matrix[own, rows] -= np.dot(fit.T, matrix[margins, rows])
            basis[:, own] -= basis[:, margins] @ fit
            before, sizes[own] = sizes[own].copy(), np.sqrt(mean_squares(matrix[own], shares))
            if (sizes[own] > 0.01 * before).all():
                break
        sizes[own] *= sizes[own] > _ROUNDING * (raw_sizes @ np.abs(basis[:, own]))
    return Centred(basis, sizes, raw_sizes)


def recombine(matrix: Floats, basis: Floats, own: slice, mixing: Floats) -> None:
    """Replace some columns, in place, by combinations of themselves."""
    if alike := repeated_rows(matrix[own]):
        mixed = mixing.T @ matrix[own].take(alike[0], axis=1)
        mixed.take(alike[1], axis=1, out=matrix[own], mode="clip")
    else:
        for rows in _chunks(len(mixing), matrix.shape[1]):
            matrix[own, rows] = mixing.T @ matrix[own, rows]
    basis[:, own] = basis[:, own] @ mixing


def add_combinations(
    matrix: Floats, basis: Floats, own: slice, taken: Floats, given: Floats
) -> None:
    """`recombine` by the identity plus taken @ given, which has a low rank."""
    for rows in _chunks(len(taken), matrix.shape[1]):
        matrix[own, rows] += given.T @ (taken.T @ matrix[own, rows])
    basis[:, own] += basis[:, own] @ taken @ given
