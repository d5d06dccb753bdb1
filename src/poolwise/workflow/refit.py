"""A fit's model, made again."""

from dataclasses import replace

import pandas as pd

from poolwise.formula import Built, build_model
from poolwise.model.assignment import assign_priors
from poolwise.model.model import Model
from poolwise.posterior.fit import Fit
from poolwise.posterior.settings import Settings
from poolwise.runtime.errors import InputError
from poolwise.workflow.fit import fit_quietly


def _build(given: Settings, rows: pd.DataFrame) -> Built:
    if given.formula is None:
        raise InputError("This needs a model made from a formula, not from a simulator.")
    return build_model(given.formula, rows, family=given.family, link=given.link, sigma=given.sigma)


def model_of(fit: Fit) -> Model:
    """The arrays that were fitted, which say what a centred prior applies to."""
    return _build(fit.settings, fit.data).model


def refit(settings: Settings, rows: pd.DataFrame, seed: int, threads: int | None) -> Fit:
    """Fit other rows, without warnings. Transforms and default priors are learnt from them."""
    built = _build(settings, rows)
    assigned = assign_priors(built.model, settings.priors)
    return fit_quietly(built, assigned, replace(settings, seed=seed), threads=threads)
