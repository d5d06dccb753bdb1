import runpy
from pathlib import Path

import numpy as np
import pytest

import poolwise as pw

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED_COUNTS = {"Intercept": 1398, "x1": 56, "x2": 6.4}  # by integration
PUBLISHED_INTERCEPTS = [8.970, 9.087, 8.941, 8.814, 9.374]


def test_five_levels_repeats_the_published_method_and_then_matches_the_exact_answer(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(pw.FitWarning, match="by rejection"):
        found = runpy.run_path(str(EXAMPLES / "five_levels_abc.py"))
    for name, expected in EXPECTED_COUNTS.items():
        assert abs(found["kept"][name] - expected) < 3 * np.sqrt(expected)
    exact, ours, published = (found["comparison"][name] for name in ("exact", "ABC", "published"))
    np.testing.assert_allclose(published["mean"][:5], PUBLISHED_INTERCEPTS, atol=0.04)
    np.testing.assert_array_less(abs(ours["mean"] - exact["mean"]), 0.15 * exact["std"])
    np.testing.assert_allclose(ours["std"], exact["std"], rtol=0.2)
    assert found["new"].converged
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_theophylline_has_its_known_half_life(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(EXAMPLES / "theophylline_abc.py"))
    exact, ours = (found["both"][method] for method in ("exact", "abc"))
    assert found["fits"]["abc"].converged
    np.testing.assert_array_less(abs(ours["mean"] - exact["mean"]), 0.15 * exact["sd"])
    log_ratio = ours["mean"]["V~Intercept"] - ours["mean"]["CL~Intercept"]
    assert np.log(2) * np.exp(log_ratio) == pytest.approx(8.0, abs=0.4)
    assert (tmp_path / "theophylline.png").exists()
