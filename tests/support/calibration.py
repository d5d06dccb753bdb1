"""Simulation-based calibration (Talts and others 2018).

Parameters drawn from the prior, and data drawn from them, make the truth one more draw from the
posterior. Its rank among the sampler's draws is then uniform, and its normal score standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import stats

from poolwise.formula import build_model
from poolwise.mcmc.sampler import sample
from poolwise.model import names
from poolwise.model.assignment import assign_priors
from support.likelihoods import pointwise

LIMIT = 4.0  # standard errors
_DRAWS, _THINNING = 60, 4


@dataclass(frozen=True)
class Scenario:
    """A model whose priors are all given. The data's own response only has to be valid."""

    formula: str
    data: pd.DataFrame
    priors: dict
    options: dict = field(default_factory=dict)  # family, link, sigma
    observe: Callable = lambda rows, y: rows._replace(y=y)

    def model(self):
        return build_model(self.formula, self.data, **self.options).model


def uncentred(design):
    return np.linalg.solve(design.basis.T, design.columns)


def _draw_scalars(model, priors, rng):
    correlations = {name for term in model.groups for name in term.cor_names}
    signed = {*model.fixed.names, *model.threshold_names}
    truth = {}
    for name, assigned in priors.items():
        assert not assigned.default, f"{name} needs a prior that does not depend on the data"
        if name not in correlations:
            value = assigned.prior.draw(rng, 1, -np.inf if name in signed else 0)[0]
            truth[name] = np.sqrt(value) if assigned.on_variance else value
    thresholds = sorted(truth[name] for name in model.threshold_names)
    truth.update(zip(model.threshold_names, thresholds, strict=True))
    for smooth in model.smooths:
        for column in smooth.columns:
            truth[model.fixed.names[column]] = rng.normal(0, truth[names.smoothness(smooth.name)])
    return truth


def _draw_effects(term, priors, truth, rng):
    size = len(term.sd_names)
    root = np.eye(size)
    if term.cor_names:
        root = priors[term.cor_names[0]].prior.draw_factors(rng, 1, size)[0]
        truth.update(zip(term.cor_names, (root @ root.T)[np.triu_indices(size, 1)], strict=True))
    sds = np.array([truth[name] for name in term.sd_names])
    return sds[:, None] * (root @ rng.normal(size=(size, len(term.levels))))


def _eta_and_parameters(model, values, effects):
    """For `values`, by name, and each term's `effects`, all with a leading axis of draws."""
    count = len(next(iter(values.values())))
    beta = np.array([values.get(name, np.zeros(count)) for name in model.fixed.names])
    eta = model.offset + beta.T @ uncentred(model.fixed)
    for term, drawn in zip(model.groups, effects, strict=True):
        eta += (drawn[..., term.codes] * uncentred(term.design)).sum(axis=1)
    parameters = np.array([values[name] for name in model.family_parameter_names])
    return eta, parameters.T.reshape(count, -1)


def _quantities(model, values, effects):
    """What is ranked. The log-likelihood catches a sampler that ignores the data."""
    found = dict(values)
    for term, drawn in zip(model.groups, effects, strict=True):
        found[f"first effect of {term.sd_names[-1]}"] = drawn[:, -1, 0]
    by_row = pointwise(model.family, *_eta_and_parameters(model, values, effects), model.rows)
    return {**found, "log-likelihood": by_row @ model.rows.weights}


def _replicate(scenario, model, priors, believed, seed):
    rng = np.random.default_rng([seed, 1])
    truth = _draw_scalars(model, priors, rng)
    effects = [_draw_effects(term, priors, truth, rng)[None] for term in model.groups]
    truth = {name: np.array([value]) for name, value in truth.items()}
    y = model.family.draw(rng, *_eta_and_parameters(model, truth, effects), model.rows)[0]
    model = replace(model, rows=scenario.observe(model.rows, y))

    draws, _ = sample(model, believed, chains=1, draws=_DRAWS * _THINNING, seed=seed, threads=1)
    values = dict(zip(draws.names, draws.values[0, ::_THINNING].T, strict=True))
    drawn = _quantities(model, values, [term.values[0, ::_THINNING] for term in draws.groups])
    true = _quantities(model, truth, effects)
    return {name: (np.sum(drawn[name] < true[name]) + rng.random()) / (_DRAWS + 1) for name in true}


def miscalibrated(scenario, replicates, distort=lambda priors: priors):
    """The quantities whose normal scores have the wrong mean or spread, in standard errors."""
    model = scenario.model()
    priors = assign_priors(model, scenario.priors)
    believed = distort(priors)
    ranks = pd.DataFrame(
        [_replicate(scenario, model, priors, believed, seed) for seed in range(replicates)]
    )
    scores = ranks.apply(stats.norm.ppf)
    spread = stats.norm.ppf(stats.chi2.cdf((scores**2).sum(), replicates))
    errors = pd.DataFrame({"mean": scores.mean() * np.sqrt(replicates), "spread": spread}).stack()
    return errors[~(errors.abs() < LIMIT)].round(1).to_dict()
