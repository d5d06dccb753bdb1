"""Simulated longitudinal trials, and data that each family describes exactly."""

import numpy as np
import pandas as pd


def trial(seed, patients=80, growth=0.0, slopes=0.0):
    """Five visits with dropout. The residual sd grows by `growth`, or patients differ in slope."""
    rng = np.random.default_rng(seed)
    patient, visit = np.repeat(np.arange(patients), 5), np.tile(np.arange(5), patients)
    own = rng.normal(size=(2, patients))[:, patient]
    noise = rng.normal(size=visit.size) * (1 + growth * visit / 4)
    y = 10 + own[0] + (0.3 * (patient % 2) + slopes * own[1]) * visit + noise
    arm = np.where(patient % 2, "drug", "placebo")
    frame = pd.DataFrame({"patient": patient, "week": 3 * visit, "arm": arm, "y": y})
    return frame[visit < rng.geometric(0.11, patients)[patient]]


def responses(seed, groups=30, each=8):
    """A response of each kind, all with the linear predictor 0.5 x + a group's intercept."""
    rng, size = np.random.default_rng(seed), groups * each
    g, x, z = np.repeat(np.arange(groups), each), rng.normal(size=size), rng.normal(size=size)
    eta = 0.5 * x + rng.normal(0, 0.6, groups)[g]
    y, chance = eta + rng.normal(size=size), 1 / (1 + np.exp(-eta))
    columns = {
        "y": y,
        "robust": eta + rng.standard_t(3, size),
        "positive": np.exp(y),
        "limited": np.maximum(y, -0.3),
        "side": np.where(y < -0.3, "left", "none"),
        "event": rng.binomial(1, chance),
        "k": rng.binomial(6, chance),
        "count": rng.poisson(np.exp(1 + eta)),
        "clumped": rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(1 + eta))),
        "grade": np.digitize(eta + rng.logistic(size=size), [-1, 0, 1.5]),
    }
    return pd.DataFrame({"g": g, "x": x, "z": z, "n": 6, "w": rng.integers(1, 4, size), **columns})


WELL_SPECIFIED = {
    "y": "gaussian",
    "robust": "student_t",
    "positive": "lognormal",
    "limited | cens(side)": "gaussian",
    "event": "bernoulli",
    "k | trials(n)": "binomial",
    "count": "poisson",
    "clumped": "negative_binomial",
    "grade": "ordinal",
}
