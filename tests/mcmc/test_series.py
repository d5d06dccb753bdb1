"""Models in time, against posteriors from dense matrices on a grid."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, linalg

import poolwise as pw
from poolwise.formula import build_model
from poolwise.mcmc.planning import layout
from poolwise.mcmc.sampler import sample
from poolwise.model.assignment import assign_priors
from support.posteriors import disagreements, summarised
from support.series import correlation, same, series_rows, walk_covariance

ROWS = series_rows()
UNEVEN = series_rows(steps=np.linspace(0.3, 2.5, 200))
POSITIVE, SIGNED = np.linspace(0, 1, 81)[1:-1:2], np.linspace(-1, 1, 161)[1:-1:2]
SPREADS = np.linspace(0.03, 3.5, 40)
PRIORS = {"Intercept": "constant(1)", "x": "normal(0, 1)", "sigma": "gamma(4, 4)"}


def log_gamma(x):
    """The log density of gamma(4, 4), but for a constant."""
    return 3 * np.log(x) - 4 * x


def log_density(y, covariance):
    root = np.linalg.cholesky(covariance)
    return (
        -np.log(root.diagonal()).sum()
        - (linalg.solve_triangular(root, y, lower=True, check_finite=False) ** 2).sum() / 2
    )


def refined(values, weights):
    """A marginal on a finer grid. Steps of half an sd would put its tail quantiles too far out."""
    points, places = np.unique(values, return_inverse=True)
    curve = interpolate.CubicSpline(points, np.bincount(places, weights))
    half = (points[1] - points[0]) / 2
    fine = np.linspace(points[0] - half, points[-1] + half, 20 * points.size + 1)[1::2]
    return summarised(fine, curve(fine).clip(0))


def on_grid(log_posterior, **axes):
    points = np.array(np.meshgrid(*axes.values())).reshape(len(axes), -1)
    logs = np.array([log_posterior(*point) for point in points.T])
    weights = np.exp(logs - logs.max())
    return [refined(own, weights) for own in points]


def check(fit, names, expected):
    found = {x: disagreements(fit.draws(x), own) for x, own in zip(names, expected, strict=True)}
    assert found == {name: [] for name in names}


def fitted(formula, rows, priors, **options):
    return pw.fit(formula, rows, priors=priors, seed=1, chains=2, draws=1500, **options)


def residual_posterior(rows, between=0.0, ars=SIGNED):
    y, shared = (rows.y - 1).to_numpy(), np.outer(rows.x, rows.x) + between
    within = cache(partial(correlation, rows))

    def log_posterior(ar, sigma):
        return log_gamma(sigma) + log_density(y, shared + sigma**2 * within(ar))

    return on_grid(log_posterior, ar=ars, sigma=SPREADS)


@pytest.fixture(params=["by lengths of step", "by rows"])
def _each_path(request, monkeypatch):
    if request.param == "by rows":
        monkeypatch.setattr(layout, "MOST_LENGTHS", 0)


@pytest.fixture(scope="module")
def crossed_posterior():
    return residual_posterior(ROWS, 0.25 * (same(ROWS.g) + same(ROWS.h)))


@pytest.mark.usefixtures("_each_path")
def test_shuffled_rows_with_gaps_and_crossed_groups(crossed_posterior):
    lost = ROWS.assign(t=ROWS.t + 0.5, y=np.nan)[:5]  # these must not divide any step
    priors = PRIORS | {"sd": "constant(0.5)", "ar": "uniform(-1, 1)"}
    fit = fitted("y ~ x + (1 | g) + (1 | h) + ar(t, g)", pd.concat([lost, ROWS]), priors)
    check(fit, ["ar", "sigma"], crossed_posterior)


@pytest.mark.usefixtures("_each_path")
def test_a_negative_correlation_alternates_over_gaps():
    rows = ROWS.assign(y=1 + (ROWS.y - 1 - ROWS.x / 2) * (-1.0) ** ROWS.t)
    expected = residual_posterior(rows)
    assert expected[0]["q95"] < 0
    fit = fitted("y ~ x + ar(t, g)", rows, PRIORS | {"ar": "uniform(-1, 1)"})
    check(fit, ["ar", "sigma"], expected)


@pytest.mark.parametrize("unit", [1, 0.05, 10_000])
def test_the_unit_of_time_changes_nothing_but_the_power(unit):
    rows = UNEVEN.assign(t=UNEVEN.t / UNEVEN.sort_values("t").groupby("g").t.diff().median())
    fit = fitted("y ~ x + ar(t, g)", rows.assign(t=rows.t * unit), PRIORS)
    ar, sigma = residual_posterior(rows, ars=POSITIVE)
    assert disagreements(fit.draws("ar") ** unit, ar) == []
    assert disagreements(fit.draws("sigma"), sigma) == []


@pytest.mark.filterwarnings("ignore:t is a date")
def test_dates_count_days():
    dated = ROWS.assign(t=pd.Timestamp("2020-02-20") + pd.to_timedelta(ROWS.t, "D"))
    for term in "ar(t, g)", "ar(t, g, latent=TRUE)", "rw(t)":
        fits = [pw.fit(f"y ~ x + {term}", rows, seed=1) for rows in (ROWS, dated)]
        np.testing.assert_allclose(*(fit.summary()["mean"] for fit in fits), atol=0.02)
        assert "one day" in " ".join(repr(fits[1]).split())


@pytest.mark.parametrize("by_level", [False, True])
def test_residuals_are_correlated_in_units_of_their_own_sigma(by_level):
    rows = ROWS.assign(late=1.0 * (ROWS.t > 7))
    y, shared = (rows.y - 1).to_numpy(), np.outer(rows.x, rows.x)
    within, late = cache(partial(correlation, rows)), rows.late.to_numpy()

    def log_posterior(ar, sigma):
        sds = np.where(late, sigma, 1)
        prior = log_gamma(sigma) if by_level else -np.log(sigma) - (np.log(sigma) / 0.3) ** 2 / 2
        return prior + log_density(y, shared + np.outer(sds, sds) * within(ar))

    ar, sigma = on_grid(log_posterior, ar=SIGNED, sigma=SPREADS)
    priors = {"Intercept": "constant(1)", "x": "normal(0, 1)", "ar": "uniform(-1, 1)"}
    if by_level:
        priors |= {"sigma[0]": "constant(1)", "sigma[1]": "gamma(4, 4)"}
        fit = fitted("y ~ x + ar(t, g)", rows, priors, sigma="~ C(late)")
        drawn = fit.draws("sigma[1]")
    else:
        priors["sigma~late"] = "normal(0, 0.3)"
        fit = fitted("y ~ x + ar(t, g); sigma ~ 0 + late", rows, priors)
        drawn = np.exp(fit.draws("sigma~late"))
    assert disagreements(fit.draws("ar"), ar) + disagreements(drawn, sigma) == []


def test_a_log_link_leaves_the_residuals_on_the_scale_of_the_response():
    rows = ROWS.assign(y=ROWS.y + 4)
    within, (x, y) = cache(partial(correlation, rows)), rows[["x", "y"]].to_numpy().T

    def log_posterior(ar, slope):
        return -(slope**2) / 2 + log_density(y - np.exp(1.6 + slope * x), within(ar))

    priors = {"Intercept": "constant(1.6)", "x": "normal(0, 1)", "sigma": "constant(1)"}
    fit = fitted("y ~ x + ar(t, g)", rows, priors | {"ar": "uniform(-1, 1)"}, link="log")
    check(fit, ["ar", "x"], on_grid(log_posterior, ar=SIGNED, slope=np.linspace(-0.1, 0.3, 60)))


def test_each_response_passes_over_its_own_gaps():
    rows = ROWS.assign(z=ROWS.y.where(ROWS.h != 0), y=ROWS.y.where(ROWS.h != 1))
    priors = {"coef": "normal(0, 1)", "sigma": "gamma(4, 4)"}
    priors |= {f"{x}~Intercept": "constant(1)" for x in "yz"}
    priors |= {f"{x}~ar": "uniform(-1, 1)" for x in "yz"}
    fit = fitted("mvbind(y, z) ~ x + ar(t, g); set_rescor(FALSE)", rows, priors)
    for name in "yz":
        expected = residual_posterior(rows.assign(y=rows[name]).dropna(subset="y"))
        check(fit, [f"{name}~ar", f"sigma({name})"], expected)


@pytest.mark.usefixtures("_each_path")
def test_whole_series_may_be_scaled_and_single_rows_taken_out():
    model = build_model("y ~ x + ar(t, g)", ROWS).model
    priors = PRIORS | {"x": "constant(0.5)", "ar": "uniform(-1, 1)"}
    weights = np.where(ROWS.g == 0, 0.3, 1) * (np.arange(len(ROWS)) % 7 > 0)
    residuals, within = (ROWS.y - 1 - ROWS.x / 2).to_numpy(), cache(partial(correlation, ROWS))
    parts = [(share, weights == share) for share in (0.3, 1)]

    def log_posterior(ar, sigma):
        return log_gamma(sigma) + sum(
            share * log_density(residuals[own], sigma**2 * within(ar)[own][:, own])
            for share, own in parts
        )

    lessened = model.observing(model.responses[0].rows._replace(weights=weights))
    draws, _ = sample(lessened, assign_priors(model, priors), chains=2, draws=1500, seed=1)
    expected = on_grid(log_posterior, ar=SIGNED, sigma=SPREADS)
    for name, own in zip(["ar", "sigma"], expected, strict=True):
        assert disagreements(draws.values[..., draws.names.index(name)], own) == []


@pytest.mark.parametrize(("rows", "ars"), [(ROWS, SIGNED), (UNEVEN, POSITIVE)])
def test_a_latent_autoregression(rows, ars):
    y, shared = (rows.y - 1).to_numpy(), np.outer(rows.x, rows.x) + 0.25 * np.eye(len(rows))
    within = cache(partial(correlation, rows))

    def log_posterior(ar, sd):
        return log_gamma(sd) + log_density(y, shared + sd**2 * within(ar))

    priors = PRIORS | {"sigma": "constant(0.5)", "sd": "gamma(4, 4)"}
    priors["ar"] = f"uniform({ars[0].round():z.0f}, 1)"
    fit = fitted("y ~ x + ar(t, g, latent=TRUE)", rows, priors)
    check(fit, ["ar", "sd(ar)"], on_grid(log_posterior, ar=ars, sd=SPREADS))


@pytest.mark.parametrize("order", [1, 2])
def test_a_random_walk_with_gaps(order):
    rows = ROWS[~ROWS.t.isin([4, 5, 6, 10])]
    y, walk = (rows.y - 1).to_numpy(), walk_covariance(rows.t, order)
    shared = np.outer(rows.x, rows.x)

    def log_posterior(sd, sigma):
        covariance = shared + sd**2 * walk + sigma**2 * np.eye(len(rows))
        return log_gamma(4 * sd) + log_gamma(sigma) + log_density(y, covariance)

    priors = PRIORS | {"sd": "gamma(4, 16)"} | ({"t": "constant(0)"} if order == 2 else {})
    fit = fitted(f"y ~ x + rw(t, order={order})", rows, priors)
    expected = on_grid(log_posterior, sd=SPREADS / 3.5, sigma=np.linspace(0.5, 2.3, 40))
    check(fit, ["sd(rw(t))", "sigma"], expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ ar(t)", "each time once in a series"),
        ("y ~ ar(t, latent=TRUE)", "each time once in a series"),
        ("y ~ ar(t, g, p=2)", "p must be 1"),
        ("y ~ rw(t, order=3)", "order must be 1 or 2"),
        ("y ~ ar(t, g) + ar(x)", "may have one ar"),
        ("y ~ x:ar(t, g)", "is a term by itself"),
        ("y ~ (1 | rw(t))", "is a term by itself"),
        ("y | weights(h + 1) ~ ar(t, g)", "latent=TRUE"),
        ("y ~ ar(t, x)", "at least two times"),
        ("y ~ ar(I(t / 1000), g)", "Change the unit"),
        ("y ~ rw(h, order=2)", "at least 4 times"),
        ("y ~ rw(name)", "name"),
        ("y ~ ar(log(h), x)", "log"),
        ("mvbind(y, x) ~ ar(t, g)", "set_rescor"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit(formula, ROWS.assign(name=ROWS.h.map(dict(enumerate("abc")))))


def test_a_smooth_walk_is_accurate_at_its_limit():
    """Against a Kalman filter with a vague start, whose state is the level and its slope."""
    times, sds = np.arange(2000), np.geomspace(1e-9, 1e-3, 200)
    y = times / 2000 + np.random.default_rng(1).normal(size=times.size)
    level, slope, (a, b, c), logs = y[1], y[1] - y[0], (1, 1, 2), np.log(sds)
    for value in y[2:]:
        level, c = level + slope, c + sds**2
        a, b, miss = a + 2 * b + c, b + c, value - level
        logs = logs - (np.log(a + 1) + miss**2 / (a + 1)) / 2
        level, slope = level + a / (a + 1) * miss, slope + b / (a + 1) * miss
        a, b, c = a / (a + 1), b / (a + 1), c - b * b / (a + 1)
    priors = {"sigma": "constant(1)", "sd": "uniform(0, 0.001)", "t": "normal(0, 1)"}
    fit = fitted("y ~ rw(t, order=2)", {"t": times, "y": y}, priors)
    assert fit.converged
    check(fit, ["sd(rw(t))"], [summarised(sds, np.exp(logs - logs.max()))])


def test_single_trials_get_a_prior_that_bounds_a_latent_process():
    rows = ROWS.assign(y=ROWS.y > 1, n=3)
    for left, family, kind in (
        ("y", "bernoulli", "normal"),
        ("h | trials(n)", "binomial", "student"),
    ):
        priors = pw.priors.default(f"{left} ~ ar(t, g)", rows, family)
        assert str(priors.loc["sd(ar)", "prior"]).startswith(kind)


@pytest.mark.parametrize("times", [np.arange(2200), np.append(np.arange(300), 150.0001)])
def test_a_smooth_walk_has_a_limit(times):
    with pytest.raises(pw.InputError, match="Round the times"):
        pw.fit("y ~ rw(t, order=2)", {"t": times, "y": np.sin(times)})
