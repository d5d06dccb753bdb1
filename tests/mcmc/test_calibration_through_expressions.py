"""Simulation-based calibration of curves, mo() and mi(), with data made here in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from poolwise.formula import build_model
from poolwise.mcmc.sampler import sample
from poolwise.model.assignment import assign_priors
from support.calibration import LIMIT

GROUPS, TIMES = np.arange(6).repeat(6), np.tile([0.3, 0.7, 1.5, 3, 6, 12], 6)
Z = np.random.default_rng(0).normal(0.5, 1, 36)
SD, SIGMA = "gamma(3, 12)", "gamma(6, 40)"


def effects(rng, sd):
    return rng.normal(0, sd, 6)[GROUPS]


def drug(rng, t):
    ka = np.exp(t["ka~Intercept"] + effects(rng, t["sd(ka~Intercept|g)"]))
    volume, ke = np.exp(t["V~Intercept"]), np.exp(t["CL~Intercept"] - t["V~Intercept"])
    mean = 5 / volume * ka / (ka - ke) * (np.exp(-ke * TIMES) - np.exp(-ka * TIMES))
    sigma = np.hypot(np.exp(t["additive~Intercept"]), np.exp(t["relative~Intercept"]) * mean)
    return {"y": rng.normal(mean, sigma)}


def growth(rng, t):
    top = t["top~Intercept"] + t["top~z"] * Z + effects(rng, t["sd(top~Intercept|g)"])
    share = special.expit(t["share~Intercept"])
    return {"y": rng.poisson(np.exp(top * (1 - share * np.exp(-TIMES / 3))))}


def serial_growth(rng, t):
    lags = np.abs(np.subtract.outer(*[np.arange(6)] * 2))
    noise = rng.multivariate_normal(np.zeros(6), t["ar"] ** lags, 6).ravel()
    mean = t["top~Intercept"] * TIMES / (np.exp(t["half~Intercept"]) + TIMES)
    return {"y": mean + t["sigma"] * noise, "visit": np.tile(np.arange(6), 6)}


def monotonic(rng, t):
    shares, grade = rng.dirichlet([2, 2, 2]), np.arange(36) % 4
    t |= {f"share(mo(grade))[{at + 1}]": share for at, share in enumerate(shares)}
    slope = t["mo(grade)"] + t["mo(grade):z"] * Z + effects(rng, t["sd(mo(grade)|g)"])
    mean = t["Intercept"] + t["z"] * Z + slope * 3 * np.append(0, shares.cumsum())[grade]
    return {"y": rng.normal(mean, t["sigma"]), "grade": grade}


def gaps(rng, t):
    x = np.exp(rng.normal(t["x~Intercept"] + t["x~z"] * Z, t["sigma(x)"]))
    eta = t["Intercept"] + t["z"] * Z + (t["mi(x)"] + t["mi(x):z"] * Z) * x
    return {"y": rng.normal(eta, t["sigma"]), "x": np.where(np.arange(36) % 3, x, np.nan)}


def errors(rng, t):
    x, se = rng.normal(t["x~Intercept"], t["sigma(x)"], 36), np.resize([0, 0.3, 0.6, 0.3], 36)
    eta = t["Intercept"] + t["mi(x)"] * x + effects(rng, t["sd(Intercept|g)"])
    measured = np.where(np.arange(36) % 5, rng.normal(x, se), np.nan)
    return {"y": rng.poisson(np.exp(eta)), "x": measured, "se": se}


SCENARIOS = {
    "named curve with combined errors": (
        "y ~ one_compartment(t, 5); log(ka) ~ (1 | g); sigma ~ combined()",
        "gaussian",
        {"ka~Intercept": "normal(0.5, 0.3)", "V~Intercept": "normal(0, 0.3)", "ka~sd": SD}
        | {"CL~Intercept": "normal(-1.7, 0.3)", "additive~Intercept": "normal(-2, 0.4)"}
        | {"relative~Intercept": "normal(-2, 0.4)"},
        drug,
    ),
    "written curve for counts": (
        "y ~ top * (1 - share * exp(-t / 3)); top ~ z + (1 | g); logit(share) ~ 1",
        "poisson",
        {"top~Intercept": "normal(2, 0.4)", "top~z": "normal(0, 0.2)", "top~sd": SD}
        | {"share~Intercept": "normal(0, 1)"},
        growth,
    ),
    "curve with autocorrelated residuals": (
        "y ~ michaelis_menten(t) + ar(visit, g)",
        "gaussian",
        {"top~Intercept": "lognormal(0.5, 0.3)", "half~Intercept": "normal(0.5, 0.5)"}
        | {"sigma": SIGMA, "ar": "uniform(-0.5, 0.9)"},
        serial_growth,
    ),
    "monotonic": (
        "y ~ mo(grade) * z + (0 + mo(grade) | g)",
        "gaussian",
        {"Intercept": "normal(0, 1)", "coef": "normal(0, 0.3)", "sd": SD, "sigma": "gamma(6, 12)"}
        | {"share": "dirichlet(2)"},
        monotonic,
    ),
    "gaps in an interaction": (
        "y ~ mi(x) * z; x | mi() ~ z",
        {"y": "gaussian", "x": "lognormal"},
        {"Intercept": "normal(0, 1)", "coef": "normal(0, 0.5)", "sigma": "gamma(8, 16)"}
        | {"x~Intercept": "normal(0, 0.3)", "x~coef": "normal(0, 0.3)"},
        gaps,
    ),
    "errors of known size": (
        "y ~ mi(x) + (1 | g); x | mi(se) ~ 1",
        "poisson",
        {"Intercept": "normal(1, 0.5)", "coef": "normal(0, 0.5)", "sd": SD}
        | {"x~Intercept": "normal(0, 0.5)", "sigma(x)": "gamma(12, 12)"},
        errors,
    ),
}


def normal_scores(name, replicates):
    formula, family, given, simulate = SCENARIOS[name]
    design = pd.DataFrame({"g": GROUPS, "t": TIMES, "z": Z})
    any_data = design.assign(y=np.arange(36) % 5 + 1, x=TIMES, se=1, grade=GROUPS % 4)
    any_data["visit"] = np.tile(np.arange(6), 6)
    model = build_model(formula, any_data, family=family).model
    priors, scores = assign_priors(model, given), []
    assert not any(own.default for own in priors.values())
    for seed in range(replicates):
        rng = np.random.default_rng([seed, 2])
        truth = {x: own.prior.draw(rng, 1, model.parameters[x].low)[0] for x, own in priors.items()}
        own = build_model(formula, design.assign(**simulate(rng, truth)), family=family).model
        draws, _ = sample(own, assign_priors(own, given), chains=1, draws=300, seed=seed, threads=1)
        below = (draws.columns(truth)[::5] < list(truth.values())).sum(axis=0)
        scores.append(stats.norm.ppf((below + rng.random(below.size)) / 61))
    return pd.DataFrame(scores, columns=list(priors))


def assert_calibrated(name, replicates):
    scores = normal_scores(name, replicates)
    misses = pd.DataFrame({"mean": scores.mean(), "spread": ((scores**2).mean() - 1) / 2**0.5})
    assert (misses.abs() * replicates**0.5 < LIMIT).all(axis=None), misses * replicates**0.5


@pytest.mark.parametrize("name", SCENARIOS)
def test_true_values_rank_uniformly_among_the_draws(name):
    assert_calibrated(name, 30)


@pytest.mark.thorough
@pytest.mark.parametrize("name", SCENARIOS)
def test_true_values_rank_uniformly_over_many_replicates(name):
    assert_calibrated(name, 400)
