import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from poolwise.formula import build_model
from support.formulas import names_of, refusal, table, uncentred, with_cell

COLUMNS = table().to_dict("list") | {
    "x": [None, *table().x[1:]],
    "a": ["p", None, *table().a[2:]],
    "id": [10**18 + row % 5 if row != 2 else None for row in range(48)],
    "flag": [row % 5 == 0 if row != 3 else None for row in range(48)],
    "day": [datetime.date(2020, 1, 1 + row % 17) if row != 4 else None for row in range(48)],
}
ARROW = pa.table(COLUMNS)
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.float64(): pd.Float64Dtype()}
NULLABLE |= {pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype()}
CONTAINERS = {
    "arrow": ARROW,
    "arrow dictionary": ARROW.set_column(3, "a", pa.array(pd.Categorical(COLUMNS["a"]))),
    "polars": pl.DataFrame(COLUMNS),
    "polars lazy": pl.LazyFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS, schema_overrides={"a": pl.Categorical}),
    "polars enum": pl.DataFrame(COLUMNS, schema_overrides={"a": pl.Enum(["p", "q", "r", "s"])}),
    "object": pd.DataFrame(COLUMNS, dtype=object),
    "nullable": ARROW.to_pandas(types_mapper=NULLABLE.get),
    "arrow-backed": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
}
CONTAINERS["arrow-backed dictionary"] = CONTAINERS["arrow dictionary"].to_pandas(
    types_mapper=pd.ArrowDtype
)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_kind_of_table_gives_the_same_model(container):
    formula = "y ~ x * a + flag + day + C(n) + (x | id)"
    expected, built = build_model(formula, COLUMNS), build_model(formula, CONTAINERS[container])
    assert built.report == expected.report
    assert built.report.dropped == dict.fromkeys(("x", "a", "flag", "day", "id"), 1)
    assert built.encoding == expected.encoding
    assert np.array_equal(
        built.model.predictors[0].fixed.columns, expected.model.predictors[0].fixed.columns
    )
    assert np.array_equal(built.model.codes(0), expected.model.codes(0))
    assert built.model.latents[0].levels == tuple(str(10**18 + k) for k in range(5))


def test_the_callers_frame_and_the_model_share_nothing():
    data = table()
    built = build_model("y ~ x + offset(z) + (0 + x | g)", data)
    pd.testing.assert_frame_equal(data, table())
    data.loc[0, ["y", "x", "z"]] = 99.0
    assert (
        built.model.responses[0].rows.y[0],
        built.model.predictors[0].offset[0],
        built.frame.x[0],
    ) == (0, 1, 0.5)


def test_a_header_may_differ_in_case_and_spaces_if_only_one_matches():
    built = build_model("y ~ x", table().rename(columns={"x": " X "}))
    assert (built.model.predictors[0].fixed.names[1], list(built.frame)) == ("x", ["y", "x"])
    assert "any of" in refusal("y ~ xx", table(Xx=1, XX=2))
    assert "any of" in refusal("y ~ x", table().rename(columns={"z": "x"}))
    assert "reset_index" in refusal("y ~ x", table().set_index("x"))


@pytest.mark.parametrize("mark", ["NA", "n/a", ".", "", " "])
def test_marks_in_a_numeric_column_are_missing(mark):
    built = build_model("y ~ x + n", with_cell(with_cell(table(), "x", 2, mark), "n", 3, mark))
    assert (built.model.predictors[0].fixed.names[1:], built.report.dropped) == (
        ("x", "n"),
        {"x": 1, "n": 1},
    )


@pytest.mark.parametrize("column", ["x", "n"])
@pytest.mark.parametrize("text", ["about 8.5", "#DIV/0!", "kg", "2020-01-05"])
def test_text_among_numbers_is_refused_but_may_name_a_group(column, text):
    data = with_cell(table(), column, 0, text)
    assert f"Column {column!r} has {text!r} in row 1" in refusal(f"y ~ {column}", data)
    assert text in build_model(f"y ~ (1 | {column})", data).model.latents[0].levels


@pytest.mark.parametrize("pattern", ["{},5", "{} kg", "${}", "{}%", "1/{}/2020", "{} Jan 2020"])
def test_dressed_numbers_and_dates_never_become_a_factor(pattern):
    assert "row 1" in refusal("y ~ w", table(w=[pattern.format(k + 1) for k in range(24)] * 2))


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["3+", "0", "2", "1"], ["1", "2", "3+"]),
        (["Week 12", "Week 2", "Week 1"], ["Week 2", "Week 12"]),
        ([">65", "18", "<18", "19-65"], ["18", "19-65", ">65"]),
        (["10", "2", "-1"], ["2", "10"]),
        (["0", "1", "NA", "2+"], ["1", "2+"]),
        (["None", "1", "2"], ["2", "None"]),
        (["NA", "EU", "None"], ["NA", "None"]),
        (["north", "north ", "south"], ["south"]),
        ([True, False], ["True"]),
        (pd.Categorical(["lo", "hi"], ["unused", "lo", "hi"]), ["hi"]),
    ],
)
def test_factors_have_their_levels_in_natural_or_declared_order(values, levels):
    column = pd.Series(values).take(np.arange(48) % len(values)).array
    assert names_of("y ~ f", table(f=column))[1:] == [f"f[{level}]" for level in levels]


def test_a_few_numbers_kept_as_text_are_a_factor_and_the_fit_says_so():
    data = table().astype({"n": str})
    assert "as.numeric(n)" in build_model("y ~ n", data).report.notes[0]
    assert names_of("y ~ as.numeric(n)", data) == ["Intercept", "as.numeric(n)"]


def test_decimals_are_numbers():
    decimals = ARROW.set_column(2, "z", ARROW["z"].cast(pa.decimal128(9, 2)))
    for data in (decimals, decimals.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(decimals)):
        assert uncentred(build_model("y ~ z", data).model.predictors[0].fixed)[1] == pytest.approx(
            table().z
        )


def test_ids_stay_as_written():
    data = table(g=["007", "7", "7.10", "7.1"] * 12)
    assert set(build_model("y ~ (1 | g)", data).model.latents[0].levels) == set(data.g)
    assert "last digits" in refusal("y ~ (1 | g)", table(g=1e18 + 1e3 * table().g))
    assert "as.numeric(w)" in refusal("y ~ w", table(w=[str(row) for row in range(48)]))


def test_labels_that_differ_only_in_case_are_not_silently_two():
    data = table(f=["north", "North ", "south"] * 16)
    for formula in ("y ~ f", "y ~ (1 | f)", "y ~ (1 | f:b)"):
        assert "both 'North' and 'north'" in refusal(formula, data)
    assert names_of("y ~ lower(f)", data) == ["Intercept", "f[south]"]
    assert len(build_model("y ~ (1 | C(f, match_case=TRUE))", data).model.latents[0].levels) == 3
    assert "kept apart" in build_model("y ~ f", data.astype({"f": "category"})).report.notes[0]


@pytest.mark.parametrize(
    "convert", [lambda x: x, lambda x: x.tz_localize("UTC"), lambda x: x.astype(str)]
)
def test_a_date_counts_days(convert):
    built = build_model("y ~ day", table(day=convert(pd.date_range("1970-01-11", periods=48))))
    assert uncentred(built.model.predictors[0].fixed)[1] == pytest.approx(np.arange(10, 58))
    assert "counts days" in built.report.notes[0]
    assert built.encoding.encode({"day": ["1970-02-01"]}).fixed[1] == 31


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("visits.csv", "pw.read_table"),
        ({"y": [1, 2, 3], "x": [1, 2]}, "equally long"),
        ({"y": [1, 2, 3], "x": [[1], [2], [3]]}, "one plain value"),
        ({"y": [1, 2, 3], "x": np.clongdouble([1, 2, 3])}, "complex numbers"),
        ({"y": [], "x": []}, "no rows"),
    ],
)
def test_what_is_not_a_table_is_refused(data, words):
    assert words in refusal("y ~ x", data)


@pytest.mark.parametrize(
    "pattern",
    [
        "Monday, January {}, 2024",
        "Mon {} Jan 2024",
        "Mon Jan {} 10:00:00 UTC 2024",
        "{}th March 2024",
        "{}/Jan/2024",
        "2024-Jan-{}",
        "{}JAN2024:10:30:00",
        "{}:30",
        "1 day, {}:00:00",
    ],
)
def test_dates_and_times_in_words_never_become_a_factor(pattern):
    assert "row 1" in refusal("y ~ w", table(w=[pattern.format(k + 1) for k in range(24)] * 2))


def test_a_few_measurements_among_many_words_never_become_a_factor():
    data = table(w=["<LOD"] * 42 + ["0.6", "0.8", "1.1", "1.9", "2.4", "7.5"])
    assert "'<LOD' in row 1" in refusal("y ~ w", data)


def test_labels_that_differ_in_an_unseen_character_are_not_silently_two():
    data = table(f=["north", "north\N{ZERO WIDTH SPACE}", "south"] * 16)
    assert r"'north\u200b'" in refusal("y ~ (1 | f)", data)
    assert names_of("y ~ lower(f)", data) == ["Intercept", "f[south]"]


def test_an_interaction_of_numbers_has_a_level_for_each_combination():
    assert len(names_of("y ~ 0 + interaction(n, hit)")) == 8
    assert names_of("y ~ 0 + interaction(n, b, c)") == names_of("y ~ 0 + C(n):b:c")
    (term,) = build_model("y ~ (1 | interaction(n, b))", table()).model.latents
    assert (term.factor, len(term.levels)) == ("n:b", 8)


def test_a_factor_as_numbers_is_refused_as_r_would_give_its_codes():
    assert "write as.numeric(g)" in refusal("y ~ as.numeric(factor(g))")
    fixed = build_model("y ~ as.numeric(as.character(g))", table()).model.predictors[0].fixed
    assert uncentred(fixed)[1] == pytest.approx(table().g)


def test_ranges_and_whole_division_are_as_in_r():
    columns = uncentred(
        build_model("y ~ I(g %in% 2:4) + I(g %/% 3)", table()).model.predictors[0].fixed
    )
    assert columns[1:, :8] == pytest.approx(
        np.array([[0, 0, 1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 2, 2]])
    )


@pytest.mark.parametrize("formula", ["y ~ f", "y ~ (1 | f)"])
def test_a_label_that_may_mean_missing_is_noted_unless_it_is_a_category(formula):
    data = table(f=["F", "M", "NA"] * 16)
    (note,) = build_model(formula, data).report.notes
    assert 'missing="NA"' in note
    assert not build_model(formula, data.astype({"f": "category"})).report.notes
