"""A correlation matrix as coloured cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from poolwise.display.canvas import BLUE, INK, ORANGE, short
from poolwise.runtime.arrays import Floats

_SHADES = LinearSegmentedColormap.from_list("correlation", [ORANGE, "#F5F5F5", BLUE])
_MOST_NUMBERED = 14


def draw_correlations(axes: Axes, matrix: Floats, names: Sequence[str]) -> None:
    """The triangle below the diagonal, with its numbers where they fit and a key where not."""
    size = len(names) - 1
    cells = np.where(np.tri(size, dtype=np.bool_), matrix[1:, :-1], np.nan)
    image = axes.imshow(cells, cmap=_SHADES, vmin=-1, vmax=1, aspect="auto", interpolation="none")
    labels, font = [short(name, 26) for name in names], min(8.5, 480 / size)
    upright = size > 2 * _MOST_NUMBERED
    slant: dict[str, Any] = {
        "rotation": 90 if upright else 40,
        "rotation_mode": "anchor",
        "ha": "right",
    }
    axes.set_xticks(range(size), labels[:-1], size=font, va="center", **slant)
    axes.set_yticks(range(size), labels[1:], size=font)
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    if size > _MOST_NUMBERED:
        key = axes.inset_axes((0.88, 0.6, 0.025, 0.35))
        axes.figure.colorbar(image, key, ticks=[-1, 0, 1], label="Correlation")
        return
    for row, column in np.argwhere(np.isfinite(cells)):
        value = cells[row, column]
        colour = "white" if abs(value) > 0.75 else INK
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=8.5, color=colour)
