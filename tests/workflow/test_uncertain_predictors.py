"""mo() and mi() through scoring and combining."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import poolwise as pw

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def test_trials_that_share_a_gap_are_scored_together():
    rng = np.random.default_rng(3)
    m = rng.normal(size=150)
    data = pd.DataFrame({"m": m, "k": rng.binomial(40, special.expit(m)), "n": 40})
    data.loc[:9, "m"] = np.nan
    fit = pw.fit("k | trials(n) ~ mi(m); m | mi() ~ 1", data, "binomial", seed=1)
    at = fit.summary()["mean"]
    grid = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, at["m~Intercept"], at["sigma(m)"])
    chances = special.expit(at["Intercept"] + at["mi(m)"] * grid)
    whole = np.log(stats.binom.pmf(data.k.to_numpy()[:10, None], 40, chances).mean(axis=1))
    found = pw.loo(fit, refits=0).pointwise["elpd"].to_numpy()[:10]
    assert found == pytest.approx(whole, abs=0.15)


def test_a_fold_keeps_a_rare_end_of_a_monotonic_predictor():
    rng = np.random.default_rng(3)
    x = np.append(rng.integers(0, 4, 99), 4)
    fit = pw.fit("y ~ mo(x)", {"x": x, "y": x + rng.normal(size=100)}, seed=1)
    assert pw.cross_validate(fit, folds=2, seed=1).folds["scored"].sum() == 100


def test_combined_fits_with_gaps_can_be_saved(tmp_path):
    rng = np.random.default_rng(3)
    m, w = rng.normal(size=(2, 60))
    data = pd.DataFrame({"m": np.where(w > 1, np.nan, m), "y": m + rng.normal(size=60)})
    tables = (data.assign(w=w + rng.normal(0, 0.1, 60)) for _ in range(2))
    combined = pw.combine([pw.fit("y ~ mi(m) + w; m | mi() ~ 1", own, seed=1) for own in tables])
    combined.save(tmp_path / "fit.nc")
    assert np.array_equal(pw.load(tmp_path / "fit.nc").draws("mi(m)"), combined.draws("mi(m)"))
