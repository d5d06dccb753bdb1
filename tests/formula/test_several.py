"""Several formulas: how they are told apart, named, and joined into one model."""

import numpy as np
import pandas as pd
import pytest

from poolwise import InputError
from poolwise.formula import build_model, columns_named
from poolwise.model.assignment import assign_priors
from support.made_fits import visits

DATA = visits()
MIXED = {"y": "gaussian", "event": "bernoulli"}


def names(formula, data=DATA, **options):
    return list(build_model(formula, data, **options).model.parameters.shown)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + week; sigma ~ x",
        ["y ~ x + week", "sigma ~ x"],
        "\n  y ~ x +\n    week\n  sigma ~\n    x\n",
        "y ~ (x\n + week);\n sigma(y) ~ x;",
        "y ~ 0 + Intercept + x + week; sigma ~ Intercept + x - 1",
    ],
)
def test_formulas_are_parted_by_lists_semicolons_and_line_ends(formula):
    assert names(formula) == ["Intercept", "x", "week", "sigma~Intercept", "sigma~x"]
    assert columns_named(formula) == ["y", "x", "week"]


def test_marks_in_quotes_and_conditions_keep_their_meaning():
    data = DATA.assign(**{"a;b": DATA["x"], "Intercept": DATA["week"]})
    assert names("y ~ `a;b`", data) == ["Intercept", "a;b", "sigma"]
    assert names("y ~ 0 + Intercept", data) == ["`Intercept`", "sigma"]
    assert columns_named("y ~ I(a | b | c) + (1 | p | g)") == ["y", "a", "b", "c", "g"]


def test_a_label_shares_one_latent_and_each_part_is_centred_by_itself():
    model = build_model("y ~ week + (week | p | g); sigma ~ (1 | p | g) + (1 | site)", DATA).model
    shared, own = model.latents
    assert shared.effects == ("Intercept", "week", "sigma~Intercept")
    assert own.effects == ("sigma~Intercept",)
    assert shared.cor_names[1] == "cor(Intercept,sigma~Intercept|g)"
    np.testing.assert_allclose(shared.basis, [[1, -2, 0], [0, 1, 0], [0, 0, 1]], atol=1e-12)
    assert [(k, x.effect) for k, x in model.loadings(0)] == [(0, 0), (0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("formula", "effects"),
    [
        ("y ~ (1 | g); sigma ~ (1 | g)", [1, 1]),
        ("y ~ (1 | p | g); sigma ~ (1 | q | g)", [1, 1]),
        ("y ~ (1 | 2 | g) + (0 + x | 2 | g)", [2]),
        ("y ~ (1 | p | site/g); sigma ~ (1 | p | g:site)", [1, 2]),
    ],
)
def test_only_the_same_label_and_factor_share_a_covariance(formula, effects):
    data = visits(each=9)
    assert [len(x.effects) for x in build_model(formula, data).model.latents] == effects


def test_several_responses_have_every_name_prefixed():
    families = {"y": "gaussian", "x": "gaussian", "count": "negative_binomial", "grade": "ordinal"}
    found = names("mvbind(y, x) ~ 1; sigma(x) ~ s(week); count ~ 1; grade ~ arm", family=families)
    assert set(found) == {
        *("y~Intercept", "sigma(y)", "x~Intercept", "cor(y,x)", "count~Intercept", "shape(count)"),
        *("sigma(x)~Intercept", "sigma(x)~s(week)[linear]", "sd(sigma(x)~s(week))"),
        *("grade~arm[placebo]", "threshold(grade)[1]", "threshold(grade)[2]"),
    }
    assert names("mvbind(y, x) ~ 1; sigma ~ 0 + week; set_rescor(FALSE)") == [
        *("y~Intercept", "sigma(y)~week", "x~Intercept", "sigma(x)~week")
    ]


def test_a_dot_leaves_out_every_response_and_group():
    built = build_model("mvbind(y, x) ~ . + (1 | p | g)", DATA[["y", "x", "week", "g"]])
    assert [own.encoding.dot for own in built.responses] == [("week",), ("week",)]


def test_a_row_that_lacks_one_response_keeps_the_others():
    data = DATA.assign(y=DATA["y"].where(DATA["g"] > 2), x=DATA["x"].where(DATA["g"] < 8))
    data.loc[0, "event"] = np.nan
    first, second = "y ~ scale(week) + (week | p | g)", "event ~ x + (1 | p | g)"
    built = build_model([first, second], data, family=MIXED)
    model = built.model
    assert built.positions.tolist() == list(range(1, 40))
    assert model.latents[0].levels == tuple("12345678")
    np.testing.assert_array_equal(model.codes(0), data["g"][1:] - 1)
    for at, (formula, family) in enumerate(zip([first, second], MIXED.values(), strict=True)):
        alone, rows = build_model(formula, data, family=family), built.responses[at].rows
        observed, fixed = model.responses[at].rows, model.predictors[at].fixed
        np.testing.assert_array_equal(built.positions[observed.weights > 0], alone.positions)
        np.testing.assert_array_equal(observed.y[rows], alone.model.responses[0].rows.y)
        np.testing.assert_array_equal(
            fixed.columns[:, rows], alone.model.predictors[0].fixed.columns
        )
        assert np.isfinite(observed.y).all()
        assert np.isfinite(fixed.columns).all()


def test_each_category_has_the_formula():
    assert names("site ~ x + (1 | g)", family="categorical") == [
        *("site[south]~Intercept", "site[south]~x", "site[west]~Intercept", "site[west]~x"),
        *("sd(site[south]~Intercept|g)", "sd(site[west]~Intercept|g)"),
        "cor(site[south]~Intercept,site[west]~Intercept|g)",
    ]
    assert names("relevel(site, 'west') ~ (1 || g)", family="categorical") == [
        *("site[north]~Intercept", "site[south]~Intercept"),
        *("sd(site[north]~Intercept|g)", "sd(site[south]~Intercept|g)"),
    ]


def test_brms_spellings_name_formulas_and_priors():
    model = build_model("share ~ x; phi ~ x + (1 | g)", DATA, family="beta").model
    priors = assign_priors(
        model, {"phi~coef": "normal(0, 7)", "sd(phi~Intercept|g)": "gamma(2, 1)"}
    )
    assert [name for name, own in priors.items() if not own.default] == [
        *("shape~x", "sd(shape~Intercept|g)")
    ]


def test_a_predictor_may_be_named_like_a_parameter():
    data = DATA.assign(hu=DATA["x"])
    assert names("count ~ hu", data, family="hurdle_poisson") == ["Intercept", "`hu`", "hu"]
    assert names("count ~ hu", data, family="poisson") == ["Intercept", "hu"]
    assert "hu~Intercept" in names("y ~ x; hu ~ week", data)


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y ~ x; event ~ x", MIXED, [(), ("event~x",)]),
        ("count ~ 1; hu ~ x", "hurdle_poisson", [("hu~x",)]),
        ("site ~ x", "categorical", [("site[west]~x",)]),
    ],
)
def test_separation_is_noted_for_the_formula_that_has_it(formula, family, said):
    high = DATA["x"] > 0
    site = np.where(high, "west", np.resize(["north", "south"], len(DATA)))
    data = DATA.assign(event=high, count=high * (1 + DATA["count"]), site=site)
    built = build_model(formula, data, family=family)
    for own, named in zip(built.responses, said, strict=True):
        assert len(own.report.notes) == len(named)
        assert all(name in note for name, note in zip(named, own.report.notes, strict=True))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("count ~ x; sigma ~ x", {"family": "poisson"}, "sigma.*the poisson family has none"),
        ("y ~ x; sgima ~ x", {}, "neither a column.*'sigma'"),
        ("y ~ x; nu ~ x", {"family": "student_t"}, r"both a column.*nu\(y\) ~"),
        ("y ~ x; y ~ week", {}, "two formulas for y"),
        ("share ~ x; phi ~ x; shape ~ 1", {"family": "beta"}, "two formulas for the shape"),
        ("y ~ 1; x ~ 1; sigma ~ week", {}, "could be that of y and x"),
        ("y ~ 1; sigma(x) ~ week", {}, "'x' is not a response"),
        ("y ~ 1; ~ week", {}, "needs a response or a parameter"),
        ("y ~ 1; sigma ~ x", {"sigma": "~ arm"}, "also given as an option"),
        ("y ~ 1; x ~ 1", {"sigma": "~ arm"}, r"sigma\(y\) ~"),
        ("y | se(n) ~ 1; sigma ~ x", {}, "no sigma"),
        ("y ~ 1; sigma ~ y", {}, "is the response"),
        ("y ~ 1; sigma ~ 0", {}, "write sigma ~ 1"),
        ("y ~ 1; event ~ 1", {}, "no more than two values"),
        ("y ~ 1; event ~ 1", {"family": {"event": "bernoulli"}}, "none for 'y'"),
        ("y ~ 1", {"link": {"z": "log"}}, "'z', which is not a response"),
        ("y | weights(n) ~ 1; x ~ 1", {}, r"cannot have with weights\(n\).*set_rescor"),
        ("x ~ arm; y ~ x + arm", {}, "cannot be told from the correlation"),
        ("y ~ (1 | p || g)", {}, "single bars"),
        ("y ~ (1 | p | g:arm); x ~ (1 | p | arm:g)", {}, "Spell them one way"),
        ("mvbind(y, ) ~ 1", {}, "lists the responses"),
        (["y ~ 1", 3], {}, "A formula is text"),
        ([], {}, "The formula ends"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_cause(formula, options, message):
    with pytest.raises(InputError, match=message):
        build_model(formula, pd.DataFrame(DATA).assign(nu=1.0), **options)
