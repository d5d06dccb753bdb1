"""What a fit must say of a curve that other values of its parameters would give just as well."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poolwise.model.curves import CURVES
from poolwise.model.defaults import scales
from poolwise.model.draws import Draws, Verdict
from poolwise.model.frames import Priors, prior_quantities
from poolwise.model.model import Model
from poolwise.model.pooled.curves import has_curve, level_names, pooled_levels
from poolwise.model.response import Response
from poolwise.runtime.errors import joined

_MIXED = 0.01  # of the draws: with more at the other image, a summary would average the two


def with_mirrors(verdict: Verdict, model: Model, priors: Priors, draws: Draws) -> Verdict:
    """It names the image that was left out. A fit whose draws lie at both has not converged."""
    for response in filter(has_curve, model.responses):
        for here, there, share in _images(model, response, priors, draws):
            both = f"The curve is the same with {here} as with {there}, its mirror image."
            if share < _MIXED and verdict.converged:
                chosen = f"These estimates are of the first{_reason(response, priors, model)}."
                verdict = replace(verdict, statement=f"{verdict.statement} {both} {chosen}")
                continue
            split = f" The draws are split between them, {1 - share:.0%} to {share:.0%}." * (
                share >= _MIXED
            )
            problem = f"{both}{split} The data cannot choose: give priors that do."
            statement = (
                "Not converged to one solution: do not rely on it."
                if verdict.converged
                else verdict.statement
            )
            verdict = Verdict(False, statement, (problem, *verdict.problems), verdict.facts)
    return verdict


def _images(
    model: Model, response: Response, priors: Priors, draws: Draws
) -> Iterator[tuple[str, str, float]]:
    """For each mirror: the image with most of the draws, the other one, and that one's share."""
    shaping, levels = response.shaping, pooled_levels(model, response, priors)
    assert shaping is not None
    named = level_names(model, shaping)
    for mirror in (own.levels for own in levels.others if own.is_mirror):
        drawn, every = prior_quantities(model, priors, draws), scales(model, priors)
        units = {x: every[shaping.places[x]].unit for x in mirror if named.get(x) in drawn}
        gaps = {x: (mirror[x] - levels.values[x]) / unit for x, unit in units.items()}
        if not (moved := [x for x, gap in gaps.items() if abs(gap) > 0.05]):
            continue
        along = sum(
            (drawn[named[x]] - (mirror[x] + levels.values[x]) / 2) * gaps[x] / units[x]
            for x in moved
        )
        share = float(np.mean(np.greater(along, 0)))
        first, second = (
            joined(f"{x} = {shaping.links[x].inverse(np.array(own[x])):.3g}" for x in moved)
            for own in (levels.values, mirror)
        )
        yield (first, second, share) if share <= 0.5 else (second, first, 1 - share)


def _reason(response: Response, priors: Priors, model: Model) -> str:
    assert response.shaping is not None
    conventions = [CURVES[own.name].convention for own in response.shaping.calls]
    if any(conventions) and all(
        priors[x].default for x in level_names(model, response.shaping).values()
    ):
        return f", as it is assumed that {max(conventions)}. For the other, give priors near it"
    return ", which the priors or the groups favour"
