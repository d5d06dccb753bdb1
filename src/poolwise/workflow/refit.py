"""A fit's model, made again."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import pandas as pd

from poolwise.formula import Built, Encoding
from poolwise.formula.evaluation.bases.process import PROCESS
from poolwise.mcmc.sampler import sample
from poolwise.model.assignment import assign_priors
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.posterior.fit import Fit
from poolwise.posterior.multivariate import fitted_model
from poolwise.posterior.settings import Settings
from poolwise.runtime.seeds import stream
from poolwise.workflow.basis_size import sized_for_data, sized_for_prior
from poolwise.workflow.fit import fit_quietly
from poolwise.workflow.priors.draws import prior_draws
from poolwise.workflow.rebuilding import rebuilt


def encodings_of(fit: Fit) -> list[Encoding]:
    """Each response's."""
    return [own.encoding for own in fit.regressions.values()]


def built_of(fit: Fit) -> Built:
    """The fitted model, with all that it learnt from the rows."""
    return rebuilt(fit.settings, fit.own_rows(), encodings_of(fit))


def model_of(fit: Fit) -> Model:
    """The arrays that were fitted, which say what a centred prior applies to."""
    return built_of(fit).model


def suited_to_priors(fit: Fit) -> Fit:
    """A view for prior draws alone, whose Gaussian processes can follow any likely length-scale."""
    if not fit.posterior.parameters.named(Role.LENGTH_SCALE):
        return fit
    built, view = built_of(fit), copy(fit)
    draws = prior_draws(built.model, fit.priors, 200, stream(0))
    rebuild = partial(rebuilt, fit.settings, built.frame)
    view.model = fitted_model(sized_for_prior(built, draws, rebuild))
    return view


def refit(
    settings: Settings,
    like: Sequence[Encoding],
    rows: pd.DataFrame,
    seed: int,
    threads: int | None,
) -> Fit:
    """Fit other rows, without warnings. Transforms and default priors are learnt from them."""
    built = sized_for_data(rebuilt(settings, rows, like, relearn=True), settings, threads)
    assigned = assign_priors(built.model, settings.priors)
    return fit_quietly(built, assigned, replace(settings, seed=seed), threads=threads)


def on_basis_of(fit: Fit, other: Fit) -> Fit:
    """The fit, made again if its Gaussian processes have other series than another's."""
    own, wanted = ([x.learnt.get(PROCESS.topic, {}) for x in encodings_of(y)] for y in (fit, other))
    if own == wanted or fit.imputations or list(map(list, own)) != list(map(list, wanted)):
        return fit
    pairs = zip(encodings_of(fit), wanted, strict=True)
    like = [replace(x, learnt=x.learnt | {PROCESS.topic: series}) for x, series in pairs]
    built = rebuilt(fit.settings, fit.own_rows(), like)
    return fit_quietly(built, assign_priors(built.model, fit.settings.priors), fit.settings)


def reweighted(fit: Fit, model: Model, seed: int, threads: int | None) -> Fit:
    """Fit the same columns and priors, until convergence, to rows with other weights or counts."""
    chains = fit.settings.chains
    draws, verdict = sample(
        model, fit.priors, chains=chains, draws=None, seed=seed, threads=threads
    )
    settings = replace(fit.settings, seed=seed, draws=None)
    return Fit(draws=draws, verdict=verdict, model=fit.model, priors=fit.priors, settings=settings)
