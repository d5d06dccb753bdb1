import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import poolwise as pw
from poolwise.diagnostics.quadrature import log_integrals
from poolwise.workflow.scoring import normal_groups
from poolwise.workflow.scoring.grouped_rows import GroupedRows, related_latents
from poolwise.workflow.scoring.own_effects import OwnEffects
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import single_units
from support.made_fits import made_fit, visits


def integrated(fit, row):
    """The log-likelihood of the row's first unit, for each draw."""
    rows = fit.predictive(observed=True)
    units, grouped = single_units(rows.observations), GroupedRows(ScoredRows.of(fit), {})
    unit, own = int(np.argmax(units.rows == row)), OwnEffects(grouped, units)
    return rows, own.log_likelihoods(unit, own.terms(unit, 100))[1]


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_normal_rows_are_integrated_exactly_over_crossed_and_correlated_effects(family):
    data = visits().assign(w=np.resize([2, 1, 3], 40), s=np.linspace(0.1, 1, 40))
    left = "share | weights(w)" + " + se(s, sigma=TRUE)" * (family == "gaussian")
    formula = f"{left} ~ x + (week | g) + (1 | site)"
    fit, row = made_fit(formula, data, family=family, sigma="~ arm", shape=(2, 3)), 6
    rows, found = integrated(fit, row)
    in_g, in_site = (1.0 * (data[name] == data[name][row]) for name in ("g", "site"))
    z = np.column_stack([in_g, in_g * data["week"], in_site])
    names = ["Intercept|g[2]", "week|g[2]", "Intercept|site[north]"]
    effects = np.column_stack([fit.draws(name).ravel() for name in names])
    y = np.log(data["share"]) if family == "lognormal" else data["share"]
    residuals = y.to_numpy() - rows.centre(slice(None)) + effects @ z.T
    noise = rows.parameters(slice(None))["sigma"] ** 2 + rows.observations.se**2
    blocks = [fit.posterior.covariance(x.factor, x.effects) for x in fit.posterior.groups]
    every = data.index.repeat(data["w"])
    others = np.delete(every, np.argmax(every == row))
    for draw, value in enumerate(found):
        prior = linalg.block_diag(*(block[draw] for block in blocks))
        joint, rest = (
            stats.multivariate_normal.logpdf(
                residuals[draw, x], cov=z[x] @ prior @ z[x].T + np.diag(noise[draw, x])
            )
            for x in (every, others)
        )
        assert value == pytest.approx(joint - rest - y[row] * (family == "lognormal"))


@pytest.mark.parametrize("sd", [0.05, 2.0, 30.0])
@pytest.mark.parametrize(
    ("left", "family", "density"),
    [
        ("event", "bernoulli", lambda y, eta: special.log_expit((2 * y - 1) * eta)),
        ("big", "poisson", lambda y, eta: y * eta - np.exp(eta) - special.gammaln(y + 1)),
        ("y", "student_t", lambda y, eta: stats.t.logpdf(y, 3, eta, 0.2)),
    ],
)
def test_other_rows_are_integrated_as_on_a_fine_grid(left, family, density, sd):
    data = visits(groups=20, each=2).assign(big=lambda data: data["count"] ** 4)
    values = {"Intercept": 0.5, "sd(Intercept|g)": sd, "nu": 3, "sigma": 0.2}
    fit = made_fit(f"{left} ~ (1 | g)", data, family=family, values=values, shape=(2, 3))
    u, y = np.linspace(-200, 200, 200_001), data[left].to_numpy()
    for row in range(0, 8, 2):
        others = stats.norm.logpdf(u, 0, sd) + density(y[row + 1], 0.5 + u)
        exact = special.logsumexp(others + density(y[row], 0.5 + u)) - special.logsumexp(others)
        np.testing.assert_allclose(integrated(fit, row)[1], exact, atol=2e-3)


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (1 | g)", {}),
        ("y | weights(w) ~ x + (x + share | g) + (1 | half)", {}),
        ("y | weights(share, scale=TRUE) ~ (x || g)", {"sigma": "~ C(half)"}),
        ("share ~ (0 + x | g)", {"family": "lognormal"}),
        ("y | se(share, sigma=TRUE) ~ (1 | gr(g, pedigree=kin))", {}),
    ],
)
def test_normal_rows_in_batches_match_each_alone(formula, options):
    rng = np.random.default_rng(1)
    data = visits(groups=30, each=4).assign(g=rng.integers(30, size=120), x=rng.normal(size=120))
    data = data.assign(w=rng.integers(1, 4, size=120), half=np.arange(120) % 2)
    kin = pd.DataFrame({"id": range(30), "sire": [None] * 10 + [1, 2] * 10})
    kin["dam"] = [None] * 10 + [3, 4, 5, 6, 7] * 4
    tables = {"tables": {"kin": kin}} if "kin" in formula else {}
    fit = pw.fit(formula, data, draws=10, chains=2, seed=1, **options, **tables)
    rows = ScoredRows.of(fit)
    units, grouped = rows.units(), GroupedRows(rows, related_latents(fit))
    alone, wanted = OwnEffects(grouped, units), np.arange(1, 120, 2)
    (batch,) = normal_groups.batches(grouped, units, wanted, (16, 256))
    expected = [alone.log_likelihoods(unit, alone.terms(unit, 16)) for unit in batch.units]
    assert sorted(batch.units) == list(wanted)
    found = normal_groups.log_likelihoods(grouped, units, batch)
    np.testing.assert_allclose(np.stack(found, axis=1), expected, rtol=1e-9, atol=1e-9)


def test_one_trial_is_integrated_given_the_rows_other_trials():
    data = visits().assign(id=range(40), count=3, n=7)
    values = {"Intercept": 0, "sd(Intercept|id)": 2}
    fit = made_fit("count | trials(n) ~ (1 | id)", data, family="binomial", values=values)
    u = np.linspace(-15, 15, 3001)
    weights = stats.norm.pdf(u, 0, 2) * stats.binom.pmf(2, 6, special.expit(u))
    exact = np.log(np.average(special.expit(u), weights=weights))
    np.testing.assert_allclose(integrated(fit, 0)[1], exact, atol=1e-4)


def test_an_integral_is_found_far_from_the_first_grid_or_not_at_all():
    centres, sds = np.array([0, 60, 3, np.nan]), np.array([1, 1, 1e-3, 1])
    found = log_integrals(
        lambda at, t: stats.norm.logpdf(t, centres[at], sds[at]), np.full(4, 10.0)
    )
    np.testing.assert_allclose(found, [0, 0, 0, np.nan], atol=1e-5)
