"""What the data cannot tell has no number, and all else keeps the one that it had."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import poolwise as pw
from support.made_fits import made_fit

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def field(empty=("C", "wet")):
    """Three varieties on two soils, of which one pair was never sown."""
    rng = np.random.default_rng(0)
    levels = [range(6), ["A", "B", "C"], ["dry", "wet"], ["no", "yes"]]
    data = pd.MultiIndex.from_product(levels, names=["block", "variety", "soil", "fed"])
    data = data.to_frame(index=False)
    data = data[(data["variety"] != empty[0]) | (data["soil"] != empty[1])]
    size = len(data)
    numbers = {"y": rng.normal(size=size), "x": rng.normal(size=size), "z": rng.normal(size=size)}
    return data.assign(**numbers, k=rng.integers(0, 2, size)).reset_index(drop=True)


def known(answer):
    assert (answer.table.notna().all(axis=1) == answer.estimable).all()
    assert (np.isnan(answer.draws).all(axis=0) == ~answer.estimable).all()
    return answer.estimable.tolist()


@pytest.mark.parametrize("empty", [("C", "wet"), ("A", "dry"), ("A", "wet"), ("B", "dry")])
@pytest.mark.parametrize(
    "terms",
    ["variety * soil", "0 + variety:soil", "variety:soil", 'C(variety, contrasts="sum") * soil'],
)
def test_an_empty_cell_has_no_mean_however_it_is_coded(terms, empty):
    fit = made_fit(f"y ~ {terms} + x + (1 | block)", field(empty))
    cells = pw.means(fit, ["variety", "soil"])
    assert known(cells) == [cell != empty for cell in cells.table.index]
    assert known(pw.means(fit, "variety")) == [name != empty[0] for name in "ABC"]
    rows = cells.index.to_frame().assign(x=1e4, block=0)
    assert fit.predict(rows)["mean"].notna().tolist() == known(cells)
    assert np.isfinite(fit.predict_draws(rows, kind="outcome")).all(axis=0).tolist() == known(cells)


def test_the_reason_is_given():
    fit = made_fit("y ~ variety * soil", field())
    answer = pw.contrast(fit, "variety")
    assert "C - A not estimable" in " ".join(str(answer).split())
    assert "'variety:soil' has an empty cell" in answer.notes[-1]
    assert answer.probability().isna().tolist() == [False, True]
    assert json.loads(json.dumps(answer.to_json(), allow_nan=False))["rows"][1]["mean"] is None
    assert known(pw.contrast(fit, "soil")) == [False]
    with pytest.warns(pw.FitWarning, match="1 of the 1 rows cannot be predicted"):
        fit.predict({"variety": ["C"], "soil": ["wet"]})


@pytest.mark.parametrize(
    ("left", "family", "estimable"),
    [("y", None, "difference"), ("k", "poisson", "ratio"), ("k", "bernoulli", None)],
)
def test_a_contrast_may_be_estimable_where_its_means_are_not(left, family, estimable):
    formula = f"{left} ~ fed + variety * soil + x + (1 | block)"
    fit = made_fit(formula, field(), family=family, values={"Intercept": 2})
    means, effect = pw.means(fit, "fed", by="variety"), fit.draws("fed[yes]").ravel()
    assert known(means) == [True] * 4 + [False] * 2
    for kind, expected in ("difference", effect), ("ratio", np.exp(effect)):
        found = means.contrast("fed", kind=kind)
        assert known(found) == [True, True, kind == estimable]
        if kind == estimable:
            assert_allclose(found.draws[:, 2], expected)
    assert known(pw.slope(fit, "x", by="variety")) == [True, True, family is None]


def test_a_ratio_of_geometric_means_is_estimable_as_a_difference_is():
    data = field().assign(y=lambda x: np.exp(x["y"]))
    fit = made_fit("log(y) ~ fed + variety * soil", data)
    assert known(pw.contrast(fit, "fed", by="variety", kind="ratio")) == [True] * 3


@pytest.mark.parametrize("family", [None, "bernoulli"])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6), (1e-3, -2e3)])
def test_collinear_columns_have_no_slope_in_any_unit(unit, origin, family):
    data = field().assign(x=lambda d: d["x"] * unit + origin, w=np.arange(60.0))
    data = data.assign(total=2 * data["x"] / unit + data["z"], same=origin + unit)
    values = {"x": 0.0, "w": 0.01}
    fit = made_fit("k ~ x + z + total + w + same", data, values=values, family=family or "gaussian")
    assert fit.predict()["mean"].notna().all()
    slopes = [known(pw.slope(fit, name)) for name in ("x", "z", "total", "same", "w")]
    assert slopes == [[False]] * 4 + [[True]]
    assert "'x', 'z', 'total' are collinear." in pw.slope(fit, "z").notes[-1]
    x = origin + unit * np.array([30, 30.01, 30])
    rows = {"x": x, "z": [1.0] * 3, "total": [2 * x[0] / unit + 1] * 3, "w": [500] * 3}
    found = fit.predict(rows | {"same": origin + unit * np.array([1, 1, 1.01])})
    assert found["mean"].notna().tolist() == [True, False, False]


def test_a_sum_that_was_rounded_is_still_a_sum():
    data = field().assign(total=lambda d: (d["x"] + d["z"]).round(6), w=np.arange(60.0))
    fit = made_fit("k ~ x + z + total + w", data, family="bernoulli")
    assert fit.predict()["mean"].notna().all()
    assert [known(pw.slope(fit, name)) for name in ("x", "w")] == [[False], [True]]


def test_gaps_offset_each_other_only_under_the_identity_link():
    data, rows = field().assign(dose=2.0), pd.DataFrame({"dose": [1.0, 3.0]})
    for family, expected in ("gaussian", True), ("poisson", False), ("bernoulli", False):
        fit = made_fit("k ~ dose", data, family=family)
        assert known(pw.means(fit, data=rows)) == [expected]


@pytest.mark.parametrize("empty", [("C", "wet"), ("A", "dry")])
@pytest.mark.parametrize("form", ["absent", "no trials", "no weight", "one row each"])
def test_a_cell_is_as_empty_in_a_table_of_counts(form, empty):
    data = field(("", "")).groupby(["variety", "soil"], as_index=False)["k"].sum().assign(n=12)
    lost = (data["variety"] == empty[0]) & (data["soil"] == empty[1])
    left, family, data = {
        "absent": ("k | trials(n)", "binomial", data[~lost]),
        "no trials": ("k | trials(n)", "binomial", data.assign(k=data.k * ~lost, n=12 * ~lost)),
        "no weight": ("k | weights(n)", "poisson", data.assign(n=12 * ~lost)),
        "one row each": ("k", "poisson", data[~lost]),
    }[form]
    fit = made_fit(f"{left} ~ variety * soil", data, family=family)
    assert known(pw.means(fit, ["variety", "soil"])) == (~lost).tolist()
    assert pw.r_squared(fit).table.notna().all(axis=None)
    assert pw.predictive_check(fit).observed.size


def test_priors_may_share_the_fit_among_more_columns_than_rows():
    rng = np.random.default_rng(1)
    columns = {f"x{k}": rng.normal(size=12) for k in range(15)}
    columns |= {f"f{k}": rng.permutation(["a", "b"] * 6) for k in range(15)}
    data = pd.DataFrame(columns).assign(y=rng.normal(size=12), dose=5)
    fit = made_fit("y ~ .", data)
    shuffled = data.apply(lambda column: rng.permutation(column.to_numpy()))
    assert fit.predict(shuffled)["mean"].notna().all()
    assert fit.predict(shuffled.assign(dose=6))["mean"].isna().all()
    assert "the priors may decide" in str(pw.slope(fit, "x0"))


def test_a_group_terms_dropped_column_matters_where_its_effects_do():
    formula, at = "k ~ variety + soil + (variety * soil || block)", {"variety": "C", "soil": "wet"}
    linear, counts = (made_fit(formula, field(), family=x) for x in ("gaussian", "poisson"))
    choices = "typical", "average", "fitted", "new"
    for fit, expected in (linear, [1, 1, 0, 0]), (counts, [1, 0, 0, 0]):
        assert [known(pw.means(fit, at=at, groups=x))[0] for x in choices] == expected
        assert known(pw.icc(fit, at=at | {"variety": ["B", "C"]})) == [True, False]
    row = pd.DataFrame([at])
    assert linear.predict(row, groups="average", kind="outcome")["mean"].isna().all()
    assert linear.predict(row, groups="typical", kind="outcome")["mean"].notna().all()


def test_rows_that_cannot_be_estimated_are_not_scored():
    fit, test = made_fit("y ~ variety * soil + (1 | block)", field()), field(("", ""))
    assert pw.evaluate(fit, test).dropped == 12
    with pytest.raises(pw.InputError, match="cannot be predicted"):
        pw.evaluate(fit, test.query("variety == 'C' and soil == 'wet'"))


def strains(reused=False):
    sizes = {("mutant", "a"): 6, ("mutant", "b"): 12, ("wild", "c"): 4}
    sizes |= {("wild", "d"): 8, ("wild", "e"): 12}
    rows = [key for key, size in sizes.items() for _ in range(size)]
    data = pd.DataFrame(rows, columns=["genotype", "strain"])
    if reused:
        data["strain"] = data["strain"].map(dict(zip("abcde", "pqpqr", strict=True)))
    rng = np.random.default_rng(2)
    return data.assign(x=rng.normal(size=42), k=rng.integers(0, 2, 42), y=rng.normal(size=42))


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize(
    ("terms", "reused"),
    [
        ("genotype + strain", False),
        ("strain + genotype", False),
        ("genotype * strain", False),
        ("genotype / strain", False),
        ("genotype / strain", True),
        ("genotype + genotype:C(strain)", True),
    ],
)
def test_a_nested_factor_is_averaged_within_its_parent(terms, reused, family):
    data = strains(reused)
    fit = made_fit(f"k ~ {terms} + x", data, family=family)
    answer = pw.means(fit, "genotype")
    for place, (_, own) in enumerate(data.groupby("genotype")):
        rows = own[["genotype", "strain"]].merge(data[["x"]], how="cross")
        assert_allclose(answer.draws[:, place], fit.predict_draws(rows).mean(axis=1))
    assert "strain is nested in genotype" in answer.averaged_over
    assert known(pw.slope(fit, "x", by="genotype")) == [True, True]
    assert known(pw.means(fit, "strain")) == ([True, True, False] if reused else [True] * 5)
    assert sum(known(pw.means(fit, ["genotype", "strain"]))) == 5


@pytest.mark.parametrize("term", ["wild", "C(wild)"])
@pytest.mark.parametrize("kind", [bool, int, float])
def test_a_parent_may_be_coded_in_any_way(term, kind):
    data = strains().assign(wild=lambda d: (d["genotype"] == "wild").astype(kind))
    fit = made_fit(f"y ~ {term} + C(number)", data.assign(number=data["strain"].map(ord)))
    for name in "wild", "number":
        expected = pd.DataFrame(fit.predict_draws().T).groupby(fit.data[name]).mean().T
        assert_allclose(pw.means(fit, name).draws, expected)


def test_a_given_table_need_not_name_the_nested_levels():
    fit = made_fit("k ~ genotype + strain + x", strains(), family="ordinal")
    rows = {"genotype": ["mutant"] * 2, "strain": ["a", "b"], "x": [0.5] * 2}
    found = pw.means(fit, at={"genotype": "mutant"}, data={"x": [0.5]})
    assert_allclose(found.draws, fit.predict_draws(rows).mean(axis=1))


def test_three_levels_of_nesting():
    data = strains().assign(line=lambda d: d["strain"] + (d.index % 2).astype(str))
    fit = made_fit("y ~ line + strain + genotype", data)
    for name in "genotype", "strain", "line":
        expected = pd.DataFrame(fit.predict_draws().T).groupby(data[name]).mean().T
        assert_allclose(pw.means(fit, name).draws, expected)


def test_a_factor_that_only_repeats_another_is_confounded_with_it():
    fit = made_fit("y ~ genotype + room", strains().assign(room=lambda d: d["genotype"] + "s"))
    assert known(pw.contrast(fit, "genotype")) == [False]


@pytest.mark.parametrize("with_rows", [True, False])
def test_a_saved_fit_knows_what_it_can_estimate(tmp_path, with_rows):
    def reloaded(fit):
        path = tmp_path / "fit.nc"
        fit.save(path, data=with_rows)
        return pw.load(path)

    data = field().assign(dose=0.1)
    fit = reloaded(made_fit("y ~ variety * soil + dose", data))
    assert known(pw.means(fit, "variety", data=data)) == [True, True, False]
    assert known(pw.means(fit, at={"dose": [0.1, 0.2]}, data=data)) == [True, False]
    nested = made_fit("y ~ genotype + strain", strains())
    fit = reloaded(nested)
    assert_allclose(
        pw.means(fit, "genotype", data=strains()).draws, pw.means(nested, "genotype").draws
    )


@pytest.mark.parametrize("term", ["x", "scale(x)"])
def test_a_combined_fit_estimates_what_all_its_parts_can(term):
    tables = [field().assign(x=lambda d, k=k: d["x"] + k * d["z"], dose=1.0) for k in range(3)]
    fit = pw.combine(made_fit(f"y ~ variety * soil + {term} + dose", table) for table in tables)
    assert known(pw.means(fit, "variety")) == [True, True, False]
    tables[2]["dose"] = 2.0
    fit = pw.combine(made_fit(f"y ~ variety * soil + {term} + dose", table) for table in tables)
    assert known(pw.means(fit, "variety")) == [False] * 3
    assert known(pw.contrast(fit, "variety")) == [True, False]
