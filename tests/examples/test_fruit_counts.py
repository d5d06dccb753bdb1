import runpy
from pathlib import Path

import pytest

from support.pictures import page_images

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fruit_counts.py"))
# By maximum likelihood in glmmTMB, with its standard errors.
ESTIMATES = {
    "nutrient[8]": (1.118, 0.104),
    "amd[unclipped]": (0.128, 0.104),
    "hu~nutrient[8]": (-1.076, 0.259),
}


def test_zero_heavy_counts_go_from_a_table_to_a_report(tmp_path):
    fit, overall = EXAMPLE["analyse"](tmp_path)
    assert fit.converged
    for name, (estimate, error) in ESTIMATES.items():
        assert fit.draws(name).mean() == pytest.approx(estimate, abs=error / 4)
    ratio = overall.table.iloc[0]
    assert ratio["lower"] < 3.28 < ratio["upper"]  # glmmTMB's, in the fitted populations
    pictures = page_images((tmp_path / "report.html").read_text("utf-8"))
    assert "hu of fruits by nutrient" in pictures
    assert {path.name for path in tmp_path.iterdir()} == {"table.html", "fruits.png", "report.html"}
