"""Sampling a model until it has converged."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import numpy as np

from poolwise.diagnostics.convergence import diagnose
from poolwise.mcmc.adaptation.modes import find_peaks
from poolwise.mcmc.adaptation.warmup import warm_up, warm_up_again
from poolwise.mcmc.kernels.state import EVALUATIONS, GRADIENTS, SWEEPS
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.origins import at_priors_origins
from poolwise.mcmc.planning.sizes import check_sizes
from poolwise.mcmc.running.chains import Chains, Schedule
from poolwise.mcmc.running.collection import Collection
from poolwise.mcmc.running.peaks import Peak, Rival, find_rivals
from poolwise.mcmc.running.verdict import LEAST_ESS, Assessment, check_groups, check_population
from poolwise.model import names
from poolwise.model.draws import Draws, Verdict
from poolwise.model.frames import Assigned
from poolwise.model.model import Model
from poolwise.model.rivals import Guess, rival_guesses
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import Workers

# Over all chains, when the user sets no number of draws.
MOST_DRAWS = 200_000
MOST_EVALUATIONS = 4_000_000  # of the posterior, which caps sweeps that need many of them
TRACE_BYTES = 2**30
_FIRST_DRAWS = 1.6 * LEAST_ESS
_DRAWS_BEFORE_GIVING_UP = 10_000
_WORTH_RETUNING = 12
_SUSPECTS = 2

# Further quantities that a fit prints, if it has any. They must converge too.
Derived = Callable[[Draws], Draws | None]


def sample(
    model: Model,
    priors: Mapping[str, Assigned],
    *,
    chains: int,
    draws: int | None,
    seed: int,
    threads: int | None = None,
    progress: Progress | None = None,
) -> tuple[Draws, Verdict]:
    """Draw from the posterior: `draws` in each chain, or if that is None, until convergence."""
    with Workers(threads) as workers:
        return Run(
            model,
            priors,
            rival_guesses(model, priors),
            chains,
            draws,
            seed,
            workers,
            progress or Progress(False),
        ).finish()


class Run:
    """Chains that have warmed up and made their first `draws`, which may be judged or given up."""

    @np.errstate(all="ignore")  # wild early states overflow; what matters reaches the verdict
    def __init__(
        self,
        model: Model,
        priors: Mapping[str, Assigned],
        guesses: Sequence[Guess],
        chains: int,
        draws: int | None,
        seed: int,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._layout = layout = Layout(at_priors_origins(model, priors), priors)
        check_sizes(layout)
        self._room = TRACE_BYTES // (8 * chains * max(layout.fixed + layout.hypers, 1))
        if draws is not None and draws > self._room:
            raise InputError(
                f"{chains} chains of {draws:,} draws would pass the limit of {TRACE_BYTES >> 30} "
                "GiB for this model's population-level parameters. Ask for at most "
                f"{self._room:,} draws."
            )
        self._given = draws
        self._first_length = draws or max(math.ceil(_FIRST_DRAWS / chains), 100)
        self._chains = Chains(layout, priors, chains, seed, workers, progress)
        self._peaks = find_peaks(self._chains, guesses)
        self._collect(warm_up(self._chains, self._peaks[0] if self._peaks else None))

    def _collect(self, schedule: Schedule) -> None:
        self._collection = Collection(self._chains, schedule)
        self.extend(self._first_length)

    @np.errstate(all="ignore")
    def extend(self, length: int) -> None:
        """Go on until each chain has so many draws."""
        self._collection.extend(length)
        self.draws = _as_draws(self._layout, self._collection)

    @np.errstate(all="ignore")
    def finish(self, derived: Derived = lambda draws: None) -> tuple[Draws, Verdict]:
        """Go on until the draws have converged or cannot, unless their number was given."""
        may_start_over = self._given is None
        while True:
            collection, rivals = self._collection, _rivals(self._layout, self._peaks, self.draws)
            assessment = _assess(self.draws, derived(self.draws), rivals, collection)
            if may_start_over and _was_mistuned(assessment, collection):
                for_groups = assessment.groups.shortfall > assessment.population.shortfall
                self._collect(warm_up_again(self._chains, collection.trace, for_groups=for_groups))
                may_start_over = False
                continue
            cap = min(_cap(self._chains) // len(self._chains), self._room)
            wanted = self._given or _next_length(assessment, cap)
            if wanted <= collection.draws:
                return self.draws, assessment.verdict(collection.warm_up, self._given is not None)
            self.extend(wanted)


def _was_mistuned(run: Assessment, collection: Collection) -> bool:
    """Whether the run still needs so much that a longer warm-up would cost little beside it."""
    needed = run.draws * run.shortfall
    return needed > _WORTH_RETUNING * max(collection.warm_up, 200) and not run.is_unstable


def _cap(chains: Chains) -> int:
    evaluations = chains.tally(EVALUATIONS) + chains.tally(GRADIENTS) + 1
    return min(MOST_DRAWS, MOST_EVALUATIONS * chains.tally(SWEEPS) // evaluations)


def _next_length(run: Assessment, cap: int) -> int:
    """The draws that each chain should have next; no more than now if the run should end."""
    if run.converged or run.is_unstable:
        return run.draws
    needed = run.draws * run.shortfall
    if needed > 2 * cap and run.draws * run.chains >= _DRAWS_BEFORE_GIVING_UP:
        return run.draws
    return min(math.ceil(np.clip(1.1 * needed, 1.25 * run.draws, 3 * run.draws)), cap)


def _as_draws(layout: Layout, collection: Collection) -> Draws:
    values, parameters = layout.report(collection.trace), layout.model.parameters
    found = diagnose(values)
    held = [place for name, place in parameters.places.items() if name in layout.constants]
    for figures in vars(found).values():
        figures[held] = np.nan
    terms, count = collection.by_term(), sum(not own.is_standard for own in layout.model.latents)
    return Draws(parameters, values, terms[:count], collection.stride, found, terms[count:])


def _rivals(layout: Layout, peaks: list[Peak], draws: Draws) -> list[Rival]:
    states = (np.append(peak.coefficients[: layout.fixed], peak.hypers) for peak in peaks)
    found = np.array(list(map(layout.report, states)))
    for own in layout.horseshoes if peaks else ():  # climbs do not shrink, so only gaps tell
        at = [draws.parameters.places[name] for name in (*own.names, *own.scale_names)]
        found[:, at] += np.median(draws.values[..., at], axis=(0, 1)) - found[0, at]
    return find_rivals(found, draws.names, draws.values)


def _assess(
    draws: Draws, derived: Draws | None, rivals: list[Rival], collection: Collection
) -> Assessment:
    assert draws.convergence is not None
    population = check_population(draws.names, draws.convergence).without(
        collection.layout.constants
    )
    if derived is not None:
        # A Student-t may have no variance.
        exists = np.asarray(np.isfinite(derived.values).all(axis=(0, 1)))
        found = diagnose(derived.values[..., exists])
        population += check_population(list(compress(derived.names, exists)), found)
    suspects = collection.suspects(_SUSPECTS)
    kept = collection.effects[..., suspects]
    labels = [_effect_name(collection.layout, int(index)) for index in suspects]
    return Assessment(
        population=population,
        groups=check_groups(labels, diagnose(kept), kept.shape[0] * kept.shape[1]),
        chains=len(draws.values),
        draws=collection.draws,
        failures=collection.failures,
        rivals=rivals,
        effects="group effects" if draws.groups else "imputed values",
    )


def _effect_name(layout: Layout, index: int) -> str:
    own = next(x for x in layout.components if layout.fixed + index in x.coefficients)
    (effect, level), latent = divmod(layout.fixed + index - own.first, own.levels), own.latent
    label = latent.levels[level] if level < len(latent.levels) else "a hidden node"
    return names.deviation(latent.effects[own.effects][effect], latent.factor, label)
