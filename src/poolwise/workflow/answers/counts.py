"""How many of the fitted rows are behind each row of an answer."""

import math

import numpy as np
import pandas as pd

from poolwise.data.columns import as_numbers
from poolwise.runtime.arrays import Floats
from poolwise.workflow.answers.grid import MOST_VALUES, ReferenceGrid


def rows_behind(grid: ReferenceGrid, fitted: pd.DataFrame | None) -> Floats | None:
    """Those that have each cell's values. A measurement with many values divides no rows."""
    if fitted is None or not set(grid.columns) <= set(fitted.columns):
        return None
    measured = [x for x in grid.numeric & set(grid.columns) if _is_measurement(fitted[x])]
    sizes = {name: 1 if name in measured else len(own) for name, own in grid.columns.items()}
    places = grid.places(fitted, [name for name in sizes if name not in measured])
    codes = places[~np.isnan(places)].astype(np.intp)
    counts = np.bincount(codes, minlength=math.prod(sizes.values())).reshape(list(sizes.values()))
    return np.broadcast_to(counts, list(map(len, grid.columns.values()))).ravel().astype(float)


def _is_measurement(column: pd.Series) -> bool:
    return pd.unique(as_numbers(column)).size > MOST_VALUES
