"""An exact posterior, under default priors that have given way to the data where they must."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from poolwise.mcmc.sampler import Derived, sample
from poolwise.model.assignment import Assigned
from poolwise.model.draws import Draws, Verdict
from poolwise.model.model import Model
from poolwise.posterior.settings import Settings
from poolwise.runtime.progress import Progress
from poolwise.workflow.priors.influence import decided_by_priors
from poolwise.workflow.priors.quantities import prior_quantities
from poolwise.workflow.priors.widening import may_be_too_narrow, widened, widened_for_starts

# Trial runs are always the same, so that no setting of the user's changes a prior.
_TRIAL = {"chains": 4, "draws": 100, "seed": 0}


def sample_exactly(
    model: Model,
    priors: Mapping[str, Assigned],
    settings: Settings,
    derived: Derived,
    threads: int | None,
    progress: Progress,
) -> tuple[Draws, Verdict, Mapping[str, Assigned]]:
    """The draws, the verdict on them, and the priors that they were drawn under."""
    run = functools.partial(sample, model, threads=threads, progress=progress)
    in_full = functools.partial(
        run, chains=settings.chains, draws=settings.draws, seed=settings.seed, derived=derived
    )
    priors = widened_for_starts(model, priors)
    draws, verdict = in_full(priors)
    quantities = prior_quantities(model, priors, draws)
    if may_be_too_narrow(model, priors, quantities):
        wider = widened(model, priors, lambda tried: run(tried, **_TRIAL)[0])
        if wider != priors:
            priors, (draws, verdict) = wider, in_full(wider)
            quantities = prior_quantities(model, priors, draws)
    facts = {**verdict.facts, "decided_by_priors": decided_by_priors(priors, quantities, draws)}
    return draws, replace(verdict, facts=facts), priors
