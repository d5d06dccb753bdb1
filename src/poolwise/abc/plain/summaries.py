"""Summaries learned by regression, for a user who gives none."""

from dataclasses import dataclass

import numpy as np

from poolwise.abc.plain.problem import Problem
from poolwise.runtime.arrays import Floats

_MOST_FEATURES = 600
_LAGS = range(1, 5)
_KNOTS = np.array([-6, -3, -2, -1.4, -0.9, -0.5, -0.15, 0.15, 0.5, 0.9, 1.4, 2, 3, 6])
_OVERALL = 17 + _KNOTS.size  # features of a data set as a whole, which come first
_PENALTIES = 10.0 ** np.arange(-7, 5)
ROUNDING = 1e-9  # equal data can get summaries this far apart
_LEAST_EXPLAINED = 0.02
_TAMED = 0.05
_RARE = 0.002
_BEYOND = 0.1  # of a feature's range: how far past its rare values it is believed
_SOFTNESS = 3.0  # robust sds, beyond which a value counts only by its logarithm


def spread_of(values: Floats) -> Floats:
    """A robust sd of each column; where most values tie, the plain one; never zero."""
    robust = 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    plain = values.std(axis=0)
    return np.asarray(np.where(robust > 0, robust, np.where(plain > 0, plain, 1)))


def _centre_and_spread(outputs: Floats) -> tuple[Floats, Floats]:
    """For each output. Medians would jump between outputs where many values tie, as at zero.

    Values on a common scale stay on it, so that their order and scatter keep their meaning.
    """
    tamed = outputs.clip(*np.quantile(outputs, [_TAMED, 1 - _TAMED], axis=0))
    for values in tamed, outputs:
        centre, spread = values.mean(axis=0), values.std(axis=0)
        if spread.max() < 2 * spread.min() and np.ptp(centre) < spread.min():
            return np.full_like(centre, centre.mean()), np.full_like(spread, spread.mean())
    varies = np.ptp(tamed, axis=0) > 0
    return tamed.mean(axis=0), np.where(varies, tamed.std(axis=0), spread_of(outputs))


def _mean_square(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", values, values) / values.shape[1])


def _noise_and_directions(free: Floats, standard: Floats) -> tuple[Floats, Floats]:
    """Each output's spread round a line in the parameters, and in those units, where they move it.

    The directions are (output, direction), and orthonormal.
    """
    inputs = np.linalg.qr((free - free.mean(axis=1, keepdims=True)).T)[0]
    values = standard.clip(-2 * _SOFTNESS, 2 * _SOFTNESS)
    values -= values.mean(axis=0)
    effects = inputs.T @ values
    noise = np.sqrt(_mean_square((values - inputs @ effects).T)) + 1e-3
    vectors, sizes, _ = np.linalg.svd((effects / noise).T, full_matrices=False)
    return noise, vectors[:, sizes > 3 * np.sqrt(len(noise))]


def _unscaled(outputs: Floats) -> list[Floats]:
    """What only the data's own units show: zeros, logarithms, and the steps of a path."""
    zeros, positive = outputs == 0, outputs.min(axis=1, keepdims=True) > 0
    logs, steps = np.log(np.where(positive, outputs, 1)), np.diff(outputs, axis=1)
    scatter = (np.log(own.std(axis=1) + 1e-6) for own in (logs, steps))
    return [zeros.mean(axis=1), logs.mean(axis=1), steps.mean(axis=1), *scatter]


def _features(outputs: Floats, scales: Floats, directions: Floats) -> Floats:
    """The values and their squares; the order statistics and scatter, for exchangeable data."""
    centre, spread, noise = scales
    standard = (outputs - centre) / spread
    values = _SOFTNESS * np.arcsinh(standard / _SOFTNESS)
    count = values.shape[1]
    ordered = np.sort(values, axis=1)[:, np.unique(np.linspace(0, count - 1, 15).astype(np.intp))]
    steps = np.diff(values, axis=1)
    residuals = standard / noise
    residuals -= residuals @ directions @ directions.T
    scatter = np.column_stack([values.var(axis=1), _mean_square(steps), _mean_square(residuals)])
    size = _mean_square(values) + 1e-6
    lagged = [np.vecdot(values[:, lag:], values[:, :-lag]) / size for lag in _LAGS]
    blocks = [values, values**2]
    if 2 * count > _MOST_FEATURES:  # long data are averaged over neighbouring values
        edges = np.linspace(0, count, _MOST_FEATURES // 2, endpoint=False).astype(np.intp)
        blocks = [np.add.reduceat(block, edges, axis=1) for block in blocks]
    overall = [values.mean(axis=1), standard.mean(axis=1), np.sqrt(scatter), np.log(scatter + 1e-6)]
    overall += [np.maximum(values, knot).mean(axis=1) for knot in _KNOTS]
    return np.column_stack([*overall, *lagged, *_unscaled(outputs), ordered, *blocks])


def _ridge(features: Floats, targets: Floats, favour: float) -> tuple[Floats, Floats]:
    """Weights (feature, target) by generalised cross-validation, and the variance they explain.

    The few overall features may take weights `favour` times as large as the many others.
    """
    sds = features.std(axis=0) + 1e-12
    sds[:_OVERALL] /= favour
    features, count = (features - features.mean(axis=0)) / sds, len(features)
    targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-300)
    sizes, vectors = np.linalg.eigh(features.T @ features / count)
    along = vectors.T @ (features.T @ targets) / count
    inverse = 1 / (np.maximum(sizes, 0) + _PENALTIES[:, None])
    left = 1 - (inverse * (2 - sizes * inverse)) @ along**2
    errors = left / np.maximum(1 - (inverse @ sizes)[:, None] / count, 0.05) ** 2
    best = errors.argmin(axis=0)
    return vectors @ (inverse[best].T * along) / sds[:, None], 1 - errors.min(axis=0)


def _learn(free: Floats, features: Floats) -> Floats:
    """Predict each parameter, as Fearnhead and Prangle (2012) do.

    Where a sign cannot be told, the prediction is useless, and that of the square takes its place.
    """
    standard = np.arcsinh((free.T - np.median(free, axis=1)) / spread_of(free.T) / _SOFTNESS)
    fits = [_ridge(features, np.hstack([standard, standard**2]), favour) for favour in (1, 300)]
    weights, explained = (
        np.where(fits[0][1] > fits[1][1], *pair) for pair in zip(*fits, strict=True)
    )
    count = len(free)
    chosen = np.arange(count) + count * (explained[count:] > 2 * explained[:count] + 0.05)
    useful = explained[chosen] >= min(_LEAST_EXPLAINED, explained[chosen].max())
    return np.asarray(weights[:, chosen[useful]])


@dataclass(frozen=True)
class SummaryRegression:
    """Summaries learned in one region of the data, and how far the next one's region reaches."""

    scales: Floats  # (3, output): centre, spread and noise
    directions: Floats
    ends: Floats  # (2, feature): where features are cut off, so that no regression extrapolates
    weights: Floats  # (feature, summary), scaled to equal spread
    origin: Floats  # the data's own summaries
    reach: float = np.inf

    @classmethod
    def learned(cls, problem: Problem, values: Floats, outputs: Floats) -> "SummaryRegression":
        """By regression of the parameters on features of the outputs."""
        centre, spread = _centre_and_spread(outputs)
        free, standard = problem.space.free(values), (outputs - centre) / spread
        noise, directions = _noise_and_directions(free, standard)
        scales = np.array([centre, spread, noise])
        features = _features(outputs, scales, directions)
        ends = np.quantile(features, [_RARE, 1 - _RARE], axis=0)
        ends += _BEYOND * (ends - ends[::-1])
        features = features.clip(*ends)
        weights = _learn(free, features)
        weights = weights / spread_of(features @ weights)
        own = _features(problem.target[None], scales, directions).clip(*ends)
        return cls(scales, directions, ends, weights, own @ weights)

    def gaps(self, outputs: Floats) -> Floats:
        """(simulation, summary): from the data's."""
        features = _features(outputs, self.scales, self.directions)
        gaps = features.clip(*self.ends) @ self.weights - self.origin
        return np.where(np.abs(gaps) < ROUNDING, 0, gaps)

    def traits(self, outputs: Floats) -> Floats:
        """Extremes and scatter. A few regressions can match any data, but these cannot."""
        standard = (outputs - self.scales[0]) / self.scales[1]
        scatter = standard.std(axis=1), np.diff(standard, axis=1).std(axis=1)
        return np.column_stack([standard.min(axis=1), standard.max(axis=1), *scatter])
