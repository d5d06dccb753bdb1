"""Draws of a simulator's parameters from their priors, for a prior predictive check."""

from dataclasses import replace

import numpy as np

from poolwise.abc.declarations import Population
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.predictors.grouped import GroupedPredictor
from poolwise.abc.predictors.plain import PlainPredictor
from poolwise.abc.priors import restored
from poolwise.model.covariance import named_spreads
from poolwise.model.draws import Draws
from poolwise.model.priors import LKJ
from poolwise.posterior.fit import Fit
from poolwise.posterior.population import fresh_effects
from poolwise.runtime.arrays import Floats


def simulator_prior_draws(fit: Fit, count: int, rng: np.random.Generator) -> Draws:
    """One chain of `count` draws, named as the fit's are, with fresh effects for every group."""
    predictor, order = fit.model, fit.posterior.names
    assert isinstance(predictor, GroupedPredictor | PlainPredictor)
    parameters = {
        name: restored(own.prior, predictor.cut_offs.get(name))
        for name, own in fit.priors.items()
        if not isinstance(own.prior, LKJ)
    }
    if isinstance(predictor, PlainPredictor):
        entries = parameters | {
            name: Population(**own) for name, own in predictor.populations.items()
        }
        space = JointPrior({name: entries[name] for name in predictor.sizes})
        return Draws(fit.posterior.parameters, space.rounded(space.draw(rng, count)).T[None])
    term = fit.posterior.groups[0]
    found: dict[str, Floats] = {name: own.draw(rng, count) for name, own in parameters.items()}
    for prior in {own.prior for own in fit.priors.values() if isinstance(own.prior, LKJ)}:
        roots = prior.draw_factors(rng, count, len(term.effects))
        found = named_spreads(roots @ roots.swapaxes(1, 2), term.effects, term.factor) | found
    population = Draws(
        fit.posterior.parameters, np.column_stack([found[name] for name in order])[None]
    )
    effects = fresh_effects(term.factor, term.levels, term.effects, population, rng)
    return replace(population, groups=(effects,))
