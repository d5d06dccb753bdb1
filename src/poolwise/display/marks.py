"""Marks that several plots make, each of which stays readable and quick at any size."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.ndimage import gaussian_filter1d

from poolwise.display.canvas import GREY
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import stream

MOST_POINTS = 5_000
_MOST_VECTORS = 500  # past this, marks are pixels in a vector file, which keeps it small
_GRID = 256


def some(size: int, most: int = MOST_POINTS) -> Ints:
    """All the places below `size`, or a random `most` of them, in order and always the same."""
    if size <= most:
        return np.arange(size)
    return np.sort(stream(0).choice(size, most, replace=False))


def sampled(shown: int, total: int, things: str = "rows") -> str:
    """A sentence that owns up to a sample, if there was one."""
    return f"A random {shown:,} of {total:,} {things} are drawn." if shown < total else ""


def evenly(size: int, most: int) -> Ints:
    """No more than `most` places below `size`, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.intp)


def jitter(size: int, width: float) -> Floats:
    """Offsets that pull tied points apart."""
    return stream(1).uniform(-width, width, size)


def dots(axes: Axes, x: Floats, y: Floats, colour: str = GREY, **options: Any) -> Artist:
    """A scatter whose points shrink and fade as they grow in number."""
    crowd = max(len(x), 1)
    look: dict[str, Any] = {
        "marker": "o",
        "markersize": float(np.clip(12 / crowd**0.2, 2, 4.5)),
        "alpha": float(np.clip(9 / crowd**0.45, 0.2, 0.8)),
        "rasterized": crowd > _MOST_VECTORS,
    }
    return axes.plot(x, y, linestyle="", color=colour, markeredgewidth=0, **(look | options))[0]


def strands(axes: Axes, lines: Any, colour: str = GREY, **options: Any) -> Artist:
    """Many thin lines, each (point, 2), that fade as they grow in number."""
    look: dict[str, Any] = {
        "alpha": float(np.clip(3 / max(len(lines), 1) ** 0.5, 0.06, 0.8)),
        "linewidths": 0.8,
        "rasterized": len(lines) > _MOST_VECTORS,
    }
    drawn = axes.add_collection(LineCollection(lines, colors=colour, **(look | options)))
    axes.autoscale_view()
    return drawn


def band(axes: Axes, x: Floats, lower: Floats, upper: Floats, colour: str, alpha: float) -> Artist:
    """A shaded interval along a curve."""
    return axes.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def bulk(values: Floats, tail: float = 0.005) -> tuple[float, float]:
    """The range of the finite values, short of any so far out that they would hide the rest."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 1.0
    least, low, high, most = np.quantile(finite, [0, tail, 1 - tail, 1])
    reach = (high - low) / 4 or most - least
    low, high = max(least, low - reach), min(most, high + reach)
    margin = 0 if low < high else abs(low) / 100 or 0.5
    return float(low - margin), float(high + margin)


def density(
    values: Floats, limits: tuple[float, float], weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """A kernel density, reflected at the limits so that a bound such as zero stays sharp."""
    counts, edges = np.histogram(values, _GRID, limits, weights=weights)
    step = edges[1] - edges[0]
    inside = values[(values >= limits[0]) & (values <= limits[1])]
    spread = np.subtract(*np.quantile(inside, [0.75, 0.25])) / 1.34 if inside.size else 0.0
    width = float(np.clip(spread * max(inside.size, 1) ** -0.2 / step, 1, _GRID / 8))
    smooth = gaussian_filter1d(counts.astype(np.float64), width, radius=int(4 * width))
    total = values.size if weights is None else weights.sum()
    return edges[:-1] + step / 2, smooth / (total * step)
