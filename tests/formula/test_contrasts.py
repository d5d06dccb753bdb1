"""Default priors do not depend on a factor's baseline or coding."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from support.formulas import designs, uncentred

both_kinds = pytest.mark.parametrize("family", ["gaussian", "poisson"])


def make_table(rows=150):
    rng = np.random.default_rng(1)
    a, b = rng.choice(3, rows, p=[0.6, 0.3, 0.1]), rng.choice(4, rows, p=[0.2, 0.4, 0.2, 0.2])
    codes = {"a": a, "b": b, "two": rng.random(rows) < 0.3, "inner": 2 * a + b % 2}
    codes["gappy"] = np.where(((a == 0) & (b == 0)) | ((a == 1) & (b == 2)), 1, b)
    numbers = {"x": rng.normal(5 + a), "y": rng.poisson(2, rows), "w": rng.integers(1, 4, rows)}
    return pd.DataFrame(numbers | {k: np.array(list("pqrstu"))[v * 1] for k, v in codes.items()})


TABLE = make_table()


def renamed(table, seed):
    rng = np.random.default_rng(seed)
    levels = {name: sorted(set(table[name])) for name in ("a", "b", "two", "inner", "gappy")}
    names = {k: dict(zip(own, rng.permutation(own), strict=True)) for k, own in levels.items()}
    return table.replace(names)


def coefficient_root(model, given=None):
    """Times its transpose, the prior covariance of the reported coefficients."""
    design, priors = model.predictors[0].fixed, list(assign_priors(model, given).values())
    own = priors[: len(design.names)]
    frame = np.where([[one.centred] for one in own], np.eye(len(own)), design.basis)
    return design.basis @ np.linalg.inv(frame) * [one.prior.sd for one in own]


def eta_covariance(formula, table, family):
    model = build_model(formula, table, family=family).model
    root = uncentred(model.predictors[0].fixed).T @ coefficient_root(model)
    return root @ root.T


def assert_same(first, second):
    np.testing.assert_allclose(first, second, atol=1e-9 * np.abs(first).max())


@both_kinds
@pytest.mark.parametrize(
    "terms",
    [
        "a",
        "a * b",
        "a * two * x",
        "x * a",
        "a / b",
        "a / x",
        "(a / x) * two",
        "0 + a + b",
        "0 + x + x:a",
        "a:b",
        "a:b + a:two",
        "x:b + x:a",
        "x + a * gappy",
        "x * a * gappy",
        "a / gappy",
        "a / inner",
        "a + inner * two",
        "poly(x, 2) * a",
        "poly(x, 2, raw=TRUE) * a",
    ],
)
def test_the_prior_of_eta_is_the_same_under_any_names(terms, family):
    formula = f"y | weights(w) ~ {terms}"
    expected = eta_covariance(formula, TABLE, family)
    for seed in range(4):
        assert_same(expected, eta_covariance(formula, renamed(TABLE, seed), family))


@both_kinds
@pytest.mark.parametrize("terms", ["{} * b", "x * {}", "b / {}", "{} * gappy", "0 + b + {}"])
def test_the_prior_of_eta_is_the_same_under_any_coding(terms, family):
    expected = eta_covariance("y ~ " + terms.format("a"), TABLE, family)
    for coding in (
        'C(a, reference="r")',
        'C(a, contrasts="sum")',
        "C(a, helmert)",
        "C(a, contr.sdif)",
    ):
        assert_same(expected, eta_covariance("y ~ " + terms.format(coding), TABLE, family))


@pytest.mark.parametrize("levels", [2, 3, 40])
def test_any_two_levels_differ_by_a_known_sd(levels):
    counts = np.arange(1, levels + 1) ** 2
    table = pd.DataFrame({"f": np.repeat(np.arange(levels), counts)})
    table["y"] = table.index % 5
    inverse = counts.sum() / counts
    g_prior = 2.5**2 * table.y.var(ddof=0) * (inverse[:, None] + inverse)
    for family, expected in (("gaussian", g_prior), ("poisson", np.full_like(g_prior, 25))):
        model = build_model("y ~ C(f)", table, family=family).model
        root = coefficient_root(model)
        root[0] = 0
        found = ((root[:, None] - root) ** 2).sum(axis=2)
        assert_same(found, expected * (1 - np.eye(levels)))
        stated = [own.joint_sd or own.prior.sd for own in list(assign_priors(model).values())[:2]]
        assert stated[1] ** 2 == pytest.approx(expected[0, 1])


@pytest.mark.parametrize("name", ["b[q]", "b[r]", "b[s]"])
def test_a_prior_on_one_contrast_is_its_own_and_leaves_the_others(name):
    model = build_model("y ~ b", TABLE, family="poisson").model
    root = coefficient_root(model, {name: "normal(3, 0.1)"})[1:]
    variances = [0.01 if own == name else 25 for own in model.predictors[0].fixed.names[1:]]
    assert_same(root @ root.T, np.diag(variances))


def test_a_joint_default_is_printed_as_what_it_implies_for_each_contrast():
    fit = pw.fit("y ~ b", TABLE, "poisson", seed=1)
    assert "normal(0, 5) (default, joint) b[q], b[r], b[s]" in " ".join(str(fit).split())


@both_kinds
def test_group_effects_of_the_default_size_treat_levels_alike(family):
    found = []
    for names in permutations("pqr"):
        table = TABLE.replace({"a": dict(zip("pqr", names, strict=True))})
        design = designs(build_model("y ~ (a | b)", table, family=family).model)[1]
        scaled = design.columns / design.spreads[:, None]
        found.append(scaled.T @ scaled)
        assert_same(found[0], found[-1])


def test_full_dummies_and_independent_effects_are_left_alone():
    model = build_model("y ~ a / x + poly(w, 2) + (a || b) + (0 + a | inner)", TABLE).model
    assert model.predictors[0].fixed.joint == (range(1, 3),)
    for term in model.latents:
        assert np.array_equal(term.basis, np.eye(3))


@both_kinds
def test_more_coefficients_than_rows_still_get_a_proper_prior(family):
    assert np.isfinite(eta_covariance("y ~ x * a * b", TABLE[:9], family)).all()
