from typing import NamedTuple

import numba
import numpy as np
import pytest

from poolwise.jit.structs import Indices, Matrix, Packed, Vector, part


class Leaf(NamedTuple):
    weight: float
    counted: bool
    picks: Indices


class Tree(NamedTuple):
    row: int
    table: Matrix
    first: Leaf
    leaves: tuple[Leaf, ...]
    out: Vector


@numba.njit
def total(tree):
    tree.out[0] = tree.first.weight + part(tree.table[tree.row], 1, 2).sum()
    for leaf in tree.leaves:
        if leaf.counted:
            tree.out[1] += leaf.weight * tree.table[tree.row, leaf.picks[0]]


def leaf(weight, counted, pick):
    return Leaf(weight, counted, np.array([pick], np.uint32))


def test_compiled_code_reads_every_kind_of_field_and_shares_arrays():
    leaves = (leaf(-0.5, True, 2), Packed(leaf(10.0, True, 3)), leaf(99.0, False, 0))
    tree = Tree(1, np.arange(8.0).reshape(2, 4), leaf(0.25, True, 0), leaves, np.zeros(2))
    total(Packed(tree))
    assert tree.out.tolist() == [0.25 + 5 + 6, -0.5 * 6 + 10 * 7]


@pytest.mark.parametrize("picks", [np.arange(4), np.arange(4, dtype=np.uint32)[::2]])
def test_an_array_that_compiled_code_would_misread_is_refused(picks):
    with pytest.raises(TypeError, match="contiguous"):
        Packed(Leaf(1.0, True, picks))
