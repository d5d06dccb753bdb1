"""A conditional density p(y | x): a mixture of normal experts, steered by a small network.

Two hidden layers, and a straight path beside them, map x to everything that is marked (x):

    z = lower(x) @ (exp(scale(x)) * (y - mean(x)))
    p(z | x) = sum_k share_k(x) Normal(exp(sharpness_k(x)) * (turn_k @ z - centre_k(x)))

`lower` and each `turn` are lower triangular, with ones on the diagonal.
The first line is common to all experts, so the shape of the noise is learned once for every x.
Arrays are (coordinate, point), in single precision. A y with several times the coordinates that
the experts were made for is that many independent replicates.
"""

import math
from typing import Any

import numpy as np

Singles = Any  # arrays of float32, which NumPy's annotations would lose track of

_WIDTH = 48
_CHUNK = 2048
_MOST_LOG_SCALE = 8.0
_BATCH, _MOST_REPLICATES = 256, 2048  # in one step
_RATE = 6e-3
_SLOWING = 0.3  # of the rate, whenever the held-out fit has stalled
_SLOWINGS = 3
_PATIENCE = 2  # checks with no gain
_LEAST_GAIN = 2e-3  # in mean log density
_AVERAGING = 0.98
_DECAY = 0.01
_LONGEST = 1.5  # a gradient, in lengths of the recent ones
_WORST = 25.0  # below the median: no one held-out point rules the score


def _with_ones(*blocks: Singles) -> Singles:
    return np.concatenate([*blocks, np.ones_like(blocks[0][:1])])


def _swish(values: Singles) -> tuple[Singles, Singles]:
    """The activation, and its gate."""
    gate = 0.5 + 0.5 * np.tanh(0.5 * values)
    return values * gate, gate


class Experts:
    """It starts as the normal distribution that has the covariance of `y`, whatever x is."""

    def __init__(self, x: Singles, y: Singles, count: int, rng: np.random.Generator) -> None:
        inputs, size = len(x), len(y)
        self._count, self.size = count, size
        self._rows, self._columns = np.tril_indices(size, -1)
        unit = np.eye(size, dtype=np.float32)
        self._by_row, self._by_column = unit[:, self._rows], unit[:, self._columns]
        self._strictly_lower = np.tile(np.tri(size, k=-1, dtype=np.float32), (count, 1))
        self._diagonals = np.tile(unit, (count, 1))
        ends = np.cumsum([size, size, self._rows.size, count * size, count * size, count])
        self._heads = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        self._shapes = [
            (_WIDTH, inputs + 1),
            (_WIDTH, _WIDTH + 1),
            (ends[-1], _WIDTH + inputs + 1),
            (count * size, size),
        ]
        self.weights = np.zeros(sum(map(math.prod, self._shapes)), np.float32)
        first, second, last, _ = self._layers()
        for layer in first, second:
            layer[:] = rng.normal(0, 1.2 / np.sqrt(layer.shape[1]), layer.shape)
        inverse = np.linalg.inv(np.linalg.cholesky(y @ y.T / y.shape[1] + 1e-5 * np.eye(size)))
        lower = (inverse / inverse.diagonal()[:, None])[self._rows, self._columns]
        sharpness = np.log(inverse.diagonal()) + rng.normal(0, 0.5 * (count > 1), (count, 1))
        centres = rng.normal(0, 0.7 * (count > 1) / np.sqrt(size), (count, size))
        _, _, lowers, sharpnesses, middles, _ = (last[head, -1] for head in self._heads)
        lowers[:], sharpnesses[:] = lower, sharpness.ravel()
        middles[:] = (centres / inverse.diagonal()).ravel()

    def _layers(self) -> list[Singles]:
        parts = np.split(self.weights, np.cumsum(list(map(math.prod, self._shapes))))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=False)]

    def _pass(self, layers: list[Singles], x: Singles, y: Singles, backward: bool) -> Singles:
        """The log densities up to a constant, or else the gradient of their sum in the weights."""
        first, second, last, turns = layers
        turns = turns * self._strictly_lower + self._diagonals
        into_first = _with_ones(x)
        one, one_gate = _swish(first @ into_first)
        into_second = _with_ones(one)
        two, two_gate = _swish(second @ into_second)
        into_last = _with_ones(two, x)
        heads = last @ into_last
        mean, scale, lower, sharpness, centre, logits = (heads[head] for head in self._heads)
        scale, sharpness = (np.minimum(own, _MOST_LOG_SCALE) for own in (scale, sharpness))
        stretch, sharpen = np.exp(scale), np.exp(sharpness)
        scaled = stretch * (y.reshape(-1, *mean.shape) - mean)
        earlier = scaled[:, self._columns]
        z = scaled + self._by_row @ (lower * earlier)
        standard = sharpen * (turns @ z - centre)
        squares = standard * standard
        log_shares = np.maximum(logits - log_sum(logits), -30)
        terms = (sharpness - 0.5 * squares).reshape(len(z), self._count, self.size, -1)
        each = log_shares + terms.sum(axis=2)
        total = log_sum(each)
        if not backward:
            return total.sum(axis=(0, 1)) + len(z) * scale.sum(axis=0)

        chances = np.exp(np.maximum(each - total, -30))
        repeated = np.repeat(chances, self.size, axis=1)
        d_centre = repeated * standard * sharpen
        d_z = -turns.T @ d_centre
        d_later = d_z[:, self._rows]
        d_scaled = d_z + self._by_column @ (d_later * lower)
        d_common = -d_scaled * stretch, d_scaled * scaled + 1, d_later * earlier
        d_experts = repeated * (1 - squares), d_centre, chances - np.exp(log_shares)
        d_heads = np.concatenate([*d_common, *d_experts], axis=1).sum(axis=0)
        d_two = last[:, :_WIDTH].T @ d_heads * (two_gate + two * (1 - two_gate))
        d_one = second[:, :_WIDTH].T @ d_two * (one_gate + one * (1 - one_gate))
        gradients = d_one @ into_first.T, d_two @ into_second.T, d_heads @ into_last.T
        d_turns = -(d_centre @ z.mT).sum(axis=0) * self._strictly_lower
        return np.concatenate([own.ravel() for own in (*gradients, d_turns)])

    def log_density(self, x: Singles, y: Singles) -> Singles:
        """Up to a constant."""
        layers = self._layers()
        parts = (slice(at, at + _CHUNK) for at in range(0, x.shape[1], _CHUNK))
        found = [self._pass(layers, x[:, part], y[:, part], False) for part in parts]
        return np.nan_to_num(np.concatenate(found), nan=-1e30, neginf=-1e30)

    def gradient(self, x: Singles, y: Singles) -> Singles:
        """Of the summed log density, in `weights`."""
        return self._pass(self._layers(), x, y, True)


def log_sum(logs: Singles) -> Singles:
    """Along the last axis but one, which stays. SciPy's takes several times as long."""
    top = logs.max(axis=-2, keepdims=True)
    return top + np.log(np.exp(np.maximum(logs - top, -60)).sum(axis=-2, keepdims=True))


def held_out_fit(experts: Experts, x: Singles, y: Singles) -> float:
    """The mean log density."""
    logs = experts.log_density(x, y)
    return float(np.maximum(logs, np.median(logs) - _WORST).mean())


def train(
    experts: Experts, x: Singles, y: Singles, held: slice, steps: int, rng: np.random.Generator
) -> float:
    """Leave the experts with the running average of weights that fitted the `held` points best."""
    weights, others = experts.weights, np.delete(np.arange(x.shape[1]), held)
    points, between = np.vstack([x, y]).T.copy(), int(np.clip(others.size / _BATCH, 50, 250))
    count = min(_BATCH, _MOST_REPLICATES * experts.size // len(y))
    average, best = weights.copy(), weights.copy()
    fit = held_out_fit(experts, x[:, held], y[:, held])
    momentum, variance = np.zeros_like(weights), np.zeros_like(weights)
    usual, slowings, stalled = np.inf, 0, -_PATIENCE
    for start in range(0, steps, between):
        rate = _RATE * _SLOWING**slowings * min(1, 2 * (1 - start / steps))
        for step, chosen in enumerate(rng.choice(others, (between, count)), start + 1):
            batch = points[chosen].T.copy()
            gradient = experts.gradient(batch[: len(x)], batch[len(x) :])
            if not 0 < (length := float(np.linalg.norm(gradient))) < np.inf:
                continue
            gradient *= min(1, _LONGEST * usual / length)
            usual = min(length, usual) if step == 1 else 0.9 * usual + 0.1 * min(length, 3 * usual)
            momentum += 0.1 * (gradient - momentum)
            variance += max(0.005, 1 / step) * (gradient * gradient - variance)
            weights += rate * (momentum / (np.sqrt(variance) + 1e-4) - _DECAY * weights)
            average += (1 - _AVERAGING) * (weights - average)
        experts.weights = average
        now = held_out_fit(experts, x[:, held], y[:, held])
        experts.weights, stalled = weights, 0 if now > fit + _LEAST_GAIN else stalled + 1
        if now > fit:
            best, fit = average.copy(), now
        if stalled >= _PATIENCE:
            slowings, stalled = slowings + 1, 0
            if slowings == _SLOWINGS:
                break
    experts.weights = best
    return fit
