"""From the engine's coordinates to named draws, with a verdict on them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from poolwise.abc.calling import MOST_OVERSHOOT
from poolwise.abc.groups.hierarchy import Hierarchy
from poolwise.abc.groups.joining import LEAST_ESS
from poolwise.abc.groups.rounds import HierarchicalResult
from poolwise.model.covariance import named_spreads
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.model.latent import Latent
from poolwise.model.parameters import Parameters
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import listing

_MOST_ERROR = 0.1  # in posterior sds
_MOST_UNTRUSTED = 0.25  # of a group's draws
_ERROR_DRAWS = 4000


def _simulation_errors(
    hierarchy: Hierarchy, outcome: HierarchicalResult, values: Floats
) -> tuple[Floats, Floats]:
    """The simulation error of each mean or sd, in posterior sds, and each group's untrusted share.

    An error e in a log-likelihood moves a posterior mean by its covariance with e, and the groups'
    errors are independent.
    """
    sample, sites = outcome.sample, outcome.sites
    some = slice(None, None, -(-values.shape[1] // _ERROR_DRAWS))
    parameters = hierarchy.maps @ sample.coefficients[:, some]
    parameters[:, : sample.deviations.shape[1]] += sample.deviations[:, :, some]
    centred = values[:, some] - values[:, some].mean(axis=1, keepdims=True)
    standard = centred / (centred.std(axis=1, keepdims=True) + 1e-300)
    # What moves the mean, and what moves the sd: noise in a far tail shows only in the second.
    influences = np.array([standard.T, (standard.T**2 - 1) / 2])
    shifts = sites.error(parameters) @ influences / standard.shape[1]
    return np.linalg.norm(shifts, axis=1).max(axis=0), sites.untrusted(parameters)


def _problems(
    outcome: HierarchicalResult,
    labels: Sequence[str],
    errors: Mapping[str, float],
    untrusted: Floats,
) -> Iterator[str]:
    if outside := [at for at, own in enumerate(outcome.checks) if own.outside > MOST_OVERSHOOT]:
        yield (
            f"The data of {listing(labels[index] for index in outside)} lie outside what the "
            "simulator produced. Check those rows, the priors, and that the simulator adds noise."
        )
    if abrupt := [label for label, own in zip(labels, outcome.checks, strict=True) if own.abrupt]:
        yield (
            f"For {listing(abrupt)}, the simulator fails far more often at some parameter values "
            "than at others, along no clear boundary, and that can distort the posterior. Mend "
            "the simulator there, or rule those values out with abc.Bounded or a `scale`."
        )
    worst = max(errors, key=errors.__getitem__)
    if not errors[worst] <= _MOST_ERROR:
        factor = max(2, int(np.nan_to_num(2 * errors[worst] / _MOST_ERROR, nan=3) ** 2))
        yield (
            f"The budget was too small: simulation noise may have moved {worst!r} by "
            f"{errors[worst]:.2f} posterior sd. Try {factor} times as many simulations."
        )
    if strayed := np.flatnonzero(untrusted > _MOST_UNTRUSTED).tolist():
        yield (
            f"The budget was too small for the rounds to settle: the posterior of "
            f"{listing(labels[index] for index in strayed)} lies where little was simulated. "
            "Give more simulations, or narrower priors."
        )
    if not outcome.sample.mixed:
        yield (
            f"Joining the groups gave an effective size of {outcome.sample.effective_size:,.0f}, "
            f"where {LEAST_ESS:,} from chains that agree are wanted. Give more draws, or narrower "
            "priors."
        )


def _verdict(hierarchy: Hierarchy, outcome: HierarchicalResult, draws: Draws) -> Verdict:
    sizes, untrusted = _simulation_errors(hierarchy, outcome, draws.values[0].T)
    errors = dict(zip(draws.names, sizes.tolist(), strict=True))
    labels = [group.label for group in hierarchy.groups]
    problems = tuple(_problems(outcome, labels, errors, untrusted))
    acceptance = sum(own.effective_size for own in outcome.checks) / outcome.used
    failures = f", of which {outcome.failed:,} failed and were rejected" if outcome.failed else ""
    statement = (
        f"Approximate, from {outcome.used:,} simulated groups in {outcome.rounds} rounds"
        f"{failures}; {acceptance:.0%} were accepted. The effective size is "
        f"{outcome.sample.effective_size:,.0f}, and simulation noise moves a mean or sd by "
        f"about {max(sizes.max(), 0.01):.2f} sd at worst, apart from what the summaries lose."
    )
    facts = {
        "method": "abc",
        "simulations": outcome.used,
        "failed": outcome.failed,
        "rounds": outcome.rounds,
        "acceptance": acceptance,
        "effective_size": outcome.sample.effective_size,
        "simulation_error": errors,
        "summaries": [f"{kind} ({view})" for view, kind in outcome.basis.blocks],
    }
    return Verdict(not problems, statement, problems, facts)


def report(
    hierarchy: Hierarchy,
    outcome: HierarchicalResult,
    coefficients: Mapping[str, Floats],
    latents: Sequence[Latent],
    table: Parameters,
) -> tuple[Draws, Verdict]:
    """One chain of draws. The engine's effects are the latents' centred ones, end to end."""
    named, groups, first = dict(coefficients), [], 0
    roots = hierarchy.spread.root(outcome.sample.spread)
    for latent in latents:
        own = slice(first, first := first + len(latent.effects))
        root = np.einsum("ij,jkd->dik", latent.basis, roots[own])
        named |= named_spreads(root @ root.mT, latent.effects, latent.factor)
        values = np.ascontiguousarray((latent.basis @ outcome.sample.deviations[:, own]).T)
        moments = values.mean(axis=0), values.std(axis=0, ddof=1)
        groups.append(
            GroupDraws(latent.factor, latent.levels, latent.effects, values[None], *moments)
        )
    values = np.column_stack([named[name] for name in table.names])[None]
    draws = Draws(table, values, tuple(groups))
    return draws, _verdict(hierarchy, outcome, draws)
