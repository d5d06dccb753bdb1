"""Where a model's likelihood may have another peak than the one that the usual guess leads to."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from poolwise.model.frames import Priors
from poolwise.model.model import Model
from poolwise.model.pooled.curves import has_curve, level_names, pooled_levels
from poolwise.model.response import Response
from poolwise.model.starts import Start, least_squares
from poolwise.runtime.arrays import Floats

_CONFLICT = 3.0  # the factor by which one part's fit inflates another part's residual variance
_FAINT = 1e-8  # the weight of a part that only settles what the other leaves open
_MOST_STRATA = 8
_MOST_OPTIMA = 3


class Guess(NamedTuple):
    """A place to climb from."""

    response: Response
    beta: Floats  # its predictor's centred coefficients there
    values: Mapping[str, float]  # of sds and the family's scalars, where not their usual guesses
    start: Start | None = None  # if not the family's usual one
    levels: Mapping[int, float] = {}  # of a curve's predictors, by place


def rival_guesses(model: Model, priors: Priors) -> list[Guess]:
    """None for most models, which is found by a few least-squares fits."""
    sources = _from_family, _from_groups, _from_strata
    if curves := list(filter(has_curve, model.responses)):
        return [guess for own in curves for guess in _from_curve(model, own, priors)]
    return [guess for own in model.responses for source in sources for guess in source(model, own)]


def _from_curve(model: Model, response: Response, priors: Priors) -> Iterator[Guess]:
    """Its other optima. Between mirror images, a named curve's convention decides, or the user."""
    shaping = response.shaping
    assert shaping is not None
    named = level_names(model, shaping)
    is_conventional = all(priors[name].default for name in named.values())
    beta = np.zeros(len(model.spans[response.predictor]))
    for levels, is_mirror in pooled_levels(model, response, priors).others[:_MOST_OPTIMA]:
        if not (is_mirror and is_conventional):
            yield Guess(response, beta, {}, levels={shaping.places[x]: levels[x] for x in levels})


def _from_family(model: Model, response: Response) -> Iterator[Guess]:
    """Some rows can be written off, as outliers or extra zeros."""
    predictor, rows = model.predictors[response.predictor], response.rows
    if response.family.rival_starts is None:
        return
    free = predictor.fixed.columns[: predictor.unpenalised]
    slopes = np.array([loading.values for loading in predictor.loadings]).reshape(-1, model.size)
    for start in response.family.rival_starts(rows, predictor.offset, free, slopes):
        weights, target = rows.weights * start.trust, start.eta - predictor.offset
        beta = least_squares(predictor.fixed.columns, target, weights[None])[0]
        size = math.sqrt(
            np.average((target - beta @ predictor.fixed.columns) ** 2, weights=weights)
        )
        values = {}
        for own in predictor.loadings:  # bad values inflate a column's own spread
            column = own.values - np.average(own.values, weights=weights) * bool(own.effect)
            if spread := math.sqrt(np.average(column**2, weights=weights)):
                values[model.latents[own.latent].sd_names[own.effect]] = size / spread / 2
        yield Guess(response, beta, values, start)


def _from_groups(model: Model, response: Response) -> Iterator[Guess]:
    """Slopes can follow the rows within groups, or the groups' means. A spread covers the rest."""
    predictor, weights = model.predictors[response.predictor], response.rows.weights
    intercepts = [own for own in predictor.loadings if (own.values == 1).all()]
    if not intercepts or len(predictor.fixed.names) < 2:
        return
    columns, y = predictor.fixed.columns, response.family.start(response.rows) - predictor.offset
    count = weights.sum()
    level = y @ weights / count if predictor.fixed.levelling else 0
    y -= level  # or its square would swamp the others' digits
    total = np.empty((len(columns) + 1,) * 2)
    total[:-1, :-1] = predictor.fixed.squares.weighted(weights)
    total[-1] = total[:, -1] = np.append(columns @ (weights * y), weights @ y**2)
    weighted = [*columns, y] if (weights == 1).all() else [*columns * weights, y * weights]
    sigmas = response.sigmas if response.family.is_location else ()
    for own in intercepts:
        sizes = np.bincount(own.codes, weights)
        sums = np.array([np.bincount(own.codes, column) for column in weighted])
        between = sums / np.maximum(sizes, 1e-300) @ sums.T
        within = total - between
        fits = _minimise(within + _FAINT * between), _minimise(between + _FAINT * within)
        inner, outer = ([fit @ part @ fit for fit in fits] for part in (within, between))
        noise = inner[0] / max(count - sizes.size, 1)
        if (
            outer[0] > _CONFLICT * max(outer[1], noise * sizes.size)
            and inner[1] > inner[0] + 9 * noise > 0
        ):
            for fit, left, apart in zip(fits, inner, outer, strict=True):
                sd = math.sqrt(max(apart, noise) / count)
                values = dict.fromkeys(sigmas, math.sqrt(left / count))
                values[model.latents[own.latent].sd_names[own.effect]] = sd
                fit[list(predictor.fixed.levelling)] += level
                yield Guess(response, fit[:-1], values)


def _minimise(squares: Floats) -> Floats:
    """(beta, -1) with the least sum of squares, given the products of (X, y)."""
    gram = squares[:-1, :-1] + np.diag(1e-12 * squares.diagonal()[:-1] + 1e-300)
    return np.append(np.linalg.solve(gram, squares[:-1, -1]), -1)


def _from_strata(model: Model, response: Response) -> Iterator[Guess]:
    """The mean can follow one stratum, and the other sigmas cover their distance from it."""
    predictor, rows = model.predictors[response.predictor], response.rows
    if len(response.sigmas) < 2 or not (predictor.fixed.names and response.family.is_location):
        return
    both = np.vstack([predictor.fixed.columns, response.family.start(rows) - predictor.offset])
    total, counts = both * rows.weights @ both.T, np.bincount(rows.stratum, rows.weights)

    def variances(fit: Floats) -> Floats:
        return np.bincount(rows.stratum, rows.weights * (fit @ both) ** 2) / np.maximum(
            counts, 1e-300
        )

    pooled, found = variances(_minimise(total)), []
    for stratum in np.flatnonzero(counts > 2):
        own = both[:, rows.stratum == stratum]
        squares = own * rows.weights[rows.stratum == stratum] @ own.T
        fit = _minimise(squares + _FAINT * total)
        if (
            gain := pooled[stratum] * counts[stratum] / (abs(fit @ squares @ fit) + 1e-300)
        ) > _CONFLICT:
            found.append((counts[stratum] * math.log(gain), fit))
    for _, fit in sorted(found, key=lambda pair: -pair[0])[:_MOST_STRATA]:
        sigmas = np.sqrt(np.maximum(variances(fit), 1e-12 * pooled.max()))
        yield Guess(response, fit[:-1], dict(zip(response.sigmas, sigmas.tolist(), strict=True)))
