"""The mixture of models that predicts left-out data best (Yao and others 2018)."""

from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats


def stacking_weights(scores: Floats, counts: Floats) -> Floats:
    """From (model, observation) log densities, of observations that each count so much."""
    from scipy.optimize import minimize

    densities, shares = np.exp(scores - scores.max(axis=0)), counts / counts.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        """With their sum as a penalty, the best weights sum to 1 unforced."""
        mixed = weights @ densities + 1e-300
        return weights.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    even, bounds = np.full(len(scores), 1 / len(scores)), [(1e-12, None)] * len(scores)
    options: Any = {"ftol": 0, "gtol": 1e-10}
    found = minimize(loss, even, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.asarray(found / found.sum())
