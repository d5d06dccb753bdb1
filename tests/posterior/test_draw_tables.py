import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from support.made_fits import made_fit, visits


@pytest.fixture(scope="module")
def fit():
    return made_fit("y ~ week + (week | g)", stride=2)


def test_a_summary_has_directions_a_region_and_the_shortest_interval(fit):
    values = np.sort(fit.draws("week").ravel())
    row = fit.summary(level=0.9, interval="hdi", rope=(-0.1, 0.1)).loc["week"]
    assert (row["p_above"], row["p_below"]) == ((values > 0).mean(), (values < 0).mean())
    assert row["p_rope"] == (np.abs(values) < 0.1).mean()
    assert row["upper"] - row["lower"] == (values[90:] - values[:10]).min()


def test_a_frame_of_draws_lines_effects_up_with_the_draws_that_kept_them(fit):
    assert list(fit.draws_frame()) == ["chain", "draw", *fit.summary().index]
    own = fit.draws_frame(effects=True).query("chain == 1")
    assert_array_equal(own["week"], fit.draws("week")[1, own["draw"]])
    assert_array_equal(own["week|g[3]"], fit.draws("week|g[3]")[1])
    assert_array_equal(fit.draws("week|g")[..., 2], fit.draws("week|g[3]"))


def test_a_predictor_called_chain_keeps_its_draws():
    fit = made_fit("y ~ chain", visits().rename(columns={"x": "chain"}))
    assert_array_equal(fit.draws_frame()["chain"], fit.draws("chain").ravel())


def test_the_highest_group_has_rank_one(fit):
    ranks = stats.rankdata(-fit.draws("week|g").reshape(-1, 8), axis=1)
    table = fit.ranks().query("effect == 'week'").sort_values("level")
    assert_allclose(table["mean"], ranks.mean(axis=0))
    assert_allclose(table["p_highest"], (ranks == 1).mean(axis=0))
    assert_array_equal(table["upper"], np.quantile(ranks, 0.975, axis=0, method="inverted_cdf"))
