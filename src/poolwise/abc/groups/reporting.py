"""Named draws from the engine's coordinates, how far they may be off, and the verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from poolwise.abc.batches import SimulationCounter
from poolwise.abc.groups.hierarchy import Hierarchy
from poolwise.abc.groups.joining import LEAST_ESS, JointSample
from poolwise.abc.groups.selection import Basis
from poolwise.abc.groups.sites import Sites
from poolwise.abc.verdict import MOST_OVERSHOOT, STANDARD, influences, noise_problems
from poolwise.model.covariance import named_spreads
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.model.latent import Latent
from poolwise.model.parameters import Parameters
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import listing

_MOST_UNTRUSTED = 0.25  # of a group's draws
_ERROR_DRAWS = 4000
_AIM = 0.8 * STANDARD
_MOST_GROWTH = 12.0  # in one pass
_MOST_FOR_ONE = 1_000_000


@dataclass(frozen=True)
class Report:
    """How a sample is reported. The engine's effects are the latents' centred ones, end to end."""

    coefficients: Callable[[Floats], dict[str, Floats]]
    latents: Sequence[Latent]
    table: Parameters

    def draws(self, hierarchy: Hierarchy, sample: JointSample) -> Draws:
        """One chain."""
        named, groups, first = self.coefficients(sample.coefficients), [], 0
        roots = hierarchy.spread.root(sample.spread)
        for term in self.latents:
            own = slice(first, first := first + len(term.effects))
            root = np.einsum("ij,jkd->dik", term.basis, roots[own])
            named |= named_spreads(root @ root.mT, term.effects, term.factor)
            values = np.ascontiguousarray((term.basis @ sample.deviations[:, own]).T)
            moments = values.mean(axis=0), values.std(axis=0, ddof=1)
            groups.append(
                GroupDraws(term.factor, term.levels, term.effects, values[None], *moments)
            )
        values = np.column_stack([named[name] for name in self.table.names])[None]
        return Draws(self.table, values, tuple(groups))


@dataclass(frozen=True)
class Judgement:
    """An error in a log-likelihood moves a posterior mean by its covariance with the parameter.

    The groups' errors are independent.
    """

    sites: Sites
    sample: JointSample
    draws: Draws
    shifts: Floats  # (mean or sd, parameter, group): in posterior sds
    strayed: Bools  # the groups whose posterior lies where little was simulated

    @classmethod
    def of(cls, hierarchy: Hierarchy, sites: Sites, sample: JointSample, report: Report) -> Self:
        """Of the sample as it is reported."""
        draws = report.draws(hierarchy, sample)
        some = slice(None, None, -(-draws.values.shape[1] // _ERROR_DRAWS))
        parameters = hierarchy.maps @ sample.coefficients[:, some]
        parameters[:, : sample.deviations.shape[1]] += sample.deviations[:, :, some]
        shifts = (
            influences(draws.values[0, some].T) @ sites.error(parameters).T / parameters.shape[2]
        )
        return cls(sites, sample, draws, shifts, sites.untrusted(parameters) > _MOST_UNTRUSTED)

    @property
    def errors(self) -> Floats:
        """The simulation error of each parameter's mean or sd."""
        return np.asarray(np.linalg.norm(self.shifts, axis=2).max(axis=0))

    def further(self, counts: Ints, room: int) -> Ints:
        """How often to simulate each group afresh, within `room`; zero where its site can stay.

        A group's variance falls as one over its count, so counts go by their root (Neyman 1934).
        Each variance is a single noisy sample, and is shrunk towards the others.
        """
        error = np.nan_to_num(self.errors.max(), nan=1)
        if error <= STANDARD and not self.strayed.any():
            return np.zeros_like(counts)
        variances = np.nan_to_num(self.shifts**2).sum(axis=(0, 1)) + 1e-12
        roots = np.sqrt((variances * counts + np.mean(variances * counts)) / 2)
        total = (roots.sum() * error / _AIM) ** 2 / (roots**2 / counts).sum()
        wanted = roots / roots.sum() * min(total, _MOST_GROWTH * counts.sum())
        wanted = np.where((wanted > counts) | self.strayed, np.maximum(wanted, 2 * counts), 0)
        wanted = np.minimum(wanted, _MOST_FOR_ONE)
        wanted = (wanted * min(1, room / (wanted.sum() + 1))).astype(np.intp)
        return np.where(wanted > counts, wanted, 0)


def _problems(judged: Judgement, errors: Mapping[str, float]) -> Iterator[str]:
    sample, labels = judged.sample, np.array(judged.draws.groups[0].levels)
    if outside := listing(labels[judged.sites.outside > MOST_OVERSHOOT]):
        yield (
            f"The data of {outside} lie outside what the "
            "simulator produced. Check those rows, the priors, and that the simulator adds noise."
        )
    if abrupt := listing(labels[judged.sites.abrupt]):
        yield (
            f"For {abrupt}, the simulator fails far more often at some parameter values "
            "than at others, along no clear boundary, and that can distort the posterior. Mend "
            "the simulator there, or rule those values out with abc.Bounded or a `scale`."
        )
    yield from noise_problems(errors)
    if strayed := listing(labels[judged.strayed]):
        yield (
            f"The budget was too small for the rounds to settle: the posterior of "
            f"{strayed} lies where little was simulated. "
            "Give more simulations, or narrower priors."
        )
    if not sample.mixed:
        yield (
            f"Joining the groups gave an effective size of {sample.effective_size:,.0f}, "
            f"where {LEAST_ESS:,} from chains that agree are wanted. Give more draws, or narrower "
            "priors."
        )


def verdict_on(judged: Judgement, basis: Basis, rounds: int, spent: SimulationCounter) -> Verdict:
    """With what was spent."""
    errors = dict(zip(judged.draws.names, judged.errors.tolist(), strict=True))
    problems, size = tuple(_problems(judged, errors)), judged.sample.effective_size
    acceptance = float(judged.sites.effective_size.sum()) / spent.used
    failures = f", of which {spent.failed:,} failed and were rejected" if spent.failed else ""
    statement = (
        f"Approximate, from {spent.used:,} simulated groups in {rounds} rounds{failures}; "
        f"{acceptance:.0%} were accepted. The effective size is {size:,.0f}, and simulation noise "
        f"moves a mean or sd by about {max(*errors.values(), 0.01):.2f} sd at worst, apart from "
        "what the summaries lose."
    )
    facts = {
        "method": "abc",
        "simulations": spent.used,
        "failed": spent.failed,
        "rounds": rounds,
        "acceptance": acceptance,
        "effective_size": size,
        "simulation_error": errors,
        "summaries": [f"{kind} ({view})" for view, kind in basis.blocks],
    }
    return Verdict(not problems, statement, problems, facts)
