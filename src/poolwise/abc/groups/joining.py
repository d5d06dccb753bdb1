"""Joining the groups' likelihoods through the population: roughly between rounds, then in full."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.abc.groups.ensemble import Ensemble
from poolwise.abc.groups.hierarchy import Hierarchy, Normals
from poolwise.abc.groups.sites import Sites
from poolwise.diagnostics.convergence import diagnose
from poolwise.runtime.arrays import Floats

LEAST_ESS = 1000
_LEAST_JUDGED = 4000  # draws; if fewer are wanted, they are thinned from these
_MOST_R_HAT = 1.02
_MOST_STRETCHES = 4  # each twice as long as the last
_MOST_UNASKED_STRETCHES = 7  # when the user has left the number of draws open
_POSTERIOR_WIDTH = 2.0


@dataclass(frozen=True)
class RoundEstimate:
    """What one round hands to the next."""

    proposal: Normals
    posterior_covariance: Floats  # (group, parameter, parameter)
    spread: Floats  # (coordinate, chain)
    coefficient_mean: Floats
    coefficient_sd: Floats


@dataclass(frozen=True)
class JointSample:
    """Posterior draws. The last axis is the draw."""

    coefficients: Floats  # (coefficient, draw)
    spread: Floats  # (coordinate, draw)
    deviations: Floats  # (group, effect, draw)
    effective_size: float  # the least among the coefficients and the spread
    mixed: bool


def first_estimate(hierarchy: Hierarchy, rng: np.random.Generator) -> RoundEstimate:
    """Where the search starts."""
    centre = np.zeros(hierarchy.spread.size)
    centre[: hierarchy.sd_guess.size] = hierarchy.sd_guess
    chains = int(np.clip(1500 // len(hierarchy.groups), 16, 64))
    spread = centre[:, None] + 0.5 * rng.standard_normal((centre.size, chains))
    guess, scale = hierarchy.coefficient_guess, hierarchy.coefficient_scale
    return RoundEstimate(hierarchy.start, hierarchy.start.covariance, spread, guess, scale)


def _warm(
    hierarchy: Hierarchy, sites: Sites, last: RoundEstimate, chains: int, rng: np.random.Generator
) -> Ensemble:
    spread = last.spread[:, np.arange(chains) % last.spread.shape[1]]
    ensemble = Ensemble(hierarchy, sites, spread, (last.coefficient_mean, last.coefficient_sd), rng)
    for _ in range(3):
        for _ in range(3):
            ensemble.walk()
            ensemble.sweep()
        ensemble.adapt()
    return ensemble


def _widen(posterior: Normals, sites: Sites, start: Normals, reach: float) -> Normals:
    """Wider than each group's posterior, and `reach` times as wide as its likelihood, in variance.

    A shared parameter's posterior is far narrower than one group can resolve. Simulating only there
    would drown that group's slope in noise, and the noise of all groups would add up.
    """
    covariance = posterior.covariance
    limit = np.linalg.inv(len(covariance) * covariance) + np.linalg.inv(start.covariance)
    resolved = np.linalg.inv(sites.quadratics[1] + limit)
    return Normals(posterior.mean, _POSTERIOR_WIDTH * covariance + reach * resolved)


def _moments(parameters: Floats, start: Normals) -> Normals:
    mean = parameters.mean(axis=2)
    centred = parameters - mean[:, :, None]
    covariance = centred @ centred.mT / parameters.shape[2]
    diagonal = np.diagonal(covariance, axis1=1, axis2=2) + (1e-9 * start.sd) ** 2
    return Normals(mean, covariance + 1e-6 * diagonal[:, None] * np.eye(mean.shape[1]))


def refine(
    hierarchy: Hierarchy, sites: Sites, last: RoundEstimate, reach: float, rng: np.random.Generator
) -> RoundEstimate:
    """A short run, enough to place the next round's simulations."""
    chains = last.spread.shape[1]
    ensemble = _warm(hierarchy, sites, last, chains, rng)
    states = []
    for _ in range(max(4, 20 * sites.degree * sites.centre.shape[1] // chains)):
        ensemble.sweep()
        states.append(ensemble.state)
    coefficients = np.hstack([state.coefficients for state in states])
    parameters = np.concatenate([state.parameters for state in states], axis=2)
    posterior = _moments(parameters, hierarchy.start)
    proposal = _widen(posterior, sites, hierarchy.start, reach)
    sd = np.maximum(coefficients.std(axis=1), 1e-9 * hierarchy.coefficient_scale)
    return RoundEstimate(
        proposal, posterior.covariance, ensemble.spread, coefficients.mean(axis=1), sd
    )


_Draw = tuple[Floats, Floats]  # of all chains: the coefficients and the spread, and the deviations


def _stretch(
    ensemble: Ensemble, count: int, thinning: int, report: Callable[[float], None]
) -> list[_Draw]:
    kept = []
    for index in range(count):
        for _ in range(thinning):
            ensemble.sweep()
        if index % 4 == 0:
            ensemble.walk()
        state = ensemble.state
        kept.append((np.vstack([state.coefficients, ensemble.spread]), state.deviations))
        report(index / count)
    return kept


def _judge(kept: list[_Draw], coefficients: int, wanted: int) -> JointSample:
    population, deviations = zip(*kept, strict=True)
    chains = np.array(population).transpose(2, 0, 1)
    found = diagnose(np.ascontiguousarray(chains))
    size = float(np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)).min())
    size = min(size, chains[..., 0].size)
    mixed = size >= LEAST_ESS and bool(np.all(found.r_hat <= _MOST_R_HAT))
    # Chain after chain, so that the single chain shows the autocorrelation that there is.
    flat = chains.reshape(-1, chains.shape[2]).T
    groups = np.stack(deviations, axis=3).reshape(*deviations[0].shape[:2], -1)
    if flat.shape[1] > wanted:
        chosen = np.arange(wanted) * flat.shape[1] // wanted
        flat, groups = flat[:, chosen], groups[:, :, chosen]
    return JointSample(flat[:coefficients], flat[coefficients:], groups, min(size, wanted), mixed)


def sample(
    hierarchy: Hierarchy,
    sites: Sites,
    last: RoundEstimate,
    draws: int | None,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> JointSample:
    """Run until the chains have mixed, or to a cap. Few groups leave long tails: more draws."""
    groups = len(hierarchy.groups)
    wanted = draws or int(np.clip(250_000 // groups, 4000, 40_000))
    judged = max(wanted, _LEAST_JUDGED)
    chains = int(np.clip(judged // 125, 16, 400))
    ensemble = _warm(hierarchy, sites, last, chains, rng)
    for _ in range(2):
        for _ in range(8):
            ensemble.sweep()
        ensemble.adapt()
    count = -(-judged // chains)
    kept: list[_Draw] = []
    for stretch in range(_MOST_STRETCHES if draws else _MOST_UNASKED_STRETCHES):
        # The last stretch, thinned, is the first half of this one, unless it was only a warm-up.
        kept += _stretch(ensemble, count - len(kept), 2**stretch, report)
        result = _judge(kept, len(hierarchy.coefficient_guess), wanted)
        if result.mixed:
            break
        kept = kept[::2] if result.effective_size >= LEAST_ESS else []
        ensemble.adapt()
    return result
