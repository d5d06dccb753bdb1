"""From hypers to prior precisions, with the hypers' own log density."""

import math

from poolwise.jit.compile import elementwise, step
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.state import NONE, Covariance, PriorTables, Sampler, Subset
from poolwise.mcmc.kernels.vectors import assign, dot
from poolwise.model.density import log_density
from poolwise.model.predictor import LEAST_SHARE

# Correlations stop 1e-12 short of one, where a precision matrix would lose all its digits.
_LEAST_PIVOT = 1e-6


@step
def log_hyper_prior(priors: PriorTables, hyper: int, value: float) -> float:
    """A hyper's own density, if its parameter has this value."""
    squared = priors.on_variance[hyper]
    density = log_density(priors.hyper_densities[hyper], value * value if squared else value)
    return density + math.log(value) if squared else density


@elementwise
def parameter(s: Sampler, k: int) -> float:
    """The value that a hyper gives its parameter."""
    hyper, unit = s.chain.hypers[k], s.priors.units[k]
    return float(0.5 * unit * (hyper - 1 / hyper) if unit else hyper)


@step
def root_of_covariance(s: Sampler, covariance: Covariance) -> float:
    """Fill in L, the Cholesky factor of the covariance S. Returns log |dS / d(sds, angles)|.

    The cosines of the angles are the canonical partial correlations. The sds' part of the Jacobian,
    q sum log sd, is left to the caller.
    """
    q, root = covariance.size, s.work.small[0]
    hypers = part(s.chain.hypers, covariance.first_hyper, q * (q + 1) // 2)
    angle = q
    jacobian = 0.0
    for i in range(q):
        left = hypers[i]
        for j in range(i):
            sine = math.sin(hypers[angle]) if hypers[angle] < math.pi else 0.0
            root[i * q + j] = left * math.cos(hypers[angle])
            left *= sine
            jacobian += (q - 1 - j) * math.log(sine)
            angle += 1
        root[i * q + i] = left
    return jacobian


@step
def add_residual(s: Sampler, covariance: Covariance, sign: float) -> None:
    """Turn the factor of S into that of S + sign sigma^2 residual, or into NaN."""
    q, root, total = covariance.size, s.work.small[0], s.work.small[1]
    sigma = s.chain.hypers[s.priors.first_sigma]
    assign(total, 1.0, root)
    for i in range(q):
        for j in range(i + 1):
            rest = dot(part(total, j * q, j + 1), onward(total, i * q))
            rest += sign * sigma * sigma * covariance.residual[i, j]
            rest -= dot(part(root, j * q, j), onward(root, i * q))
            root[i * q + j] = rest / root[j * q + j] if j < i else math.sqrt(rest)


@step
def _fill_precision(s: Sampler, covariance: Covariance) -> None:
    """inverse(L L'), by way of the transposed inverse of L."""
    q, root, inverse = covariance.size, s.work.small[0], s.work.small[1]
    precision = part(s.work.precisions, covariance.first_slot, q * q)
    for j in range(q - 1, -1, -1):
        for i in range(j, q):
            rest = dot(part(root, i * q + j, i - j), onward(inverse, j * q + j))
            inverse[j * q + i] = ((i == j) - rest) / root[i * q + i]
        for k in range(j, q):
            entry = dot(part(inverse, j * q + k, q - k), onward(inverse, k * q + k))
            precision[j * q + k] = precision[k * q + j] = entry


@step
def covariance_prior(s: Sampler, covariance: Covariance) -> float:
    """log p(sds, angles) - rank log det L.

    The prior is on the sds t and correlations R of frame S frame'. As a density of that matrix it
    is prod p(t) det(R)^(lkj - 1) / prod t^q, and the frame has determinant 1.
    """
    q, root = covariance.size, s.work.small[0]
    total = root_of_covariance(s, covariance)
    if covariance.residual.size:
        add_residual(s, covariance, -1.0)
    _fill_precision(s, covariance)
    if covariance.hyper != NONE:
        entries = onward(s.work.couplings, covariance.first_coupling)
        call(covariance.kernel, (parameter(s, covariance.hyper), covariance.terms, entries))
        total += 0.5 * q * entries[covariance.columns.size]
    for i in range(q):
        variance = 0.0
        for j in range(q):
            entry = 0.0
            for k in range(j, q):
                entry += covariance.frame[i, k] * root[k * q + j]
            variance += entry * entry
        sd, pivot = math.sqrt(variance), root[i * q + i]
        total += log_hyper_prior(s.priors, covariance.first_hyper + i, sd)
        total -= covariance.rank * math.log(pivot)
        if q > 1:
            if not pivot > _LEAST_PIVOT * s.chain.hypers[covariance.first_hyper + i]:
                return -math.inf
            total += q * math.log(s.chain.hypers[covariance.first_hyper + i] / sd)
            total += 2 * (covariance.lkj - 1) * math.log(pivot / sd)
    return total


@step
def _apply_spectrum(s: Sampler, k: int) -> float:
    """Give prior k its `Spectrum` share of the variance. Returns the log normaliser's change."""
    prior, share = s.priors.linear[k], 1.0
    for i in range(prior.lengths.size):
        length = s.chain.hypers[prior.lengths[i]]
        phase = length * prior.frequencies[i]
        share *= length * math.exp(-0.5 * phase * phase)
    share += LEAST_SHARE * prior.tightness
    s.chain.prior_precisions[k] /= share
    return -0.5 * math.log(share)


@step
def _scale_steps(s: Sampler) -> float:
    """Scale the strata of `lags.py`. Returns the log determinant that they leave out."""
    ar, scales, total = parameter(s, s.priors.ar), s.work.scales, 0.0
    for k in range(len(s.priors.steps)):
        own = s.priors.steps[k]
        c = math.exp(own[0] * math.log(math.fabs(ar))) * (own[1] if ar < 0 else 1.0)
        scales[2 * k + 1] = scales[0] * (1 - c) / (1 + c)
        scales[2 * k + 2] = scales[0] * (1 + c) / (1 - c)
        total -= 0.5 * own[2] * math.log(1 - c * c)
    return total


@step
def apply_hypers(s: Sampler, subset: Subset) -> float:
    """Bring all that depends on the hypers up to date, for the coefficients of a subset.

    Returns their log prior, plus the log normalising constant of the coefficients' prior.
    """
    priors, hypers, work = s.priors, s.chain.hypers, s.work
    total = 0.0
    for k in range(len(subset.covariances)):
        total += covariance_prior(s, subset.covariances[k])
    for k in range(priors.first_lone_hyper, hypers.size):
        total += log_hyper_prior(priors, k, parameter(s, k))
        if priors.units[k]:
            total += math.log1p(1 / (hypers[k] * hypers[k]))
    for k in range(len(priors.linear)):
        spread, slab = priors.linear[k].spread, priors.linear[k].slab
        if slab != NONE:
            scale = hypers[spread] * s.chain.local_scales[priors.linear[k].columns[0]]
            precision = 1 / (scale * scale) + 1 / (hypers[slab] * hypers[slab])
            s.chain.prior_precisions[k] = priors.linear[k].tightness * precision
            total += 0.5 * math.log(precision)
        elif spread != NONE:
            s.chain.prior_precisions[k] = priors.linear[k].tightness / (
                hypers[spread] * hypers[spread]
            )
            total -= math.log(hypers[spread])
            if priors.linear[k].lengths.size:
                total += _apply_spectrum(s, k)
    first = hypers.size - priors.value_map.shape[1]
    for k in range(work.values.size):
        work.values[k] = 0.0
        for j in range(first, hypers.size):
            work.values[k] += priors.value_map[k, j - first] * parameter(s, j)
    if len(priors.joint):
        call(priors.joint[0].kernel, (priors.joint[0], work.values, work.small, work.scales))
        total += work.small[0, 0]
    if priors.first_sigma != NONE:
        for k in range(work.scales.size - 2 * len(priors.steps)):
            sigma = hypers[priors.first_sigma + k]
            work.scales[k] = 1 / (sigma * sigma)
    return total + _scale_steps(s) if priors.ar != NONE else total
