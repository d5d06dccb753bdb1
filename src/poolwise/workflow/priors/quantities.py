"""The quantity that each prior applies to: as reported, centred, or squared."""

from collections.abc import Iterator, Mapping

import numpy as np

from poolwise.model import names
from poolwise.model.assignment import Assigned
from poolwise.model.draws import Draws
from poolwise.model.model import GroupTerm, Model
from poolwise.model.priors import LKJ
from poolwise.posterior.estimates import columns_of
from poolwise.posterior.population import covariances
from poolwise.runtime.arrays import Floats


def prior_quantities(
    model: Model, priors: Mapping[str, Assigned], draws: Draws
) -> dict[str, Floats]:
    """The draws of each, but for correlations, whose prior covers a whole matrix."""
    values = dict(zip(priors, columns_of(draws, priors).T, strict=True))
    values |= {name: x for name, x in _centred_coefficients(model, draws) if priors[name].centred}
    for term in (term for term in model.groups if term.cor_names):
        variances = _covariances(term, priors, draws).diagonal(axis1=1, axis2=2)
        values |= dict(zip(term.sd_names, np.sqrt(variances.clip(0)).T, strict=True))
    return {
        name: values[name] ** 2 if own.on_variance else values[name]
        for name, own in priors.items()
        if not isinstance(own.prior, LKJ)
    }


def log_prior(model: Model, priors: Mapping[str, Assigned], draws: Draws) -> Floats:
    """For each draw, up to a constant."""
    total = np.zeros(draws.values[..., 0].size)
    for name, values in prior_quantities(model, priors, draws).items():
        total += priors[name].prior.log_density(values)
    for term in (term for term in model.groups if term.cor_names):
        prior = priors[term.cor_names[0]].prior
        if isinstance(prior, LKJ) and prior.eta != 1:
            matrices = _covariances(term, priors, draws)
            sds = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
            correlations = matrices / (sds[:, :, None] * sds[:, None, :])
            total += (prior.eta - 1) * np.linalg.slogdet(correlations).logabsdet
    return total


def _covariances(term: GroupTerm, priors: Mapping[str, Assigned], draws: Draws) -> Floats:
    reported = covariances(draws, term.factor, term.design.names)
    if not priors[term.cor_names[0]].centred:
        return reported
    frame = np.linalg.inv(term.design.basis)
    return np.asarray(frame @ reported @ frame.T)


def _centred_coefficients(model: Model, draws: Draws) -> Iterator[tuple[str, Floats]]:
    """Coefficients and thresholds as they are with the predictors at their means."""
    design = model.fixed
    given = [name for name in design.names if not (model.categories and name == names.INTERCEPT)]
    inverse = np.linalg.inv(design.basis)[:, len(design.names) - len(given) :]
    centred = dict(zip(design.names, inverse @ columns_of(draws, given).T, strict=True))
    yield from ((name, centred[name]) for name in given if name not in draws.hidden)
    for name in model.threshold_names:
        yield name, columns_of(draws, [name])[:, 0] - centred[names.INTERCEPT]
