"""Whether a run has converged, how much longer it needs, and saying so in words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poolwise.diagnostics.convergence import LEAST_DRAWS, Convergence
from poolwise.mcmc.running.peaks import Rival
from poolwise.model.draws import Verdict
from poolwise.runtime.arrays import Bools, Floats

MOST_R_HAT = 1.01
LEAST_ESS = 1000
# Group effects are many, so the worst of them is held to a standard that chance does not break.
_GROUP_R_HAT = 1.05
_GROUP_ESS = 100
_RIVAL_ESS = 400  # which leaves a mode's share within about 0.05
_MOST_FAILURES = 0.01  # for each sweep
_NAMED = 4


@dataclass(frozen=True)
class Check:
    """Some parameters, against a standard."""

    names: Sequence[str]
    r_hat: Floats
    ess: Floats
    most_r_hat: float
    least_ess: float

    @property
    def failing(self) -> Bools:
        """A diagnostic that could not be computed fails."""
        return ~((self.r_hat <= self.most_r_hat) & (self.ess >= self.least_ess))

    @property
    def shortfall(self) -> float:
        """How many times too small the least effective size is."""
        return float(self.least_ess / np.fmax(self.ess, 1).min(initial=np.inf))

    def __add__(self, other: Self) -> Self:
        r_hat, ess = np.append(self.r_hat, other.r_hat), np.append(self.ess, other.ess)
        return replace(self, names=[*self.names, *other.names], r_hat=r_hat, ess=ess)

    def without(self, names: Collection[str]) -> Self:
        """The check of the other parameters."""
        kept = [at for at, name in enumerate(self.names) if name not in names]
        own = [self.names[at] for at in kept]
        return replace(self, names=own, r_hat=self.r_hat[kept], ess=self.ess[kept])

    def describe_failures(self) -> str:
        """The worst few, with their figures."""
        worst = [i for i in np.argsort(np.fmax(self.ess, 0), kind="stable") if self.failing[i]]
        told = [self._describe(index) for index in worst[:_NAMED]]
        return ", ".join(told) + (f" and {len(worst) - _NAMED} more" if worst[_NAMED:] else "")

    def _describe(self, index: int) -> str:
        r_hat, ess = self.r_hat[index], self.ess[index]
        if np.isfinite(r_hat):
            return f"{self.names[index]} (R-hat {r_hat:.3f}, {ess:,.0f} effective draws)"
        return f"{self.names[index]} ({'not finite' if np.isnan(r_hat) else 'stuck'})"


def check_population(names: Sequence[str], found: Convergence) -> Check:
    """The full standard."""
    return Check(
        names, found.r_hat, np.minimum(found.ess_bulk, found.ess_tail), MOST_R_HAT, LEAST_ESS
    )


def check_groups(names: Sequence[str], found: Convergence, kept: int) -> Check:
    """The standard for group effects, eased where memory allowed only a few `kept` draws."""
    most_r_hat, least_ess = max(_GROUP_R_HAT, 1 + 20 / kept), min(_GROUP_ESS, kept / 5)
    return Check(names, found.r_hat, found.ess_bulk, most_r_hat, least_ess)


@dataclass(frozen=True)
class Assessment:
    """A run so far."""

    population: Check
    groups: Check
    chains: int
    draws: int  # in each chain
    failures: int  # updates that rounding error or overflow defeated
    rivals: Sequence[Rival] = ()
    effects: str = "group effects"  # what `groups` are called

    @property
    def uncrossed(self) -> list[Rival]:
        """The peaks that matter, and whose share of the draws cannot be trusted."""
        return [rival for rival in self.rivals if rival.ess < _RIVAL_ESS]

    @property
    def is_unstable(self) -> bool:
        """Whether the arithmetic failed too often to trust the draws, however they look."""
        return self.failures > _MOST_FAILURES * self.chains * self.draws

    @property
    def converged(self) -> bool:
        """Whether every check passes."""
        failing = self.population.failing.any() or self.groups.failing.any()
        return not (self.is_unstable or failing or self.uncrossed)

    @property
    def shortfall(self) -> float:
        """How many times longer the run must be for its effective sizes, which R-hat follows."""
        needs = [self.population.shortfall, self.groups.shortfall]
        return float(max(needs + [_RIVAL_ESS / max(rival.ess, 1) for rival in self.rivals]))

    def verdict(self, warm_up: int, length_was_given: bool) -> Verdict:
        """The assessment in words."""
        facts = {"chains": self.chains, "draws": self.draws, "warm_up": warm_up}
        run = f"{self.chains} {'chains' if self.chains > 1 else 'chain'} of {self.draws:,} draws"
        if not self.converged:
            problems = tuple(self._problems(length_was_given))
            return Verdict(False, f"Not converged after {run}: do not rely on it.", problems, facts)
        least = (
            int(self.population.ess.min()) if self.population.names else self.chains * self.draws
        )
        statement = (
            f"Converged: in {run}, every parameter has R-hat at most "
            f"{self.population.r_hat.max(initial=1):.3f} and at least "
            f"{least:,} effective draws."
        )
        if self.groups.names:
            statement += f" The {self.effects} pass too."
        return Verdict(True, statement, (), facts)

    def _problems(self, length_was_given: bool) -> list[str]:
        if self.draws < LEAST_DRAWS:
            return ["That is too few draws to judge. Leave `draws` out to run until convergence."]
        # In a run too short for anything to pass, a far point of a long tail looks like a rival.
        if self.uncrossed and self.chains * self.draws >= LEAST_ESS:
            rival = self.uncrossed[0]
            return [
                f"The posterior has rival modes, with {rival.name} near {rival.usual:.3g} in one "
                f"and near {rival.there:.3g} in another, and the chains do not cross between them "
                "often enough to weigh them. Look for rows that follow another pattern than the "
                "rest, or for a prior that the data contradict."
            ]
        problems = []
        if self.population.failing.any():
            problems.append(
                f"These need R-hat at most {MOST_R_HAT} and {LEAST_ESS:,} effective draws: "
                f"{self.population.describe_failures()}."
            )
        if self.groups.failing.any():
            problems.append(f"Some {self.effects} mix badly: {self.groups.describe_failures()}.")
        if self.is_unstable:
            problems.append(
                "Rounding error or overflow defeated the sampler. That happens when the model fits "
                "the data almost exactly, when one sd is millions of times another, or when a flat "
                "prior leaves a parameter unbounded. Look for a predictor or group that determines "
                "the response, and use proper priors."
            )
        elif length_was_given:
            problems.append("Ask for more `draws`, or leave that out to run until convergence.")
        else:
            problems.append(
                "The data may say little about these parameters. Give them tighter priors, drop "
                "terms or correlations that the data cannot support, or set `draws` to run longer."
            )
        return problems
