"""Files of format 1 must open, whole, in every later version. Never write them again."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import poolwise as pw
from poolwise.workflow.refit import model_of
from support import old_fits
from support.formulas import uncentred

FOLDER = Path(__file__).parent / "format_1"
ARCHIVE = zipfile.Path(FOLDER / "every_kind.zip")
KINDS = [*old_fits.LINKS, *old_fits.TERMS, *old_fits.SIMULATORS]
# These had group totals that added a deviation to no coefficient, or to one in another coding.
WITHOUT_TOTALS = {"ordinal logit", "ordinal probit", "nested", "total covariance", "combined"}


def opened(name, folder, simulator=None):
    (folder / "fit.nc").write_bytes((ARCHIVE / f"{name}.nc").read_bytes())
    return pw.load(folder / "fit.nc", simulator=simulator)


@pytest.mark.parametrize("name", [*KINDS, "without rows", "combined", "thinned"])
def test_every_kind_of_fit_gives_the_answers_that_it_gave(name, tmp_path):
    given = json.loads((ARCHIVE / f"{name}.json").read_text())
    path, simulator = tmp_path / "again.nc", old_fits.SIMULATORS.get(name)
    old = opened(name, tmp_path, simulator)
    assert (old.posterior.stride > 1) == (name == "thinned")
    assert (old.model.data is None) == (name == "without rows")
    old.save(path)
    for fit in old, pw.load(path, simulator=simulator):
        found = old_fits.answers(fit, old_fits.new_rows(name))
        assert list(found) == list(given)
        for key, table in found.items():
            assert list(table.index) == given[key]["index"]
            expected = np.array(given[key]["data"], float)
            if name in WITHOUT_TOTALS and key.startswith("effects"):
                expected[table.isna() & table.columns.str.startswith("total")] = np.nan
            np.testing.assert_allclose(table, expected, rtol=1e-9, atol=1e-12, err_msg=key)
        assert str(fit) == str(old)
        assert fit.posterior.parameters == old.posterior.parameters
    if old.regressions and old.model.data is not None:
        assert list(old.posterior.parameters) == list(model_of(old).parameters)


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
@pytest.mark.parametrize("name", ["empty cell", "empty cell without rows"])
def test_what_can_be_estimated_is_worked_out(name, tmp_path):
    fit, data = opened(name, tmp_path), old_fits.with_gaps()
    assert pw.means(fit, "site", data=data).estimable.tolist() == [True, True, False]
    assert pw.means(fit, at={"dose": [0.1, 0.2]}, data=data).estimable.tolist() == [True, False]


def test_collinear_columns_without_rows_leave_it_unknown(tmp_path):
    data, whole = old_fits.with_gaps(), opened("collinear", tmp_path)
    assert pw.means(whole, "site").estimable.all()
    fit = opened("collinear without rows", tmp_path)
    fit.save(tmp_path / "again.nc")
    for untested in fit, pw.load(tmp_path / "again.nc"):
        with pytest.raises(pw.InputError, match="Fit the model again"):
            pw.means(untested, "site", data=data)
        with pytest.warns(pw.FitWarning, match="is not known"):
            assert untested.predict_draws(data) == exactly(whole.predict_draws())


def exactly(expected):
    return pytest.approx(expected, rel=1e-12)


def test_a_formula_fit_opens_whole():
    fit = pw.load(FOLDER / "formula.nc")
    assert fit.summary()["mean"].to_dict() == exactly(
        {
            "Intercept": -1.6834871886717766,
            "s(week)[linear]": 0.41408691451791263,
            "clinic[north]": 0.09327904593032021,
            "clinic[south]": 0.05482314661772758,
            "scale(visit)": 0.879002342490636,
            "sd(Intercept|woman)": 3.007388501345951,
            "sd(week|woman)": 0.131740945058487,
            "cor(Intercept,week|woman)": -0.5853703364362434,
            "sd(s(week))": 0.9789790098871223,
            "sigma[False]": 0.8074551682700573,
            "sigma[True]": 0.7272283666650753,
        }
    )
    assert fit.draws("week|woman[3]")[1, 7] == -0.06841192222806788
    assert (fit.data.shape, fit.seed, fit.converged) == ((76, 6), 1, False)
    assert fit.priors["sd(week|woman)"].prior == pw.priors.Exponential(2)
    assert fit.priors["clinic[north]"].joint_sd == 31.19451568312052
    assert "2 chains of 50 draws" in str(fit)

    row = {"woman": [3], "week": [30], "visit": [5], "clinic": ["north"], "late": [True]}
    found = fit.predict(row)[["mean", "lower", "upper"]].iloc[0].tolist()
    assert found == exactly([12.595600663606358, 11.126210157889515, 13.839695499841893])


def test_a_formula_keeps_the_meaning_that_it_had(tmp_path):
    """It has a dot, relevel, `|`, survey weights, single precision and times with a zone."""
    pw.load(FOLDER / "rules.nc").save(tmp_path / "again.nc")
    fit = pw.load(tmp_path / "again.nc")
    assert fit.predict()["mean"].sum() == exactly(-1.8301658399038008)
    row = {"a": 1, "b": 2, "dose": 4, "p": np.nan, "q": 1, "f": np.float32([0.2])}
    row |= {"t": "2024-04-01", "dur": np.array([1], "m8[h]")}
    assert fit.predict(row)["mean"].iloc[0] == exactly(-0.15352518108804822)
    assert "stand for 14,613 rows" in str(fit)
    fitted = fit.regression().encoding.encode(fit.data).fixed
    assert uncentred(model_of(fit).predictors[0].fixed) == pytest.approx(fitted, abs=1e-9)
    with pytest.warns(pw.FitWarning):  # its chains are short
        folds = pw.cross_validate(fit, folds=2, seed=1).folds
    assert folds["scored"].equals(folds["rows"])


def test_a_simulator_fit_opens_whole():
    def simulate(parameters, rows, rng):
        return rng.normal(parameters["rate"] * rows["week"], parameters["sigma"])

    fit = pw.load(FOLDER / "simulator.nc", simulator=simulate)
    assert fit.summary()["mean"].to_dict() == exactly(
        {
            "log(rate)": -1.025868391178442,
            "sd(log(rate)|woman)": 0.26282825601786386,
            "sigma": 1.828410055499959,
        }
    )
    assert (fit.data.shape, fit.verdict.facts["simulations"]) == ((76, 3), 60_000)
    expected = 30 * np.exp(fit.draws("log(rate)") + fit.draws("log(rate)|woman[3]")).mean()
    found = fit.predict({"woman": [3], "week": [30]})["mean"].iloc[0]
    assert found == pytest.approx(expected, abs=0.1)  # the simulator's own noise remains
