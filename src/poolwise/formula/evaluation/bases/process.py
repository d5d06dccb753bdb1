"""gp(x) and gp(x, z): a Gaussian process, as a Fourier series whose period outreaches the data.

Its covariance is sd^2 exp(-d^2 / 2), for distances d in length-scales. The series has the same
variance everywhere. Halfway round the empty part of the period it has forgotten the data, so it
stays at that value further out.

What is learnt is each axis's `period`, in widths of the data, and its highest `harmonic`.
"""

import numpy as np

from poolwise.formula.evaluation.bases.kind import Basis, Kind, Learnt, Sample, axes_of, per_axis
from poolwise.formula.syntax.nodes import Node
from poolwise.model.predictor import Smooth, Spectrum
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

_FIRST_SIZE = {1: 64, 2: 13}  # functions along each axis, by the number of axes
_MOST_SIZE = {1: 1000, 2: 40}
_FIRST_BOUNDARY = 1.0


def _learn(sample: Sample) -> Learnt:
    node, axes = sample.node, len(sample.points)
    sizes = per_axis(node, "k", _FIRST_SIZE[axes])
    sizes = tuple(whole_number(f"k in {node.text}", k, 3, _MOST_SIZE[axes]) for k in sizes)
    if (boundary := node.number("c", _FIRST_BOUNDARY)) <= 0.5:
        raise InputError(f"In {node.text}, c must be above 0.5, or the curve would repeat itself.")
    return sample.box(2) | {"period": [2 * boundary] * axes, "harmonic": [k / 2 for k in sizes]}


def _harmonics(learnt: Learnt) -> Floats:
    """(wave, axis): those within an ellipse, with one of each opposite pair, and not zero."""
    highest = np.array(learnt["harmonic"])
    grid = np.stack(np.meshgrid(*(np.arange(-x, x + 1) for x in highest // 1), indexing="ij"), -1)
    every = grid.reshape(-1, highest.size)
    half = every[len(every) // 2 + 1 :]
    return np.asarray(half[((half / highest) ** 2).sum(axis=1) <= 1])


def spectrum(node: Node, learnt: Learnt) -> Spectrum:
    """That of the constant, the cosines and then the sines."""
    axes, widths = axes_of(node), np.array(learnt["width"])
    periods = widths * learnt["period"]
    waves = 2 * np.pi * _harmonics(learnt) / periods
    shared = len(axes) == 1 or node.flag("iso")
    return Spectrum(
        axes=tuple("" if shared else f"[{axis.text}]" for axis in axes),
        widths=np.full(widths.size, widths.max()) if shared else widths,
        periods=periods,
        frequencies=np.vstack([np.zeros(len(axes)), waves, waves]),
    )


def _basis(node: Node, points: Floats, learnt: Learnt) -> Basis:
    own = spectrum(node, learnt)
    offsets = points.T - learnt["low"] - np.array(learnt["width"]) / 2
    count = len(own.frequencies) // 2
    angles = own.frequencies[1 : count + 1] @ offsets.clip(-own.periods / 2, own.periods / 2).T
    columns = np.ones((len(own.frequencies), points.shape[1]))
    np.cos(angles, out=columns[1 : count + 1])
    np.sin(angles, out=columns[count + 1 :])
    columns[1:] *= np.sqrt(2)
    return Basis({}, columns, (Smooth("", tuple(range(len(columns))), own),))


PROCESS = Kind(
    "a Gaussian process with a squared-exponential covariance, approximated by a Fourier series",
    "gp",
    (1, 2),
    ("",),
    ("c", "iso"),
    _learn,
    _basis,
    topic="process",
    is_centred=False,
)
