"""In small studies the parameters are uncertain too, and outcome intervals must allow for that."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw

FORMULA = "y ~ x + (x | g)"
PRIORS = {"Intercept": "normal(0, 2)", "x": "normal(0, 1)", "sd": "normal(0, 2)", "cor": "lkj(2)"}
PRIORS["sigma"] = "lognormal(0, 0.5)"
# Six groups are fitted on three rows. Their later rows, and sixty new groups, are predicted.
DESIGN = pd.DataFrame({"g": [*np.tile(range(6), 13), *range(6, 66)]})
DESIGN["x"] = np.random.default_rng(0).normal(size=len(DESIGN))


def study(seed):
    data = pw.simulate(FORMULA, DESIGN, priors=PRIORS, seed=seed)
    fit = pw.fit(FORMULA, data[:18], priors=PRIORS, seed=seed, draws=200, threads=1)
    found = fit.predict(data[18:], kind="outcome")
    inside = data["y"][18:].between(found["lower"], found["upper"])
    return {"known": inside[~found["new_group"]].mean(), "new": inside[found["new_group"]].mean()}


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
@pytest.mark.parametrize("count", [80, pytest.param(1000, marks=pytest.mark.long)])
def test_outcome_intervals_cover_95_percent_for_known_and_new_groups(count):
    shares = pw.simulation_study(study, count, seed=1)[["known", "new"]]
    assert ((shares.mean() - 0.95).abs() < 3 * shares.sem()).all(), shares.mean()
