"""Which of a wide design's columns a block of group effects needs beside it.

A trunk of p columns costs p^2 for each group. But only columns that group effects can imitate, such
as the intercept and group-level predictors, mix badly when they are moved apart from those effects.
"""

import contextlib
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from poolwise.model.model import Model
from poolwise.model.predictor import LinearPredictor, Loading
from poolwise.runtime.arrays import Floats, Ints

_NARROW = 12
# A direction's share of variance between groups bounds its autocorrelation when it is left out.
_SHARE_LEFT_OUT = 0.4
_WHOLLY = 1 - 1e-6
_RIDGE = 1e-9


def _between_groups(columns: Floats, loadings: Sequence[Loading]) -> Floats:
    """X' H X, where H projects on what one latent's effects can fit."""
    codes, effects = loadings[0].codes, np.array([loading.values for loading in loadings])
    count, levels = codes.size, int(codes.max()) + 1
    members = sparse.csc_array((np.ones(count), codes, np.arange(count + 1)), (levels, count))
    sums = np.stack([(members * effect) @ columns for effect in effects], axis=1)
    squares = np.stack([members @ (effects * effect).T for effect in effects], axis=1)
    squares += _RIDGE * np.diag(squares.mean(axis=0).diagonal() + np.finfo(float).tiny)
    fitted = np.linalg.solve(np.linalg.cholesky(squares), sums).reshape(-1, columns.shape[1])
    return np.asarray(fitted.T @ fitted)


def _imitated(between: Floats, total: Floats, rest: Ints) -> Ints:
    """The columns that make up any combination of `rest` that lies mostly between groups."""
    scale = np.sqrt(total.diagonal()[rest]) + np.finfo(float).tiny ** 0.25
    between, total = (m[np.ix_(rest, rest)] / np.outer(scale, scale) for m in (between, total))
    with contextlib.suppress(np.linalg.LinAlgError):  # far cheaper than finding every share
        np.linalg.cholesky(_SHARE_LEFT_OUT * (total + _RIDGE * np.eye(rest.size)) - between)
        return rest[:0]
    whitener = np.linalg.inv(np.linalg.cholesky(total + _RIDGE * np.eye(rest.size)))
    shares, directions = np.linalg.eigh(whitener @ between @ whitener.T)
    loadings = np.linalg.norm(whitener.T @ directions[:, shares > _SHARE_LEFT_OUT], axis=1)
    return rest.compress(loadings > 0.5 * loadings.max())


def choose_trunk(model: Model, latents: Sequence[int]) -> Ints:
    """The columns of beta that a block of these latents includes, in order."""
    parts = zip(model.predictors, model.spans, strict=True)
    return np.concatenate([span.start + _columns_beside(own, latents) for own, span in parts])


def _columns_beside(predictor: LinearPredictor, latents: Sequence[int]) -> Ints:
    everything = np.arange(len(predictor.fixed.names))
    is_wide = 2 * len(predictor.shrunk) > predictor.offset.size  # so that they can imitate anything
    if everything.size <= _NARROW or is_wide or not latents:
        return everything
    columns = np.ascontiguousarray(predictor.fixed.columns.T)
    total, rest = predictor.fixed.squares.unweighted, everything
    by_latent = ([own for own in predictor.loadings if own.latent == place] for place in latents)
    for loadings in filter(None, by_latent):
        between = _between_groups(columns, loadings)
        rest = rest[between.diagonal()[rest] <= _WHOLLY * total.diagonal()[rest]]
        while rest.size and (needed := _imitated(between, total, rest)).size:
            rest = np.setdiff1d(rest, needed)
    return np.setdiff1d(everything, rest) if rest.size > everything.size / 3 else everything
