"""Answers at times and levels that have no rows, against dense algebra and joint predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from support.series import correlation, given, series_rows, walk_covariance
from support.side_tables import BORDERS, PEDIGREE, TREE

ROWS = series_rows(1, 14, steps=(1,)).query("t not in [5, 6, 7]")
TIMES = [5, 7, 14, 20, 21]
BOTH = pd.concat([ROWS, pd.DataFrame({"g": 0, "t": TIMES, "y": 0.0})])
IS_FITTED = np.arange(len(BOTH)) < len(ROWS)
PRIORS = {"Intercept": "constant(0)", "sigma": "constant(0.4)", "sd": "constant(0.8)"}
AR, FLAT = {"ar": "constant(0.7)"}, {"t": "constant(0)"}
MODELS = {
    "rw(t)": ({}, walk_covariance(BOTH.t, 1, len(ROWS))),
    "rw(t, order=2)": (FLAT, walk_covariance(BOTH.t, 2, len(ROWS))),
    "ar(t, latent=TRUE)": (AR, correlation(BOTH, 0.7)),
    "t + ar(t, g, latent=TRUE)": (AR | FLAT, correlation(BOTH, 0.7)),
}


@pytest.fixture(scope="module")
def fits():
    return {
        terms: pw.fit(f"y ~ {terms}", ROWS, priors=PRIORS | own, draws=1000, seed=1)
        for terms, (own, _) in MODELS.items()
    }


def assert_changes(answer, mean, covariance):
    steps = np.diff(np.eye(len(mean)), axis=0)
    sds = (steps @ covariance @ steps.T).diagonal() ** 0.5
    np.testing.assert_allclose(answer.draws.std(axis=0), sds, rtol=0.07)
    np.testing.assert_allclose((answer.draws.mean(axis=0) - steps @ mean) / sds, 0, atol=0.1)


@pytest.mark.parametrize("terms", MODELS)
def test_the_settings_of_a_contrast_share_one_path_through_new_times(fits, terms):
    covariance = 0.64 * MODELS[terms][1] + np.diag(0.16 * IS_FITTED)
    answer = pw.contrast(fits[terms], "t", at={"t": TIMES}, compare="successive", groups="fitted")
    assert_changes(answer, *given(covariance, BOTH.y, IS_FITTED))


def test_they_also_share_a_new_series(fits):
    fit = fits["t + ar(t, g, latent=TRUE)"]
    answer = pw.contrast(fit, "t", at={"t": TIMES}, compare="successive", groups="new")
    assert_changes(answer, np.zeros(5), 0.64 * correlation(BOTH[~IS_FITTED], 0.7))


@pytest.mark.parametrize(
    ("terms", "groups"),
    [("rw(t)", None), ("ar(t, latent=TRUE)", None), ("t + ar(t, g, latent=TRUE)", "fitted")],
)
def test_a_jagged_path_has_no_slope(fits, terms, groups):
    with pytest.raises(pw.InputError, match=r"through (rw|ar)\(t.*no slope.*pw.contrast"):
        pw.slope(fits[terms], "t", groups=groups)


def test_a_smooth_walk_has_a_slope_and_so_has_the_average_series(fits):
    fit = fits["rw(t, order=2)"]
    change = np.diff(fit.predict_draws({"t": [19.99, 20.01]})) / 0.02
    assert pw.slope(fit, "t", at={"t": 20}).draws.std() == pytest.approx(change.std(), rel=0.07)
    np.testing.assert_allclose(pw.slope(fits["t + ar(t, g, latent=TRUE)"], "t").draws, 0)


@pytest.mark.parametrize(
    ("term", "table", "rowless"),
    [
        ("(1 | gr(id, pedigree=side))", PEDIGREE, ["g", "h"]),
        ("(1 | gr(id, tree=side)) + (1 | id)", TREE, ["g", "h"]),
        ("car(side, id)", BORDERS, ["g", "z"]),
    ],
)
def test_a_level_of_a_side_table_needs_no_rows(term, table, rowless):
    rows = series_rows(6, 5).assign(id=lambda own: [chr(97 + g) for g in own.g])
    fit = pw.fit(f"y ~ x + {term}", rows, tables={"side": table}, seed=1)
    asked = ["a", *rowless]
    answer = pw.means(fit, at={"id": asked})
    np.testing.assert_allclose(
        answer.draws, fit.predict_draws({"id": asked, "x": [rows.x.mean()] * 3})
    )
    assert "given the same id" in answer.averaged_over
    own = fit.predict_draws(rows[rows.id == "a"]).mean(axis=1)
    np.testing.assert_allclose(pw.means(fit, at={"id": "a"}).draws[:, 0], own)
    with pytest.raises(pw.InputError, match="has no value 'q'"):
        pw.means(fit, at={"id": "q"})


def test_a_model_without_predictors_has_a_marginal_r_squared_of_zero():
    counts = ROWS.assign(y=np.random.default_rng(1).poisson(np.exp(2 * ROWS.y)))
    answer = pw.r_squared(pw.fit("y ~ ar(t)", counts, "poisson", seed=1))
    assert not answer.draws[:, 1].any()
    assert "e-" not in repr(answer)


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_p_loo_is_withheld_if_it_rests_on_draws_with_no_noise(fits):
    fit = fits["ar(t, latent=TRUE)"]
    densities = stats.norm.pdf(ROWS.y, fit.predict_draws(ROWS), 0.4).mean(axis=0)
    sound = pw.loo(fit)
    assert sound.p_loo == pytest.approx(np.log(densities).sum() - sound.elpd)
    # The density given all rows is about 1 / sigma, whose mean under this prior is far in its tail.
    priors = PRIORS | AR | {"sigma": "lognormal(-2, 3)"}
    found = pw.loo(pw.fit("y ~ ar(t, latent=TRUE)", ROWS, priors=priors, seed=1), refits=0)
    assert np.isfinite(found.elpd)
    assert np.isnan(found.p_loo)
    assert "There is no p_loo" in repr(found)
