from dataclasses import astuple

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from support.formulas import designs, names_of, table, uncentred


def prior_covariance(design):
    """That of the linear predictor, for independent centred coefficients as wide as the default."""
    scaled = design.columns / design.spreads[:, None]
    return scaled.T @ scaled


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize(
    "terms",
    [
        "x * a",
        "a / x",
        "x * z",
        "x + I(x^2) + I(x^3)",
        "I(x^2) + x",
        "(x + I(x^2)) * b",
        "poly(x, 3, raw=TRUE)",
        "0 + a + x",
        "0 + x + a",
        "0 + a:b + x",
        "s(x)",
        "(x * a | g)",
    ],
)
def test_default_priors_depend_on_neither_origin_nor_unit(terms, family):
    models = [
        build_model(f"hit ~ {terms}", data, family=family).model
        for data in (table(), table(x=2.5 * table().x + 2010))
    ]
    first, second = (designs(model)[min(len(model.latents), 1)] for model in models)
    assert prior_covariance(second) == pytest.approx(prior_covariance(first), abs=1e-6)
    assert np.array_equal(second.basis, np.triu(second.basis))
    assert (np.diag(second.basis) == 1).all()


def test_a_column_is_centred_only_on_its_margins():
    design = build_model("y ~ z + x * b", table()).model.predictors[0].fixed
    assert design.names == ("Intercept", "z", "x", "b[v]", "x:b[v]")
    moved = [np.flatnonzero(column).tolist() for column in design.basis.T]
    assert moved == [[0], [0, 1], [0, 2], [0, 3], [0, 2, 3, 4]]
    assert design.columns[[0, 2, 3]] @ design.columns[4] == pytest.approx(0, abs=1e-10)
    assert design.spreads[2] == pytest.approx(table().x.std(ddof=0))


def test_terms_that_depend_on_the_origin_are_left_alone():
    model = build_model("y ~ 0 + x + I(x^2) + (x || g) + (0 + z | n)", table()).model
    for design in designs(model)[1:]:
        assert np.array_equal(design.basis, np.eye(len(design.names)))
    assert not model.predictors[0].fixed.levelling
    assert model.predictors[0].fixed.columns[0].mean() > 1
    assert model.predictors[0].fixed.levelling == ()


def test_a_rare_level_gets_no_wider_a_prior_on_a_log_scale():
    rare = np.arange(48) < 3
    data = table(f=np.where(rare, "rare", "common"), d=rare * 10.0)
    for term, half_range in (("f", 0.5), ("d", 5)):
        spreads = (
            build_model(f"n ~ x * {term}", data, family="poisson").model.predictors[0].fixed.spreads
        )
        x = data.x.std(ddof=0)
        assert spreads == pytest.approx([1, x, half_range, x * half_range])


def test_a_weight_of_two_gives_the_default_priors_of_a_repeated_row():
    data = table()
    weighted = assign_priors(build_model("y | weights(n) ~ x * a", data).model)
    repeated = assign_priors(build_model("y ~ x * a", data.loc[data.index.repeat(data.n)]).model)
    for name, assigned in repeated.items():
        assert astuple(weighted[name].prior) == pytest.approx(astuple(assigned.prior))


def test_constant_and_collinear_columns_are_dropped_by_name():
    data = table(k=0.1, f="only", w=table().x / 3 - table().z + 1e4)
    built = build_model("y ~ k + scale(k) + f + x + z + w + w:b + b + (k | g)", data)
    assert built.model.predictors[0].fixed.names == ("Intercept", "x", "z", "b[v]", "w:b[v]")
    notes = " ".join(built.report.notes)
    assert "constant: 'k', 'scale(k)'" in notes
    assert "collinear with earlier columns: 'w'" in notes
    assert "f is constant" in notes
    encoded = built.encoding.encode(data)
    assert encoded.fixed == pytest.approx(uncentred(built.model.predictors[0].fixed), abs=1e-8)
    assert encoded.groups[0].columns.shape == (1, 48)


def test_an_empty_cell_costs_one_column():
    data = table().query("not (a == 'p' and b == 'v')")
    assert names_of("y ~ a * b", data) == ["Intercept", "a[q]", "a[r]", "b[v]", "a[q]:b[v]"]


def test_close_but_different_columns_are_kept():
    data = table(w=table().x + 1e-4 * table().z, t=1.7e9 + table().z)
    assert len(names_of("y ~ x + w", data)) == len(names_of("y ~ x + t", data)) == 3


def test_more_predictors_than_rows_are_all_kept():
    values = np.random.default_rng(1).normal(size=(31, 10))
    built = build_model("v0 ~ .", {f"v{k}": column for k, column in enumerate(values)})
    assert len(built.model.predictors[0].fixed.names) == 31
    assert "more coefficients than rows" in built.report.notes[0]


def test_a_spline_is_a_line_plus_columns_of_equal_roughness():
    x = np.random.default_rng(2).lognormal(size=48)
    built = build_model("y ~ s(x, k=7)", table(x=x))
    (smooth,) = built.model.predictors[0].smooths
    assert (smooth.name, smooth.columns) == ("s(x)", (2, 3, 4, 5, 6))
    columns = built.model.predictors[0].fixed.columns
    assert columns[:2] @ columns[2:].T == pytest.approx(0, abs=1e-8)
    assert (columns[2:] ** 2).sum(axis=0).mean() == pytest.approx(1)

    grid = np.linspace(x.min(), x.max(), 4001)
    bends = CubicSpline(grid, built.encoding.encode({"x": grid}).fixed[2:], axis=1)(grid, 2)
    roughness = bends @ bends.T
    assert roughness / roughness[0, 0] == pytest.approx(np.eye(5), abs=1e-3)


def test_a_spline_goes_on_along_its_tangent():
    encoding = build_model("y ~ s(x)", table()).encoding
    for edge, outward in ((0.5, -1), (10.5, 1)):
        steps = np.array([-1e-4, 0, 1, 1e6])
        slopes = np.diff(encoding.encode({"x": edge + outward * steps}).fixed) / np.diff(steps)
        assert slopes[:, 1:] == pytest.approx(slopes[:, [0, 0]], abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "outcome", "culprit"),
    [
        ("hit ~ x + z", "bernoulli", lambda d: d.x > 5, "'x'"),
        ("hit ~ x + z", "bernoulli", lambda d: d.x > 2 * d.z, "'x', 'z'"),
        ("hit ~ x + a", "bernoulli", lambda d: d.hit * (d.a != "q"), "by 'a[q]'."),
        ("hit ~ x + a", "bernoulli", lambda d: d.hit * (d.a != "r"), "by 'a[r]'."),
        ("hit ~ x + b", "poisson", lambda d: d.n * (d.b == "v"), "by 'b[v]'."),
        ("hit ~ x", "bernoulli", lambda d: 1, "same outcome"),
    ],
)
@pytest.mark.parametrize("copies", [1, 400])
def test_separation_is_noted(formula, family, outcome, culprit, copies):
    data = table().assign(hit=outcome).sample(frac=copies, replace=copies > 1, random_state=1)
    (note,) = build_model(formula, data, family=family).report.notes
    assert culprit in note
    assert "the prior is doing the work" in note


def test_outcomes_that_overlap_at_all_are_not_called_separated():
    x = np.arange(20_000.0)
    hit = (x > 10_000) ^ np.isin(x, [9_991, 10_011])
    assert not build_model("hit ~ x", {"x": x, "hit": hit}, family="bernoulli").report.notes
