"""Ratios of transformed responses, slopes through bends, and the numbers of ordinal categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import poolwise as pw
from support.made_fits import made_fit, visits

DATA = visits(each=9).assign(onset=lambda data: 3 + data["g"] % 3)


@pytest.mark.parametrize(
    ("left", "base"),
    [
        ("log(share)", np.e),
        ("I(log2(share))", 2),
        ("log10(100 * share / n)", 10),
        ("log(share, base=3)", 3),
    ],
)
def test_a_logged_responses_ratio_is_of_geometric_means(left, base):
    fit = made_fit(f"{left} ~ arm * week + (1 | g)", DATA, values={"Intercept": -5})
    arm, both = (fit.draws(x).ravel() for x in ("arm[placebo]", "arm[placebo]:week"))
    answer = pw.contrast(fit, "arm", kind="ratio", at={"week": 2})
    assert_allclose(answer.draws[:, 0], base ** (arm + 2 * both))
    assert "geometric mean of" in answer.quantity
    twice = pw.contrast(fit, ["arm", "week"], kind="ratio", at={"week": [0, 1]})
    assert_allclose(twice.draws[:, 0], base**both)
    assert_allclose(pw.contrast(fit, "arm", at={"week": 0}).draws[:, 0], arm)


@pytest.mark.parametrize(
    "left", ["log1p(n)", "log(n + 1)", "sqrt(n)", "scale(n)", "I(1 / n)", "I(n^2)", "I(2 * log(n))"]
)
def test_other_transforms_have_no_ratio(left):
    with pytest.raises(pw.InputError, match="is no ratio of n"):
        pw.contrast(made_fit(f"{left} ~ arm", DATA, values={"Intercept": 9}), "arm", kind="ratio")


def test_a_change_of_unit_keeps_its_ratio():
    fit = made_fit("I(n / 10) ~ arm", DATA, values={"Intercept": 2})
    expected = 1 + fit.draws("arm[placebo]").ravel() / 2
    assert_allclose(pw.contrast(fit, "arm", kind="ratio").draws[:, 0], expected)


@pytest.mark.parametrize(
    "hinge",
    [
        "pmax(week - 4, 0)",
        "ifelse(week > 4, week - 4, 0)",
        "ifelse(week <= 4, 4, week)",
        "I((week > 4) * (week - 4))",
        "I(week >= 4):I(week - 4)",
        "C(week > 4):I(week - 4)",
        "arm:I(week > 4):I(week - 4)",
        "abs(week - 4)",
        "I(sign(week - 4) * (week - 4))",
        "I((week > 4 & week < 7) * (week - 4) * (7 - week))",
        "ifelse(week > onset, week - onset, 0)",
        "ifelse(week > median(week), week - median(week), 0)",
        "(0 + ifelse(week > 4, week - 4, 0) | g)",
    ],
)
def test_a_bend_has_a_slope_however_it_is_written(hinge):
    fit = made_fit(f"y ~ week + {hinge}", DATA)
    for week in 1.5, 6.5:
        rise = pw.contrast(fit, "week", at={"week": [week - 0.1, week + 0.1]}, groups="fitted")
        found = pw.slope(fit, "week", at={"week": week}, groups="fitted")
        assert_allclose(found.draws, rise.draws / 0.2, atol=1e-7)


@pytest.mark.parametrize(
    "step",
    [
        "I(week > 4)",
        "I(week > 4):week",
        "I(week > 4) * I(week - 4)",
        "ifelse(week > 4, week - 3.99, 0)",
        "ifelse(week > onset, week - 4, 0)",
        'ifelse(week > 4 & site == "west", 1, 0)',
        'ifelse(week > 4, "late", "early")',
        "I(week == 4)",
        "I(week %in% c(2, 3))",
        "I(week %% 3)",
        "floor(week / 3)",
        "round(week)",
        "sign(week - 4.5)",
        "C(week / 2)",
        "offset(week > 4)",
    ],
)
def test_a_step_has_none(step):
    with pytest.raises(pw.InputError, match="in steps"):
        pw.slope(made_fit(f"y ~ week + {step}", DATA), "week", at={"week": 2})


def test_ordinal_categories_are_numbered_from_one_everywhere():
    fit = made_fit("grade ~ x", DATA, family="ordinal")
    numbers = DATA["grade"].cat.codes + 1
    drawn, table = fit.predict_draws(kind="outcome"), fit.predict(kind="outcome")
    check = pw.predictive_check(fit)
    cuts = {"x": 1, "threshold[1]": -0.5, "threshold[2]": 0.5}
    simulated = pw.simulate("y ~ x", DATA, "ordinal", parameters=cuts, seed=1)["y"]
    for outcomes in drawn, fit.predictive().outcome(slice(0, 9)), check.replicated, simulated:
        assert np.unique(outcomes).tolist() == [1, 2, 3]
    assert drawn.mean() == pytest.approx(table["mean"].mean(), abs=0.05)
    assert (set(table["lower"]), set(table["upper"])) == ({"low"}, {"top"})
    assert_allclose(check.observed, numbers)
    assert_allclose(fit.to_arviz()["observed_data"]["grade"], numbers)
    assert check.statistics["observed"].iloc[0] == pytest.approx(numbers.mean())


def test_a_printed_odds_ratio_is_the_inverse_of_the_one_the_other_way_round():
    rows = pd.DataFrame({"arm": ["a"] * 12 + ["b"] * 12, "y": [1] * 3 + [0] * 11 + [1] * 10})
    fit = pw.fit("y ~ arm", rows, "bernoulli", seed=1)
    each = [pw.contrast(fit, "arm", reference=x, scale="link", kind="ratio") for x in "ab"]
    assert np.prod([own.table[own.centre].item() for own in each]) == pytest.approx(1, abs=1e-3)
