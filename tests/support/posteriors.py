"""Comparing draws with a known posterior, in Monte Carlo standard errors."""

import numpy as np

from poolwise.diagnostics.convergence import diagnose

LIMIT = 4.5
LEAST_ESS = 400
QUANTILES = {"q5": 0.05, "q50": 0.5, "q95": 0.95}


def summarised(values, weights=None):
    """What `disagreements` expects, from an exact sample or from weighted points of a grid."""
    points, place = np.unique(values, return_inverse=True)
    shares = np.bincount(place, weights)
    shares = shares / shares.sum()
    mean = shares @ points
    below = np.cumsum(shares) - shares / 2
    quantiles = {key: np.interp(p, below, points) for key, p in QUANTILES.items()}
    return {"mean": mean, "sd": np.sqrt(shares @ (points - mean) ** 2), "ess": np.inf, **quantiles}


def disagreements(draws, expected):
    """Each way in which draws (chain, draw) stray from the expected mean and quantiles."""
    found = diagnose(draws[..., None])
    ess = min(found.ess_bulk[0], found.ess_tail[0])
    if not ess >= LEAST_ESS:
        return [f"only {ess:.0f} effective draws"]
    unit = np.sqrt(1 / ess + 1 / expected["ess"])
    errors = {"mean": (draws.mean() - expected["mean"]) / (expected["sd"] * unit)}
    for key, p in QUANTILES.items():
        errors[key] = (np.mean(draws < expected[key]) - p) / (np.sqrt(p * (1 - p)) * unit)
    return [f"{key}: {z:.1f} standard errors" for key, z in errors.items() if not abs(z) <= LIMIT]
