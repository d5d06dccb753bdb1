"""What the verdicts of both engines share: the standard, and how errors are measured."""

from collections.abc import Iterator, Mapping

import numpy as np

from poolwise.runtime.arrays import Floats

# Standard errors of a posterior mean or sd, in posterior sds:
STANDARD = 0.045  # what a run with no budget goes on to
MOST_ERROR = 0.11  # more, and a miss of a quarter of an sd is no longer rare

MOST_OVERSHOOT = 0.25  # more, and the data count as outside what the simulator can produce


def influences(draws: Floats, points: Floats | None = None) -> Floats:
    """(2, parameter, point): what weight on a point adds to the draws' mean, and to their sd.

    Noise in a far tail shows only in the second. The points are the draws unless they are given.
    """
    mean, sd = draws.mean(axis=1, keepdims=True), draws.std(axis=1, keepdims=True)
    standard = ((draws if points is None else points) - mean) / (sd + 1e-300)
    return np.where(sd > 1e-12 * np.abs(mean), [standard, (standard**2 - 1) / 2], 0)


def noise_problems(errors: Mapping[str, float]) -> Iterator[str]:
    """An objection, if some parameter's simulation error is too large."""
    worst = max(errors, key=errors.__getitem__)
    if not errors[worst] <= MOST_ERROR:
        factor = max(2, int(np.nan_to_num(errors[worst] / STANDARD, nan=3) ** 2))
        yield (
            f"The budget was too small: simulation noise may have moved {worst!r} by "
            f"{errors[worst]:.2f} posterior sd. Try {factor} times as many simulations."
        )


def overshoot(simulated: Floats, observed: Floats) -> float:
    """How far the observed values lie past all simulated ones, in units of their range."""
    gaps = np.ascontiguousarray((simulated[:5000] - observed).T)
    low, high = gaps.min(axis=1), gaps.max(axis=1)
    beyond = np.maximum(np.maximum(low, -high), 0)
    return float(np.max(beyond / (high - low + 1e-9 * np.abs(observed) + 1e-200), initial=0))
