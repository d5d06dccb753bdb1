"""Posterior draws of a few labelled quantities, and what they mean."""

import math
import numbers
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import label_of, matching_columns
from poolwise.posterior.estimates import describe, rests_on_one_draw
from poolwise.posterior.page import Section
from poolwise.posterior.printing import plain, rounded
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, fraction, one_of, suggestion
from poolwise.workflow.answers.grid import place_among
from poolwise.workflow.results import Printed

# What joins two labels, and the value that means "no difference".
KINDS = {"difference": ("-", 0.0), "ratio": ("/", 1.0)}
_MOST_PRINTED = 60


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Answer(Printed):
    """One quantity for each combination of some labels."""

    quantity: str  # "expected gain"
    axes: dict[str, list[Any]]  # the labels; the last varies fastest
    draws: Floats = field(repr=False)  # (draw, row of the table), with the chains end to end
    averaged_over: str
    at: dict[str, Any] = field(default_factory=dict)  # columns that have one value throughout
    null: float | None = None  # the value that means "no effect"
    level: float = 0.95
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        fraction("level", self.level)

    @property
    def index(self) -> pd.Index:
        """The labels of each row."""
        if len(self.axes) > 1:
            return pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes))
        name, labels = next(iter(self.axes.items()), (None, ["all"]))
        return pd.Index(labels, name=name)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The mean, median, sd and central interval of each row."""
        table = pd.DataFrame(describe(self.draws, self.level), self.index)
        table.loc[rests_on_one_draw(self.draws), ["mean", "sd"]] = math.nan
        return table

    def probability(self, above: float | None = None, below: float | None = None) -> pd.Series:
        """That each row is over `above` and under `below`; by default, that it is over `null`."""
        if above is None and below is None:
            above = self.null if self.null is not None else math.nan
        limits = -math.inf if above is None else above, math.inf if below is None else below
        if not all(isinstance(x, numbers.Real) and not math.isnan(x) for x in limits):
            raise InputError("Give a number to compare with, as in probability(above=2).")
        inside = (self.draws > limits[0]) & (self.draws < limits[1])
        return pd.Series(inside.mean(axis=0), self.index, name="probability")

    def contrast(self, column: str, reference: Any = None, *, kind: str = "difference") -> "Answer":
        """Compare each value of a column with the reference, which by default is the first."""
        sign, null = KINDS[one_of("kind", kind, KINDS)]
        if not (found := matching_columns(list(self.axes), column)):
            raise InputError(
                f"The rows do not differ in {column!r}. {suggestion(column, self.axes)}"
            )
        name, labels = list(self.axes.items())[found[0]]
        if len(labels) < 2:
            raise InputError(f"A contrast needs two values of {name!r}: at={{{name!r}: [a, b]}}.")
        base = 0 if reference is None else place_among(name, reference, labels)
        if kind == "ratio" and not (self.draws > 0).all():
            raise InputError(
                f"The {self.quantity} may be zero or negative, so a ratio has no meaning. "
                "Use a difference, or a family with a log link."
            )
        cube = self.draws.reshape(-1, *map(len, self.axes.values()))
        others, own = np.delete(cube, base, found[0] + 1), cube.take([base], found[0] + 1)
        shown = [label_of(label) for label in labels]
        pairs = [f"{label} {sign} {shown[base]}" for at, label in enumerate(shown) if at != base]
        return replace(
            self,
            quantity=f"{kind} by {name} in the {self.quantity}",
            axes=self.axes | {name: pairs},
            draws=(others / own if kind == "ratio" else others - own).reshape(len(cube), -1),
            null=null,
        )

    def sections(self, above: float | None = None) -> list[Section]:
        """The table, with the chance of exceeding `above`, and what was averaged over."""
        above, tail = self.null if above is None else above, 50 * (1 - self.level)
        centre = "median" if self.table["mean"].isna().any() else "mean"
        headings = [", ".join(self.axes), centre, "sd", f"{tail:.4g}%", f"{100 - tail:.4g}%"]
        rows = []
        shown = self.table.head(_MOST_PRINTED)[[centre, "sd", "lower", "upper"]]
        for labels, value, sd, lower, upper in shown.itertuples():
            label = ", ".join(map(label_of, labels if isinstance(labels, tuple) else [labels]))
            spread = np.fmin(sd, (upper - lower) / 3)
            rows.append([label, *(rounded(x, spread) for x in (value, sd, lower, upper))])
        if above is not None:
            headings.append(f"P(> {above:g})")
            for row, chance in zip(rows, self.probability(above), strict=False):
                row.append(
                    "> 0.999"
                    if chance > 0.999
                    else "< 0.001"
                    if chance < 0.001
                    else f"{chance:.3f}"
                )
        settings = ", ".join(f"{name} = {label_of(value)}" for name, value in self.at.items())
        title = self.quantity[0].upper() + self.quantity[1:] + f", at {settings}" * bool(settings)
        hidden = len(self.table) - len(rows)
        rest = [f"The other {hidden:,} rows are in .table."] * bool(hidden)
        return [Section(title, rows, headings, [*rest, self.averaged_over, *self.notes])]

    def to_json(self, above: float | None = None) -> dict[str, Any]:
        """What it prints, at full precision, as a dict that is valid JSON."""
        above, table = self.null if above is None else above, self.table
        if above is not None:
            table = table.assign(probability=self.probability(above))
        labels = self.index.to_frame().to_dict("records") if self.axes else [{}]
        rows = [
            {"labels": own, **row}
            for own, row in zip(labels, table.to_dict("records"), strict=True)
        ]
        told = {name: getattr(self, name) for name in ("quantity", "at", "averaged_over", "notes")}
        return dict(plain(told | {"level": self.level, "above": above, "rows": rows}))
