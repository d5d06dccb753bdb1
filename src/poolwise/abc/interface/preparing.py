"""Before a run: that it can be repeated, and whose its checkpoint is. After it: the `Fit`."""

import functools
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.abc import probing
from poolwise.abc.calling import simulate_group
from poolwise.abc.groups.custom import CustomModel
from poolwise.abc.options import RunOptions
from poolwise.abc.plain.joint_prior import by_name
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.problem import Problem
from poolwise.abc.priors import TruncatedPrior
from poolwise.abc.store import digest
from poolwise.model.draws import Draws, Verdict
from poolwise.model.frames import Assigned
from poolwise.posterior.fit import Fit
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.settings import Settings
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import FitWarning
from poolwise.runtime.executors import check_portable

_TRIED_GROUPS = 3
_LEAST_SORTED = 4  # steps
_ORDER_TRIALS = 400


def _bind(
    options: RunOptions, model: Iterable[Any], outputs: list[Floats | None], depth: int
) -> None:
    if any(own is None for own in outputs):
        warnings.warn(
            "The simulator gave two results for the same rng. Take all randomness from rng, or the "
            "seed will not repeat the fit, and a checkpoint cannot tell if the simulator changes.",
            FitWarning,
            stacklevel=depth + 3,
        )
    options.model = digest([*model, *map(probing.fingerprint, outputs)])


def prepare_plain(problem: Problem, options: RunOptions) -> None:
    """For a simulator of the whole data set."""
    space, executor = problem.space, options.executor
    check_portable(executor, simulator=problem.simulate, summaries=problem.summaries)
    count = min(probing.TRIAL_SIZE, problem.batch or probing.TRIAL_SIZE)
    named = by_name(space.sizes, space.rounded(space.draw(np.random.default_rng(0), count)))
    outputs = probing.repeatable(problem.portable.simulated, named, executor)
    # Made-up summaries, so that the distance is known even if the simulator is not.
    made_up = problem.target * np.random.default_rng(0).uniform(1, 2, (count, problem.target.size))
    distances = Metric(np.ones(problem.target.size)).measure(problem, made_up + 1)[1]
    _bind(options, [repr(space), problem.target], [outputs, distances], 2)


def unsorted(problem: Problem, options: RunOptions) -> Problem:
    """Shuffle data that were sorted, if their order means nothing to the simulator.

    No simulation comes out sorted, so summaries that were learned on them would be misled.
    """
    steps, rng = np.diff(problem.target), np.random.default_rng(0)
    ordered = steps.size >= _LEAST_SORTED and (steps.min() >= 0) != (steps.max() <= 0)
    if not ordered or problem.summaries or problem.distance:
        return problem
    space = problem.space
    named = by_name(space.sizes, space.rounded(space.draw(rng, _ORDER_TRIALS)))
    if not probing.exchangeable(probing.tried(problem.simulated, named, options.executor)):
        return problem
    observed = problem.observed.copy()
    observed[~np.isnan(observed)] = rng.permutation(problem.target)
    return replace(problem, observed=observed)


def _usual(parameter: TruncatedPrior) -> float:
    """On its unbounded coordinate; off centre, as a zero could hide what others do."""
    centre, spread = parameter.typical()
    return float(np.clip(centre + 0.5 * min(spread, 1), *parameter.limits))


def prepare_groups(model: CustomModel, options: RunOptions) -> None:
    """For a simulator of one group."""
    executor, usual = options.executor, {}
    check_portable(executor, simulator=model.simulate)
    for effect in model.effects:
        mean = _usual(effect.coefficients[effect.reported])
        usual[effect.name] = float(effect.scale.value(np.array(mean)))
    for name, own in model.shared.items():
        usual[name] = float(own.bounds.value(np.array(_usual(own))))
    count = len(model.labels)
    fullest = int(np.argmax([own.size for own in model.observed]))
    trials = {
        at: functools.partial(
            simulate_group, model.simulate, rows=model.rows[at], label=model.labels[at]
        )
        for at in [*range(0, count, -(-count // _TRIED_GROUPS)), fullest]
    }
    named = {name: np.full(probing.TRIAL_SIZE, value) for name, value in usual.items()}
    outputs = [probing.repeatable(trial, named, executor) for trial in trials.values()]
    for name, own in model.shared.items():
        probing.check_sign(trials[fullest], usual, name, own, executor)
    columns = [column for rows in model.rows for column in rows.values()]
    designs = [effect.columns for effect in model.effects]
    _bind(options, [repr(model.priors), *model.observed, *columns, *designs], outputs, 1)


def as_fit(
    found: tuple[Draws, Verdict],
    predictor: FittedModel,
    priors: Mapping[str, TruncatedPrior],
    options: RunOptions,
    *,
    stacklevel: int,
) -> Fit:
    """It warns, at the user's own line, if the draws cannot be trusted."""
    draws, verdict = found
    if not verdict.converged:
        message = " ".join(verdict.sentences)
        warnings.warn(message, FitWarning, stacklevel=stacklevel + 1)
    settings = Settings(
        seed=options.seed,
        chains=1,
        draws=options.draws,
        method="abc",
        simulations=options.simulations,
    )
    assigned = {name: Assigned(own.prior, default=False) for name, own in priors.items()}
    return Fit(draws=draws, verdict=verdict, model=predictor, priors=assigned, settings=settings)
