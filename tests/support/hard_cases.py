"""Simulated problems that break plainer samplers. Each gives the arguments of a fit."""

import numpy as np
import pandas as pd
from scipy.special import expit

CASES = {}


def case(function):
    CASES[function.__name__] = lambda: function(np.random.default_rng(7))
    return function


def crossing(**levels):
    grid = np.meshgrid(*(np.arange(count) for count in levels.values()), indexing="ij")
    return pd.DataFrame({name: axis.ravel() for name, axis in zip(levels, grid, strict=True)})


def effects(rng, codes, sd):
    codes = np.asarray(codes)
    return rng.normal(0, sd, codes.max() + 1)[codes]


def coin(rng, eta):
    return (rng.random(len(eta)) < expit(eta)).astype(int)


def _maximal(rng):
    data = crossing(subject=40, item=32)
    data["a"] = (data.subject + data.item) % 2 - 0.5
    data["b"] = (data.subject // 2 + data.item // 2) % 2 - 0.5
    columns = np.column_stack([np.ones(len(data)), data.a, data.b, data.a * data.b])
    covariance = (0.3 + 0.7 * np.eye(4)) * np.outer([1, 0.6, 0.4, 0.3], [1, 0.6, 0.4, 0.3])
    varying = sum(
        rng.multivariate_normal(np.zeros(4), covariance, codes.max() + 1)[codes]
        for codes in (data.subject, data.item)
    )
    eta = (columns * (varying + np.array([0.2, 0.5, -0.3, 0.2]))).sum(axis=1)
    return {"formula": "y ~ a * b + (a * b | subject) + (a * b | item)", "data": data}, eta


@case
def four_correlated_effects_crossed(rng):
    arguments, eta = _maximal(rng)
    arguments["data"]["y"] = rng.normal(eta)
    return arguments


@case
def four_correlated_effects_crossed_binary(rng):
    arguments, eta = _maximal(rng)
    arguments["data"]["y"] = coin(rng, eta)
    return {**arguments, "family": "bernoulli"}


@case
def correlation_near_one(rng):
    data = crossing(g=60, x=8)
    data["y"] = rng.normal(effects(rng, data.g, 1) * (3 + data.x), 0.5)
    return {"formula": "y ~ x + (x | g)", "data": data}


@case
def two_factors_and_their_interaction(rng):
    data = crossing(a=40, b=30, repeat=4)
    cells = effects(rng, data.a * 30 + data.b, 2)
    data["y"] = rng.normal(effects(rng, data.a, 1) + effects(rng, data.b, 1) + cells, 0.5)
    return {"formula": "y ~ 1 + (1 | a) + (1 | b) + (1 | a:b)", "data": data}


@case
def two_groups_under_half_cauchy(rng):
    data = crossing(g=2, repeat=20)
    data["y"] = rng.normal(data.g)
    priors = {"sd": "cauchy(0, 25)", "Intercept": "normal(0, 1000)"}
    return {"formula": "y ~ 1 + (1 | g)", "data": data, "priors": priors}


def _dwarfed_noise(rng, sd):
    data = crossing(g=30, x=6)
    data["y"] = rng.normal(effects(rng, data.g, sd) + data.x)
    return {"formula": "y ~ x + (1 | g)", "data": data}


@case
def sd_1e5_times_sigma(rng):
    return _dwarfed_noise(rng, 1e5)


@case
def sd_1e7_times_sigma(rng):
    return _dwarfed_noise(rng, 1e7)


@case
def counts_near_5e8(rng):
    data = crossing(g=20, x=10)
    data["y"] = rng.poisson(np.exp(20 + effects(rng, data.g, 0.3) + 0.01 * data.x))
    return {"formula": "y ~ x + (1 | g)", "data": data, "family": "poisson"}


@case
def binary_with_sd_10(rng):
    data = crossing(g=100, repeat=8)
    data["x"] = rng.normal(size=len(data))
    data["y"] = coin(rng, effects(rng, data.g, 10) + data.x)
    return {"formula": "y ~ x + (1 | g)", "data": data, "family": "bernoulli"}


@case
def separation_under_cauchy(rng):
    data = pd.DataFrame({"x": rng.normal(size=40), "z": rng.normal(size=40)})
    data["y"] = (data.x > 0).astype(int)
    priors = {"Intercept": "cauchy(0, 10)", "coef": "cauchy(0, 2.5)"}
    return {"formula": "y ~ x + z", "data": data, "family": "bernoulli", "priors": priors}


@case
def hundred_predictors(rng):
    data = crossing(g=2000, repeat=10)[["g"]]
    columns = rng.normal(size=(len(data), 100))
    columns[:, :5] = rng.normal(size=(2000, 5))[data.g]
    data["y"] = rng.normal(columns @ rng.normal(0, 0.2, 100) + effects(rng, data.g, 2))
    data = data.join(pd.DataFrame(columns).add_prefix("x"))
    return {"formula": "y ~ . + (1 | g)", "data": data}


def _pupils_who_move(rng, pupils, schools, moving):
    data = crossing(pupil=pupils, year=4)
    moved = (rng.random(pupils) < moving)[data.pupil] & (data.year >= 2)
    elsewhere = rng.integers(schools, size=pupils)[data.pupil]
    data["school"] = np.where(moved, elsewhere, data.pupil % schools)
    data["y"] = rng.normal(effects(rng, data.pupil, 2) + effects(rng, data.school, 1), 0.5)
    return {"formula": "y ~ year + (1 | pupil) + (1 | school)", "data": data}


@case
def almost_nested(rng):
    return _pupils_who_move(rng, 1500, 60, 0.05)


@case
def almost_nested_9000_in_1000(rng):
    return _pupils_who_move(rng, 9000, 1000, 0.2)


@case
def all_zero_poisson_cell(rng):
    data = crossing(g=15, arm=3, repeat=2)
    data["y"] = rng.poisson(np.exp(1 + effects(rng, data.g, 0.5))) * (data.arm < 2)
    priors = {"coef": "normal(0, 100)"}
    return {"formula": "y ~ C(arm) + (1 | g)", "data": data, "family": "poisson", "priors": priors}


@case
def counts_over_six_orders_with_extra_zeros(rng):
    data = crossing(g=40, repeat=4)
    data["x"] = rng.normal(size=len(data))
    mean = np.exp(6 + 2 * data.x + effects(rng, data.g, 3))
    data["y"] = rng.poisson(rng.gamma(1, mean)) * (rng.random(len(data)) > 0.3)
    return {"formula": "y ~ x + (x | g)", "data": data, "family": "zero_inflated_negative_binomial"}


@case
def unstructured_covariance_with_dropout(rng):
    data = crossing(patient=80, week=4)
    data["y"] = rng.normal(size=(80, 4)).cumsum(axis=1).ravel()
    data = data[data.week <= rng.choice(4, 80, p=[0.1, 0.1, 0.2, 0.6])[data.patient]]
    return {"formula": "y ~ C(week) + (0 + C(week) | patient)", "data": data}


@case
def sixty_sigmas(rng):
    data = crossing(site=60, repeat=10)
    data["y"] = rng.normal(0, np.exp(effects(rng, data.site, 0.5)))
    return {"formula": "y ~ 1", "data": data, "sigma": "~ C(site)"}
