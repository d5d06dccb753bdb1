"""Expected responses as functions of the parameters, from noisy averages of simulations.

Each draw's average keeps noise of its own in each row, which would swamp a difference between rows.
So the averages are regressed on a polynomial in the draws' parameters, the same for every row.
"""

import numpy as np

from poolwise.abc.groups.polynomials import monomials, term_count
from poolwise.runtime.arrays import Floats

_MOST_DEGREE = 5
_MOST_TERMS = 130
_DRAWS_PER_TERM = 5
_CHANCE = 4.0  # standard errors by which a misfit must pass the noise


def _polynomial(inputs: Floats, means: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The fit of the degree that best predicts left-out draws, and each draw's leverage."""
    inputs = inputs[np.ptp(inputs, axis=1) > 0]
    standard = (inputs - inputs.mean(axis=1, keepdims=True)) / inputs.std(axis=1, keepdims=True)
    most = max(min(_MOST_TERMS, len(means) // _DRAWS_PER_TERM), 1)
    counts = [term_count(len(inputs), degree) for degree in range(_MOST_DEGREE + 1)]
    counts = [count for count in counts if count <= most]
    basis = np.linalg.qr(monomials(standard, len(counts) - 1).T)[0]
    along, units = basis.T @ means, noise.mean(axis=0) + 1e-6 * means.var(axis=0) + 1e-300

    def fit(count: int) -> tuple[Floats, Floats]:
        return basis[:, :count] @ along[:count], (basis[:, :count] ** 2).sum(axis=1)[:, None]

    def error(found: tuple[Floats, Floats]) -> float:
        left_out = (means - found[0]) / np.maximum(1 - found[1], 0.1)
        return float(np.sum(left_out**2 / units))

    return min(map(fit, counts), key=error)


def smoothed(inputs: Floats, means: Floats, noise: Floats) -> Floats:
    """`inputs` is (parameter, draw). `means`, and their variances `noise`, are (draw, row).

    Where the polynomial clearly misses, the averages are followed as far as their noise allows.
    """
    fitted, leverage = _polynomial(inputs, means, noise)
    excess = (means - fitted) ** 2 - noise * (1 - leverage)
    chance = np.sqrt(2 * (noise**2).mean(axis=0) / len(means))
    misfit = np.where(excess.mean(axis=0) > _CHANCE * chance, excess.mean(axis=0), 0)
    followed = fitted + (means - fitted) * np.sqrt(misfit / (misfit + noise + 1e-300))
    # No farther from its own average than noise can explain, where noise varies by far.
    reach = _CHANCE * np.sqrt(noise + noise.min(axis=0, where=noise > 0, initial=np.inf))
    return np.asarray(followed.clip(means - reach, means + reach))
