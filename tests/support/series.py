"""Rows in time, and their dense covariances."""

import numpy as np
import pandas as pd
from scipy import linalg


def series_rows(count=4, length=9, steps=(1, 1, 1, 2, 3), seed=0):
    """Shuffled, with a predictor, a factor that crosses the series, and a correlated response."""
    rng = np.random.default_rng(seed)
    times = rng.choice(steps, (count, length)).cumsum(axis=1).ravel()
    rows = pd.DataFrame({"g": np.arange(count).repeat(length), "t": times})
    rows["x"], rows["h"] = rng.normal(size=len(rows)), rng.integers(3, size=len(rows))
    noise = np.linalg.cholesky(same(rows.g) + correlation(rows, 0.6)) @ rng.normal(size=len(rows))
    return rows.assign(y=1 + 0.5 * rows.x + noise).sample(frac=1, random_state=seed)


def same(labels):
    return 1.0 * (np.asarray(labels) == np.asarray(labels)[:, None])


def correlation(rows, ar):
    """That of an AR(1) in t within each g."""
    times = rows.t.to_numpy(float)
    return same(rows.g) * ar ** np.abs(times - times[:, None])


def walk_covariance(times, order, fitted=None):
    """At whole times, from summed innovations. Its level and slope are those of the first ones."""
    times = np.asarray(times, int)
    sums = np.linalg.matrix_power(np.tri(np.ptp(times) + 1), order)[times - times.min()]
    known = np.unique(times[:fitted])
    firsts = np.array([np.argmax(times == time) for time in known])
    members = np.array([np.isin(range(times.size), own) for own in np.array_split(firsts, order)])
    lines = np.vander(times, order)
    root = sums - lines @ np.linalg.solve(1.0 * members @ lines, members @ sums)
    return root @ root.T


def given(covariance, y, known):
    """The mean and covariance of the rows that are not known, around a mean of zero."""
    weights = linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, ~known)]).T
    rest = covariance[np.ix_(~known, ~known)] - weights @ covariance[np.ix_(known, ~known)]
    return weights @ np.asarray(y)[known], rest
