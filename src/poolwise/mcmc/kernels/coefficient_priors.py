"""The prior of the coefficients, given the hypers.

Student-t and Laplace priors are scale mixtures of normals. The chain carries each one's precision,
so that the prior is normal wherever a block is integrated out.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.jit.structs import part
from poolwise.mcmc.kernels.hyperpriors import parameter
from poolwise.mcmc.kernels.state import NONE, Covariance, Sampler, Subset
from poolwise.mcmc.kernels.variates import draw_gamma, draw_normal
from poolwise.mcmc.kernels.vectors import clear
from poolwise.model.density import log_density
from poolwise.runtime.arrays import Floats


@step
def prior_miss(s: Sampler, k: int) -> float:
    """How far coefficients + change lies from where prior k would have it."""
    prior = s.priors.linear[k]
    total: float = -s.priors.linear_densities[k].location
    for i in range(prior.columns.size):
        column = prior.columns[i]
        total += prior.weights[i] * (s.chain.coefficients[column] + s.work.change[column])
    if prior.threshold != NONE:
        total += s.work.values[prior.threshold]
    if prior.anchor != NONE:
        total -= parameter(s, prior.anchor)
    return total


@step
def _subtract_related(
    s: Sampler, into: Floats, factor: float, own: Covariance, values: Floats, changes: Floats
) -> None:
    """into -= factor * the precision between levels @ (values + changes)."""
    for level in range(into.size):
        total = 0.0
        for at in range(own.starts[level], own.starts[level + 1]):
            total += s.work.couplings[own.first_coupling + at] * (
                values[own.columns[at]] + changes[own.columns[at]]
            )
        into[level] -= factor * total


@step
def log_prior(s: Sampler, subset: Subset) -> float:
    """The normal prior's exponent at coefficients + change. Sets `work.gradient` in the subset."""
    coefficients, change, gradient = s.chain.coefficients, s.work.change, s.work.gradient
    total = 0.0
    clear(part(gradient, 0, subset.places.size))
    for k in range(len(s.priors.linear)):
        prior, miss = s.priors.linear[k], prior_miss(s, k)
        slope = -s.chain.prior_precisions[k] * miss
        total += slope * miss
        for i in range(prior.columns.size):
            gradient[prior.columns[i]] += slope * prior.weights[i]
    for k in range(len(subset.covariances)):
        covariance = subset.covariances[k]
        q, levels = covariance.size, covariance.levels
        for i in range(q):
            own = covariance.first + i * levels
            slopes = part(gradient, own, levels)
            clear(slopes)
            for j in range(q):
                precision = s.work.precisions[covariance.first_slot + i * q + j]
                start = covariance.first + j * levels
                values, changes = part(coefficients, start, levels), part(change, start, levels)
                if covariance.starts.size:
                    _subtract_related(s, slopes, precision, covariance, values, changes)
                    continue
                for level in range(levels):
                    slopes[level] -= precision * (values[level] + changes[level])
            values, changes = part(coefficients, own, levels), part(change, own, levels)
            for level in range(levels):
                total += slopes[level] * (values[level] + changes[level])
    return 0.5 * total


@step
def mixture_correction(s: Sampler) -> float:
    """What to add to `log_prior` to integrate the mixtures' precisions out."""
    total = 0.0
    for k in range(len(s.priors.linear)):
        density = s.priors.linear_densities[k]
        if density.heavy or density.absolute:
            miss = prior_miss(s, k)
            total += log_density(density, density.location + miss)
            total += 0.5 * s.chain.prior_precisions[k] * miss * miss
    return total


@step
def draw_mixture_precisions(rng: np.random.Generator, s: Sampler) -> None:
    """Gibbs steps: a gamma for Student-t, an inverse Gaussian for Laplace."""
    for k in range(len(s.priors.linear)):
        density = s.priors.linear_densities[k]
        r = math.fabs(prior_miss(s, k)) / density.scale
        if density.heavy:
            precision = 2 * draw_gamma(rng, density.heavy) / (1 + r * r)
        elif density.absolute:
            x = draw_normal(rng)
            variance = r + 0.5 * (x * x + math.fabs(x) * math.sqrt(x * x + 4 * r))
            nearer = rng.random() * (variance + r) <= variance
            precision = 1 / variance if nearer else variance / (r * r)
        else:
            continue
        s.chain.prior_precisions[k] = precision / (density.scale * density.scale)
