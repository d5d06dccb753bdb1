"""Autocovariances of many series at once."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from poolwise.runtime.arrays import Floats

_MOST_DIRECT_LAGS = 64  # past this, a Fourier transform is cheaper than a product per lag


def autocovariance(centred: Floats, lags: int) -> Floats:
    """(series, chain, draw) to (series, lag), from lag 0: the mean over the centred chains.

    Each sum of products is divided by the number of draws, whatever its lag.
    """
    series, chains, draws = centred.shape
    if lags > _MOST_DIRECT_LAGS:
        length = 1 << (draws + lags - 2).bit_length()
        spectrum = np.fft.rfft(centred, length)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        return np.asarray(np.fft.irfft(power, length)[:, :lags] / (chains * draws))
    # With zeros between them, a series' chains lie end to end and share one product per lag.
    padded = np.zeros((series, chains, draws + lags))
    padded[..., :draws] = centred
    shape = (series, lags, chains * (draws + lags) - lags + 1)
    shifted = as_strided(padded, shape, (padded.strides[0], padded.itemsize, padded.itemsize))
    return np.asarray(np.vecdot(shifted[:, :1], shifted) / (chains * draws))
