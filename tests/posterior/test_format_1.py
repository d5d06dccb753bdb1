"""Files of format 1 must open, whole, in every later version. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

import poolwise as pw
from poolwise.workflow.refit import model_of
from support.formulas import uncentred

FOLDER = Path(__file__).parent


def exactly(expected):
    return pytest.approx(expected, rel=1e-12)


def test_a_formula_fit_opens_whole():
    fit = pw.load(FOLDER / "format_1.nc")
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
    pw.load(FOLDER / "format_1_rules.nc").save(tmp_path / "again.nc")
    fit = pw.load(tmp_path / "again.nc")
    assert fit.predict()["mean"].sum() == exactly(-1.8301658399038008)
    row = {"a": 1, "b": 2, "dose": 4, "p": np.nan, "q": 1, "f": np.float32([0.2])}
    row |= {"t": "2024-04-01", "dur": np.array([1], "m8[h]")}
    assert fit.predict(row)["mean"].iloc[0] == exactly(-0.15352518108804822)
    assert "stand for 14,613 rows" in str(fit)
    fitted = fit.regression().encoding.encode(fit.data).fixed
    assert uncentred(model_of(fit).fixed) == pytest.approx(fitted, abs=1e-9)
    with pytest.warns(pw.FitWarning):  # its chains are short
        folds = pw.cross_validate(fit, folds=2, seed=1).folds
    assert folds["scored"].equals(folds["rows"])


def test_a_simulator_fit_opens_whole():
    def simulate(parameters, rows, rng):
        return rng.normal(parameters["rate"] * rows["week"], parameters["sigma"])

    fit = pw.load(FOLDER / "format_1_abc.nc", simulator=simulate)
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
