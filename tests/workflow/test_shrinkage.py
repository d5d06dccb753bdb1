import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from poolwise.workflow.priors.draws import prior_draws

SHOE = {"coef": "horseshoe()"}


def table(rows, columns):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return data.assign(y=2 * data.x0 + rng.normal(size=rows))


DATA = table(40, 9)


@pytest.fixture(scope="module")
def fit():
    return pw.fit("y ~ .", DATA, priors=SHOE, seed=1)


def test_the_scales_are_reported_and_the_priors_are_told(fit):
    assert fit.converged
    assert list(fit.summary().index[-3:]) == ["global(coef)", "slab(coef)", "sigma"]
    assert "one sd in each predictor" in " ".join(str(fit).split())
    assert "standardised predictors" in pw.methods(fit)


def test_the_default_global_scale_expects_the_root_of_the_count_to_matter():
    told = pw.priors.default("y ~ .", DATA, priors=SHOE).prior
    spread = DATA.y.std(ddof=0)
    assert told["global(coef)"] == f"cauchy(0, {3 / 6 * spread / np.sqrt(40):.3g})"
    assert told["slab(coef)"] == f"inv_gamma(2, {8 * spread**2:.3g}) on the variance"


def test_the_default_suits_any_units_and_origins(fit):
    moved = DATA.assign(x0=DATA.x0 * 1e4 + 2e6, x1=DATA.x1 / 500, y=DATA.y * 30 + 7)
    other = pw.fit("y ~ .", moved, priors=SHOE, seed=2)
    for name, factor in {"x0": 30 / 1e4, "x1": 30 * 500, "global(coef)": 30}.items():
        gap = stats.ks_2samp(other.draws(name).ravel(), factor * fit.draws(name).ravel())
        assert gap.statistic < 0.06


def test_prior_draws_of_a_coefficient_with_no_local_shrinkage_are_student_t():
    model = build_model("y ~ x0 * x1", DATA.assign(x0=DATA.x0 + 5)).model
    priors = assign_priors(model, {"coef": "horseshoe(1e9, 2)"})
    drawn = prior_draws(model, priors, 5000, np.random.default_rng(0))
    assert stats.kstest(drawn.columns(["x1"])[:, 0], stats.t(4, 0, 2).cdf).pvalue > 0.01


def test_simulate_takes_a_global_scale():
    truth = {"global(coef)": 1e-9, "x0": 2}
    used = pw.simulate("y ~ x0 + x1", DATA, priors=SHOE, parameters=truth, seed=1).attrs
    assert used["parameters"]["x0"] == 2
    assert 0 < abs(used["parameters"]["x1"]) < 1e-5


def test_a_saved_fit_keeps_its_horseshoe(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pw.load(tmp_path / "fit.nc")
    assert loaded.priors == fit.priors
    assert "slab(coef)" in pw.sensitivity(loaded).sensitive


def test_redundant_predictors_stay_so_that_every_new_row_is_predicted():
    data = DATA.assign(twin=DATA.x0, rare=0.0)
    fit = pw.fit("y ~ .", data, priors=SHOE, seed=1)
    assert np.mean(fit.draws("x0") > fit.draws("twin")) == pytest.approx(0.5, abs=0.05)
    assert fit.predict(DATA.assign(twin=0.0, rare=1.0)).notna().all(axis=None)
    assert pw.cross_validate(fit, folds=2, seed=1).folds["scored"].sum() == 40


def test_a_formula_with_no_horseshoe_still_drops_them():
    data = DATA.assign(twin=DATA.x0)
    told = pw.priors.default("y ~ x0 + twin; sigma ~ x0 + twin", data, priors=SHOE)
    assert "twin" in told.index
    assert "sigma~twin" not in told.index


@pytest.mark.parametrize(
    ("formula", "key", "dropped"),
    [
        ("y ~ x0 + x1; x2 ~ x3 + twice", "y~coef", "x2~twice"),
        ("y ~ x0 + x3 + twice", "x0", "twice"),
    ],
)
def test_columns_beyond_a_horseshoes_reach_are_still_dropped(formula, key, dropped):
    data = DATA.assign(twice=2 * DATA.x3)
    told = pw.priors.default(formula, data, priors={key: "horseshoe()"})
    assert dropped not in told.index
    assert dropped.replace("twice", "x3") in told.index


def test_the_default_global_scale_counts_trials_as_rows():
    counts = DATA.assign(k=np.arange(40) % 7, n=8)
    singles = counts.loc[counts.index.repeat(8)]
    singles = singles.assign(k=1 * (np.tile(np.arange(8), 40) < singles.k))
    whole = pw.priors.default("k | trials(n) ~ x0 + x1 + x2", counts, "binomial", priors=SHOE)
    apart = pw.priors.default("k ~ x0 + x1 + x2", singles, "bernoulli", priors=SHOE)
    assert whole.prior["global(coef)"] == apart.prior["global(coef)"]


@pytest.mark.parametrize("formula", ["y ~ mo(x) * z", "y ~ mi(q) * z; q | mi() ~ 1"])
def test_large_effects_of_uncertain_predictors_are_not_shrunk(formula):
    rng = np.random.default_rng(2)
    x, z = rng.integers(0, 4, 400), rng.normal(3, 1, 400)
    value = np.array([0, 2.6, 2.8, 3])[x] if "mo" in formula else rng.normal(2, 1, 400)
    y = value * (1 + z) + z + rng.normal(0, 0.3, 400)
    data = pd.DataFrame({"x": x, "z": z, "y": y, "q": np.where(x == 0, np.nan, value)})
    plain, shrunk = (pw.fit(formula, data, priors=own, seed=1) for own in (None, SHOE))
    for name in plain.summary().index:
        gap = shrunk.draws(name).mean() - plain.draws(name).mean()
        assert abs(gap) < 0.5 * plain.draws(name).std(), name


def test_no_column_is_dropped_for_outnumbering_the_rows():
    assert len(build_model("y ~ .", table(50, 250)).model.coefficient_names) == 251


@pytest.mark.filterwarnings(
    "error::pandas.errors.PerformanceWarning", "ignore::poolwise.FitWarning"
)
def test_answers_about_over_a_hundred_columns_are_quiet():
    fit = pw.fit("y ~ .", table(30, 110), priors=SHOE, draws=20, seed=1)
    assert "x0" in str(pw.contrast(fit, "x0", at={"x0": [0, 1]}))


def test_a_shrunk_coefficient_has_no_bayes_factor(fit):
    with pytest.raises(pw.InputError, match="no Savage-Dickey ratio"):
        pw.hypothesis(fit, "x1 = 0")


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"Intercept": "horseshoe()"}, "Put it on 'coef'"),
        ({"x0": "horseshoe()", "x1": "horseshoe(1, 1)"}, "share one horseshoe"),
        ({"global(coef)": "normal(0, 1)"}, "no horseshoe on those"),
        ({"coef": "horseshoe(0)"}, "positive"),
    ],
)
def test_misplaced_horseshoes_are_refused(priors, message):
    with pytest.raises(pw.InputError, match=message):
        pw.priors.default("y ~ .", DATA, priors=priors)
