"""A level given the others, against the dense covariance of all the nodes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

from poolwise.model.structures.areas import bym2
from poolwise.model.structures.conditionals import Conditionals

SIZE = 7
PAIRS = np.array([[0, 1], [1, 2], [2, 0], [2, 3], [3, 4], [4, 5]])


def dense_precision(structure, value):
    """Between the levels, within the directions that the sets leave open."""
    precision = structure.precision_at(value).toarray()
    sums = [np.isin(np.arange(len(precision)), own) for own in structure.sums_to_zero]
    free = linalg.null_space(np.array(sums, float))
    covariance = free @ np.linalg.solve(free.T @ precision @ free, free.T)
    return np.linalg.pinv(covariance[:SIZE, :SIZE], 1e-10)


@pytest.mark.parametrize(
    "sets",
    [[], [[0, 1, 2, 3, 5]], [[0, 1, 2, 3], [2, 3, 4]], [[1, 2, 8, 13]]],
    ids=["hidden", "levels", "overlapping", "mixed"],
)
def test_a_level_has_its_dense_conditional_at_every_value_of_the_parameter(sets):
    rng, structure = np.random.default_rng(1), bym2(tuple("abcdefg"), PAIRS)
    structure = replace(structure, sums_to_zero=(*structure.sums_to_zero, *map(np.array, sets)))
    bound = np.array([np.isin(range(SIZE), x) for x in sets if max(x) < SIZE], float)
    free = linalg.null_space(bound.reshape(-1, SIZE))
    shares, effects = rng.beta(2, 1, 150), rng.normal(size=(150, 2, free.shape[1])) @ free.T
    found = Conditionals(structure, effects, shares, np.ones(SIZE, int))
    dense = np.array([dense_precision(structure, own) for own in shares])
    for level in range(SIZE):
        move, direction = found.move(level, 2), np.zeros(SIZE)
        direction[move.levels] = move.shares
        np.testing.assert_allclose(free @ free.T @ direction, direction, atol=1e-12)
        assert direction[level] == (level != 4 or len(sets) < 2)  # alone in its sets, it is held
        if move.levels.size:
            deviations, precisions = found.given_rest(level, 2)
            np.testing.assert_allclose(precisions, direction @ dense @ direction, rtol=0.003)
            pulls = np.einsum("dek,dk->de", effects, dense @ direction)
            np.testing.assert_allclose(deviations, pulls / precisions[:, None], 0.003, 0.003)
