"""Rows that are alike are read once, which must change nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.mcmc.planning import subsets
from poolwise.mcmc.planning.data import Data
from poolwise.runtime import repeats
from poolwise.runtime.repeats import unique_rows
from support.hard_cases import CASES
from support.layouts import layout_of
from support.posteriors import disagreements, summarised


def test_kinds_are_the_distinct_rows_in_their_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(5, size=900), "b": rng.choice([0.1, -7.0, 1e300], 900)})
    firsts, patterns = unique_rows([table.a.to_numpy(), table.b.to_numpy()])
    assert firsts.tolist() == table.drop_duplicates().index.tolist()
    assert patterns.tolist() == table.groupby(["a", "b"], sort=False).ngroup().tolist()


def test_rows_that_mostly_differ_are_left_alone():
    assert unique_rows([np.zeros(900), np.arange(900) // 2]) is None


def test_rows_that_only_share_a_key_are_never_merged(monkeypatch):
    monkeypatch.setattr(repeats, "_MIXER", np.uint64(0))
    assert unique_rows([np.arange(900) % 3]) is None


def test_merged_rows_give_the_posterior_of_them_all():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"time": rng.choice([0.5, 2.0], 2000), "w": rng.choice([0.25, 3.0], 2000)})
    data["y"] = rng.poisson(0.4 * data.time)
    formula = "y | weights(w) ~ offset(log(time))"
    assert Data(layout_of(formula, data, family="poisson")).rows_read < 20
    fit = pw.fit(formula, data, "poisson", priors={"Intercept": "flat()"}, draws=4000, seed=1)
    rate = stats.gamma(data.w @ data.y, scale=1 / (data.w @ data.time))
    exact = summarised(np.log(rate.ppf(np.linspace(0, 1, 20_001)[1:-1])))
    assert disagreements(fit.draws("Intercept"), exact) == []


def test_a_design_read_by_pattern_gives_the_same_draws(monkeypatch):
    arguments = CASES["four_correlated_effects_crossed_binary"]() | {"draws": 20, "seed": 1}
    found = []

    def spy(columns):
        found.append(unique_rows(columns))
        return found[-1]

    summaries = []
    for finder in (spy, lambda columns: None):
        monkeypatch.setattr(subsets, "unique_rows", finder)
        with pytest.warns(pw.FitWarning):
            summaries.append(pw.fit(**arguments).summary()["mean"])
    assert any(found)
    np.testing.assert_allclose(*summaries, atol=1e-5)
