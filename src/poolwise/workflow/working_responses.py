"""For a linear predictor, rows that can be treated as normal measurements of it."""

import numpy as np

from poolwise.formula import Built
from poolwise.model.draws import Draws
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats, finite_or_zero
from poolwise.workflow.scoring.scored_rows import ScoredRows

_DRAWS, _NUDGE = 10, 0.01
_FURTHEST = 4.0  # in sds, since a spread's scores have a long tail


def of_means(built: Built) -> dict[int, Floats]:
    """By the predictor's place. They need no fit."""
    return {own.predictor: own.family.start(own.rows) for own in built.model.responses}


@np.errstate(all="ignore")
def of_other_parameters(built: Built, draws: Draws) -> dict[int, Floats]:
    """By place, for formulas such as sigma's: one step of Fisher scoring from some draws."""
    found = {}
    for place, response in enumerate(built.model.responses[: len(built.responses)]):
        own = Regression.from_built(built, place)
        fitted = own.predictive(draws, built.frame, Request(seed=0, response=True, draws=_DRAWS))
        name, everything = own.response, slice(None)
        rows = ScoredRows(draws, {name: own}, {name: fitted}, built.frame, fitted.positions)
        for part in (name for name in fitted.further if name in response.arguments):
            ends = []
            for sign in 1, -1:
                moved = rows.predictors(everything)
                moved[name, part] += sign * _NUDGE
                ends.append(rows.log_likelihood_at(moved, everything).mean(axis=0))
            weights = fitted.observations.weights
            scores = finite_or_zero((ends[0] - ends[1]) / (2 * _NUDGE * weights))
            sd = np.sqrt(np.average(scores**2, weights=weights)) or 1.0
            steps = (scores / sd).clip(-_FURTHEST, _FURTHEST) / sd
            working = np.zeros(built.model.size)
            working[fitted.positions] = rows.predictors(everything)[name, part].mean(axis=0) + steps
            found[response.arguments[part].predictor] = working
    return {place: own for place, own in found.items() if place is not None}
