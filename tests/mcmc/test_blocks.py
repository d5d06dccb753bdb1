import numpy as np

from poolwise.mcmc.planning.blocks import Planner
from support.hard_cases import CASES, crossing
from support.layouts import layout_of


def plans(formula, data, **_):
    return Planner(layout_of(formula, data)).plan()


def factors(formula, data):
    return [
        {component.latent.factor for component in plan.components} for plan in plans(formula, data)
    ]


def with_response(data):
    return data.assign(y=np.random.default_rng(0).normal(size=len(data)))


def test_nesting_is_found_from_the_data():
    data = with_response(crossing(pupil=600, repeat=2))
    data = data.assign(form=data.pupil // 20, school=data.pupil // 100)
    found = factors("y ~ (1 | school) + (1 | pupil) + (1 | form)", data)
    assert found == [{"pupil", "form", "school"}]


def test_an_interaction_joins_the_block_of_each_crossed_factor():
    data = with_response(crossing(a=100, b=100, repeat=2))
    found = factors("y ~ (1 | a) + (1 | b) + (1 | a:b)", data)
    assert found == [{"a:b", "a"}, {"a:b", "b"}]


def test_almost_nested_factors_share_a_block():
    assert factors(**CASES["almost_nested"]()) == [{"pupil", "school"}]


def test_a_wide_design_keeps_only_group_level_columns_beside_the_groups():
    grouped, rest = plans(**CASES["hundred_predictors"]())
    assert grouped.trunk.tolist() == [0, 1, 2, 3, 4, 5]
    assert (rest.nodes.size, rest.trunk.size) == (0, 101)


def test_columns_whose_difference_is_group_level_are_kept_together():
    rng = np.random.default_rng(1)
    data = with_response(crossing(g=200, repeat=20))[["g", "y"]]
    columns = {f"x{index}": rng.normal(size=4000) for index in range(20)}
    columns["x1"] = columns["x0"] + 0.2 * rng.normal(size=200)[data.g]
    assert plans("y ~ . + (1 | g)", data.assign(**columns))[0].trunk.tolist() == [0, 1, 2]
