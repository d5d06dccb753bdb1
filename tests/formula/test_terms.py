import json
from pathlib import Path

import numpy as np
import pytest

from poolwise.formula import build_model, columns_named
from support.formulas import names_of, refusal, table, uncentred

# From R 4.2: each column of model.matrix(y ~ ..., table()), in order, times cos(0:47).
FROM_R = json.loads(Path(__file__).with_name("model_matrices.json").read_text())


@pytest.mark.parametrize("terms", FROM_R)
def test_columns_equal_those_of_r(terms):
    built = build_model(f"y ~ {terms}", table())
    expected = list(FROM_R[terms].items())
    if terms == "(a + b) / c":
        expected = expected[:12]  # R has 16 columns for these 12 cells
    assert list(built.model.predictors[0].fixed.names) == [name for name, _ in expected]
    for columns in (
        uncentred(built.model.predictors[0].fixed),
        built.encoding.encode(table()).fixed,
    ):
        sums = columns @ np.cos(np.arange(48))
        assert sums == pytest.approx([value for _, value in expected], rel=1e-8)


def test_a_slope_is_no_margin_for_a_factor():
    assert len(names_of("y ~ a:x + a:b")) == 3 + 6  # R spans only 4 of the 6 cells


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(x | g)", [("g", ("Intercept", "x"), True)]),
        ("(0 + x | g) + (1 | g)", [("g", ("x",), True), ("g", ("Intercept",), True)]),
        ("(x - 1 || g)", [("g", ("x",), False)]),
        ("(a || g)", [("g", ("Intercept", "a[q]", "a[r]"), False)]),
        ("(0 + C(n) | g)", [("g", ("n[1]", "n[2]", "n[3]", "n[4]"), True)]),
        (
            "(C(a, contrasts='sum') | g)",
            [("g", ("Intercept", "a[p vs mean]", "a[q vs mean]"), True)],
        ),
        ("(1 | a/b)", [("a", ("Intercept",), True), ("a:b", ("Intercept",), True)]),
        ("(1 | a:b) + (0 + x | b:a)", [("a:b", ("Intercept",), True), ("a:b", ("x",), True)]),
        ("(1 | factor(g))", [("g", ("Intercept",), True)]),
    ],
)
def test_group_terms_expand(terms, expected):
    groups = build_model(f"y ~ {terms}", table()).model.latents
    assert [(term.factor, term.effects, term.correlated) for term in groups] == expected


def test_crossed_groups_are_named_by_their_labels_and_never_merge():
    data = table(a=["p:u", "p"] * 24, b=["v", "u:v"] * 24)
    assert len(build_model("y ~ (1 | a:b)", data).model.latents[0].levels) == 2
    model = build_model("y ~ (1 | a:b)", table()).model
    assert [model.latents[0].levels[code] for code in model.codes(0)] == (
        table().a + ":" + table().b
    ).tolist()


def test_dot_stands_for_all_but_the_response_and_the_groups():
    built = build_model("y ~ . - hit - c + log(z) + (1 | g)", table(hit=np.nan))
    assert built.report.dot == ("x", "z", "a", "b", "n")
    assert built.report.rows_used == 48
    assert set(built.frame) == {"y", "x", "a", "b", "n", "z", "g"}


@pytest.mark.parametrize(
    ("formula", "from_r"),
    [
        ("y ~ .^2 - x:z", "x z n x:n z:n"),
        ("y ~ . + log(X)", "X z n log(X)"),
        ("log(y + 2) ~ . * x", "x z n x:z x:n"),
        ("y ~ . - x + x:z", "z n x:z"),
        ("y ~ (. - x)^2", "z n z:n"),
        ("y | weights(n) ~ . + offset(log(z))", "x z"),
    ],
)
def test_a_dot_keeps_the_columns_that_other_terms_name(formula, from_r):
    assert names_of(formula, table()[["y", "x", "z", "n"]])[1:] == from_r.split()


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I(x**2)", "I(x**2)"),
        ("I( x ^ 2 )", "I(x^2)"),
        ("np.log(x)", "np.log(x)"),
        ("as.factor(b)", "b[v]"),
        ("C(b, reference='v')", "b[u]"),
        ("C(b, Treatment(reference='v'))", "b[u]"),
        ("C(b, Sum)", "b[u vs mean]"),
        ("factor(b, levels=c('v', 'u'))", "b[u]"),
        ("C(hit, reference=1)", "hit[0]"),
        ("Q('x')", "x"),
        ("I(a %in% c('p', 'q'))", "I(a %in% c('p', 'q'))[True]"),
    ],
)
def test_spellings_from_other_tools(terms, expected):
    assert names_of(f"y ~ {terms}") == ["Intercept", expected]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        *[(name, name) for name in ("body weight", "Sepal.Length", "âge", "class", "C", "s")],
        *[(name, f"`{name}`") for name in ("sigma", "Intercept", "coef", "x:z", "sd(x|g)")],
    ],
)
def test_awkward_column_names_collide_with_nothing(column, expected):
    data = table(**{column: np.cos(np.arange(48))})
    assert names_of(f"y ~ `{column}` + x:z", data) == ["Intercept", expected, "x:z"]


@pytest.mark.parametrize("column", ["Sepal.Length", "âge", "lambda", "C", "आयु", "体重"])
def test_plain_names_need_no_backticks(column):
    assert names_of(f"y ~ {column}", table(**{column: table().x})) == ["Intercept", column]


def test_columns_named_lists_each_once():
    formula = "cbind(k, n - k) ~ log(`a b`) + C(f, contr.sum) + . + (1 | g/f)"
    assert columns_named(formula, sigma="~ C(week)") == ["k", "n", "a b", "f", "g", "week"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y x", "backticks"),
        ("y + x", "one '~'"),
        ("~ x", "needs a response"),
        ("y ~ x +", "ends after"),
        ("y ~ (x", "')'"),
        ("y ~ x + x^2", "I(x^2)"),
        ("y ~ 2 * x", "I(2 * x)"),
        ("y ~ x + 1 | g", "brackets"),
        ("y ~ x:(1 | g)", "out of place"),
        ("y ~ (1 | g) + (x | g)", "Intercept varies by g in two terms"),
        ("y ~ (0 | g)", "no effects"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ y + x", "is the response"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x - hitt", "Did you mean 'hit'"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ te(x, z)", "t2(x, z)"),
        ("y ~ s(x, bs='re')", "bs must be among"),
        ("y ~ s(x):a", "by itself"),
        ("y ~ C(a, reference='t')", "'p', 'q', 'r'"),
        ("y ~ C(a, contrasts='poly')", '"sum"'),
        ("y ~ C(a, helmert, reference='q')", "no reference"),
        ("y ~ poly(n, 4)", "at least 5 different values"),
        ("y ~ log(a)", "'p' in row 1"),
        ("y ~ __import__('os')", "cannot call"),
        ("y ~ x.__class__", "no column"),
        ("y ~ np.load('x')", "cannot call"),
    ],
)
def test_mistakes_are_refused_with_their_remedy(formula, words):
    assert words in refusal(formula)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x" + " + x" * 20_000, "characters"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested"),
        ("y ~ " + "-" * 5000 + "x", "nested"),
        ("y ~ x" + ":x" * 5000, "nested"),
        ("y ~ (" + "+".join(f"I(x + {k})" for k in range(60)) + ")^30", "2,000 terms"),
        ("y ~ poly(x, 1e9)", "from 1 to 20"),
        ("y ~ C(y):C(x):C(g)", "limit is 2,000"),
        ("y ~ " + "+".join(f"sin({k} * x)" for k in range(1, 700)), "same few columns"),
        ("y ~ offset(1e300 * x)", "smaller than 1e+100"),
    ],
    ids=range(9),
)
def test_limits_are_refused(formula, words):
    assert words in refusal(formula)


def test_a_factor_of_ids_is_sent_to_a_group_term():
    data = {"y": np.arange(50_000.0), "name": [f"id{k}" for k in range(50_000)]}
    assert "(1 | name)" in refusal("y ~ name", data)
    assert "(1 | name)" in refusal("y ~ .", {name: values[:50] for name, values in data.items()})


def test_two_names_for_the_same_groups_are_noted():
    (note,) = build_model("y ~ (1 | g) + (1 | h)", table(h=-table().g)).report.notes
    assert "g and h are the same groups" in note


def test_a_design_too_large_to_hold_is_refused_before_it_is_made():
    rows = np.arange(600_000)
    assert "GB" in refusal("y ~ C(f)", {"y": rows, "f": rows % 1000})
