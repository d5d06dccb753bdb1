"""False positives at the last visit of trials with no effect, under three covariance models.

Run as `python -m benchmarks.dropout [TRIALS]`. Patients drift apart, so the variance grows over
visits, and those who did badly at one visit are likelier to miss all later ones.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

import poolwise as pw

PATIENTS, VISITS = 200, 5
MEANS = "score ~ C(week) * arm"
MODELS = {
    "random intercept": {"formula": f"{MEANS} + (1 | patient)"},
    "sigma by visit": {"formula": f"{MEANS} + (1 | patient)", "sigma": "~ C(week)"},
    "unstructured": {"formula": f"{MEANS} + (0 + C(week) | patient)"},
}


def simulate_trial(rng: np.random.Generator) -> pd.DataFrame:
    """Each patient has a level and a slope; the sd grows from 1.2 to 3."""
    weeks = np.arange(VISITS)
    lines = rng.normal(size=(PATIENTS, 1)) + rng.normal(0, 0.7, (PATIENTS, 1)) * weeks
    scores = rng.normal(lines, 0.7)
    leaves = rng.random((PATIENTS, VISITS - 1)) < expit(-2.3 + 0.5 * scores[:, :-1])
    seen = np.column_stack([np.ones(PATIENTS, bool), ~leaves.cumsum(axis=1).astype(bool)])
    patient, week = np.nonzero(seen)
    arm = np.where(patient % 2, "active", "placebo")
    return pd.DataFrame({"patient": patient, "week": week, "arm": arm, "score": scores[seen]})


def trial(seed: int) -> dict[str, float]:
    """Whether each model's 95% interval for the arms' last difference leaves out zero."""
    data = simulate_trial(np.random.default_rng(seed))
    found = {"dropped out": 1 - (data.week == VISITS - 1).sum() / PATIENTS}
    for name, model in MODELS.items():
        with warnings.catch_warnings(action="ignore", category=pw.FitWarning):
            fit = pw.fit(**model, data=data, seed=seed, threads=1)
        difference = pw.contrast(fit, "arm", reference="placebo", at={"week": VISITS - 1})
        lower, upper = difference.table[["lower", "upper"]].iloc[0]
        found[f"{name}: false positive"] = not lower < 0 < upper
        found[f"{name}: converged"] = fit.converged
    return found


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    with ProcessPoolExecutor() as executor:
        results = pw.simulation_study(trial, count, seed=1, executor=executor)
    print(results.drop(columns="seed").agg(["mean", "sem"]).T.round(3))
