"""An exact posterior, under default priors that have given way to the data where they must."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from poolwise.mcmc.sampler import Derived, Run
from poolwise.model.draws import Draws, Verdict
from poolwise.model.frames import Assigned, prior_quantities
from poolwise.model.model import Model
from poolwise.model.rivals import rival_guesses
from poolwise.posterior.settings import Settings
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import Workers
from poolwise.workflow.mirrors import with_mirrors
from poolwise.workflow.priors.influence import decided_by_priors
from poolwise.workflow.priors.widening import may_be_too_narrow, widened, widened_for_guesses

_TRIAL_LENGTHS = 100, 400, 1600


def sample_exactly(
    model: Model,
    priors: Mapping[str, Assigned],
    settings: Settings,
    derived: Derived,
    threads: int | None,
    progress: Progress,
) -> tuple[Draws, Verdict, Mapping[str, Assigned]]:
    """The draws, the verdict on them, and the priors that they were drawn under."""
    guesses = rival_guesses(model, priors)

    def start(under: Mapping[str, Assigned]) -> Run:
        return Run(
            model, under, guesses, settings.chains, settings.draws, settings.seed, workers, progress
        )

    def trial(under: Mapping[str, Assigned]) -> Iterator[Draws]:
        """Always the same run, so that no setting of the user's changes a prior."""
        run = Run(model, under, guesses, 4, _TRIAL_LENGTHS[0], 0, workers, progress)
        yield run.draws
        for length in _TRIAL_LENGTHS[1:]:
            run.extend(length)
            yield run.draws

    with Workers(threads) as workers:
        priors = widened_for_guesses(model, priors, guesses)
        run = start(priors)
        first, quantities = run.draws, prior_quantities(model, priors, run.draws)
        if may_be_too_narrow(model, priors, quantities):
            wider = widened(model, priors, trial)
            priors, run = wider, run if wider == priors else start(wider)
        draws, verdict = run.finish(derived)
    if draws is not first:
        quantities = prior_quantities(model, priors, draws)
    facts = {**verdict.facts, "decided_by_priors": decided_by_priors(priors, quantities, draws)}
    return draws, with_mirrors(replace(verdict, facts=facts), model, priors, draws), priors
