"""Diabetes in 768 Akimel O'odham women: a logistic regression under two priors.

The first part repeats a published analysis, and the second models its missing values. Run
`python examples/diabetes.py [FOLDER]`, which prints the numbers and saves the pictures.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import poolwise as pw

MEASURED = ["Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"]
MAY_BE_MISSING = [*MEASURED, "DiabetesPedigreeFunction", "Age"]  # a zero means "not measured"
PREDICTORS = ["Pregnancies", *MAY_BE_MISSING]
GAPS = [
    "Glucose | mi() ~ Age",
    "BMI | mi() ~ mi(Glucose) + Age",
    "BloodPressure | mi() ~ mi(BMI) + Age",
    "SkinThickness | mi() ~ mi(BMI) + Age",
    "Insulin | mi() ~ mi(Glucose) + mi(BMI) + Age",
]
PRIORS = {
    "normal": {"Intercept": "normal(0, 10)", "coef": "normal(0, 10)"},
    "cauchy": {"Intercept": "cauchy(0, 10)", "coef": "cauchy(0, 2.5)"},
}


def formula_with(function):
    """The whole regression, with a function round each predictor that has gaps."""
    terms = (f"{function}({name})" if name in MEASURED else name for name in PREDICTORS)
    return "Outcome ~ " + " + ".join(terms)


def published_parts(data):
    """Zeros become the median of all rows, and each part is scaled by its own statistics."""
    filled = data.copy()
    for name in MAY_BE_MISSING:
        filled[name] = np.where(data[name] == 0, data[name].median(), data[name])
    parts = {}
    for part in ("train", "test"):
        rows = filled[filled["split"] == part]
        x = rows[PREDICTORS]
        parts[part] = (0.5 * (x - x.mean()) / x.std()).assign(Outcome=rows["Outcome"])
    return parts


def plug_in_confusion(fit, rows):
    """Classify at 0.5 with the posterior-mean coefficients."""
    means = fit.summary()["mean"]
    predicted = means["Intercept"] + rows[PREDICTORS] @ means[PREDICTORS] > 0
    return pd.crosstab(
        rows["Outcome"].rename("observed"), predicted.astype(int).rename("predicted")
    )


def as_published(data, folder):
    """Return the two fits, and their confusion matrices by prior and part."""
    parts, fits, confusions = published_parts(data), {}, {}
    pw.plot.correlations(parts["train"], PREDICTORS).savefig(folder / "correlations.png")
    for name, priors in PRIORS.items():
        fit = fits[name] = pw.fit(
            "Outcome ~ .", parts["train"], "bernoulli", priors=priors, chains=3, draws=5000, seed=1
        )
        print(f"UNDER {name.upper()} PRIORS", fit, fit.coda(), sep="\n\n", end="\n\n")
        for part, rows in parts.items():
            table = confusions[name, part] = plug_in_confusion(fit, rows)
            print(f"{part}: {np.trace(table) / len(rows):.2%} correct\n{table}\n")
        shown = ["Intercept", *PREDICTORS]
        pw.plot.trace(fit, shown).savefig(folder / f"trace_{name}.png")
        pw.plot.autocorrelation(fit, shown).savefig(folder / f"autocorrelation_{name}.png")
        pw.plot.calibration(fit, parts["test"]).savefig(folder / f"outcomes_{name}.png")
    pw.plot.forest(fits).savefig(folder / "priors.png")
    print("DOES THE CHOICE OF PRIOR MATTER?", pw.compare(fits), sep="\n\n", end="\n\n")
    for name, fit in fits.items():
        print(f"Under {name} priors: {pw.sensitivity(fit).verdict}\n")
    return fits, confusions


def improved(data, folder):
    """Return a fit that models its missing values and one that fills them, and their test scores.

    Both learn from the training rows alone, and their predictions average over the posterior.
    """
    data = data.assign(**{name: data[name].mask(data[name] == 0) for name in MEASURED})
    train, test = (data[data["split"] == part] for part in ("train", "test"))
    families = {"Outcome": "bernoulli", "Insulin": "lognormal"}
    fits = {
        "modelled": pw.fit([formula_with("mi"), *GAPS], train, families, seed=1),
        "median": pw.fit(formula_with("impute"), train, "bernoulli", seed=1),
    }
    scores = {name: pw.evaluate(fit, test) for name, fit in fits.items()}
    fit = fits["modelled"]
    print("WITH THE MISSING VALUES MODELLED", fit, scores["modelled"], sep="\n\n", end="\n\n")
    insulin = pw.imputed(fit, "Insulin").table["median"]
    print(
        f"The published analysis fills missing insulin with {data['Insulin'].fillna(0).median():g}"
        f", and the measured median is {train['Insulin'].median():g}. The model's values for the "
        f"{len(insulin)} training rows that lack it run from {insulin.min():.0f} to "
        f"{insulin.max():.0f}.\n"
    )
    print("WHAT THAT CHANGES ON THE TEST ROWS\n")
    print(pd.DataFrame({name: own.scores for name, own in scores.items()}).round(3), end="\n\n")
    gain = scores["modelled"].pointwise["log_score"] - scores["median"].pointwise["log_score"]
    print(f"Modelling changes a row's log score by {gain.mean():+.4f} (se {gain.sem():.4f}).")
    pw.plot.calibration(fit, test).savefig(folder / "outcomes_improved.png")
    return fits, scores


if __name__ == "__main__":
    pictures = Path(sys.argv[1] if len(sys.argv) > 1 else "diabetes_pictures")
    pictures.mkdir(parents=True, exist_ok=True)
    diabetes = pw.datasets.load("diabetes")
    as_published(diabetes, pictures)
    improved(diabetes, pictures)
