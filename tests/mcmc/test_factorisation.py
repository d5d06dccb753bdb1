"""The planned factorisation, run by compiled code, against dense linear algebra."""

import numba
import numpy as np
import pytest

from poolwise.jit.lanes import LANES
from poolwise.jit.structs import Packed
from poolwise.mcmc.kernels.cholesky import factorise, unwhiten, whiten
from poolwise.mcmc.kernels.factors import SPAN, Sparsity
from poolwise.mcmc.kernels.state import Block, Subset
from poolwise.mcmc.planning.allocation import new_factor
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.elimination import eliminate


def edges_of(matrix):
    low, high = np.nonzero(np.triu(matrix, 1))
    return low * len(matrix) + high


@numba.njit
def solve(block, factor, scale, vector):
    factorise(block, factor, scale)
    whiten(block, factor, vector)
    unwhiten(block, factor, vector)


def plan_for(nodes, edges, budget=np.inf, most_degree=np.inf):
    return eliminate(np.zeros(nodes, int), edges, budget, most_degree)


@pytest.mark.parametrize("most_degree", [np.inf, 3, -1])
@pytest.mark.parametrize(
    ("nodes", "trunk", "density"),
    [
        (40, 3, 0.05),
        (25, 0, 0.3),
        (0, 6, 0),
        (12, 1, 0),
        (9, 2, 1),
        (30, 4, 0.1),
        (300, 13, 0.003),
        (330, 2, 0.03),
    ],
)
def test_solves_and_determinants_match_dense_ones(nodes, trunk, density, most_degree):
    rng = np.random.default_rng(nodes)
    size, scale = nodes + trunk, 0.3
    matrix = np.triu(rng.normal(size=(size, size)), 1)
    matrix[:nodes, :nodes] *= rng.random((nodes, nodes)) < density
    matrix += matrix.T + np.diag(1 + np.abs(matrix + matrix.T).sum(axis=1))
    found = plan_for(nodes, edges_of(matrix[:nodes, :nodes]), most_degree=most_degree)
    order = np.concatenate([found.order, np.arange(nodes, size)])
    matrix, vector = matrix[np.ix_(order, order)], rng.normal(size=size)

    links, nothing = found.links, np.zeros((0, 0))
    sparsity = Sparsity(
        nodes,
        found.stages,
        links,
        found.updates,
        found.fronts,
        np.zeros(0, SPAN),
        links[:0],
        np.zeros(0, np.uint32),
    )
    plan = BlockPlan((), found.order, np.arange(trunk), sparsity, ())
    subset = Subset(plan.trunk.astype(np.uint32), plan.trunk, (), ())
    block = Block(
        0, subset, sparsity, size, plan.panel_rows, (), *[nothing] * 4, (), (), vector, False
    )
    factor = new_factor(plan)
    factor.matrix[:] = np.r_[matrix.diagonal()[:nodes], matrix[links["source"], links["target"]]]
    factor.panels[:] = plan.in_panels(matrix[nodes:]).ravel()
    solved = np.r_[vector, np.full(LANES, np.nan)]  # what lies beyond must not matter
    solve(Packed(block), Packed(factor), scale, solved)

    log_det = np.linalg.slogdet(scale * matrix)[1]
    assert factor.log_roots[0] == pytest.approx(-0.5 * log_det, rel=1e-12)
    np.testing.assert_allclose(solved[:size], np.linalg.solve(scale * matrix, vector), atol=1e-13)


def test_nested_factors_cause_no_fill():
    pupil = np.arange(600)
    path = np.array([pupil, 600 + pupil // 20, 630 + pupil // 100])
    edges = np.unique([path[i] * 636 + path[j] for i, j in [(0, 1), (0, 2), (1, 2)]])
    plan = plan_for(636, edges)
    assert (plan.links.size, plan.stages.size) == (edges.size, 3)


@pytest.mark.parametrize("most_degree", [np.inf, 3])
def test_planning_gives_up_past_its_budget(most_degree):
    assert plan_for(60, edges_of(np.ones((60, 60))), 5_000, most_degree) is None


def test_a_part_that_fills_in_stores_nothing_for_each_update():
    plan = plan_for(200, edges_of(np.ones((200, 200))), most_degree=3)
    assert (plan.updates.size, plan.fronts.shapes.size, plan.fronts.places.size) == (0, 1, 200)
