import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import poolwise as pw
from poolwise.mcmc.planning import layout
from support.calibration import Scenario, miscalibrated
from support.posteriors import disagreements, summarised

GLOBAL, SLAB = 0.1, 1.5
SHOE = {"coef": f"horseshoe({GLOBAL}, {SLAB})"}
EDGES = 0.01 * np.sinh(np.linspace(-7.5, 7.5, 301))  # fine near the spike at zero
POINTS = (EDGES[1:] + EDGES[:-1]) / 2


def nodes(distribution, count):
    return distribution.ppf((np.arange(count) + 0.5) / count)


@pytest.fixture(scope="module")
def cells():
    """The prior mass of each cell of (b1, b2), by quadrature over all three kinds of scale."""
    overall = nodes(stats.halfcauchy(scale=GLOBAL), 80)[:, None, None]
    slab = nodes(stats.invgamma(2, scale=2 * SLAB**2), 12)[:, None]
    angles = np.linspace(-9, 9, 73)  # log(local scale) has the density sech / pi
    sds = (1 / (overall * np.exp(angles)) ** 2 + 1 / slab) ** -0.5
    masses = np.diff(special.ndtr(EDGES / sds[..., None]))
    each = np.einsum("gslb,l->gsb", masses, 1 / np.cosh(angles)).reshape(-1, POINTS.size)
    return each.T @ each


def twins(rows, gap):
    rng = np.random.default_rng(4)
    a = rng.normal(size=rows)
    return pd.DataFrame({"a": a, "b": a + gap * rng.normal(size=rows)}), rng


def grid_of(cells, data, log_density):
    a, b = np.meshgrid(POINTS, POINTS, indexing="ij")
    eta = a[..., None] * data.a.to_numpy() + b[..., None] * data.b.to_numpy()
    log_likelihood = log_density(eta).sum(axis=-1)
    weights = cells * np.exp(log_likelihood - log_likelihood.max())
    return a.ravel(), b.ravel(), weights.ravel() / weights.sum()


def assert_agrees(fit, a, b, weights):
    assert disagreements(fit.draws("a"), summarised(a, weights)) == []
    assert disagreements(fit.draws("b"), summarised(b, weights)) == []


def test_either_of_two_twins_carries_the_effect_in_its_right_share(cells):
    data, rng = twins(40, 0.05)
    data["y"] = 1.2 * data.a + 0.5 * rng.normal(size=40)
    a, b, weights = grid_of(cells, data, lambda eta: -2 * (data.y.to_numpy() - eta) ** 2)
    priors = SHOE | {"sigma": "constant(0.5)"}
    fit = pw.fit("y ~ 0 + a + b", data, priors=priors, draws=2000, seed=1)
    assert fit.converged
    assert_agrees(fit, a, b, weights)
    for name, values in {"a": a, "b": b}.items():
        share = weights @ (np.abs(values) < 0.1)
        assert share > 0.1
        assert np.mean(np.abs(fit.draws(name)) < 0.1) == pytest.approx(share, abs=0.03)


def test_an_effect_of_the_difference_of_two_twins_has_its_right_share(cells):
    data, rng = twins(40, 0.2)
    data["y"] = 3.5 * (data.a - data.b) + rng.normal(size=40)
    a, _, weights = grid_of(cells, data, lambda eta: -0.5 * (data.y.to_numpy() - eta) ** 2)
    fit = pw.fit("y ~ 0 + a + b", data, priors=SHOE | {"sigma": "constant(1)"}, seed=1)
    share = weights @ (a > 0.5)
    assert 0.1 < share < 0.9
    assert np.mean(fit.draws("a") > 0.5) == pytest.approx(share, abs=0.04)


def test_every_chain_finds_such_a_difference_among_many_predictors():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(80, 200))).add_prefix("x")
    data["x199"] = data.x198 + 0.03 * rng.normal(size=80)
    data["y"] = 50 * (data.x199 - data.x198) + rng.normal(size=80)
    with pytest.warns(pw.FitWarning, match="Not converged"):
        fit = pw.fit("y ~ .", data, priors={"coef": "horseshoe(0.005, 30)"}, draws=20, seed=1)
    assert fit.draws("x199").min() > 25


def test_a_logistic_regression_agrees_with_quadrature(cells):
    data, rng = twins(30, 0.5)
    data["y"] = rng.random(30) < special.expit(1.5 * data.a)
    signs = 2 * data.y.to_numpy() - 1
    fit = pw.fit("y ~ 0 + a + b", data, "bernoulli", priors=SHOE, draws=2500, seed=1)
    assert_agrees(fit, *grid_of(cells, data, lambda eta: special.log_expit(signs * eta)))


def weighted_prior_draws(data, prior_of_intercept, log_likelihood):
    """Importance sampling from the prior, which a few rows cannot move far."""
    rng, count = np.random.default_rng(0), 300_000
    columns = data.filter(like="x")
    overall = GLOBAL * np.abs(rng.standard_cauchy(count))
    slab = SLAB * np.sqrt(2 / rng.gamma(2, size=count))
    local = rng.standard_cauchy((columns.shape[1], count))
    beta = rng.normal(size=local.shape) / np.hypot(1 / (overall * local), 1 / slab)
    intercept = prior_of_intercept.draw(rng, count)
    logs = log_likelihood(intercept[:, None] + (columns.to_numpy() @ beta).T).sum(axis=1)
    weights = np.exp(logs - logs.max())
    values = {"Intercept": intercept, "global(coef)": np.log(overall), "slab(coef)": np.log(slab)}
    values |= dict(zip(columns, beta[:3], strict=False))
    size = weights.sum() ** 2 / (weights @ weights)
    return {name: summarised(own, weights) | {"ess": size} for name, own in values.items()}


@pytest.mark.parametrize(
    ("family", "intercept"),
    [
        ("gaussian", pw.priors.Normal(0, 0.3)),
        ("gaussian", pw.priors.Uniform(-0.2, 0.5)),
        ("poisson", pw.priors.StudentT(4, 0, 0.3)),
    ],
)
def test_more_predictors_than_rows_or_seats_agree_with_importance_sampling(
    monkeypatch, family, intercept
):
    monkeypatch.setattr(layout, "_LEAST_SEATS", 1)
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(0.4, 0.7, (6, 10))).add_prefix("x")
    y = data["y"] = np.array([0, 3, 1, 0, 5, 1])
    priors = SHOE | {"Intercept": intercept}
    if family == "gaussian":
        priors["sigma"] = "constant(1)"
    expected = weighted_prior_draws(
        data,
        intercept,
        lambda eta: -0.5 * (y - eta) ** 2 if family == "gaussian" else y * eta - np.exp(eta),
    )
    fit = pw.fit("y ~ .", data, family, priors=priors, draws=3000, seed=1)
    for name, own in expected.items():
        draws = np.log(fit.draws(name)) if name.endswith("(coef)") else fit.draws(name)
        assert disagreements(draws, own) == [], name


def test_a_wide_horseshoe_beside_groups_is_calibrated(monkeypatch):
    monkeypatch.setattr(layout, "_LEAST_SEATS", 1)
    data = pd.DataFrame(np.random.default_rng(5).normal(0.5, 1, (24, 30))).add_prefix("x")
    formula = f"y ~ {' + '.join(data)} + (1 | g)"
    data = data.assign(g=np.arange(24) % 6, y=np.arange(24) % 2)
    priors = {"coef": "horseshoe(0.05, 1)", "Intercept": "normal(0, 1)", "sd": "gamma(2, 4)"}
    assert miscalibrated(Scenario(formula, data, priors, {"family": "bernoulli"}), 50) == {}
