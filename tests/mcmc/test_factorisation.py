"""The planned factorisation, run by compiled code, against dense linear algebra."""

import numba
import numpy as np
import pytest

from poolwise.mcmc.elimination import eliminate
from poolwise.mcmc.kernels.cholesky import colour, factor, whiten
from poolwise.mcmc.kernels.state import Block, Pattern, Scope, Work
from poolwise.runtime.structs import Packed


def edges_of(matrix):
    low, high = np.nonzero(np.triu(matrix, 1))
    return low * len(matrix) + high


@numba.njit
def solve(block, work):
    result = factor(block, work)
    whiten(block, work, work.mean)
    colour(block, work, work.mean)
    return result


def work_for(matrix, links, vector):
    fields = dict.fromkeys(Work._fields, np.zeros(0))
    fields |= dict.fromkeys(["small", "ellipse", "chunk"], np.zeros((0, 0)))
    fields |= {"matrix": matrix, "multipliers": np.zeros(links), "mean": vector}
    return Work(**fields | {"roots": np.zeros(vector.size)})


@pytest.mark.parametrize(
    ("nodes", "trunk", "density"), [(40, 3, 0.05), (25, 0, 0.3), (0, 6, 0), (12, 1, 0), (9, 2, 1)]
)
def test_solves_and_determinants_match_dense_ones(nodes, trunk, density):
    rng = np.random.default_rng(nodes)
    size = nodes + trunk
    matrix = np.triu(rng.normal(size=(size, size)), 1)
    matrix[:nodes, :nodes] *= rng.random((nodes, nodes)) < density
    matrix += matrix.T + np.diag(1 + np.abs(matrix + matrix.T).sum(axis=1))
    plan = eliminate(nodes, edges_of(matrix[:nodes, :nodes]), np.inf)
    order = np.concatenate([plan.order, np.arange(nodes, size)])
    matrix, vector = matrix[np.ix_(order, order)], rng.normal(size=size)

    sparse_part = [matrix.diagonal()[:nodes], matrix[plan.links["source"], plan.links["target"]]]
    entries = [*sparse_part, matrix[nodes:, :nodes].ravel(), matrix[nodes:, nodes:].ravel()]
    work = work_for(np.concatenate(entries), plan.links.size, vector.copy())
    indices = [
        np.arange(count, dtype=np.uint32) for count in (size, trunk, nodes + plan.links.size)
    ]
    scope = Scope(indices[0], indices[1], np.arange(trunk), (), ())
    pattern = Pattern(nodes, plan.stages, plan.links, plan.updates, indices[2])
    result = solve(Packed(Block(scope, pattern, np.zeros((0, 0)), ())), Packed(work))

    assert result == pytest.approx(-0.5 * np.linalg.slogdet(matrix)[1], rel=1e-12)
    np.testing.assert_allclose(work.mean, np.linalg.solve(matrix, vector), atol=1e-13)


def test_nested_factors_cause_no_fill():
    pupil = np.arange(600)
    path = np.array([pupil, 600 + pupil // 20, 630 + pupil // 100])
    edges = np.unique([path[i] * 636 + path[j] for i, j in [(0, 1), (0, 2), (1, 2)]])
    plan = eliminate(636, edges, np.inf)
    assert (plan.links.size, plan.stages.size) == (edges.size, 3)


def test_planning_gives_up_past_its_budget():
    assert eliminate(60, edges_of(np.ones((60, 60))), 10_000) is None
