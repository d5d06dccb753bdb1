"""Refusing a model whose parts cannot be told apart, or cannot go together."""

from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from poolwise.formula.designed import Designed
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.syntax.plan import Plan
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY
from poolwise.model.names import MU
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_INDEPENDENT = "For independent residuals, add '; set_rescor(FALSE)' to the formula."


def check_sigma(plan: Plan, family: Family) -> None:
    """Refuse a model of sigma where there is none, or where there are two."""
    if plan.strata and "sigma" in plan.parameters:
        raise InputError("sigma has a formula, and is also given as an option. Keep one.")
    if (plan.strata or "sigma" in plan.parameters) and plan.errors_are_known:
        raise InputError("With se() there is no sigma, unless it is asked for: se(s, sigma=TRUE).")
    if plan.strata and not family.has_sigma:
        raise InputError(f"The {family.name} family has no sigma. Leave out the sigma formula.")


def check_times(plan: Plan, reading: Reading) -> None:
    """An ar() has one row at each time of a series, and in the residuals, a plain response."""
    calls = (group.factor[0] for group in plan.every_group if group.factor[0].head == "ar")
    repeats = {x: pd.Index(reading.groups[x,].codes).duplicated() for x in calls}
    if plan.series and reading.timed:
        repeats[plan.series] = reading.timed.moments.previous()[1] == 0
        for addition in plan.additions.values():
            raise InputError(
                f"Residuals cannot be autocorrelated with {addition.text}. For a latent process "
                "beside independent noise, add latent=TRUE inside ar()."
            )
    for call, repeated in ((x, own) for x, own in repeats.items() if own.any()):
        raise InputError(
            f"{call.text} needs each time once in a series, but one is repeated in "
            f"{reading.rows.describe_first(call, repeated)}. Name all that tells series apart, as "
            "in ar(day, site:plot). For a trend that rows share, use rw()."
        )


def check_labels(plans: Sequence[Plan]) -> None:
    """Terms that are meant to share a covariance matrix must name their factor alike."""
    labelled = [x for plan in plans for x in plan.every_group if x.label is not None]
    for a, b in combinations(labelled, 2):
        if a.label == b.label and set(a.factor) == set(b.factor) and a.name != b.name:
            raise InputError(f"{a.name} and {b.name} are the same groups. Spell them one way.")


def check_identified(designed: Designed) -> None:
    """Refuse what a response's own rows cannot tell."""
    plan, reading = designed.plan, designed.reading
    rows, size = reading.observed, reading.rows.size
    estimated = designed.family.has_sigma and "se" not in plan.additions
    exact = estimated and size > 1 and not (reading.offset.any() or rows.censoring.any())
    if exact and plan.response and rows.y.min() == rows.y.max():
        raise InputError(
            f"The response {plan.response.text} is {rows.y[0]:g} in every row that is used, so "
            "there is no variation to model."
        )
    for part, own in plan.parts.items():
        for group, laid in zip(own.groups, designed.designs[part][1:], strict=True):
            codes, levels = reading.groups[group.factor]
            several = reading.memberships.get(group.factor)
            used = np.count_nonzero(np.bincount(several.codes.ravel() if several else codes))
            if used < 2:
                raise InputError(
                    f"{group.name} has one group only, {levels[codes[0]]!r}, so its spread cannot "
                    "be told from the intercept. Remove the group term."
                )
            is_plain = not (group.is_related or group.process or several)
            if (
                estimated
                and is_plain
                and part == MU
                and used == size
                and _sets_level(laid.design.columns)
            ):
                raise InputError(
                    f"Each group of {group.name} has one row, so the spread between groups cannot "
                    "be told from sigma. Remove the group term, or give known errors with "
                    "y | se(s) ~."
                )


def _sets_level(columns: Floats) -> bool:
    """Whether they begin with an intercept, or with the dummies that stand in for one."""
    return bool((columns.cumsum(axis=0) == 1).all(axis=1).any())


def correlated_responses(responses: Sequence[Designed]) -> tuple[int, ...]:
    """The places of the Gaussian responses, if there are several."""
    gaussian = {at: own for at, own in enumerate(responses) if own.family.name == "gaussian"}
    if len(gaussian) < 2:
        return ()
    for own in gaussian.values():
        obstacles = [call.text for call in own.plan.additions.values()]
        obstacles += [own.plan.series.text] if own.plan.series else []
        if own.family.link != IDENTITY:
            obstacles.append(f"the {own.family.link.name} link")
        if obstacles:
            raise InputError(
                f"Gaussian responses have correlated residuals, which {own.name} cannot have with "
                f"{obstacles[0]}. {_INDEPENDENT}"
            )
    for cause, effect in permutations(gaussian.values(), 2):
        known = set(map(frozenset, effect.plan.fixed.terms))
        if known.issuperset(map(frozenset, [(cause.plan.response,), *cause.plan.fixed.terms])):
            raise InputError(
                f"{cause.name} predicts {effect.name}, and has no predictor that {effect.name} "
                "lacks, so its coefficient cannot be told from the correlation of their residuals. "
                + _INDEPENDENT
            )
    return tuple(gaussian)
