import pytest

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors

DATA = pw.datasets.load("weight_gain").dropna()
MODEL = build_model("gain ~ week + visit + (week | woman)", DATA).model


def test_defaults_are_scaled_to_the_data():
    priors = {name: one.prior for name, one in assign_priors(MODEL).items()}
    spread, step = DATA.gain.std(ddof=0), DATA.week.std(ddof=0)
    assert priors["Intercept"].mean == pytest.approx(DATA.gain.mean())
    assert priors["week"].sd == pytest.approx(2.5 * spread / step)
    assert priors["sd(week|woman)"].scale == pytest.approx(spread / step)
    assert priors["sigma"].scale == pytest.approx(spread)


def test_a_name_wins_over_its_class_and_coef_leaves_the_intercept():
    priors = assign_priors(
        MODEL, {"coef": "normal(0, 1)", "week": "cauchy(0, 2)", "sd^2": "flat()"}
    )
    assert [str(priors[name].prior) for name in ("week", "visit")] == [
        "cauchy(0, 2)",
        "normal(0, 1)",
    ]
    assert priors["Intercept"].default
    assert priors["sd(week|woman)"].on_variance
    assert not priors["sigma"].on_variance


@pytest.mark.parametrize(
    ("given", "centred"),
    [({}, True), ({"sd(week|woman)": "normal(0, 1)"}, True), ({"cor": "lkj(2)"}, False)],
)
def test_a_covariance_stays_centred_only_if_that_keeps_the_users_meaning(given, centred):
    priors = assign_priors(MODEL, given)
    assert priors["sd(Intercept|woman)"].centred == centred
    assert priors["cor(Intercept,week|woman)"].centred == centred


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"weak": "normal(0, 1)"}, "Did you mean 'week'"),
        ({"sd": "normal(0, 1)", "sd^2": "gamma(1, 1)"}, "two priors for 'sd'"),
        ({"cor": "normal(0, 1)"}, "Correlations take lkj"),
        ({"sigma": "lkj(1)"}, "Correlations take lkj"),
        ({"sigma": "uniform(-2, -1)"}, "rules out every value"),
        ({"sigma": "constant(-1)"}, "lies between 0 and inf"),
        ({"sd(Intercept|woman)": "constant(1)"}, "only the sd of a slope can be constant"),
        (["normal(0, 1)"], "maps names to priors"),
    ],
)
def test_a_prior_that_cannot_apply_is_refused(given, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit("gain ~ week + (week | woman)", DATA, priors=given)
