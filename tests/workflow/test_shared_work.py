"""Shortcuts that share work between rows or settings give what each would alone."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.workflow.answers import asking, averages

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
