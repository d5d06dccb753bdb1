import runpy
from pathlib import Path

import numpy as np
import pytest

import poolwise as pw

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diabetes.py"))
MEANS = {
    "normal": [-0.968, 0.666, 2.370, -0.286, 0.029, 0.022, 1.543, 0.422, 0.326],
    "cauchy": [-0.959, 0.648, 2.324, -0.268, 0.042, 0.033, 1.497, 0.418, 0.326],
}
SDS = {
    "normal": [0.132, 0.291, 0.314, 0.269, 0.295, 0.264, 0.325, 0.258, 0.310],
    "cauchy": [0.130, 0.282, 0.310, 0.269, 0.286, 0.254, 0.320, 0.253, 0.299],
}
CONFUSIONS = {"train": [[268, 36], [69, 87]], "test": [[174, 22], [48, 64]]}
PUBLISHED_ESS = 3000  # assumed: the published figures have Monte Carlo error too


def test_the_published_figures_are_repeated(tmp_path, capsys):
    fits, confusions = EXAMPLE["as_published"](pw.datasets.load("diabetes"), tmp_path)
    for name, fit in fits.items():
        summary = fit.summary()
        error = summary["sd"] * np.sqrt(1 / summary["ess_bulk"] + 1 / PUBLISHED_ESS)
        assert fit.converged
        np.testing.assert_array_less(abs(summary["mean"] - MEANS[name]), 3 * error)
        np.testing.assert_array_less(abs(summary["sd"] - SDS[name]), 3 * error / np.sqrt(2))
        assert fit.coda().multivariate_factor < 1.01
    for (_, part), table in confusions.items():
        np.testing.assert_allclose(table, CONFUSIONS[part], atol=1)
    printed = capsys.readouterr().out
    assert printed.count("The choice of prior hardly matters") == 2
    assert "cannot tell" in printed
    assert len(list(tmp_path.glob("*.png"))) == 8


def test_the_improved_analysis_models_its_gaps_and_scores_every_test_row(tmp_path, capsys):
    data = pw.datasets.load("diabetes")
    fits, scores = EXAMPLE["improved"](data, tmp_path)
    fit, result = fits["modelled"], scores["modelled"]
    train, test = (data[data["split"] == part] for part in ("train", "test"))
    assert fit.converged
    assert (len(fit.data), len(result.pointwise)) == (460, 308)
    assert len(pw.imputed(fit, "Insulin").table) == (train["Insulin"] == 0).sum()
    filled = fits["median"].prepared(test.assign(Insulin=np.nan)).filter(like="Insulin")
    np.testing.assert_allclose(filled, train["Insulin"][train["Insulin"] > 0].median())
    assert result.scores["accuracy"] == pytest.approx(0.77, abs=0.02)
    assert "WHAT THAT CHANGES" in capsys.readouterr().out
