"""Who an answer averages over."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import poolwise as pw
from support.made_fits import made_fit, visits


def shops(devices):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"shop": range(8), "page": ["old", "new"] * 4, "x": rng.normal(size=8)})
    data = data.merge(pd.DataFrame({"device": devices}), how="cross")
    n = np.where(data["device"] == "desk", 30, 3) + rng.integers(0, 9, len(data))
    return data.assign(n=n, k=rng.binomial(n, 0.4), town=data["shop"] // 3)


@pytest.mark.parametrize(
    ("terms", "devices"),
    [
        ("page * device + x + (x | shop)", ["desk", "tablet"]),
        ("page + x + (1 | town) + (x | shop)", ["desk"]),
    ],
)
def test_counts_weights_and_their_rows_agree(terms, devices):
    counts = shops(devices)
    weighted = pd.concat(
        [counts.assign(y=1, w=counts.k), counts.assign(y=0, w=counts.n - counts.k)]
    )
    rows = weighted.iloc[np.repeat(np.arange(len(weighted)), weighted["w"])]
    fits = [
        made_fit(f"y ~ {terms}", rows, family="bernoulli"),
        made_fit(f"y | weights(w) ~ {terms}", weighted, family="bernoulli"),
        made_fit(f"k | trials(n) ~ {terms}", counts, family="binomial"),
        made_fit(f"cbind(k, n - k) ~ {terms}", counts, family="binomial"),
    ]
    for ask in (
        lambda fit: pw.means(fit, "page"),
        lambda fit: pw.means(fit, "shop"),
        lambda fit: pw.means(fit, data=fit.data),
        lambda fit: pw.contrast(fit, "page", per="row"),
        lambda fit: pw.slope(fit, "x", groups="fitted"),
        pw.icc,
        pw.r_squared,
    ):
        for fit in fits[1:]:
            assert_allclose(ask(fit).draws, ask(fits[0]).draws, rtol=1e-6)


def test_a_given_table_is_the_population():
    fit = made_fit("count ~ x + (1 | site) + (1 | g)", family="poisson")
    census = visits().drop(columns="count").sample(300, replace=True, weights="g", random_state=1)
    census.loc[census["g"] == 8, "g"] = 99
    assert_allclose(pw.means(fit, data=census).draws[:, 0], fit.predict_draws(census).mean(axis=1))

    sites = census.drop(columns="g")
    intercept, x, sd = (
        fit.draws(name).reshape(-1, 1) for name in ("Intercept", "x", "sd(Intercept|g)")
    )
    own = np.column_stack([fit.draws(f"Intercept|site[{site}]").ravel() for site in sites["site"]])
    answer = pw.means(fit, data=sites)
    expected = np.exp(intercept + x * sites["x"].to_numpy() + own + sd**2 / 2).mean(axis=1)
    assert_allclose(answer.draws[:, 0], expected)
    assert "its own site. Those of g are integrated out" in answer.averaged_over

    anyone = fit.predict_draws(census, groups="average").mean(axis=1)
    assert_allclose(pw.means(fit, data=census[["x"]]).draws[:, 0], anyone)
    assert_allclose(pw.means(fit, data=census, groups="average").draws[:, 0], anyone)
    gaps = census.assign(x=census["x"].mask(np.arange(300) < 7))
    assert "left out: 7." in str(pw.means(fit, data=gaps))


@pytest.mark.parametrize("groups", [8, 3000])
def test_both_averages_are_shown_where_they_disagree(groups):
    data, formula = visits(groups, 2).assign(arm=["a", "b"] * groups), "count ~ arm + (arm || g)"
    alike = {"sd(Intercept|g)": 0.5, "sd(arm[b]|g)": 0.5}
    fit = made_fit(formula, data, family="poisson", values=alike)
    assert "fitted groups" not in str(pw.contrast(fit, "arm", kind="ratio"))
    fit = made_fit(formula, data, family="poisson", values=alike | {"sd(arm[b]|g)": 1.5})
    answer, fitted = (pw.contrast(fit, "arm", kind="ratio", groups=x) for x in (None, "fitted"))
    assert_allclose(answer.draws[:, 0], np.exp(fit.draws("arm[b]").ravel() + 1.5**2 / 2))
    assert (
        f"but {fitted.table['geometric_mean'].item():.3g} in the fitted groups" in answer.notes[-1]
    )
    assert "The same, in the fitted groups alone" in str(answer)
    assert answer.to_json()["fitted_groups"] == fitted.to_json()["rows"]
