"""Hierarchical regression by ABC: a published method, then poolwise's, beside the exact answer.

The data and the first method are from Saurav Jadhav's post on hierarchical regression by ABC.
Pictures are written to the current folder.
"""

import numpy as np
import pandas as pd

import poolwise as pw

FORMULA = "y ~ x1 + x2 + (x1 + x2 || level)"
# For each coefficient, the sds of the priors of its mean and of its spread between levels.
WIDTHS = {"Intercept": (30, 10), "x1": (10, 10), "x2": (30, 30)}
PRIORS = {
    "Intercept": "normal(9, 30)",
    "x1": "normal(9, 10)",
    "x2": "normal(4, 30)",
    "sd": "normal(0, 10)",
    "sd(x2|level)": "normal(0, 30)",
    "sigma": "normal(0, 10)",
}


def least_squares(data):
    """Each level's own coefficients."""
    fits = {
        level: np.linalg.lstsq(rows.assign(Intercept=1)[list(WIDTHS)], rows.y)[0]
        for level, rows in data.groupby("level")
    }
    return pd.DataFrame.from_dict(fits, orient="index", columns=list(WIDTHS))


def published(estimates, name):
    """Keep the prior draws that fall within distance 1 of one coefficient's five estimates."""
    observed, (mean_width, spread_width) = estimates[name], WIDTHS[name]
    return pw.abc.rejection(
        lambda parameters, rng: parameters[name],
        observed,
        parameters={
            "mu": pw.priors.Normal(observed.mean(), mean_width),
            "tau": pw.priors.Normal(observed.std(), spread_width),
            name: pw.abc.Population("mu", "tau", size=len(observed)),
        },
        threshold=1,
        simulations=10_000_000,
        adjust=False,
        seed=1,
    )


def by_level(fit):
    """Draws of each level's coefficients, named as the published method's are."""
    totals = {
        f"{name}[{level}]": (fit.draws(name) + fit.draws(f"{name}|level[{level}]")).ravel()
        for name in WIDTHS
        for level in range(1, 6)
    }
    return pd.DataFrame(totals)


data = pw.datasets.load("five_levels")
estimates = least_squares(data)

# Each of these warns: it simulates no data, so its threshold alone sets the posterior's width.
old = {name: published(estimates, name) for name in WIDTHS}
kept = {name: fit.verdict.facts["accepted"] for name, fit in old.items()}
print("Kept of ten million draws each:", kept)

# One joint posterior, from a million simulated levels, and with no likelihood.
new = pw.fit(FORMULA, data, priors=PRIORS, method="abc", simulations=1_000_000, seed=1)
exact = pw.fit(FORMULA, data, priors=PRIORS, draws=5000, seed=1)
print(new)

levels = {"exact": by_level(exact), "ABC": by_level(new)}
tables = {name: draws.agg(["mean", "std"]).T for name, draws in levels.items()}
summaries = [fit.summary().filter(like="[", axis=0) for fit in old.values()]
tables["published"] = pd.concat(summaries).rename(columns={"sd": "std"})[["mean", "std"]]
comparison = pd.concat(tables, axis=1)
print(comparison.round(3))

joint = levels["ABC"]
chance = ((joint["x1[5]"] > joint["x1[3]"]) & (joint["x2[5]"] < joint["x2[3]"])).mean()
print(f"Level 5 has a larger x1 slope and a smaller x2 slope than level 3: {chance:.0%}")

slopes = [f"x1[{level}]" for level in range(1, 6)]
pictures = {
    "densities": pw.plot.densities({**levels, "published": old["x1"]}, slopes),
    "population": pw.plot.densities({"exact": exact, "ABC": new}),
    "levels": pw.plot.group_effects(new),
    "traces": pw.plot.trace(new),
    "x1": pw.plot.fitted_groups(new, "x1"),
    "x2": pw.plot.fitted_groups(new, "x2"),
}
for name, figure in pictures.items():
    figure.savefig(f"five_levels_{name}.png")
