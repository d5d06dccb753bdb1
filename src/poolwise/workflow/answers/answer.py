"""Posterior draws of a few labelled quantities, and what they mean."""

import math
import numbers
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import label_of, matching_columns
from poolwise.formula.design.estimability import why_not_estimable
from poolwise.posterior.estimates import (
    INTERVALS,
    Rope,
    chances,
    check_rope,
    describe,
    geometric_mean,
    rests_on_one_draw,
)
from poolwise.posterior.page import Section
from poolwise.posterior.printing import chance_text, limit_headings, plain, rope_heading, rounded
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, fraction, joined, one_of, suggestion
from poolwise.workflow.answers.comparisons import Compare, Comparisons
from poolwise.workflow.answers.counts import Counts
from poolwise.workflow.answers.leeway import Leeway
from poolwise.workflow.answers.ratios import Ratios
from poolwise.workflow.results import Printed

# What joins two labels, and the value that means "no difference".
KINDS = {"difference": ("-", 0.0), "ratio": ("/", 1.0)}
FITTED_ADVICE = " For these groups alone, use groups='fitted'."
_MOST_PRINTED = 60
_GROSS = 0.2  # a disagreement, as a share of the larger figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Answer(Printed):
    """One quantity for each combination of some labels."""

    quantity: str  # "expected gain"
    axes: dict[str, list[Any]]  # the labels; the last varies fastest
    computed: Floats  # `draws`, with whatever the arithmetic gave for rows that are not estimable
    averaged_over: str
    at: dict[str, Any] = field(default_factory=dict)  # columns that have one value throughout
    null: float | None = None  # the value that means "no effect"
    level: float = 0.95
    interval: str = "central"  # or "hdi"
    rope: Rope = None
    behind: Counts | None = None  # None if the fitted rows cannot be counted
    compared: tuple[tuple[str, str], ...] = ()  # the column and kind of each contrast so far
    measure: str = ""  # the quantity that those contrasts began with
    remarks: tuple[str, ...] = ()  # the notes that its contrasts inherit
    leeway: Leeway | None = None  # None if the fit can estimate everything
    ratios: Ratios = field(default_factory=Ratios)
    for_fitted_groups: "Answer | None" = None  # if that may be far from this population average

    def __post_init__(self) -> None:
        fraction("level", self.level)
        one_of("interval", self.interval, INTERVALS)
        object.__setattr__(self, "rope", check_rope(self.rope))

    @cached_property
    def estimable(self) -> Bools:
        """Which rows the data can tell."""
        if self.leeway is None:
            return np.ones(self.computed.shape[1], np.bool_)
        return np.asarray(~self.leeway.broken.any(axis=0))

    @cached_property
    def draws(self) -> Floats:
        """(draw, row of the table), with the chains end to end. NaN where not estimable."""
        if self.estimable.all():
            return self.computed
        return np.where(self.estimable, self.computed, np.nan)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What else the reader must know."""
        notes = list(self.remarks)
        if self.leeway is not None and not self.estimable.all():
            reason = why_not_estimable(self.leeway.causes, self.leeway.broken)
            lost, size = (~self.estimable).sum(), self.estimable.size
            notes.append(f"Not estimable in {lost:,} of the {size:,} rows: {reason}")
        if (other := self.disagreeing) is not None:
            ours, theirs = (x._estimates[self.centre].to_numpy() for x in (self, other))
            at = int(np.argmax(np.nan_to_num(np.abs(ours - theirs))))
            where = f" for {row_label(self.index[at])}" if len(ours) > 1 else ""
            notes.append(
                f"This is {ours[at]:.3g}{where} in the population of groups, but "
                f"{theirs[at]:.3g} in the fitted groups. Under this link the population's average "
                "leans on the tails of the normal distribution of group effects, beyond the groups "
                f"that were seen.{FITTED_ADVICE}"
            )
        return tuple(notes)

    @cached_property
    def disagreeing(self) -> "Answer | None":
        """The answer for the fitted groups, if it is grossly different."""
        if (other := self.for_fitted_groups) is None:
            return None
        ours, theirs = (x._estimates[self.centre].to_numpy() for x in (self, other))
        spread = describe(other.draws, 0.68)
        beyond = (ours < spread["lower"]) | (ours > spread["upper"])
        return other if (beyond & differ(ours, theirs, _GROSS)).any() else None

    @property
    def centre(self) -> str:
        """The column of `table` that is printed: the mean, unless one draw would decide that.

        A ratio's mean is geometric, so that swapping its two sides gives the reciprocal.
        """
        if self.null == 1:
            return "geometric_mean"
        return "median" if self._estimates["mean"][self.estimable].isna().any() else "mean"

    @property
    def index(self) -> pd.Index:
        """The labels of each row."""
        if len(self.axes) > 1:
            return pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes))
        name, labels = next(iter(self.axes.items()), (None, ["all"]))
        return pd.Index(labels, name=name)

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        table = pd.DataFrame(describe(self.draws, self.level, self.interval), self.index)
        table.loc[rests_on_one_draw(self.draws), ["mean", "sd"]] = math.nan
        if self.null == 1:
            table["geometric_mean"] = geometric_mean(self.draws)
        return table

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each row's estimate and interval, and its chances of being above and below `null`."""
        table = self._estimates.assign(**chances(self.draws, self.null or 0.0, self.rope))
        if (other := self.disagreeing) is None:
            return table
        return table.assign(**{f"fitted_{x}": own.to_numpy() for x, own in other.table.items()})

    @property
    def counts(self) -> pd.Series | None:
        """The fitted rows that have each row's labels; for a contrast, those on either side."""
        if self.behind is None:
            return None
        return pd.Series(self.behind.rows(), self.index, name="rows")

    @property
    def group_counts(self) -> pd.DataFrame | None:
        """How many groups those rows come from, with a column for each grouping factor."""
        if self.behind is None:
            return None
        return pd.DataFrame(self.behind.groups(), self.index, dtype=np.int64)

    def probability(self, above: float | None = None, below: float | None = None) -> pd.Series:
        """That each row is over `above` and under `below`; by default, that it is over `null`."""
        if above is None and below is None:
            above = self.null if self.null is not None else math.nan
        limits = -math.inf if above is None else above, math.inf if below is None else below
        if not all(isinstance(x, numbers.Real) and not math.isnan(x) for x in limits):
            raise InputError("Give a number to compare with, as in probability(above=2).")
        inside = (self.draws > limits[0]) & (self.draws < limits[1])
        shares = np.where(self.estimable, inside.mean(axis=0), np.nan)
        return pd.Series(shares, self.index, name="probability")

    def contrast(
        self,
        column: str,
        reference: Any = None,
        *,
        kind: str = "difference",
        compare: Compare = "reference",
        rope: Rope = None,
    ) -> "Answer":
        """Compare the values of a column, as `pw.contrast` does. The first is the reference."""
        sign, null = KINDS[one_of("kind", kind, KINDS)]
        if not (found := matching_columns(list(self.axes), column)):
            raise InputError(
                f"The rows do not differ in {column!r}. {suggestion(column, self.axes)}"
            )
        name = list(self.axes)[found[0]]
        plan = Comparisons.of(self.axes, name, compare, reference, sign)
        if kind == "ratio" and not plan.balanced:
            raise InputError("For a ratio, each comparison's weights must add up to zero.")
        measure, operation = self.measure or self.quantity, kind
        if kind == "difference":
            computed = plan.sums(self.computed)
        elif self.ratios.base is not None:
            measure, operation = self.ratios.of, "difference"
            computed = self.ratios.base ** plan.sums(self.computed)
        else:
            self._check_ratio()
            with np.errstate(divide="ignore", invalid="ignore"):  # in rows that are not estimable
                computed = np.exp(plan.sums(np.log(self.computed)))
        leeway = self.leeway and self.leeway.contrast(plan, operation)
        if leeway and leeway.cancels:
            leeway = replace(leeway, cancels=kind)
        other = None
        with suppress(InputError):
            other = self.for_fitted_groups and self.for_fitted_groups.contrast(
                column, reference, kind=kind, compare=compare, rope=rope
            )
        compared = (*self.compared, (name, kind))
        return replace(
            self,
            quantity=_contrast_name(
                compared, measure, self.ratios.called if kind == "ratio" else kind
            ),
            axes=self.axes | {name: list(plan.weights)},
            computed=computed,
            null=null,
            rope=rope,
            behind=self.behind and self.behind.contrast(plan),
            compared=compared,
            measure=measure,
            remarks=(*self.remarks, *plan.notes),
            leeway=leeway,
            ratios=Ratios(),
            for_fitted_groups=other,
        )

    def _check_ratio(self) -> None:
        if self.ratios.refusal:
            raise InputError(self.ratios.refusal)
        if not (self.computed[:, self.estimable] > 0).all():
            raise InputError(
                f"The {self.quantity} may be zero or negative, so a ratio has no meaning. "
                "Use a difference, or a family with a log link."
            )

    def sections(self, above: float | None = None) -> list[Section]:
        """The table, with the chance of exceeding `above`, and what was averaged over."""
        above = self.null if above is None else above
        settings = ", ".join(f"{name} = {label_of(value)}" for name, value in self.at.items())
        title = self.quantity[0].upper() + self.quantity[1:]
        title += f", at {settings}" if settings else ""
        hidden = len(self.table) - _MOST_PRINTED
        rest = [f"The other {hidden:,} rows are in .table."] if hidden > 0 else []
        found = [Section(title, *self._cells(above), [*rest, self.averaged_over, *self.notes])]
        if (other := self.disagreeing) is not None:
            found.append(Section("The same, in the fitted groups alone", *other._cells(above)))
        return found

    def _cells(self, above: float | None) -> tuple[list[list[str]], list[str]]:
        """The rows of the printed table, and its headings."""
        centre, ends = self.centre, limit_headings(self.level, self.interval)
        headings = [", ".join(self.axes), centre.replace("_", " "), "sd", *ends]
        rows = []
        shown = self.table.head(_MOST_PRINTED)[[centre, "sd", "lower", "upper"]]
        for (labels, value, sd, lower, upper), known in zip(
            shown.itertuples(), self.estimable, strict=False
        ):
            spread = np.fmin(sd, value - lower if self.null == 1 else (upper - lower) / 3)
            middle, *others = (rounded(x, spread) for x in (value, sd, lower, upper))
            rows.append([row_label(labels), middle if known else "not estimable", *others])
        events = {}
        if above is not None:
            events[f"P(> {above:g})"] = self.probability(above)
            events[f"P(< {above:g})"] = self.probability(below=above)
        if self.rope is not None:
            events[rope_heading(self.rope)] = self.table["p_rope"]
        for row, own in zip(rows, zip(*events.values(), strict=True), strict=False):
            row += map(chance_text, own)
        headings += events
        return rows, headings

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
        fields = "quantity", "at", "averaged_over", "notes", "interval", "rope"
        told = {name: getattr(self, name) for name in fields}
        if (other := self.disagreeing) is not None:
            told["fitted_groups"] = other.to_json(above)["rows"]
        return dict(plain(told | {"level": self.level, "above": above, "rows": rows}))


def _contrast_name(compared: tuple[tuple[str, str], ...], measure: str, called: str) -> str:
    columns, kinds = zip(*compared, strict=True)
    if len(columns) == 1:
        return f"{called} by {columns[0]} in the {measure}"
    nested = " of ".join([kinds[-1], *(f"{kind}s" for kind in kinds[-2::-1])])
    return f"interaction of {joined(columns)} in the {measure}, as a {nested}"


def row_label(labels: Any) -> str:
    """An entry of an index with one level or several."""
    return ", ".join(map(label_of, labels if isinstance(labels, tuple) else [labels]))


def differ(ours: Floats, theirs: Floats, share: float) -> Bools:
    """Whether they are further apart than a share of the larger."""
    return np.asarray(np.abs(ours - theirs) > share * np.maximum(np.abs(ours), np.abs(theirs)))
