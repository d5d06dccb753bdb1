"""With its spreads held constant, a Gaussian model's posterior is a dense calculation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.cli.main import run
from poolwise.formula import build_model
from support.side_tables import (
    BORDERS,
    LEVELS,
    PEDIGREE,
    TREE,
    relationships,
    scaled_icar,
    shared_history,
)

SD, SIGMA, SHARE = 1.3, 0.6, 0.7
GIVEN = 2 * shared_history() + relationships()
TABLES = {"kin": PEDIGREE, "tree": TREE, "borders": BORDERS, "given": GIVEN.iloc[::-1]}
TERMS = {
    "(1 | gr(g, pedigree=kin))": relationships(),
    "(1 | gr(g, tree=tree))": shared_history(),
    "(1 | gr(g, cov=given))": GIVEN,
    "car(borders, g, type='icar')": scaled_icar(),
    "car(borders, g)": SHARE * scaled_icar() + (1 - SHARE) * np.eye(9),
}
ROWS = pd.DataFrame({"g": list("abbcefghhh"), "y": np.random.default_rng(1).normal(0, 2, 10)})
PRIORS = {"Intercept": "normal(0, 1)", "sd": f"constant({SD})", "sigma": f"constant({SIGMA})"}

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def held(term, rows=ROWS):
    share = {"share(car|g)": f"constant({SHARE})"} if term == "car(borders, g)" else {}
    return pw.fit(f"y ~ {term}", rows, priors=PRIORS | share, tables=TABLES, draws=2000, seed=1)


def assert_predicts(fit, new, across, own, between):
    """The arguments are the covariances of new rows with fitted ones, and of each with itself."""
    weights = np.linalg.solve(between, across.T).T
    found, sd = (
        fit.predict_draws(new).reshape(-1, len(new)),
        np.sqrt(own - (weights * across).sum(axis=1)),
    )
    assert np.abs((found.mean(axis=0) - weights @ fit.data.y) / sd).max() < 0.07
    np.testing.assert_allclose(found.std(axis=0), sd, rtol=0.05)


def left_out_scores(between, y):
    inverse = np.linalg.inv(between)
    return stats.norm.logpdf(inverse @ y / inverse.diagonal(), scale=inverse.diagonal() ** -0.5)


@pytest.mark.parametrize("term", TERMS)
def test_every_level_is_predicted_from_its_relatives_with_rows_or_without(term):
    prior = 1 + SD**2 * TERMS[term]
    between = prior.loc[ROWS.g, ROWS.g].to_numpy() + SIGMA**2 * np.eye(len(ROWS))
    new = pd.DataFrame({"g": prior.index})
    assert_predicts(held(term), new, prior[ROWS.g].to_numpy(), np.diag(prior), between)


@pytest.mark.parametrize("term", TERMS)
def test_a_row_or_a_level_that_is_left_out_is_scored_given_its_relatives(term):
    between = 1 + SD**2 * TERMS[term].loc[ROWS.g, ROWS.g].to_numpy() + SIGMA**2 * np.eye(len(ROWS))
    fit, whole = held(term), stats.multivariate_normal.logpdf(ROWS.y, cov=between)
    found = pw.loo(fit, refits=10).pointwise["elpd"]
    np.testing.assert_allclose(found, left_out_scores(between, ROWS.y), atol=0.15)
    rests = [np.flatnonzero(level != ROWS.g) for level in ROWS.g.unique()]
    wanted = [
        whole - stats.multivariate_normal.logpdf(ROWS.y[x], cov=between[np.ix_(x, x)])
        for x in rests
    ]
    found = pw.loo(fit, leave_out="g", refits=10).pointwise["elpd"]
    np.testing.assert_allclose(found[ROWS.g.unique()], wanted, atol=0.15)


def test_a_map_is_scored_over_the_whole_posterior_of_its_share():
    spatial, shares = scaled_icar().loc[ROWS.g, ROWS.g].to_numpy(), np.linspace(0.005, 0.995, 100)
    same = ROWS.g.to_numpy() == ROWS.g.to_numpy()[:, None]
    each = [1 + SD**2 * (x * spatial + (1 - x) * same) + SIGMA**2 * np.eye(10) for x in shares]
    weights = [stats.multivariate_normal.pdf(ROWS.y, cov=own) for own in each]
    inverses = [np.exp(-left_out_scores(own, ROWS.y)) for own in each]
    fit = pw.fit("y ~ car(borders, g)", ROWS, priors=PRIORS, tables=TABLES, seed=1)
    wanted = -np.log(np.average(inverses, axis=0, weights=weights))
    np.testing.assert_allclose(pw.loo(fit, refits=10).pointwise["elpd"], wanted, atol=0.15)


@pytest.mark.parametrize("term", TERMS)
def test_simulated_effects_have_the_dense_covariance(term):
    structure = build_model(f"y ~ {term}", ROWS, tables=TABLES).model.latents[0].structure
    drawn = structure.draw(np.random.default_rng(1), 100_000, np.full(100_000, SHARE))
    wanted = TERMS[term].loc[list(structure.levels), list(structure.levels)]
    np.testing.assert_allclose(np.cov(drawn.T), wanted, atol=0.02 * wanted.max(axis=None))


def test_levels_that_are_all_related_to_each_other_are_predicted_from_the_dense_matrix():
    rng, levels = np.random.default_rng(1), [f"k{at}" for at in range(70)]
    given = pd.DataFrame(np.cov(rng.normal(size=(70, 90))), levels, levels)
    rows = pd.DataFrame({"g": levels[5:], "y": rng.normal(0, 2, 65)})
    formula, prior = "y ~ (1 | gr(g, cov=given))", 1 + SD**2 * given
    fit = pw.fit(formula, rows, priors=PRIORS, tables={"given": given}, draws=2000, seed=1)
    between, new = prior.loc[rows.g, rows.g] + SIGMA**2 * np.eye(65), pd.DataFrame({"g": levels})
    assert_predicts(fit, new, prior[rows.g].to_numpy(), np.diag(prior), between.to_numpy())


def test_a_row_takes_its_share_of_each_of_its_groups_known_or_new():
    def shares(rows):
        levels = np.array([*LEVELS, "new"])
        first, second = (rows[name].to_numpy()[:, None] == levels for name in ("g", "h"))
        return (first * rows.w.to_numpy()[:, None] + second) / (rows.w.to_numpy()[:, None] + 1)

    rows = ROWS.assign(h=list("bbdddahhce"), w=np.arange(10) / 3, one=1)
    new = pd.DataFrame({"g": ["a", "new", "new"], "h": ["c", "b", "new"], "w": 2, "one": 1})
    fit = held("(1 | mm(g, h, weights=cbind(w, one)))", rows)
    z, ahead = SD * shares(rows), SD * shares(new)
    between = 1 + z @ z.T + SIGMA**2 * np.eye(len(rows))
    across, own = 1 + ahead @ z.T, 1 + (ahead**2).sum(axis=1)
    assert_predicts(fit, new, across, own, between)
    weights = np.linalg.solve(between, across.T).T
    sd = np.sqrt(own - (weights * across).sum(axis=1) + SIGMA**2)
    score = pw.evaluate(fit, new.assign(y=1.0)).scores["log_score"]
    assert score == pytest.approx(stats.norm.logpdf(1, weights @ rows.y, sd).mean(), abs=0.03)
    found = pw.loo(fit, refits=0).pointwise["elpd"]
    np.testing.assert_allclose(found, left_out_scores(between, rows.y), atol=0.15)
    with pytest.raises(pw.InputError, match="several groups"):
        pw.loo(fit, leave_out="mm(g,h)")


def test_heritability_is_the_pedigrees_share_beside_a_plain_effect():
    found = pw.icc(held("(1 | gr(g, pedigree=kin)) + (1 | g)")).table["mean"]
    assert found["gr(g)"] == pytest.approx(SD**2 / (2 * SD**2 + SIGMA**2))


def test_pooled_imputations_keep_the_sds_of_a_matrix_that_is_not_scaled_to_one():
    formula, x = "y ~ center(x) + (center(x) | gr(g, cov=given))", np.arange(10.0)
    fits = [pw.fit(formula, ROWS.assign(x=x + k), tables=TABLES, draws=200, seed=1) for k in (0, 1)]
    name = "sd(center(x)|g)"  # which does not depend on the origin
    wanted = np.mean([fit.draws(name) for fit in fits])
    assert pw.combine(fits).draws(name).mean() == pytest.approx(wanted)


def test_fits_with_different_side_tables_are_not_pooled():
    trees, formula = (TREE, TREE.replace("a:1", "a:2")), "y ~ (1 | gr(g, tree=tree))"
    fits = [pw.fit(formula, ROWS, tables={"tree": own}, draws=50, seed=1) for own in trees]
    with pytest.raises(pw.InputError, match="its side tables"):
        pw.combine(fits)


def test_side_tables_go_from_files_into_a_saved_fit_that_can_be_fitted_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    PEDIGREE.to_csv("kin.csv", index=False)
    GIVEN.to_csv("given.csv")
    (tmp_path / "tree.nwk").write_text(TREE + "\r\n", encoding="utf-8-sig")
    for term, file in zip(TERMS, ["kin.csv", "tree.nwk", "given.csv"], strict=False):
        options = ["--table", f"{file[:-4]}={file}", "--seed", "1", "--save", "fit.nc"]
        assert run(["fit", "rows.csv", f"y ~ {term}", *options]) == 0
        wanted = pw.fit(f"y ~ {term}", ROWS, tables=TABLES, seed=1).summary()
        for found in pw.load("fit.nc"), pw.load("fit.nc").update():
            np.testing.assert_allclose(found.summary()["mean"], wanted["mean"], atol=0.15)


@pytest.mark.parametrize("blank", ["NA", "*"])
def test_a_blank_from_another_program_is_no_parent_and_no_area(blank):
    kin = pd.concat(
        [PEDIGREE.fillna(blank), pd.DataFrame([["i", blank, "z"]], [9], PEDIGREE.columns)]
    )
    built = build_model("y ~ (1 | gr(g, pedigree=kin))", ROWS, tables={"kin": kin})
    own = built.model.latents[0].structure
    found = pd.DataFrame(np.linalg.inv(own.precision.toarray()), own.levels, own.levels)
    np.testing.assert_allclose(found.loc[LEVELS, LEVELS], relationships(), atol=1e-12)
    assert (len(found), found.loc["i", "z"]) == (10, pytest.approx(0.5))
    with pytest.raises(pw.InputError, match="rename it if it is an area"):
        pw.fit("y ~ car(own, g)", ROWS, tables={"own": BORDERS.replace("z", blank)})


def test_a_saved_fit_holds_only_the_tables_that_it_names_and_says_so(tmp_path):
    saved = held("(1 | gr(g, pedigree=kin))").save(tmp_path / "fit.nc", data=False)
    assert "the whole of 'kin'." in repr(saved)
    assert list(pw.load(saved.path).tables) == ["kin"]


@pytest.mark.parametrize(
    ("option", "table", "cause"),
    [
        ("pedigree", PEDIGREE[1:], "lacks 'h'"),
        ("pedigree", PEDIGREE.fillna({"sire": "h"}), "its own ancestor"),
        ("pedigree", PEDIGREE.fillna("0"), "Leave unknown ones empty"),
        ("pedigree", pd.concat([PEDIGREE, PEDIGREE[:1].assign(dam="b")]), "'h' twice"),
        ("pedigree", PEDIGREE.fillna("unknown"), "'unknown' as both sire and dam"),
        ("pedigree", PEDIGREE.fillna({"dam": "000"}), "'000' as a parent"),
        ("pedigree", PEDIGREE.replace({"sire": {"e": "E"}}), "'E' and 'e' differ only"),
        ("pedigree", {"id": ["01", "02"], "sire": [np.nan, 1], "dam": None}, "'1' and '01' differ"),
        ("pedigree", PEDIGREE[:0], "'own' of .* is empty"),
        ("pedigree", PEDIGREE.to_numpy(), "'own' of .* must be a pandas"),
        ("pedigree", PEDIGREE.assign(sex="f"), "three columns"),
        ("pedigree", "kin.csv", "must be a frame"),
        ("tree", TREE[1:], "Newick"),
        ("tree", "birds.nwk", "names a file"),
        ("tree", f"#NEXUS\nbegin trees; tree one = {TREE} end;", "is NEXUS"),
        ("tree", TREE.replace("a:1", "a"), "branch to 'a' needs a length"),
        ("tree", TREE.replace("a:1", "b:1"), "more than one tip named 'b'"),
        ("cov", GIVEN * 0 + 1, "not positive definite"),
        ("cov", GIVEN.assign(a=GIVEN.b), "not symmetric"),
        ("cov", GIVEN[2:], "square"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_bad_side_table_is_refused_with_its_cause(option, table, cause):
    with pytest.raises(pw.InputError, match=cause):
        pw.fit(f"y ~ (1 | gr(g, {option}=own))", ROWS, tables={"own": table})


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda formula: pw.fit(formula, ROWS), "needs a table"),
        (lambda formula: pw.fit(formula, ROWS, tables=TABLES, method="abc"), "cannot simulate"),
        (lambda formula: pw.pooling(formula, ROWS, "g", tables=TABLES), "independent groups"),
    ],
)
def test_what_would_take_the_levels_as_independent_is_refused(attempt, cause):
    with pytest.raises(pw.InputError, match=cause):
        attempt("y ~ (1 | gr(g, tree=tree))")
