"""A few trial simulations before a run: to know the simulator again, and to catch mistakes."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Executor

import numpy as np
from scipy.stats import rankdata

from poolwise.abc.calling import Named, SimulatorError, succeeded
from poolwise.abc.priors import TruncatedPrior
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.executors import map_seeded

Probe = Callable[..., Floats]  # trial(parameters, rng=rng) gives (simulation, output)

TRIAL_SIZE = 16
_MIRROR_SIZES = (32, 256)  # the first settles most parameters
_ALIKE, _UNLIKE = 4.5, 8.0  # standard errors
_MOST_PAIRED = 60  # outputs whose products are compared


def _attempt(trial: Probe, parameters: Named, rng: np.random.Generator) -> Floats:
    return trial(parameters, rng=rng)


def tried(trial: Probe, parameters: Named, executor: Executor | None) -> Floats:
    """The outputs, from the same random numbers every time."""
    task = functools.partial(_attempt, trial)
    (outputs,) = map_seeded(task, [parameters], seed=0, executor=executor)
    return np.array(outputs)


def repeatable(trial: Probe, parameters: Named, executor: Executor | None) -> Floats | None:
    """The outputs, or None if the simulator has randomness of its own."""
    first, second = (tried(trial, parameters, executor) for _ in range(2))
    return first if np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True) else None


def fingerprint(outputs: Floats | None) -> str:
    """Outputs as text, to fewer digits than machines differ in."""
    values = np.zeros(0) if outputs is None else outputs.ravel()
    return " ".join(f"{value:.6g}" for value in values[:: 1 + len(values) // 2000])


def _difference(one: Floats, other: Floats) -> float:
    """In standard errors, between the ranks of paired outputs: in place, shape or dependence."""
    both = np.nan_to_num(np.vstack([one, other]), nan=np.finfo(np.float64).max)
    scores = (2 * rankdata(both, axis=0) - 1) / len(both) - 1
    first, second = np.triu_indices(min(scores.shape[1], _MOST_PAIRED), 1)
    features = np.hstack([scores, scores**2, scores**3, scores[:, first] * scores[:, second]])
    changes = features[: len(one)] - features[len(one) :]
    return float(np.max(np.abs(changes.sum(axis=0)) / (np.linalg.norm(changes, axis=0) + 1e-9)))


def _order_traits(ranks: Floats) -> Floats:
    """Each place's rank, and each data set's trend and dependence between neighbours."""
    places = np.linspace(-1, 1, ranks.shape[1])
    lagged = [np.vecdot(ranks[:, lag:], ranks[:, :-lag]) for lag in (1, 2, 3)]
    return np.column_stack([ranks @ places, ranks**2 @ places, *lagged, ranks])


def exchangeable(outputs: Floats) -> bool:
    """Whether simulations (simulation, output) cannot be told from shuffles of themselves."""
    ranks = rankdata(outputs[succeeded(outputs)], axis=1) / (outputs.shape[1] + 1) - 0.5
    if len(ranks) < len(outputs) / 2:
        return False
    shuffled = np.random.default_rng(0).permuted(ranks, axis=1)
    return _difference(_order_traits(ranks), _order_traits(shuffled)) < _ALIKE


def check_sign(
    trial: Probe,
    usual: Mapping[str, float],
    name: str,
    own: TruncatedPrior,
    executor: Executor | None,
) -> None:
    """Refuse a parameter that may take either sign, if only its size shapes the outputs."""
    if not own.support.low < 0 < own.support.high:
        return
    draws = own.draw(np.random.default_rng(0), 400)
    if not 0.01 < np.mean(draws < 0) < 0.99:
        return
    size = min(np.median(draws[draws > 0]), -np.median(draws[draws < 0]))

    def at(value: float, count: int) -> Floats:
        values = {key: np.full(count, x) for key, x in {**usual, name: value}.items()}
        return tried(trial, values, executor)

    try:
        for count in _MIRROR_SIZES:
            if _difference(positive := at(size, count), at(-size, count)) > _ALIKE:
                return
        if _difference(positive, at(size / 100, count)) < _UNLIKE:
            return
    except SimulatorError:
        return  # the sign matters, or else the run will show what is wrong
    raise InputError(
        f"The simulator makes the same kind of data with {name} = {size:.3g} as with {-size:.3g}, "
        f"so its sign cannot be learned. Keep it positive: abc.Bounded('{own.prior}', low=0)."
    )
