"""Estimates that were made on a log or logit scale, as they read on their own."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from poolwise.posterior.page import Section
from poolwise.runtime.arrays import Floats

# By parameter: what its natural value is called, and the rising function that gives it.
NaturalScales = Mapping[str, tuple[str, Callable[[Floats], Floats]]]

_MEANING = (
    "Each is a mean above, transformed back. A parameter's value is that of a typical group, with "
    "each predictor at zero or its baseline. A ratio is for one unit more, or for a level against "
    "its baseline."
)


def natural_table(summary: pd.DataFrame, scales: NaturalScales) -> pd.DataFrame:
    """As with any ratio, the estimate is the mean on the model's scale, transformed back."""
    columns = ["mean", "median", "lower", "upper"]
    with np.errstate(over="ignore"):
        rows = {
            label: natural(summary.loc[[name], columns].to_numpy()[0])
            for name, (label, natural) in scales.items()
        }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", *columns[1:]])


def natural_section(summary: pd.DataFrame, scales: NaturalScales, limits: Sequence[str]) -> Section:
    """For a printed fit. `limits` are the headings of the last two columns."""
    table = natural_table(summary, scales).drop(columns="median")
    rows = [[str(name), *(f"{x:.4g}" for x in values)] for name, *values in table.itertuples()]
    return Section("On the natural scale", rows, ["", "estimate", *limits], [_MEANING])
