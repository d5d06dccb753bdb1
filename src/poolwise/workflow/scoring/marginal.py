"""The likelihood of a few rows, with some groups' effects integrated out of all their predictors.

For each draw of the other parameters, Newton's method finds the normal that is nearest to the
effects' posterior. For normal rows that gives the integral exactly. For others it is the proposal
of a small importance sample, whose estimate of the integral is unbiased. If the draw's own effects
are one of that sample, the estimate's inverse is unbiased instead, as leaving the rows out needs.
So a poor proposal shows in the Pareto k, and not as a bias.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from poolwise.model.names import MU
from poolwise.posterior.prediction.eigen import eigh
from poolwise.runtime.arrays import Floats, finite_or_zero
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows
from poolwise.workflow.scoring.series import EARLIER, chained

_PAIRS = 8  # of opposite points in the importance sample
_NEWTON_STEPS = 3
_VALUES_AT_ONCE = 1 << 20
_VALUES_IN_CALL = 1 << 15  # of the likelihood: enough to outweigh Python, and within the cache


class Spread(NamedTuple):
    """The prior of some effects."""

    covariance: Floats  # (draw, effect, effect)
    roots: Floats

    def over(self, precisions: Floats) -> "Spread":
        """Divided by a precision for each draw."""
        shares = 1 / precisions[:, None, None]
        return Spread(self.covariance * shares, self.roots * np.sqrt(shares))


@dataclass(frozen=True)
class Integral:
    """Predictor k is `predictors[k]` + (u - `effects`) `loadings[k]`', for effects u."""

    rows: ScoredRows
    predictors: dict[Key, Floats]  # (draw, row)
    loadings: dict[Key, Floats]  # (row, effect)
    effects: Floats  # (draw, effect), as they were drawn
    blocks: list[tuple[slice, Spread]]  # of their prior
    asked: int  # the first rows. Any later ones are given, as they were fitted

    def log(self, rows: ScoredRows, *, is_fitted: bool) -> Floats:
        """For each draw, with `rows` observed. `is_fitted` says that the draws are given them."""
        if self.asked == rows.positions.size:
            return self._log(rows, is_fitted)
        is_given = np.arange(rows.positions.size) >= self.asked
        factors = {
            name: own.observations.weights
            / self.rows.responses[name].observations.weights.clip(1e-300)
            for name, own in rows.responses.items()
        }
        both = self.rows.reweighted({x: np.where(is_given, 1, own) for x, own in factors.items()})
        given = self.rows.reweighted(dict.fromkeys(factors, is_given.astype(np.float64)))
        return self._log(both, is_fitted) - self._log(given, False)

    def _log(self, rows: ScoredRows, is_fitted: bool) -> Floats:
        (count, size), rows = self.effects.shape, chained(rows)
        predictors, loadings = rows.extended(self.predictors, 1), rows.extended(self.loadings, 0)
        whole = replace(self, predictors=predictors, loadings=loadings)
        if not self.loadings:
            return np.asarray(rows.log_likelihood(slice(None)).sum(axis=1))
        step = max(1, _VALUES_AT_ONCE // (size * size + _PAIRS * rows.positions.size))
        weight = int(rows.observations.weights.sum() * 4096)
        path = Purpose.SCORED_EFFECTS, int(rows.positions[-1]), weight, is_fitted
        rng, found = stream(rows.lead.request.seed, *path), []
        with np.errstate(all="ignore"):
            for first in range(0, count, step):
                found.append(_Piece(whole, rows, slice(first, first + step)).log(rng, is_fitted))
        return np.concatenate(found)

    def nudges(self) -> dict[Key, Floats]:
        """For differences: wide enough to smooth a kink, and exact for a parabola even so."""
        return {key: 0.5 * self.predictors[key].std(axis=0) + 1e-9 for key in self.loadings}


class _Piece:
    """Some of the draws. Effects are u = roots v, so that v is standard normal."""

    def __init__(self, whole: Integral, rows: ScoredRows, draws: slice) -> None:
        self.whole, self.rows, self.draws, self.nudges = whole, rows, draws, whole.nudges()
        self.drawn = whole.effects[draws]
        self.roots = np.zeros((*self.drawn.shape, self.drawn.shape[1]))
        for block, spread in whole.blocks:
            self.roots[:, block, block] = spread.roots[draws]
        self.is_normal = all(
            part in (MU, EARLIER + MU)
            and own.family.is_normal
            and not own.observations.censoring.any()
            for name, part in whole.loadings
            for own in [rows.responses[name]]
        )

    def log(self, rng: np.random.Generator, is_fitted: bool) -> Floats:
        size = self.drawn.shape[1]
        start = np.broadcast_to(self.whole.effects.mean(axis=0), self.drawn.shape)
        if self.is_normal:
            v = np.zeros(self.drawn.shape)
            gradient, precision = self._expansion(v, start)
            peak = np.asarray(np.linalg.solve(precision, gradient[..., None])[..., 0], np.float64)
            return np.asarray(self._height(peak) - np.linalg.slogdet(precision).logabsdet / 2)
        peak, axes, bends = self._climb(start)
        df = 8 + 4 * size  # the proposal is a t, since the target's tails may be the prior's
        level = math.lgamma(df / 2) - math.lgamma((df + size) / 2) + size / 2 * math.log(df / 2)
        t = rng.standard_normal((*peak.shape, _PAIRS))
        t /= np.sqrt(rng.chisquare(df, (len(peak), 1, _PAIRS)) / df)
        if is_fitted:
            t[..., 0] = _times(axes.mT, self._standardised(self.drawn) - peak) * np.sqrt(bends)
        moves = axes @ (t / np.sqrt(bends)[..., None])
        thinness = (df + size) / 2 * np.log1p(np.einsum("dep,dep->pd", t, t) / df)
        weights = self._heights(peak[..., None] + np.concatenate([moves, -moves], axis=2))
        weights += np.tile(thinness, (2, 1))
        top = finite_or_zero(weights.max(axis=0))
        mean = top + np.log(np.exp(weights - top).mean(axis=0))
        return np.asarray(mean + level - np.log(bends).sum(axis=1) / 2)

    def _standardised(self, u: Floats) -> Floats:
        """An effect with no spread has a v of zero."""
        flat = self.roots.diagonal(0, 1, 2) == 0
        roots = self.roots + flat[..., None] * np.eye(u.shape[1])
        return np.asarray(np.linalg.solve(roots, u[..., None])[..., 0] * ~flat)

    def _climb(self, start: Floats) -> tuple[Floats, Floats, Floats]:
        """The peak in v, and the axes and sizes of the curvature there."""
        v = self._standardised(start).clip(-6, 6)
        height = self._height(v)
        for _ in range(_NEWTON_STEPS):
            gradient, precision = self._expansion(v, _times(self.roots, v))
            bends, axes = eigh(precision)
            bends = np.maximum(np.abs(bends), 1)
            step = _times(axes, _times(axes.mT, gradient) / bends)
            is_short = np.mean(np.vecdot(step, gradient) < 0.25) > 0.9
            for _ in range(4):
                tried = self._height(v + step)
                better = tried >= height
                v, height = v + step * better[:, None], np.where(better, tried, height)
                step *= 0.25 * ~better[:, None]
                if is_short or better.all():
                    break
            if is_short:
                break
        return v, axes, bends

    def _rows_at(self, u: Floats, nudges: Sequence[Iterable[tuple[Key, int]]]) -> Floats:
        """Each row's log-likelihood, (point, draw, row), at effects (draw, effect, point or 1).

        Each point has its own (predictor, sign) nudges. Several pass for further draws.
        """
        count, size = len(u), self.rows.positions.size
        moves = np.ascontiguousarray((u - self.drawn[..., None]).transpose(1, 2, 0))
        moves = np.broadcast_to(moves, (len(moves), len(nudges), count))
        draws = np.arange(len(self.whole.effects))[self.draws]
        found, step = np.empty((size, len(nudges), count)), _VALUES_IN_CALL // (count * size) + 1
        for first in range(0, len(nudges), step):
            some, moved = nudges[first : first + step], {}
            own_moves = moves[:, first : first + step].reshape(len(moves), -1)
            for key, own in self.whole.predictors.items():
                loadings = self.whole.loadings.get(key)
                shape = size, len(some), count
                added = np.zeros(shape) if loadings is None else np.dot(loadings, own_moves)
                moved[key] = added.reshape(shape)
                moved[key] += own[self.draws].T[:, None]
            for point, pairs in enumerate(some):
                for key, sign in pairs:
                    moved[key][:, point] += sign * self.nudges[key][:, None]
            flat = {key: own.reshape(size, -1).T for key, own in moved.items()}
            values = self.rows.log_likelihood_at(flat, slice(None), np.tile(draws, len(some)))
            found[:, first : first + step] = values.T.reshape(size, -1, count)
        return found.transpose(1, 2, 0)

    def _heights(self, v: Floats) -> Floats:
        """(point, draw), at v (draw, effect, point)."""
        total = self._rows_at(self.roots @ v, [()] * v.shape[2]).sum(axis=2)
        return np.asarray(np.fmax(total - np.einsum("dep,dep->pd", v, v) / 2, -np.inf))

    def _height(self, v: Floats) -> Floats:
        return np.asarray(self._heights(v[..., None])[0])

    def _expansion(self, v: Floats, u: Floats) -> tuple[Floats, Floats]:
        """The height's gradient at v and its curvature, by the likelihood's parabola around u."""
        loadings, nudges = self.whole.loadings, self.nudges
        moving = [*combinations(loadings, 1), *combinations(loadings, 2)]
        points = [[(key, sign) for key in keys] for keys in moving for sign in (1, -1)]
        centre, *ends = self._rows_at(u[..., None], [[], *points])
        score, bend, sags = np.zeros(v.shape), np.zeros(self.roots.shape), dict[Key, Floats]()
        for keys, up, down in zip(moving, ends[::2], ends[1::2], strict=True):
            a, b, sag = keys[0], keys[-1], 2 * centre - up - down
            if a == b:
                sags[a] = sag
                score += _finite((up - down) / (2 * nudges[a])) @ loadings[a]
            else:
                sag = sag - sags[a] - sags[b]
            i, j = np.nonzero(np.abs(loadings[a]).T @ np.abs(loadings[b]))
            products = loadings[a][:, i] * loadings[b][:, j]
            bend[:, i, j] += _finite(sag / (nudges[a] * nudges[b])) @ products
        bend = (bend + bend.mT) / 2
        score -= _times(bend, _times(self.roots, v) - u)
        precision = np.eye(v.shape[1]) + self.roots.mT @ bend @ self.roots
        return _times(self.roots.mT, score) - v, precision


def _finite(values: Floats) -> Floats:
    return np.where(np.abs(values) < 1e100, values, 0)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("dij,dj->di", matrices, vectors))
