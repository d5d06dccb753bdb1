"""The classical diagnostics, as R's coda defines them. `values` is (chain, draw, parameter)."""

import math

import numpy as np

from poolwise.diagnostics.autocovariance import autocovariance
from poolwise.runtime.arrays import Floats


def _autocovariances(values: Floats, lags: int) -> Floats:
    """(chain, parameter, lag), each chain around its own mean."""
    centred = (values - values.mean(axis=1, keepdims=True)).transpose(0, 2, 1)
    return np.stack([autocovariance(chain[:, None], lags) for chain in centred])


def autocorrelations(values: Floats, most_lag: int) -> Floats:
    """(chain, lag, parameter), for the lags from 0 to `most_lag` that the chains reach."""
    covariances = _autocovariances(values, min(most_lag + 1, values.shape[1]))
    with np.errstate(invalid="ignore"):
        return np.asarray(covariances / covariances[..., :1]).transpose(0, 2, 1)


def time_series_error(values: Floats) -> Floats:
    """The standard error of each mean, from the chains' spectral densities at frequency zero.

    A density is that of the Yule-Walker autoregression with the least AIC. The error is NaN if a
    chain never moved, where coda gives 0.
    """
    chains, draws, _ = values.shape
    orders = min(draws - 1, int(10 * math.log10(draws)))
    covariances = _autocovariances(values, orders + 1)
    weights = np.zeros((*covariances.shape[:2], 0))
    noise = covariances[..., 0]
    least, density = np.full(noise.shape, np.inf), np.full(noise.shape, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        for order in range(orders + 1):
            if order:  # one step of the Levinson-Durbin recursion
                explained = np.vecdot(weights, covariances[..., order - 1 : 0 : -1])
                partial = ((covariances[..., order] - explained) / noise)[..., None]
                weights = np.concatenate([weights - partial * weights[..., ::-1], partial], axis=-1)
                noise = noise * (1 - partial[..., 0] ** 2)
            aic = draws * np.log(noise) + 2 * order
            candidate = noise * draws / (draws - order - 1) / (1 - weights.sum(axis=-1)) ** 2
            density, least = np.where(aic < least, candidate, density), np.fmin(aic, least)
    density[np.ptp(values, axis=1) == 0] = np.nan
    return np.asarray(np.sqrt(density.mean(axis=0) / (chains * draws)))


def gelman_rubin(values: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """Potential scale reduction factors and their upper limits. One chain gives NaN."""
    from scipy.special import fdtri

    chains, draws, parameters = values.shape
    if min(chains, draws) < 2:
        return np.full(parameters, np.nan), np.full(parameters, np.nan)
    means, variances = values.mean(axis=1), values.var(axis=1, ddof=1)
    squares = (means - means.mean(axis=0)) ** 2
    within = variances.mean(axis=0)
    kept, inflation = (draws - 1) / draws, 1 + 1 / chains
    between = inflation * squares.sum(axis=0) / (chains - 1)
    within_error = variances.var(axis=0, ddof=1) / chains
    covariance = ((variances - within) * squares).sum(axis=0) / (chains * (chains - 1))
    pooled_error = (
        kept**2 * within_error + 2 * between**2 / (chains - 1) + 2 * kept * inflation * covariance
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = 2 * (kept * within + between) ** 2 / pooled_error
        correction = 1 + 2 / (freedom + 1)
        stretch = fdtri(chains - 1, 2 * within**2 / within_error, (1 + level) / 2)
        ratio = between / within
        return np.sqrt(correction * (kept + ratio)), np.sqrt(correction * (kept + stretch * ratio))


def multivariate_factor(values: Floats) -> float:
    """The factor of the worst linear combination. NaN for one chain or dependent parameters."""
    chains, draws, parameters = values.shape
    if chains < 2 or parameters < 2 or chains * (draws - 1) < parameters:
        return math.nan
    means = values.mean(axis=1)
    centred = (values - means[:, None]).reshape(-1, parameters)
    try:
        root = np.linalg.cholesky(centred.T @ centred / (chains * (draws - 1)))
        whitened = np.linalg.solve(root, (means - means.mean(axis=0)).T)
        largest = np.linalg.norm(whitened, 2) ** 2 / (chains - 1)
    except np.linalg.LinAlgError:
        return math.nan
    # coda counts parameters here, where Brooks and Gelman's paper counts chains.
    return math.sqrt(1 - 1 / draws + (1 + 1 / parameters) * largest)


def highest_density_interval(values: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """The ends of the shortest interval that holds a share `level` of all chains' draws."""
    ascending = np.sort(values.reshape(-1, values.shape[-1]), axis=0)
    size, columns = len(ascending), np.arange(values.shape[-1])
    span = min(size - 1, max(1, round(size * level)))
    start = (ascending[span:] - ascending[: size - span]).argmin(axis=0)
    return ascending[start, columns], ascending[start + span, columns]
