"""How far a simulation is from the data: summaries, learned if need be, scales and a distance."""

from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.simulation.calling import as_numbers
from poolwise.simulation.plain.problem import Batch, Problem

_MOST_FEATURES = 600
_OVERALL = 6  # features of a data set as a whole, which come first
_PENALTIES = 10.0 ** np.arange(-7, 5)
_LEAST_TO_REFIT = 1000
_LEAST_EXPLAINED = 0.02
_SOFTNESS = 3.0  # robust sds, beyond which a value counts only by its logarithm


def _spread(values: Floats) -> Floats:
    """A robust sd of each column; where most values tie, the plain one; never zero."""
    robust = 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    plain = values.std(axis=0)
    return np.asarray(np.where(robust > 0, robust, np.where(plain > 0, plain, 1)))


def _features(standard: Floats) -> Floats:
    """The values and their squares; the order statistics and scatter, for exchangeable data."""
    values = _SOFTNESS * np.arcsinh(standard / _SOFTNESS)
    count = values.shape[1]
    ordered = np.sort(values, axis=1)[:, np.unique(np.linspace(0, count - 1, 15).astype(np.intp))]
    steps = np.diff(values, axis=1)
    scatter = np.column_stack([values.var(axis=1), (steps**2).mean(axis=1)])
    blocks = [values, values**2]
    if 2 * count > _MOST_FEATURES:  # long data are averaged over neighbouring values
        edges = np.linspace(0, count, _MOST_FEATURES // 2, endpoint=False).astype(np.intp)
        blocks = [np.add.reduceat(block, edges, axis=1) for block in blocks]
    overall = [values.mean(axis=1), standard.mean(axis=1), np.sqrt(scatter), np.log(scatter + 1e-6)]
    return np.column_stack([*overall, ordered, *blocks])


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
    standard = np.arcsinh((free.T - np.median(free, axis=1)) / _spread(free.T) / _SOFTNESS)
    fits = [_ridge(features, np.hstack([standard, standard**2]), favour) for favour in (1, 300)]
    weights, explained = (
        np.where(fits[0][1] > fits[1][1], *pair) for pair in zip(*fits, strict=True)
    )
    count = len(free)
    chosen = np.arange(count) + count * (explained[count:] > 2 * explained[:count] + 0.05)
    useful = explained[chosen] >= min(_LEAST_EXPLAINED, explained[chosen].max())
    return np.asarray(weights[:, chosen[useful]])


@dataclass(frozen=True)
class Metric:
    """Outputs become summaries by `weights`, if there are any, and are then divided by `scale`."""

    centre: Floats
    spread: Floats
    weights: Floats  # (feature, summary), or empty
    scale: Floats

    @classmethod
    def unscaled(cls, scale: Floats) -> "Metric":
        """The outputs themselves, in the given units."""
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), scale)

    @classmethod
    def learned(cls, problem: Problem, pilot: Batch) -> "Metric":
        """Scale the summaries to equal spread. Learn them, if none are given and data are long."""
        values, outputs = pilot
        if problem.distance is not None:
            return cls.unscaled(np.ones(outputs.shape[1]))
        if problem.summaries is not None or outputs.shape[1] <= len(values):
            return cls.unscaled(_spread(outputs))
        rough = cls._regressed(problem, values, outputs)
        if len(outputs) < _LEAST_TO_REFIT:
            return rough
        # Only data near the observed need to be told apart well.
        distances = rough.measure(problem, outputs)[1]
        near = distances <= np.median(distances)
        return cls._regressed(problem, values[:, near], outputs[near])

    @classmethod
    def _regressed(cls, problem: Problem, values: Floats, outputs: Floats) -> "Metric":
        # Values on a common scale stay on it, so that their order and scatter keep their meaning.
        centre, spread = np.median(outputs, axis=0), _spread(outputs)
        if spread.max() < 2 * spread.min() and np.ptp(centre) < spread.min():
            centre, spread = (
                np.full_like(centre, centre.mean()),
                np.full_like(spread, spread.mean()),
            )
        features = _features((outputs - centre) / spread)
        weights = _learn(problem.space.free(values), features)
        return cls(centre, spread, weights, _spread(features @ weights))

    def summaries(self, outputs: Floats) -> Floats:
        """(simulation, summary), scaled."""
        if self.weights.size:
            outputs = _features((outputs - self.centre) / self.spread) @ self.weights
        return np.asarray(outputs / self.scale)

    def measure(self, problem: Problem, outputs: Floats) -> tuple[Floats, Floats]:
        """Each simulation's summaries less the data's, and its distance; NaN counts as far."""
        gaps = self.summaries(outputs) - self.summaries(problem.target[None])
        if problem.distance is None or not len(outputs):
            return gaps, np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        distances = as_numbers(problem.distance(outputs, problem.target.copy()), "distance")
        if distances.shape != (len(outputs),):
            raise InputError(
                f"distance must give one number for each of {len(outputs):,} simulations, not an "
                f"array of shape {distances.shape}."
            )
        return gaps, np.where(np.isnan(distances), np.inf, distances)
