"""Shortcuts that share work between rows or settings give what each would alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.workflow.answers import asking, averages
from support.made_fits import made_fit

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    f, g, x = rng.integers(12, size=900), rng.integers(15, size=900), rng.normal(size=900)
    y = 0.1 * f + 0.5 * x + 0.5 * rng.normal(size=15)[g] + rng.normal(size=900)
    table = pd.DataFrame({"f": [f"f{level}" for level in f], "g": g, "x": x, "y": y})
    table["count"], table["e"] = rng.poisson(np.exp(y / 2)), rng.integers(1, 4, size=900)
    return table.assign(grade=pd.qcut(y, 6, labels=False) + 1, half=np.arange(900) % 2)


@pytest.mark.parametrize("groups", ["average", "fitted"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ f + x + (1 | g)", "gaussian"),
        ("y ~ f * x + (1 | g)", "gaussian"),
        ("count ~ f + x + offset(log(e)) + (x | g)", "poisson"),
        ("(y > 1) ~ f + e + (1 | g)", "bernoulli"),
    ],
)
def test_many_settings_at_once_match_one_at_a_time(rows, formula, family, groups, monkeypatch):
    fit = pw.fit(formula, rows, family, draws=20, chains=2, seed=1)
    column = "x" if "x" in formula else "e"

    def ask():
        return [
            pw.means(fit, "f", groups=groups),
            pw.means(fit, column, at={column: np.linspace(1, 2, 10).tolist()}, groups=groups),
            pw.slope(fit, column, by="f", groups=groups),
        ]

    together = ask()
    monkeypatch.setattr(asking, "average_together", lambda *_: None)
    for one, other in zip(together, ask(), strict=True):
        np.testing.assert_allclose(one.draws, other.draws, rtol=1e-7, atol=1e-8)


@pytest.fixture(scope="module")
def many_rows():
    """One level has a single row, and so no slope."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"f": [f"f{level}" for level in rng.integers(11, size=1200)]})
    table.loc[0, "f"] = "lone"
    table["x"], table["z"] = rng.uniform(0.5, 3, (2, 1200))
    table["g"], table["h"] = rng.integers(15, size=1200), rng.choice(["a", "b", "c"], 1200)
    table["y"], table["count"] = rng.normal(size=1200), rng.poisson(2, 1200)
    return table.assign(moment=range(1200), kind=rng.choice(["p", "q", "r"], 1200))


@pytest.mark.parametrize("groups", ["average", "fitted"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ f * x + (1 | g)", "gaussian"),
        ("y ~ f * h + f:log(x):z + poly(x, 2) * z + s(x) + (x | g)", "gaussian"),
        ("y ~ f * I(x * z) + pmax(x - 2.9, 0):h + (1 | g)", "gaussian"),
        ("count ~ f * x + offset(log(z)) + (z | g)", "poisson"),
        ("count ~ f + sqrt(x) * z + (1 | g); hu ~ f * z + x", "hurdle_poisson"),
        ("(y > 0) ~ f * h + x * z + (1 | g)", "bernoulli"),
        ("kind ~ f * x + (1 | g)", "categorical"),
        ("y ~ f * x + rw(g) + ar(moment, h)", "gaussian"),
        ("count ~ f * x + rw(g) + ar(moment, h, latent=TRUE)", "poisson"),
    ],
)
def test_a_few_rows_tell_how_settings_move_all(many_rows, formula, family, groups, monkeypatch):
    fit = made_fit(formula, many_rows, family=family, shape=(2, 5))
    at = {"x": np.linspace(0.5, 3, 10).tolist()}

    def ask():
        return [
            pw.means(fit, "f", groups=groups),
            pw.contrast(fit, "f", at={"x": 1.5}, groups=groups),
            pw.means(fit, at=at, groups=groups),
            pw.slope(fit, "x", by="f", groups=groups),
            pw.slope(fit, "x", at=at, groups=groups),
        ]

    together = ask()
    monkeypatch.setattr(asking, "average_together", lambda *_: None)
    for one, other in zip(together, ask(), strict=True):
        np.testing.assert_allclose(one.draws, other.draws, rtol=1e-7, atol=1e-8)


def test_many_new_times_at_once_lie_on_the_path_of_each_alone(many_rows, monkeypatch):
    fit = made_fit("y ~ f * x + rw(g)", many_rows, shape=(2, 5))
    at = {"g": np.linspace(0, 20, 12).tolist()}
    together = pw.means(fit, at=at).draws
    monkeypatch.setattr(asking, "average_together", lambda *_: None)
    np.testing.assert_allclose(together, pw.means(fit, at=at).draws, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "family", "by"),
    [("kind ~ x + z + (1 | g)", "categorical", None), ("count ~ f * x + z", "poisson", "f")],
)
def test_a_reweighted_sample_matches_all_the_rows(many_rows, formula, family, by, monkeypatch):
    fit = pw.fit(formula, many_rows[1:], family, seed=1)
    found, by_sample = [], averages.Averager._by_sample
    monkeypatch.setattr(
        averages.Averager, "_by_sample", lambda *x: found.append(by_sample(*x)) or found[-1]
    )
    sampled = pw.slope(fit, "x", by=by, draws=400).draws
    monkeypatch.setattr(averages.Averager, "_by_sample", lambda *_: None)
    whole = pw.slope(fit, "x", by=by, draws=400).draws
    assert any(own is not None for own in found)
    assert np.sqrt(((sampled - whole) ** 2).mean(axis=0) / whole.var(axis=0)).max() < 1e-3


def test_truncated_means_by_series_match_scipy(many_rows):
    data = many_rows.assign(low=np.where(many_rows["h"] == "a", -5.0, -4.0))
    fit = made_fit("y | trunc(lb=low) ~ x + z + (1 | g)", data, shape=(2, 5))
    rows = fit.predictive()
    eta, sigma = rows.gather(rows.eta), fit.draws("sigma").reshape(-1, 1)
    exact = stats.truncnorm((data["low"].to_numpy() - eta) / sigma, np.inf, eta, sigma)
    assert len(rows._interpolated_means.series) == 2
    mean, variance = exact.stats()
    np.testing.assert_allclose(fit.predict_draws(), mean, atol=1e-9)
    explained = mean.var(axis=1) / (mean.var(axis=1) + variance.mean(axis=1))
    np.testing.assert_allclose(pw.r_squared(fit).draws[:, 0], explained, rtol=1e-8)
    averaged = fit.predict_draws(groups="average")
    np.testing.assert_allclose(averaged[:, :9], fit.predict_draws(data[:9], groups="average"))


def test_the_mean_of_many_categories_by_series_matches_their_probabilities(many_rows):
    data = many_rows.assign(grade=pd.qcut(many_rows["y"], 12, labels=False) + 1)
    fit = made_fit("grade ~ x + (1 | g)", data, family="ordinal", shape=(2, 5))
    for groups in "fitted", "average":
        rows = fit.predictive(groups=groups)
        assert rows._interpolated_means
        expected = rows.gather(rows.probabilities, 12) @ np.arange(1, 13)
        np.testing.assert_allclose(rows.gather(rows.mean), expected, rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("effects", ["1", "half"])
def test_ordinal_averages_by_series_match_those_by_row(rows, effects, link, monkeypatch):
    fit = pw.fit(f"grade ~ x + ({effects} | g)", rows, "ordinal", link, draws=20, chains=2, seed=1)
    totals, total = [], averages.total_probabilities
    monkeypatch.setattr(
        averages, "total_probabilities", lambda *x: totals.append(total(*x)) or totals[-1]
    )
    by_series = pw.slope(fit, "x").draws
    monkeypatch.setattr(averages, "total_probabilities", lambda *_: None)
    assert totals[0] is not None
    np.testing.assert_allclose(by_series, pw.slope(fit, "x").draws, atol=1e-9)
