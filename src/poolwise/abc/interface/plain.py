"""ABC with one simulator for the whole data set."""

import numbers
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolwise.abc.calling import Simulate, real_array
from poolwise.abc.interface.preparing import as_fit, prepare_plain, unsorted
from poolwise.abc.options import RunOptions
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.problem import DataRunner, Distance, Problem
from poolwise.abc.plain.rejection import reject
from poolwise.abc.plain.reporting import Conclusion
from poolwise.abc.plain.smc import SmcSampler
from poolwise.abc.predictors.plain import PlainPredictor
from poolwise.abc.priors import TruncatedPrior, cut_offs
from poolwise.abc.store import checkpoint_path, seed_for
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, check_callable, fraction, whole_number
from poolwise.runtime.files import FilePath
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import choose_seed
from poolwise.runtime.threads import one_blas_thread

_KEPT = 1000
_SIMULATIONS = 1_000_000


def rejection(
    simulator: Simulate,
    observed: ArrayLike,
    *,
    parameters: Mapping[str, Any],
    summaries: Callable[[Floats], Any] | None = None,
    distance: Distance | None = None,
    threshold: ArrayLike | None = None,
    keep: float | None = None,
    simulations: int = _SIMULATIONS,
    adjust: bool = True,
    seed: int | None = None,
    executor: Executor | None = None,
    batch: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Draw from the priors, simulate, and accept what lands near the observed data.

    Args:
        simulator: `simulator(parameters, rng)`. Each parameter is an array with an entry for each
            simulation, and the result has a data set like `observed` for each.
        observed: An array of any shape. NaN marks a value that was not observed.
        parameters: By name: a prior, a `Bounded` prior or a `Population`.
        summaries: From data sets (simulation, ...) to (simulation, summary). If there are none,
            they are learned, unless a threshold or a distance needs the data's own units.
        distance: `distance(summaries, observed_summaries)`, one for each simulation. By default
            it is Euclidean, on summaries scaled to equal spread unless there is a threshold.
        threshold: The largest distance to accept, or a list with the largest gap in each summary.
        keep: In place of a threshold, the fraction to accept. With neither, the nearest 1,000.
        simulations: How many data sets to simulate.
        adjust: Whether to correct for the gaps by regression, where that helps.
        seed: None means a fresh one, which `Fit.seed` records.
        executor: Where to simulate. It never changes the draws.
        batch: Simulations in each call. Lower it to spread a slow simulator over more workers.
        progress: Whether slow work shows a bar.
    """
    problem = _problem(simulator, observed, parameters, summaries, distance, batch)
    budget = whole_number("simulations", simulations, 1)
    options = RunOptions(budget, choose_seed(seed), executor=executor, progress=progress)
    if threshold is not None and keep is not None:
        raise InputError("Give a threshold or a fraction to keep, not both.")
    limits = None if threshold is None else _thresholds(problem, threshold)
    count = min(_KEPT, budget // 10)
    if keep is not None:
        count = round(fraction("keep", keep) * budget)
    if limits is None:
        _check_count(problem, count, "Keep more, or simulate more.")
    return _solve(problem, options, adjust, lambda run: reject(run, limits, count, adjust), limits)


def smc(
    simulator: Simulate,
    observed: ArrayLike,
    *,
    parameters: Mapping[str, Any],
    summaries: Callable[[Floats], Any] | None = None,
    distance: Distance | None = None,
    particles: int = _KEPT,
    threshold: float | None = None,
    simulations: int | None = None,
    draws: int | None = None,
    adjust: bool = True,
    seed: int | None = None,
    executor: Executor | None = None,
    batch: int | None = None,
    checkpoint: FilePath | None = None,
    progress: bool | None = None,
) -> Fit:
    """Close in on the posterior over rounds, and learn the likelihood near the data.

    With a `distance`, a `threshold` or `adjust=False`, the draws are the nearest particles.

    Args:
        particles: The effective size to reach.
        threshold: Stop as soon as this distance, in the summaries' own units, is reached.
        simulations: None means until the verdict's standard is met, and at most 800,000.
        draws: How many distinct draws to give. None means about four for each particle.
        checkpoint: A file that is written after each round, and resumed from.

    The other arguments are those of `rejection`.
    """
    problem = _problem(simulator, observed, parameters, summaries, distance, batch)
    seed, path = seed_for(checkpoint, seed), checkpoint_path(checkpoint)
    options = RunOptions(simulations, seed, draws, executor, path, progress)
    wanted = whole_number("particles", particles, 1, 1_000_000)
    _check_count(problem, wanted, "Ask for more particles.")
    if threshold is not None and not isinstance(threshold, numbers.Real):
        raise InputError(f"smc takes one number as its threshold, not {threshold!r}.")
    least = None if threshold is None else float(_thresholds(problem, threshold))
    return _solve(
        problem, options, adjust, lambda run: SmcSampler(run, wanted, least, adjust).run(), least
    )


def _problem(
    simulator: Simulate, observed: Any, parameters: Any, summaries: Any, distance: Any, batch: Any
) -> Problem:
    check_callable("simulator", simulator)
    for name, function in ("summaries", summaries), ("distance", distance):
        if function is not None:
            check_callable(name, function)
    data = np.array(real_array(observed, "observed"))
    if np.isnan(data).all():
        raise InputError("observed has no values. At least one must be finite.")
    size = None if batch is None else whole_number("batch", batch, 1)
    problem = Problem(JointPrior.of(parameters), simulator, data, summaries, distance, size)
    _ = problem.target  # refuses bad data before anything is simulated
    return problem


def _thresholds(problem: Problem, threshold: Any) -> Floats:
    limits = real_array(threshold, "threshold")
    if not np.all(limits >= 0):
        raise InputError(f"A threshold must be a number that is not negative, not {threshold!r}.")
    if limits.ndim == 0:
        return limits
    if limits.shape != problem.target.shape:
        raise InputError(
            f"There are {limits.size:,} thresholds for {problem.target.size:,} summaries. Give "
            "one in all, or one for each."
        )
    if problem.distance is not None:
        raise InputError("A threshold for each summary needs no distance. Give one or the other.")
    return np.asarray(np.maximum(limits, 1e-100))


def _check_count(problem: Problem, count: int, advice: str) -> None:
    if count <= len(problem.space.names):
        raise InputError(
            f"{count:,} particles cannot describe {len(problem.space.names):,} parameters. {advice}"
        )


def _solve(
    problem: Problem,
    options: RunOptions,
    adjust: bool,
    sampler: Callable[[DataRunner], Conclusion],
    threshold: object,
) -> Fit:
    if not isinstance(adjust, bool | np.bool_):
        raise InputError(f"adjust must be True or False, not {adjust!r}.")
    with Progress(options.progress) as progress, one_blas_thread(), np.errstate(all="ignore"):
        prepare_plain(problem, options)
        solved = unsorted(problem, options) if threshold is None else problem
        draws, verdict, _ = sampler(DataRunner(solved, options, progress))
    entries, values = problem.space.entries, problem.observed.ravel()
    priors = {name: own for name, own in entries.items() if isinstance(own, TruncatedPrior)}
    predictor = PlainPredictor(
        simulator=problem.simulate,
        data=pd.DataFrame({PlainPredictor.response: values}),
        positions=np.arange(values.size),
        sizes=problem.space.sizes,
        shape=problem.observed.shape,
        populations={name: vars(own) for name, own in entries.items() if name not in priors},
        cut_offs=cut_offs(priors),
    )
    return as_fit((draws, verdict), predictor, priors, options, stacklevel=3)
