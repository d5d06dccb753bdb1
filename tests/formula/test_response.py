import numpy as np
import pandas as pd
import pytest

from poolwise import InputError
from poolwise.formula import build_model
from support.formulas import refusal, table, with_cell

HIT = table().hit.to_numpy()
GRADES = np.array(["None", "mild", "bad"])[np.arange(48) % 3]


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), ("No", "Yes"), ("n", "Y"), ("FALSE", "true"), ("0", "1")]
)
def test_plain_binary_codings_are_read(labels):
    built = build_model("r ~ x", table(r=np.array(labels)[HIT]), family="bernoulli")
    assert np.array_equal(built.model.responses[0].rows.y, HIT)
    assert built.encoding.response.success == str(labels[1])


@pytest.mark.parametrize("left", ['(r == "Died")', "r == 'Died'", "I(r != 'Alive')", "hit > 0"])
def test_a_comparison_names_the_event_and_keeps_gaps(left):
    data = with_cell(table(r=np.array(["Alive", "Died"])[HIT]), "r", 0, None)
    built = build_model(f"{left} ~ x", with_cell(data, "hit", 0, None), family="bernoulli")
    assert np.array_equal(built.model.responses[0].rows.y, HIT[1:])


@pytest.mark.parametrize(
    ("formula", "family", "values", "words"),
    [
        ("r ~ x", "bernoulli", ["case", "control"], '(r == "case") ~'),
        ("r ~ x", "bernoulli", [1, 2], "(r == 2) ~"),
        ("r ~ x", "bernoulli", ["yes", "no", "maybe"], "row 3"),
        ("r ~ x", "bernoulli", [0, 1, 5], "trials(n)"),
        ("(r == 'died') ~ x", "bernoulli", ["Died", "Alive"], "Did you mean 'Died'"),
        ("(r == 'Died') ~ x", "bernoulli", ["Died", "died", "Alive"], "would not match 'died'"),
        ("r ~ x", None, [0, 1], "bernoulli"),
        ("r ~ x", None, [True, False], "bernoulli"),
        ("r ~ x", None, ["Yes", "No"], "bernoulli"),
        ("r ~ x", None, [1.5, 2, "about 3"], "'about 3' in row 3"),
        ("r ~ x", None, [1.5, 2, np.inf], "'inf' in row 3"),
        ("log(r) ~ x", None, [1, 2, 0], "row 3 (index 2), where r is 0"),
        ("r ~ x", "binomial", [0, 1], "bernoulli"),
        ("r | trials(n) ~ x", "bernoulli", [0, 1], "'binomial'"),
        ("r | trials(n) ~ x", "binomial", [0, 2], "r is 2 and n is 1"),
        ("cbind(r, n - r) ~ x", "binomial", [0, 2], "no more successes than trials"),
        ("r ~ x", "poisson", [1, -1], "not negative, which fails in row 2"),
        ("r ~ x", "poisson", [1, 1.5], "whole numbers"),
        ("y | se(r) ~ x", None, [1, 0], "above zero"),
        ("n | se(z) ~ x", "poisson", [1], "does not take se(z)"),
        ("y | weights(r) ~ x", None, [1, -1], "negative"),
        ("y | weights(r) ~ x", None, [0], "Every weight"),
        ("y | cens(r) ~ x", None, [0, 1], "opposite ways"),
        ("r ~ x", "ordinal", ["low", "high", "mid"], "ordered(r, levels=c("),
        ("ordered(r, c('low', 'high')) ~ x", "ordinal", ["low", "high", "mid"], "'mid' in row 3"),
        ("r ~ 0 + x", "ordinal", [1, 2, 3], "thresholds"),
        ("r ~ x", None, [2.5], "2.5 in every row"),
        ("y ~ (1 | r)", None, ["only"], "one group only"),
        ("y ~ (1 | r)", None, list(range(48)), "told from sigma"),
    ],
)
def test_doubtful_responses_are_refused(formula, family, values, words):
    assert words in refusal(formula, table(r=values * (48 // len(values))), family=family)


@pytest.mark.parametrize("left", ["hit | trials(n)", "cbind(hit, n - hit)", "cbind(hit, miss)"])
def test_trials_can_be_written_three_ways(left):
    data = table(miss=table().n - HIT)
    rows = build_model(f"{left} ~ x", data, family="binomial").model.responses[0].rows
    assert np.array_equal(rows.y, HIT)
    assert np.array_equal(rows.trials, data.n)


def test_known_errors_replace_sigma_unless_it_is_asked_for():
    data = table(study=range(48))
    model = build_model("y | se(z) + weights(n) ~ (1 | study)", data).model
    assert model.responses[0].sigmas == ()
    assert np.array_equal(
        [model.responses[0].rows.se, model.responses[0].rows.weights], [data.z, data.n]
    )
    assert build_model("y | se(z, sigma=TRUE) ~ 1", data).model.responses[0].sigmas == ("sigma",)


def test_counts_may_have_a_group_for_each_row():
    model = build_model("n ~ (1 | row)", table(row=range(48)), family="poisson").model
    assert len(model.latents[0].levels) == 48


def test_censoring_is_named_in_words():
    rows = (
        build_model("y | cens(k) ~ x", table(k=["left", "None", "right"] * 16))
        .model.responses[0]
        .rows
    )
    assert rows.censoring[:3].tolist() == [-1, 0, 1]
    formula = 'y | cens(ifelse(hit == 1, "right", "none")) ~ x'
    assert np.array_equal(build_model(formula, table()).model.responses[0].rows.censoring, HIT)


def test_sigma_may_differ_between_levels():
    built = build_model("y ~ x", table(), sigma="~ C(n)")
    assert built.model.responses[0].sigmas == ("sigma[1]", "sigma[2]", "sigma[3]", "sigma[4]")
    assert np.array_equal(built.model.responses[0].rows.stratum, table().n - 1)
    assert built.encoding.encode({"x": [1], "n": [3.0]}).rows.stratum.tolist() == [2]
    assert "C(n)" in refusal("y ~ x", sigma="~ n")
    assert "a:b" in refusal("y ~ x", sigma="~ a + b")
    assert "no sigma" in refusal("n ~ x", family="poisson", sigma="~ a")


@pytest.mark.parametrize(
    ("left", "values", "categories"),
    [
        ("r", np.arange(48) % 3 * 5 - 1, ("-1", "4", "9")),
        ("r", pd.Categorical(GRADES, ["None", "mild", "bad"], True), ("None", "mild", "bad")),
        ("ordered(r, levels=c('None', 'mild', 'bad'))", GRADES, ("None", "mild", "bad")),
    ],
)
def test_ordered_categories_count_from_zero(left, values, categories):
    built = build_model(f"{left} ~ x", table(r=values), family="ordinal")
    assert np.array_equal(built.model.responses[0].rows.y, np.arange(48) % 3)
    assert (built.model.responses[0].family.categories, built.encoding.response.categories) == (
        3,
        categories,
    )
    new = built.encoding.encode({"x": [1, 1], "r": [categories[2], categories[0]]}, response=True)
    assert new.rows.y.tolist() == [2, 0]


def test_a_category_that_no_row_has_is_left_out_unless_the_formula_lists_it():
    data = table(r=pd.Categorical(table().n, range(1, 6), ordered=True))
    built = build_model("r ~ x", data, family="ordinal")
    assert built.model.responses[0].family.categories == 4
    assert "No row of r is '5'" in built.report.notes[0]
    assert (
        build_model("ordered(r, 1:5) ~ x", data, family="ordinal")
        .model.responses[0]
        .family.categories
        == 5
    )


def test_a_design_needs_no_response():
    built = build_model("k | trials(n) ~ x + (1 | g)", table(), family="binomial", response=False)
    assert np.isnan(built.model.responses[0].rows.y).all()
    assert np.array_equal(built.model.responses[0].rows.trials, table().n)
    ordinal = build_model("r ~ x", table(), family="ordinal", response=False, categories=4)
    assert ordinal.model.responses[0].family.categories == 4
    assert "levels=1:5" in refusal("r ~ x", family="ordinal", response=False)


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("y ~ x", "normal", "Did you mean 'gaussian'?"),
        ("n ~ x", "polr", "Did you mean 'ordinal'?"),
        ("Surv(z, hit) ~ x", "lognormal", "cens(ifelse("),
        ("z | cens(1 - hit) ~ x", "lognormal", "1 - hit gives '0'"),
        ("hit / n | weights(n) ~ x", "binomial", "write k | trials(n)"),
        ("I(hit + 1234567) ~ x", None, "== 1234568)"),
    ],
)
def test_habits_from_r_get_advice_that_works(formula, family, words):
    assert words in refusal(formula, family=family)


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_effect_that_rests_on_censored_rows_alone_is_noted(side):
    def notes(censored):
        data = table(end=np.where(censored, side, "none"))
        return build_model("z | cens(end) ~ x + b", data, family="lognormal").report.notes

    assert "only censored rows bear on 'b[v]'" in notes(table().b == "v")[0]
    assert "Every row is censored" in notes(table().x > 0)[0]
    assert not notes((table().b == "v") & (table().g > 0))


def test_a_baseline_with_no_weight_is_refused():
    data = {"y": [1.0, 2, 4, 3, 7, 5], "f": list("uuvvww")}
    with pytest.raises(InputError, match=r"f\[u\].*weight zero"):
        build_model("y | weights(f != 'u') ~ f", data)
