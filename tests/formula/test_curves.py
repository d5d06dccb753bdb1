import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

from poolwise import InputError
from poolwise.formula import build_model


def table(size=90):
    rng = np.random.default_rng(4)
    numbers = {name: rng.gamma(3, size=size) for name in ("x", "z", "w", "y")}
    return pd.DataFrame(numbers | {"a": np.resize(list("pqr"), size), "n": np.resize([1, 2], size)})


def columns(formula, data, new=None):
    return build_model(formula, data).encoding.encode(data if new is None else new).fixed


# R's columns at -1, 2.5, 8 and 14, times 1, 2, 3, ... and added up.
FROM_R = {
    "ns(x, 3)": [0.228564659, -0.052062049, 1.473303075, 3.605562723],
    "ns(x)": [-0.145778859, 0.109334144, 0.510226007, 0.947562585],
    "ns(x, df=4, intercept=TRUE)": [-1.556660497, 0.631345588, 2.492198127, 4.605562723],
    "ns(x, 5)": [1.263876875, 0.879842874, 3.109660004, 5.862507571],
    "ns(x, knots=c(3, 6), Boundary.knots=c(2, 10))": [
        0.388258183,
        -0.05886477,
        1.832158216,
        5.016129032,
    ],
    "bs(x, 5)": [-64.872727273, 1.683989918, 3.442935182, 6.155476476],
    "bs(x)": [-0.545454545, 0.409090909, 1.909090909, 3.545454545],
    "bs(x, df=3, degree=1)": [-3.2, 1.2, 2.333333333, 3.333333333],
    "bs(x, knots=4, degree=2, intercept=TRUE)": [
        -0.656565657,
        1.818181818,
        3.068181818,
        4.517045455,
    ],
}
PENALISED = [
    "s(x, by=a)",
    "s(x, by=w)",
    "s(x, bs='cc')",
    "s(x, z)",
    "t2(x, z)",
    "t2(x, z, bs=c('cc', 'cr'), k=c(6, 4), by=a)",
    "gp(x, by=w)",
    "gp(x, z)",
]


@pytest.mark.parametrize("term", FROM_R)
def test_fixed_splines_are_those_of_r(term):
    data = table(13).assign(x=[1, 1, 1, 1, 1, 2, 3.5, 4, 6, 7, 7.5, 9, 12])
    found = columns(f"y ~ 0 + {term}", data, {"x": [-1, 2.5, 8, 14]})
    assert np.arange(1, len(found) + 1) @ found == pytest.approx(FROM_R[term], abs=1e-8)


@pytest.mark.parametrize("term", [*PENALISED, "ns(x, 4)", "bs(x, 5)"])
def test_a_weight_counts_as_repeated_rows(term):
    data = table()
    repeated = columns(f"y ~ {term}", data.loc[data.index.repeat(data.n)], data)
    assert columns(f"y | weights(n) ~ {term}", data) == pytest.approx(repeated, abs=1e-6)


@pytest.mark.parametrize("term", PENALISED)
def test_penalised_columns_ignore_units_origins_and_order(term):
    data = table()
    moved = data.assign(x=1e3 * data.x + 2e4, z=data.z / 50 - 3, w=7 * data.w)[::-1]
    one, other = (build_model(f"y ~ {term}", own).model.predictors[0] for own in (data, moved))
    assert one.fixed.names == other.fixed.names
    assert one.fixed.columns[one.unpenalised :] == pytest.approx(
        other.fixed.columns[one.unpenalised :, ::-1], abs=1e-6
    )


@pytest.mark.parametrize("term", PENALISED)
def test_one_new_row_is_encoded_as_it_was_among_the_rest(term):
    data = table()
    alone = columns(f"y ~ {term}", data, data.iloc[[5]])
    assert alone == pytest.approx(columns(f"y ~ {term}", data)[:, [5]])


def test_a_cyclic_curve_repeats_and_has_columns_of_equal_roughness():
    formula, grid = "y ~ s(x, bs='cc', period=12, k=7)", np.linspace(0, 12, 4001)
    values = columns(formula, table(), {"x": grid})[1:]
    assert columns(formula, table(), {"x": grid - 36})[1:] == pytest.approx(values)
    bends = CubicSpline(grid, values, axis=1)(grid, 2)
    assert bends[:, 0] == pytest.approx(bends[:, -1], abs=1e-4)
    assert bends @ bends.T / (bends[0] @ bends[0]) == pytest.approx(np.eye(5), abs=2e-3)


def test_a_coarse_cycle_says_which_values_it_joins():
    months = table().assign(x=np.resize(np.arange(1, 13), 90))
    assert "takes 1 and 12 for the same" in build_model("y ~ s(x, bs='cc')", months).report.notes[0]
    assert not build_model("y ~ s(x, bs='cc', period=12)", months).report.notes


def test_each_level_has_the_plain_curve_in_its_own_rows():
    data = table()
    predictor = build_model("y ~ a + s(x, by=a, k=5)", data).model.predictors[0]
    for level, smooth in zip("pqr", predictor.smooths, strict=True):
        assert smooth.sd_name == f"sd(s(x):a[{level}])"
        wanted = columns("y ~ s(x, k=5)", data)[2:] * (data.a == level).to_numpy()
        assert predictor.fixed.columns[list(smooth.columns)] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("s(x, z, w)", "one or two variables"),
        ("t2(x)", "two variables"),
        ("s(x, x)", "two different"),
        ("s(x, I(2 * x))", "on one line"),
        ("s(x, by='a')", "no quotes"),
        ("s(x, by=I(0 * w))", "zero in every row"),
        ("s(x, period=3)", "takes no period"),
        ("s(x, z, bs='cc')", "t2"),
        ("s(x, bs='cc', period=0)", "above zero"),
        ("t2(x, z, k=c(4, 4, 4))", "one for each"),
        ("gp(x, c=0.4)", "repeat itself"),
        ("gp(x):a", "by itself"),
        ("ns(x, knots=100)", "must lie between"),
        ("bs(x, 2)", "df in"),
    ],
)
def test_a_bad_curve_is_refused_with_its_cause(term, cause):
    with pytest.raises(InputError, match=cause):
        build_model(f"y ~ {term}", table())
