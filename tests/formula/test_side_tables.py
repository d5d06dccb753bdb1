"""What the codes, gaps and spellings of side tables and memberships are taken to mean."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.cli.main import run
from support.side_tables import BORDERS, LEVELS, PEDIGREE, TREE

ANIMAL = "y ~ (1 | gr(g, pedigree=kin))"
ROWS = pd.DataFrame({"g": LEVELS * 2, "y": np.random.default_rng(1).normal(0, 2, 16)})

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def fitted(formula, rows=ROWS, **tables):
    return pw.fit(formula, rows, tables=tables, draws=50, seed=1)


def said(fit):
    return " ".join(str(fit).split())


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fit(formula, rows, *options):
        rows.to_csv("rows.csv", index=False)
        run(["fit", "rows.csv", formula, "--draws=50", "--seed=1", "--save=fit.nc", *options])
        return pw.load("fit.nc") if (tmp_path / "fit.nc").exists() else None

    return fit


@pytest.mark.parametrize(
    ("code", "option", "first"), [("-9", "-9", 0.0), ("0", "0", 0.5), ("0", "kin=0", 0.0)]
)
def test_a_missing_code_reaches_a_pedigree_and_spares_the_datas_zeros(command, code, option, first):
    PEDIGREE.fillna(code).to_csv("kin.csv", index=False)
    rows = ROWS.assign(y=[first, *ROWS.y[1:]])
    fit = command(ANIMAL, rows, "--table=kin=kin.csv", f"--missing={option}")
    assert len(fit.data) == len(rows)
    np.testing.assert_allclose(fit.summary(), fitted(ANIMAL, rows, kin=PEDIGREE).summary())


def test_a_bare_zero_is_refused_where_the_data_has_zeros_too(command, capsys):
    PEDIGREE.fillna("0").to_csv("kin.csv", index=False)
    rows = ROWS.assign(y=ROWS.y.clip(0))
    assert command(ANIMAL, rows, "--table=kin=kin.csv", "--missing=0") is None
    assert "--missing kin=0" in " ".join(capsys.readouterr().err.split())


def test_the_formula_says_which_file_is_a_tree(command, tmp_path):
    (tmp_path / "tree.txt").write_text(TREE, encoding="utf-8")
    assert command("y ~ (1 | gr(g, tree=t))", ROWS, "--table=t=tree.txt").tables == {"t": TREE}


def test_a_listed_plant_may_be_selfed_and_parents_with_no_row_are_counted():
    more = pd.DataFrame([list("iaa"), list("jxz"), list("kaz")], columns=PEDIGREE.columns)
    fit = fitted(ANIMAL, kin=pd.concat([PEDIGREE, more]))
    assert "founders, 2 in all: 'z', 'x'." in said(fit)
    assert "founders" not in said(fitted(ANIMAL, kin=PEDIGREE))


def test_an_area_that_is_spelt_in_two_ways_is_no_island():
    with pytest.raises(pw.InputError, match="'a' and 'A' differ only"):
        fitted("y ~ car(near, g)", near=BORDERS.replace("a", "A"))


def test_an_island_with_no_response_is_predicted():
    fit = fitted("y ~ car(near, g)", ROWS.assign(y=ROWS.y.mask(ROWS.g == "h")), near=BORDERS)
    assert np.isfinite(fit.predict({"g": ["h"]})["mean"]).all()


@pytest.mark.parametrize(
    ("second", "are_twins"),
    [("gr(dam, pedigree=kin)", False), ("g", False), ("gr(copy, pedigree=kin)", True)],
)
def test_related_factors_are_the_same_only_in_the_same_rows_and_table(second, are_twins):
    rows = ROWS.assign(dam=list("aabbccdd") * 2, copy=ROWS.g)
    fit = fitted(f"{ANIMAL} + (1 | {second})", rows, kin=PEDIGREE)
    assert ("are the same groups" in said(fit)) == are_twins


def test_a_missing_member_with_no_weight_keeps_its_row():
    formula = "y ~ (1 | mm(g, h, weights=cbind(v, w)))"
    whole = ROWS.assign(h=ROWS.g[::-1].to_numpy(), v=[0, 1, 1, 1] * 4, w=[1, 0, 2, 0] * 4)
    gaps = whole.assign(g=whole.g.mask(whole.v == 0), h=whole.h.mask(whole.w == 0))
    repeated = gaps.assign(g=gaps.g.fillna(gaps.h), h=gaps.h.fillna(gaps.g))
    fit, wanted = fitted(formula, gaps), fitted(formula, repeated)
    np.testing.assert_allclose(fit.summary(), wanted.summary())
    np.testing.assert_allclose(fit.predict(gaps)["mean"], wanted.predict(repeated)["mean"])
    assert len(fitted(formula, gaps.assign(w=1)).data) == 8


def test_a_response_takes_no_mi():
    with pytest.raises(pw.InputError, match="is for a predictor"):
        pw.fit("y | mi() ~ 1", ROWS)
