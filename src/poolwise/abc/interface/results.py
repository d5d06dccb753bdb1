"""Wrapping what an ABC engine found as a `Fit`."""

import warnings
from collections.abc import Mapping

from poolwise.abc.options import RunOptions
from poolwise.abc.priors import TruncatedPrior
from poolwise.model.draws import Draws, Verdict
from poolwise.model.frames import Assigned
from poolwise.posterior.fit import Fit
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.settings import Settings
from poolwise.runtime.errors import FitWarning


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
