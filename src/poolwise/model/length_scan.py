"""A first look at a Gaussian process's length-scales, over their whole range.

A trend with a cycle on top has two modes: follow the cycle, or call it noise. No chain crosses
between them, so their evidence is compared beforehand, as if the response were normal.
"""

import numpy as np

from poolwise.model.predictor import LinearPredictor, Smooth
from poolwise.runtime.arrays import Floats

_RATIOS = np.geomspace(1e-4, 1e6, 50)[:, None]  # of the process's variance to the noise's
_NEGLIGIBLE = 1e-9


def log_evidence(
    working: Floats, weights: Floats, predictor: LinearPredictor, smooth: Smooth, lengths: Floats
) -> Floats:
    """For length-scales (axis, candidate), at the best sd and noise, against no curve at all."""
    assert smooth.spectrum is not None
    roots = np.sqrt(weights)
    target = working - predictor.offset
    columns = np.vstack([predictor.fixed.columns[list(smooth.columns)], target]) * roots
    others = np.linalg.qr((predictor.fixed.columns[: predictor.unpenalised] * roots).T).Q
    columns -= columns @ others @ others.T
    gram, count, found = columns @ columns.T, weights.sum(), []
    for shares in smooth.spectrum.shares(lengths).T:
        felt = np.flatnonzero(shares > _NEGLIGIBLE)
        sds = np.sqrt(shares[felt])
        if felt.size <= roots.size:
            values, vectors = np.linalg.eigh(gram[np.ix_(felt, felt)] * sds * sds[:, None])
            squares = (sds * gram[-1, felt] @ vectors) ** 2
        else:  # the same, from the smaller side
            values, vectors = np.linalg.eigh(columns[felt].T * shares[felt] @ columns[felt])
            squares = values.clip(0) * (columns[-1] @ vectors) ** 2
        growth = 1 + _RATIOS * values.clip(0)
        explained = (_RATIOS * squares / growth).sum(axis=1)
        rest = np.maximum(1 - explained / (gram[-1, -1] or 1.0), _NEGLIGIBLE)
        found.append(np.max(-count * np.log(rest) - np.log(growth).sum(axis=1)) / 2)
    return np.array(found)
