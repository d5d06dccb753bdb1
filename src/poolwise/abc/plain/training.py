"""Fitting experts by Adam (Kingma and Ba 2015), for as long as held-out points gain."""

import numpy as np

from poolwise.abc.plain.experts import Experts, Singles

_BATCH = 256
_RATE = 6e-3
_SLOWING = 0.3  # of the rate, whenever the held-out fit has stalled
_SLOWINGS = 3
_PATIENCE = 2  # checks with no gain
_LEAST_GAIN = 2e-3  # in mean log density
_AVERAGING = 0.98
_DECAY = 0.01
_LONGEST = 1.5  # a gradient, in lengths of the recent ones
_WORST = 25.0  # below the median: no one held-out point rules the score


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
    average, best, fit = (
        weights.copy(),
        weights.copy(),
        held_out_fit(experts, x[:, held], y[:, held]),
    )
    momentum, variance = np.zeros_like(weights), np.zeros_like(weights)
    usual, slowings, stalled = np.inf, 0, -_PATIENCE
    for start in range(0, steps, between):
        rate = _RATE * _SLOWING**slowings * min(1, 2 * (1 - start / steps))
        for step, chosen in enumerate(rng.choice(others, (between, _BATCH)), start + 1):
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
