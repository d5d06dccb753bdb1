"""The power of a two-arm trial with dropout, from simulated trials.

Usage: python power_analysis.py [TRIALS]
"""

import sys

import numpy as np
import pandas as pd

import poolwise as pw

FORMULA = 'score ~ C(arm, reference="Placebo") * week + (week | patient)'
TRUTH = {
    "Intercept": 20.0,
    "arm[Drug]": 0.0,
    "week": 0.1,
    "arm[Drug]:week": 0.25,
    "sd(Intercept|patient)": 3.0,
    "sd(week|patient)": 0.3,
    "cor(Intercept,week|patient)": 0.2,
    "sigma": 2.0,
}
PATIENTS, WEEKS = 120, np.array([0, 4, 8, 12])
LAST_VISIT = [0.05, 0.1, 0.1, 0.75]  # the chance that each visit is a patient's last
EFFECT = TRUTH["arm[Drug]:week"] * WEEKS[-1]


def trial(seed):
    """Simulate one trial and analyse it as planned."""
    last = np.random.default_rng(seed).choice(WEEKS, PATIENTS, p=LAST_VISIT)
    patients = pd.DataFrame({"patient": range(PATIENTS), "last": last})
    patients["arm"] = np.resize(["Placebo", "Drug"], PATIENTS)
    design = patients.merge(pd.DataFrame({"week": WEEKS}), how="cross")
    data = pw.simulate(
        FORMULA, design[design["week"] <= design["last"]], parameters=TRUTH, seed=seed
    )
    fit = pw.fit(FORMULA, data, seed=seed, progress=False)
    effect = pw.contrast(fit, "arm", at={"week": WEEKS[-1]})
    return {**effect.table.iloc[0], "converged": fit.converged}


def main(trials=500, executor=None):
    results = pw.simulation_study(trial, trials, seed=1, executor=executor)
    power = (results["lower"] > 0).mean()
    covered = ((results["lower"] < EFFECT) & (results["upper"] > EFFECT)).mean()
    print(f"{trials} trials of {PATIENTS} patients; {results['converged'].sum()} fits converged")
    print(f"Effect at the last visit: {EFFECT:.2f}; mean estimate {results['mean'].mean():.2f}")
    print(f"Power: {power:.1%} (standard error {np.sqrt(power * (1 - power) / trials):.1%})")
    print(f"The 95% interval held the effect in {covered:.1%}")
    return results


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
