"""A fit's model, made again."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from poolwise.formula import Built, Encoding, build_model
from poolwise.mcmc.sampler import sample
from poolwise.model.assignment import assign_priors
from poolwise.model.model import Model
from poolwise.posterior.fit import Fit
from poolwise.posterior.settings import Settings
from poolwise.runtime.errors import InputError
from poolwise.workflow.fit import fit_quietly


def _build(given: Settings, rows: pd.DataFrame, like: Sequence[Encoding], relearn: bool) -> Built:
    if given.formula is None:
        raise InputError("This needs a model made from a formula, not from a simulator.")
    return build_model(
        given.formula,
        rows,
        family=given.family,
        link=given.link,
        sigma=given.sigma,
        like=like,
        relearn=relearn,
    )


def encodings_of(fit: Fit) -> list[Encoding]:
    """Each response's."""
    return [own.encoding for own in fit.regressions.values()]


def built_of(fit: Fit) -> Built:
    """The fitted model, with all that it learnt from the rows."""
    return _build(fit.settings, fit.data, encodings_of(fit), relearn=False)


def model_of(fit: Fit) -> Model:
    """The arrays that were fitted, which say what a centred prior applies to."""
    return built_of(fit).model


def refit(
    settings: Settings,
    like: Sequence[Encoding],
    rows: pd.DataFrame,
    seed: int,
    threads: int | None,
) -> Fit:
    """Fit other rows, without warnings. Transforms and default priors are learnt from them."""
    built = _build(settings, rows, like, relearn=True)
    assigned = assign_priors(built.model, settings.priors)
    return fit_quietly(built, assigned, replace(settings, seed=seed), threads=threads)


def reweighted(fit: Fit, model: Model, seed: int, threads: int | None) -> Fit:
    """Fit the same columns and priors, until convergence, to rows with other weights or counts."""
    chains = fit.settings.chains
    draws, verdict = sample(
        model, fit.priors, chains=chains, draws=None, seed=seed, threads=threads
    )
    settings = replace(fit.settings, seed=seed, draws=None)
    return Fit(draws=draws, verdict=verdict, model=fit.model, priors=fit.priors, settings=settings)
