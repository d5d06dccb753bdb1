"""Weight gain in pregnancy: one line for all women, one for each, and a hierarchical model.

The data are from Souza (1999), as used by Gamerman and Lopes (2006), Markov Chain Monte Carlo.

Usage: python weight_gain.py [FOLDER FOR THE PICTURES]
"""

import sys
from pathlib import Path

import pandas as pd

import poolwise as pw

FORMULA = "gain ~ week + (week || woman)"
PRIORS = {
    "Intercept": pw.priors.Normal(0, 1000**0.5),
    "coef": pw.priors.Normal(0, 1000**0.5),
    "sd^2": "inv_gamma(0.001, 0.001)",
    "sigma^2": "inv_gamma(0.001, 0.001)",
}


def missed_visits(fit, data):
    """The published interval is for the woman's line. That for her weight adds the noise."""
    missed = data.loc[data["gain"].isna(), ["woman", "week"]]
    line = fit.predict(missed)[["mean", "lower", "upper"]]
    weight = fit.predict(missed, kind="outcome")[["lower", "upper"]]
    return pd.concat([missed, line.add_prefix("line_"), weight.add_prefix("weight_")], axis=1)


def pictures(result, data):
    fit = result.partial
    most_missed = data["gain"].isna().groupby(data["woman"]).sum().nlargest(12).index
    return {
        "paths": pw.plot.paths(data, x="week", y="gain", by="woman"),
        "separate_estimates": pw.plot.shrinkage(result),
        "lines": pw.plot.pooling(result),
        "traces": pw.plot.trace(fit),
        "women": pw.plot.group_effects(result),
        "missed_visits": pw.plot.fitted_groups(fit, levels=list(most_missed), data=data),
    }


def main(folder="weight_gain"):
    data = pw.datasets.load("weight_gain")
    result = pw.pooling(FORMULA, data, by="woman", priors=PRIORS, seed=1)
    missed = missed_visits(result.partial, data)
    print(result, end="\n\n")
    print("Missed visits, with 95% intervals for the woman's line and for her weight that day")
    print(missed.round(2).to_string(index=False), end="\n\n")
    print(pw.contrast(result.partial, "week", at={"week": [12, 38]}))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, figure in pictures(result, data).items():
        figure.savefig(Path(folder, f"{name}.png"))
    print(f"\nThe pictures are in {folder}.")
    return result, missed


if __name__ == "__main__":
    main(*sys.argv[1:])
