"""Scores and checks of models in time."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.workflow.scoring.grouped_rows import GroupedRows, SharedEffects
from poolwise.workflow.scoring.refitting import NoRefit, OneObservation, Refitter
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.series import chained
from poolwise.workflow.scoring.whole_groups import _Group
from support.series import correlation, given, same, series_rows

ROWS = series_rows(6, 6).reset_index(drop=True)
PRIORS = {"Intercept": "constant(0)", "x": "normal(0, 1)", "ar": "constant(0.7)"}
PRIORS |= {"sigma": "constant(0.9)", "sd": "constant(1.5)"}
SLOPE, SERIAL = np.outer(ROWS.x, ROWS.x), correlation(ROWS, 0.7)
GROUPED = 2.25 * same(ROWS.g) + 0.81 * SERIAL


def fitted(terms, rows=ROWS, **priors):
    return pw.fit(f"y ~ x + {terms}", rows, priors=PRIORS | priors, draws=1000, seed=1)


def log_density(covariance, held, y=ROWS.y):
    held = np.asarray(held)
    return stats.multivariate_normal(*given(covariance, y, ~held)).logpdf(y[held])


@pytest.fixture(scope="module")
def grouped():
    return fitted("(1 | g) + ar(t, g)")


def test_each_row_is_scored_given_all_the_others(grouped):
    wanted = [log_density(SLOPE + GROUPED, row == ROWS.index) for row in ROWS.index]
    np.testing.assert_allclose(pw.loo(grouped).pointwise.elpd, wanted, atol=0.08)


def test_integrating_out_effects_moves_the_neighbours_residuals_too():
    """With nothing else unknown, every draw gives the exact answer. h cuts across the series."""
    rows = ScoredRows.of(fitted("(1 | h) + ar(t, g)", x="constant(0)"), draws=5)
    own, covariance = SharedEffects(GroupedRows(rows, {}), rows.units()), 0.81 * SERIAL
    for row in range(0, len(ROWS), 5):
        others = rows.draws.groups[0].values.reshape(-1, 3)[rows.chosen][:, ROWS.h]
        mine = (ROWS.h == ROWS.h[row]).to_numpy()
        whole = covariance + 2.25 * np.outer(mine, mine)
        wanted = [log_density(whole, row == ROWS.index, ROWS.y - u * ~mine) for u in others]
        np.testing.assert_allclose(own.log_likelihoods(row, own.terms(row, 99))[1], wanted)


@pytest.mark.parametrize(
    ("terms", "covariance"),
    [
        ("(1 | g) + ar(t, g)", GROUPED),
        (
            "(1 + t || g) + ar(t, g)",
            GROUPED + 2.25 * same(ROWS.g) * np.outer(ROWS.t, ROWS.t),
        ),
        ("ar(t, g, latent=TRUE)", 2.25 * SERIAL + 0.81 * np.eye(len(ROWS))),
    ],
)
def test_whole_series_are_left_out_with_their_effects(terms, covariance):
    found = pw.loo(fitted(terms), "g", refits=0).pointwise
    wanted = [log_density(SLOPE + covariance, g == ROWS.g) for g in range(6)]
    np.testing.assert_allclose(found.elpd, wanted, atol=0.08)


def test_a_latent_series_of_counts_is_integrated_out():
    priors = {"Intercept": "constant(0)", "sd": "constant(0.6)", "ar": "constant(0.7)"}
    rows = ROWS.assign(y=ROWS.h)
    fit = pw.fit("y ~ ar(t, g)", rows, family="poisson", priors=priors, draws=300, seed=1)
    effects = np.random.default_rng(1).multivariate_normal(0 * rows.x, 0.36 * SERIAL, 40_000)
    chances = stats.poisson.pmf(rows.y, np.exp(effects))
    wanted = [np.log(chances[:, g == rows.g].prod(axis=1).mean()) for g in range(6)]
    np.testing.assert_allclose(pw.loo(fit, "g", refits=0).pointwise.elpd, wanted, atol=0.03)


def test_groups_that_cut_across_series_are_refused(grouped):
    with pytest.raises(pw.InputError, match=r"One series of ar\(t, g\) has rows in both"):
        pw.loo(grouped, "h", data=ROWS)


def test_refits_take_out_a_row_or_a_series(grouped):
    refitter, units = Refitter(grouped, 20, None), ScoredRows.of(grouped).units()
    row = refitter.log_density(OneObservation(units, 3, None))
    assert row == pytest.approx(log_density(SLOPE + GROUPED, ROWS.index == 3), abs=0.08)
    series = refitter.log_density(_Group(np.flatnonzero(ROWS.g == 2), None, None))
    assert series == pytest.approx(log_density(SLOPE + GROUPED, ROWS.g == 2), abs=0.08)
    with pytest.raises(NoRefit, match="in stages"):
        OneObservation(units, 3, None).model(refitter._model, 0.5)


def test_chained_rows_add_up_to_the_joint_likelihood():
    rows = ROWS.assign(y=ROWS.y + 5, z=ROWS.x.where(ROWS.h > 0))
    formulas = "y ~ x + ar(t, g); sigma(y) ~ x; z ~ ar(t, g); set_rescor(FALSE)"
    fit = pw.fit(formulas, rows, link={"y": "log"}, seed=1)
    joint, draw, has = chained(ScoredRows.of(fit)), fit.draws_frame().iloc[0], rows.z.notna()
    sds = np.exp(draw["sigma(y)~Intercept"] + draw["sigma(y)~x"] * rows.x)
    y = stats.multivariate_normal(
        np.exp(draw["y~Intercept"] + draw["y~x"] * rows.x),
        np.outer(sds, sds) * correlation(rows, draw["y~ar"]),
    ).logpdf(rows.y)
    covariance = draw["sigma(z)"] ** 2 * correlation(rows[has], draw["z~ar"])
    z = stats.multivariate_normal(cov=covariance).logpdf(rows.z[has] - draw["z~Intercept"])
    spans = slice(0, 7), slice(7, len(rows))
    assert sum(joint.log_likelihood(span)[0].sum() for span in spans) == pytest.approx(y + z)


def test_each_fold_predicts_a_block_of_times_from_the_rows_before_it(grouped):
    result = pw.cross_validate(grouped, future="t", folds=2)
    times = np.unique(ROWS.t)
    later = times[-(times.size // 2) :]
    assert [result.folds["cut"][1], result.folds["last"][2]] == [later[0], later[-1]]
    assert result.pointwise.index.equals(ROWS.index[ROWS.t >= later[0]])
    for row, (fold, score) in result.pointwise[["fold", "log_score"]].iterrows():
        used = ((ROWS.t < result.folds["cut"][fold]) | (row == ROWS.index)).to_numpy()
        covariance = (SLOPE + GROUPED)[np.ix_(used, used)]
        wanted = log_density(covariance, ROWS.index[used] == row, ROWS.y[used])
        assert score == pytest.approx(wanted, abs=0.1)


def test_later_rows_never_reach_an_earlier_fold():
    dated = ROWS.assign(day=pd.Timestamp("2021-03-01") + pd.to_timedelta(ROWS.t, "D"))

    def run(rows):
        fit = pw.fit("y ~ scale(x) + (1 | g)", rows, seed=1)
        return pw.cross_validate(fit, future="day", data=rows, folds=2)

    first = run(dated)
    is_late = dated.day >= first.folds["cut"][2]
    other = run(dated.assign(y=dated.y + 50 * is_late, x=dated.x * (1 + 9 * is_late)))
    pd.testing.assert_frame_equal(*(x.pointwise.query("fold == 1") for x in (first, other)))
    cut = json.loads(json.dumps(first.to_json()))["folds"][0]["cut"]
    assert cut.startswith("2021-03-")
    assert cut in repr(first)


def test_a_split_holds_out_the_latest_times():
    visits = pd.Categorical(list("zzyxw"), categories=list("zyxw"), ordered=True)
    for times in [1, 1, 2, 9, 10], visits, [f"2020-01-{x:02}" for x in (1, 1, 2, 9, 10)]:
        train, test = pw.split({"t": times}, 0.5, future="t")
        assert (list(train.index), list(test.index)) == ([0, 1, 2], [3, 4])


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, 1], {}, "at least two times"),
        ([1, None, 2], {}, "neither past nor future"),
        (["early", "late"], {}, "ordered pd.Categorical"),
        ([1, 2], {"by": "t"}, "Give one"),
    ],
)
def test_a_split_needs_times(times, options, message):
    with pytest.raises(pw.InputError, match=message):
        pw.split({"t": times}, future="t", **options)


def test_a_check_finds_the_autocorrelation_that_a_model_misses():
    design = series_rows(8, 70, steps=[1])
    truth = {"Intercept": 0, "sd(ar)": 1, "ar": 0.95, "sigma": 0.7}
    rows = pw.simulate("y ~ ar(t, g, latent=TRUE)", design, parameters=truth, seed=1)

    def problems(terms):
        check = pw.predictive_check(pw.fit(f"y ~ {terms}", rows, seed=1), draws=400)
        assert "residual autocorrelation at lag 2" in check.statistics.index
        return " ".join(check.problems)

    assert "Try adding ar(t, g)." in problems("rw(t) + (1 | g)")
    assert "ar(t, g, latent=TRUE)" in problems("ar(t, g)")
    assert not problems("ar(t, g, latent=TRUE)")


def test_a_latent_autoregression_is_part_of_the_total_variance_and_a_trend_is_not():
    fit = fitted("(1 | g) + rw(t) + ar(t, g, latent=TRUE)")
    assert pw.icc(fit).table["mean"].tolist() == pytest.approx([2.25 / (2 * 2.25 + 0.81)])
    assert set(fit.group_effects().level) == set(fit.ranks().level) == set("012345")


def test_the_average_count_of_an_icc_follows_the_trend():
    rows = ROWS.assign(y=np.exp(ROWS.t / 3).round())
    fit = pw.fit("y ~ (1 | g) + rw(t)", rows, family="poisson", seed=1)
    between = fit.draws("sd(Intercept|g)").ravel() ** 2
    for t in 2, 40:
        mean = fit.predict_draws({"t": [t]}, groups="average")[:, 0]
        wanted = between / (between + np.log1p(1 / mean))
        np.testing.assert_allclose(pw.icc(fit, at={"t": t}).draws.ravel(), wanted)


def test_methods_that_need_independent_rows_refuse():
    for term in "ar(t, g)", "rw(t)":
        with pytest.raises(pw.InputError, match=r"cannot simulate a model with ar\(\) or rw\(\)"):
            pw.fit(f"y ~ (1 | g) + {term}", ROWS, method="abc")
        with pytest.raises(pw.InputError, match="independent rows"):
            pw.pooling(f"y ~ x + {term}", ROWS, by="g")
