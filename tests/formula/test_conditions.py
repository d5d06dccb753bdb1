"""Conditions and factors' orders. Expected values are R's."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.formula import build_model
from support.formulas import refusal, table
from support.made_fits import made_fit

NA = np.nan
PAIRS = pd.DataFrame({"p": [1, 1, 1, 0, 0, 0, NA, NA, NA], "q": [1, 0, NA] * 3, "y": range(9)})
GRADES = ["none", "primary", "college", "graduate"]


def values_of(expression, data, new=None):
    encoding = build_model(f"y ~ I(1 * ({expression}))", data).encoding
    return encoding.prepared(data if new is None else new).iloc[:, 0].tolist()


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("p == 1 | q == 1", [1, 1, 1, 1, 0, NA, 1, NA, NA]),
        ("p & q", [1, 0, NA, 0, 0, 0, NA, 0, NA]),
        ("!(p & q)", [0, 1, NA, 1, 1, 1, NA, 1, NA]),
        ("p > 0 & log(p) == 0", [1, 1, 1, 0, 0, 0, NA, NA, NA]),
        ("!is.na(p) & p == 1", [1, 1, 1, 0, 0, 0, 0, 0, 0]),
        ("p %in% c(1, 2)", [1, 1, 1, 0, 0, 0, 0, 0, 0]),
        ("factor(p) %in% c('1')", [1, 1, 1, 0, 0, 0, 0, 0, 0]),
        ("p %in% c(0, NA)", [0, 0, 0, 1, 1, 1, 1, 1, 1]),
        ("p == 1", [1, 1, 1, 0, 0, 0, NA, NA, NA]),
    ],
)
def test_a_missing_value_matters_only_if_it_could_change_the_answer(condition, expected):
    np.testing.assert_array_equal(values_of(condition, PAIRS), expected)
    assert build_model(f"y ~ I({condition})", PAIRS).model.size == np.isfinite(expected).sum()


def test_a_question_that_leaves_a_condition_undecided_is_refused():
    fit = made_fit("y ~ I(p == 1 | q == 1)", PAIRS)
    with pytest.raises(pw.InputError, match="missing value"):
        pw.means(fit, by="p")
    assert pw.means(fit, by="p", at={"q": 0}).table["mean"].nunique() == 2


@pytest.mark.parametrize(
    ("term", "baseline"),
    [
        ("relevel(factor(dose), ref=2)", "1"),
        ("relevel(factor(dose), 3)", "2"),
        ("relevel(factor(dose), ref='2')", "2"),
        ("C(dose, reference=2)", "2"),
        ("relevel(a, ref=3)", "r"),
        ("relevel(relevel(a, 'r'), 2)", "p"),
        ("relevel(factor(a, levels=c('q', 'r', 'p')), 2)", "r"),
        ("relevel(declared, ref=2)", "r"),
        ("relevel(factor(declared), ref=2)", "q"),
    ],
)
def test_relevel_takes_a_number_for_a_place(term, baseline):
    data = table(dose=table().n - 1, declared=pd.Categorical(table().a, ["unused", *"rqp"]))
    built = build_model(f"y ~ {term}", data)
    assert list(built.report.baselines.values()) == [baseline]
    alone = built.encoding.encode(data[5:6].astype({"declared": str})).fixed
    assert alone[:, 0].tolist() == built.encoding.encode(data).fixed[:, 5].tolist()


def test_relevel_refuses_a_place_that_there_is_not():
    assert 'ref="7"' in refusal("y ~ relevel(factor(n + 5), ref=7)")


@pytest.mark.parametrize(
    "condition",
    [
        "level >= 'college'",
        "'primary' < level",
        "!(level <= 'primary')",
        "level > other",
        f"ordered(text, levels={GRADES}) >= 'college'",
    ],
)
def test_ordered_categories_are_compared_by_their_order(condition):
    kind = pd.CategoricalDtype(GRADES, ordered=True)
    used = ["graduate", "none", "primary", "graduate"]
    data = pd.DataFrame({"y": range(4), "level": used, "other": "primary", "text": used})
    data = data.astype({"level": kind, "other": kind})
    assert values_of(condition, data) == [1, 0, 0, 1]
    new = {"level": GRADES, "other": "primary", "text": GRADES}
    assert values_of(condition, data, new) == [0, 0, 1, 1]


def test_ordered_numerals_go_by_their_order_and_between_levels_by_their_value():
    data = {"y": [1, 2, 4], "rank": pd.Categorical([3, 2, 1], [3, 2, 1], ordered=True)}
    assert values_of("rank >= 2", data) == [0, 1, 1]
    assert values_of("rank > 2.5", data) == [1, 0, 0]


def test_a_comparison_needs_an_order_and_one_of_its_levels():
    assert "ordered(a, levels=" in refusal("y ~ I(a > 'p')")
    data = table(level=pd.Categorical(GRADES * 12, GRADES, ordered=True))
    assert "Did you mean 'college'" in refusal("y ~ I(level > 'colege')", data)
