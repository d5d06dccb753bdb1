import runpy
from pathlib import Path

import pytest

from support.pictures import page_images

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "owls.py"))
# By maximum likelihood in glmmTMB, with its standard errors.
ESTIMATES = {
    "FoodTreatment[Satiated]": (-0.222, 0.084),
    "zi~Intercept": (-2.112, 0.221),
    "zi~FoodTreatment[Satiated]": (1.566, 0.253),
}


def test_the_owls_go_from_a_table_to_a_report(tmp_path):
    fits, overall = EXAMPLE["analyse"](tmp_path)
    assert all(fit.converged for fit in fits.values())
    means = fits["Zeros by food"].summary()["mean"]
    for name, (estimate, error) in ESTIMATES.items():
        assert means[name] == pytest.approx(estimate, abs=error / 2)
    assert overall.table["mean"].item() == pytest.approx(0.568, abs=0.03)
    pictures = page_images((tmp_path / "report.html").read_text("utf-8"))
    assert "zi of SiblingNegotiation by FoodTreatment" in pictures
    assert {path.name for path in tmp_path.iterdir()} == {"table.html", "calls.png", "report.html"}
