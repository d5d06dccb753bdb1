"""Simulated tables, for shapes and sizes that no public data set has."""

import numpy as np
import pandas as pd

SEED = 2027


def _effects(rng: np.random.Generator, codes: np.ndarray, sd: float) -> np.ndarray:
    return rng.normal(0, sd, codes.max() + 1)[codes]


def _respond(rng: np.random.Generator, eta: np.ndarray, binary: bool) -> np.ndarray:
    return (rng.logistic(eta) > 0).astype(np.int8) if binary else rng.normal(eta)


def maximal(binary: bool, subjects: int = 48, items: int = 40) -> pd.DataFrame:
    """A 2 x 2 Latin square, with all four effects varying, correlated, by subject and by item."""
    rng = np.random.default_rng(SEED)
    subject, item = np.divmod(np.arange(subjects * items), items)
    a, c = np.array(np.divmod((subject + item) % 4, 2)) - 0.5
    design = np.column_stack([np.ones(len(a)), a, c, a * c])
    root = np.linalg.cholesky(0.7 * np.eye(4) + 0.3) * np.array([[1.0], [0.6], [0.4], [0.3]])
    by_subject, by_item = (rng.normal(size=(count, 4)) @ root.T for count in (subjects, items))
    coefficients = np.array([0.2, 0.5, -0.3, 0.2]) + by_subject[subject] + by_item[item]
    y = _respond(rng, (design * coefficients).sum(axis=1), binary)
    return pd.DataFrame({"y": y, "a": a, "c": c, "ac": a * c, "subject": subject, "item": item})


def many_predictors(predictors: int = 100, groups: int = 2000, rows: int = 20_000) -> pd.DataFrame:
    """Predictors that are correlated, and that vary between groups as well as within them."""
    rng = np.random.default_rng(SEED)
    group = np.arange(rows) % groups
    between = rng.normal(0, 0.5, (groups, predictors))[group]
    x = rng.normal(size=(rows, predictors)) + between + rng.normal(0, 0.5, (rows, 1))
    y = rng.normal(x @ rng.normal(0, 0.2, predictors) + _effects(rng, group, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=y, group=group)


def logistic(rows: int, groups: int, intercept: float) -> pd.DataFrame:
    """Binary outcomes in groups, with one continuous and one two-valued predictor."""
    rng = np.random.default_rng(SEED)
    group = rng.integers(groups, size=rows)
    x, treated = rng.normal(size=rows), rng.integers(2, size=rows, dtype=np.int8)
    eta = intercept + 0.5 * x - 0.4 * treated + _effects(rng, group, 0.7)
    y = _respond(rng, eta, binary=True)
    return pd.DataFrame({"y": y, "x": x, "treated": treated, "group": group})


def crossed(rows: int, users: int = 80_000, items: int = 20_000) -> pd.DataFrame:
    """Gaussian ratings of items by users, who meet at random."""
    rng = np.random.default_rng(SEED)
    user, item = (rng.integers(count, size=rows, dtype=np.int32) for count in (users, items))
    x = rng.normal(size=rows)
    y = rng.normal(1 + 0.5 * x + _effects(rng, user, 0.7) + _effects(rng, item, 0.5))
    return pd.DataFrame({"y": y, "x": x, "user": user, "item": item})
