import numpy as np
import pytest
from numpy.testing import assert_allclose

import poolwise as pw
from support.made_fits import made_fit

NONE, ZERO = "no total", "the deviation alone"


@pytest.mark.parametrize(
    ("terms", "added"),
    [
        ("arm + (arm | g)", ["Intercept", "arm[placebo]"]),
        ("C(arm) + (arm | g)", ["Intercept", "arm[placebo]"]),
        ("0 + arm + (0 + arm | g)", ["arm[drug]", "arm[placebo]"]),
        ("arm + (0 + arm | g)", [NONE, NONE]),
        ("1 + (0 + arm | g)", [NONE, NONE]),
        ("1 + (arm | g)", ["Intercept", ZERO]),
        ("0 + arm + (arm | g)", [NONE, NONE]),
        ("0 + arm + x + (x | g)", [NONE, "x"]),
        ("0 + x + (1 | g)", [ZERO]),
        ("C(site, sum) + (site | g)", [NONE] * 3),
        (
            "C(site, sum) + (C(site, sum) | g)",
            ["Intercept", "site[north vs mean]", "site[south vs mean]"],
        ),
        ("C(site, sum) + (1 | g)", ["Intercept"]),
        ("relevel(site, 'south') + (site | g)", [NONE] * 3),
        ("scale(x) + week + (x + week | g)", [NONE, NONE, "week"]),
        ("poly(x, 2) + (x | g)", [NONE, NONE]),
        ("s(x) + log(n) + (1 | g)", ["Intercept"]),
        ("x + I(x^2) + (x || g)", ["Intercept", "x"]),
        ("x + (x + I(x^2) | g)", ["Intercept", "x", ZERO]),
        ("arm * x + (0 + x | g)", ["x"]),
        ("arm:x + (0 + x | g)", [NONE]),
        ("x * week + (0 + week:x | g)", ["x:week"]),
        ("week + (0 + C(week) | g)", [NONE] * 5),
        ("I(2 * x) + I(3 * x) + (0 + I(3 * x) | g)", [NONE]),
        ("ifelse(x > 0, x, 0) + I(site == 'west') + (1 | g)", ["Intercept"]),
    ],
)
def test_a_total_adds_only_the_coefficient_of_the_same_column(terms, added):
    fit = made_fit(f"y ~ {terms}")
    table = fit.group_effects().query("level == '3'")
    known = fit.summary()["mean"].to_dict() | {NONE: np.nan, ZERO: 0}
    assert_allclose(table["total"] - table["deviation"], [known[x] for x in added], atol=1e-12)
    assert (np.equal(added, NONE) == table.filter(like="total").isna().to_numpy().T).all()
    assert table.filter(like="deviation").notna().all(axis=None)


def test_an_ordinal_intercept_has_no_total():
    table = made_fit("grade ~ x + (x | g)", family="ordinal").group_effects()
    assert table["total"].isna().equals(table["effect"] == "Intercept")


def test_totals_need_no_rows(tmp_path):
    fit = made_fit("y ~ arm + x + (0 + arm + x | g)")
    fit.save(tmp_path / "fit.nc", data=False)
    assert pw.load(tmp_path / "fit.nc").group_effects().equals(fit.group_effects())
