"""Simulation-based calibration (Talts and others 2018).

Parameters drawn from the prior, and data drawn from them, make the truth one more draw from the
posterior. Its rank among the sampler's draws is then uniform, and its normal score standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from poolwise.formula import build_model
from poolwise.mcmc.sampler import sample
from poolwise.model.assignment import assign_priors
from poolwise.model.family import at_rows
from poolwise.model.horseshoe import with_horseshoes
from poolwise.model.parameters import Role
from poolwise.model.priors import Horseshoe
from poolwise.model.response import scalar_values
from poolwise.workflow.priors.draws import prior_draws
from support.likelihoods import pointwise
from support.series import correlation

LIMIT = 4.0  # standard errors
_DRAWS, _THINNING = 60, 4


@dataclass(frozen=True)
class Scenario:
    """The data's own response only has to be valid, and sets the scale of any default priors."""

    formula: str
    data: pd.DataFrame
    priors: dict
    options: dict = field(default_factory=dict)  # family, link, sigma, tables
    observe: Callable = lambda rows, y: rows._replace(y=y)

    def model(self):
        return build_model(self.formula, self.data, **self.options).model


def _draw_scalars(model, priors, rng):
    truth = {}
    shrunk = [name for name, own in priors.items() if isinstance(own.prior, Horseshoe)]
    for name, assigned in priors.items():
        if name not in shrunk and (row := model.parameters[name]).role not in (
            Role.CORRELATION,
            Role.RESIDUAL_CORRELATION,
        ):
            value = assigned.prior.draw(rng, 1, row.low)[0]
            truth[name] = np.sqrt(value) if assigned.on_variance else value
    for name in shrunk:
        owner = model.parameters[name].owner
        overall, slab = (truth[x] for x in model.parameters.named(Role.SHRINKAGE, owner=owner))
        scale = overall * rng.standard_cauchy()
        truth[name] = rng.normal() * slab * scale / np.hypot(slab, scale)
    cuts = model.parameters.named(Role.THRESHOLD)
    truth.update(zip(cuts, sorted(truth[name] for name in cuts), strict=True))
    for predictor in model.predictors:
        for smooth in predictor.smooths:
            sds = smooth.sds({name: np.array([value]) for name, value in truth.items()})
            for column, (sd,) in zip(smooth.columns, sds, strict=True):
                truth[predictor.fixed.names[column]] = rng.normal(0, sd)
    return truth


def _draw_effects(term, priors, truth, rng):
    size = len(term.sd_names)
    root = np.eye(size)
    if term.cor_names:
        root = priors[term.cor_names[0]].prior.draw_factors(rng, 1, size)[0]
        truth.update(zip(term.cor_names, (root @ root.T)[np.triu_indices(size, 1)], strict=True))
    sds = np.array([truth[name] for name in term.sd_names])
    return sds[:, None] * (root @ rng.normal(size=(size, len(term.levels))))


def _arguments(model, values, effects):
    """Each response's eta and parameters. `values` and `effects` have a leading axis of draws."""
    count, etas = len(next(iter(values.values()))), []
    centred = [np.linalg.solve(x.basis, own) for x, own in zip(model.latents, effects, strict=True)]
    for predictor in model.predictors:
        fixed = predictor.fixed
        beta = np.array([values.get(name, np.zeros(count)) for name in fixed.names])
        eta = predictor.offset + np.linalg.solve(fixed.basis, beta).T @ fixed.columns
        for own in predictor.loadings:
            eta += centred[own.latent][:, own.effect, own.codes] * own.values
        etas.append(eta)

    def columns(names):
        return np.array([values[name] for name in names]).T.reshape(count, -1)

    for response in model.responses:
        own = at_rows(scalar_values(response.arguments, columns), response.rows.stratum)
        for one in response.family.parameters:
            if (place := response.arguments[one.name].predictor) is not None:
                own[one.name] = one.link.inverse(etas[place])
        yield response, etas[response.predictor], own


def _quantities(model, values, effects):
    """What is ranked. The log-likelihood catches a sampler that ignores the data."""
    found = dict(values)
    for term, drawn in zip(model.latents, effects, strict=True):
        found[f"first effect of {term.sd_names[-1]}"] = drawn[:, -1, 0]
    found["log-likelihood"] = sum(  # as if residuals were independent, which any function may be
        pointwise(response.family, eta, own, response.rows) @ response.rows.weights
        for response, eta, own in _arguments(model, values, effects)
    )
    return found


def _truth(model, priors, rng):
    """Given priors are drawn here, independently of the package. Defaults need its centring.

    Its draws from a structure are checked against dense matrices in test_structures.py.
    """
    if any(own.default for own in priors.values()) or any(x.structure for x in model.latents):
        drawn = prior_draws(model, priors, 1, rng)
        return dict(zip(drawn.names, drawn.values[0].T, strict=True)), [
            x.values[0] for x in drawn.groups
        ]
    truth = _draw_scalars(model, priors, rng)
    effects = [_draw_effects(term, priors, truth, rng)[None] for term in model.latents]
    return {name: np.array([value]) for name, value in truth.items()}, effects


def _replicate(scenario, model, priors, believed, seed):
    rng = np.random.default_rng([seed, 1])
    truth, effects = _truth(model, priors, rng)
    for place, (response, eta, own) in enumerate(list(_arguments(model, truth, effects))):
        y = response.family.draw(rng, eta, own, response.rows)[0]
        if (moments := response.moments) is not None:
            rows = pd.DataFrame({"g": moments.series, "t": moments.times})
            y = eta[0] + np.linalg.cholesky(correlation(rows, truth["ar"][0])) @ (y - eta[0])
        model = model.observing(scenario.observe(response.rows, y), place)

    draws, _ = sample(model, believed, chains=1, draws=_DRAWS * _THINNING, seed=seed, threads=1)
    values = dict(zip(draws.names, draws.values[0, ::_THINNING].T, strict=True))
    drawn = _quantities(model, values, [term.values[0, ::_THINNING] for term in draws.groups])
    true = _quantities(model, truth, effects)
    return {name: _rank(drawn[name], true[name], rng) for name in true}


def _rank(drawn, true, rng):
    return (np.sum(drawn < true) + rng.random() * (1 + np.sum(drawn == true))) / (_DRAWS + 1)


def miscalibrated(scenario, replicates, distort=lambda priors: priors):
    """The quantities whose normal scores have the wrong mean or spread, in standard errors."""
    model = scenario.model()
    priors = assign_priors(model, scenario.priors)
    model, believed = with_horseshoes(model, priors), distort(priors)
    ranks = pd.DataFrame(
        [_replicate(scenario, model, priors, believed, seed) for seed in range(replicates)]
    )
    scores = ranks.apply(stats.norm.ppf)
    spread = stats.norm.ppf(stats.chi2.cdf((scores**2).sum(), replicates))
    errors = pd.DataFrame({"mean": scores.mean() * np.sqrt(replicates), "spread": spread}).stack()
    return errors[~(errors.abs() < LIMIT)].round(1).to_dict()
