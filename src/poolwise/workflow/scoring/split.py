"""Holding observations, whole groups or the latest times out of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels, column_of, find_column, holds_numbers, row_name
from poolwise.data.frames import as_frame
from poolwise.data.levels import lookalikes
from poolwise.formula.syntax.nodes import NAME, Node
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.planning import make_plan
from poolwise.formula.syntax.splitting import split as split_formulas
from poolwise.model.families import find_family
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, fraction
from poolwise.runtime.seeds import Purpose, choose_seed, stream
from poolwise.workflow.scoring.dealing import deal
from poolwise.workflow.scoring.future import Timeline, check_one_way
from poolwise.workflow.scoring.units import Units, has_independent_trials, single_units


class Split(NamedTuple):
    """Two parts of a table, each in its order and with its index. `attrs["seed"]` has the seed."""

    train: pd.DataFrame
    test: pd.DataFrame


def whole_groups(column: "pd.Series[Any]") -> Labels:
    """A column's groups, where every row must be in exactly one."""
    labels = as_labels(column)
    if (labels.codes < 0).any():
        where = row_name(column.index, int(labels.codes.argmin()))
        raise InputError(
            f"Column {column.name!r} is empty in {where}, so that row belongs to no group. "
            "Fill it in, or drop such rows first."
        )
    if not isinstance(column.dtype, pd.CategoricalDtype) and (pair := lookalikes(labels.levels)):
        raise InputError(
            f"Column {column.name!r} has both {pair[0]!r} and {pair[1]!r}. If they are one group, "
            "correct the data. If they differ, make the column a pd.Categorical."
        )
    return labels


def split(
    data: Any,
    test: float = 0.25,
    *,
    by: str | None = None,
    future: str | None = None,
    formula: str | Sequence[str] | None = None,
    family: str | None = None,
    seed: int | None = None,
) -> Split:
    """Divide a table at random, or in time: `train, test = pw.split(data, seed=1)`.

    Args:
        data: A pandas or Polars frame, an Arrow table or a dict of columns.
        test: The share of the observations, the groups or the distinct times to hold out.
        by: A column whose groups are kept whole, so that the test groups are new to the model.
        future: A column of times, whose latest are held out.
        formula: The one to be fitted. If its weights or trials are columns of counts, they are
            shared out one observation at a time, so a row can be in both parts.
        family: Its family. A row's trials stay together unless that is the binomial.
        seed: None means a fresh one, which each part records in `attrs["seed"]`.
    """
    frame, share, seed = as_frame(data), fraction("test", test), choose_seed(seed)

    check_one_way(future, by=by)

    def size_of(count: int, what: str) -> int:
        if count < 2:
            raise InputError(f"A split needs at least two {what}, and the data has {count}.")
        return min(max(round(share * count), 1), count - 1)

    def held_out(counts: Floats, what: str) -> Floats:
        size = size_of(count := int(counts.sum()), what)
        return next(
            deal(stream(seed, Purpose.SPLIT), counts, np.array([size, count - size], np.float64))
        )

    if future is not None:
        places, times = Timeline.of(column_of(frame, future))
        is_late = places >= len(times) - size_of(len(times), f"times in {future!r}")
        parts = Split(frame.take(np.flatnonzero(~is_late)), frame.take(np.flatnonzero(is_late)))
    elif by is None and formula is not None and (columns := _count_columns(frame, formula, family)):
        units = single_units(_observations(frame, columns))
        held = held_out(units.counts, "observations")
        empty = np.setdiff1d(np.arange(len(frame)), units.rows)  # for the fit to report
        train = _holding(frame, columns, units, units.counts - held, empty)
        parts = Split(train, _holding(frame, columns, units, held, empty[:0]))
    else:
        codes = np.arange(len(frame)) if by is None else whole_groups(column_of(frame, by)).codes
        what = "rows" if by is None else f"groups of {by!r}"
        held = held_out(np.ones(codes.max(initial=-1) + 1), what)[codes]
        parts = Split(frame.take(np.flatnonzero(held == 0)), frame.take(np.flatnonzero(held)))
    for part in parts:
        part.attrs["seed"] = seed
    return parts


def _count_columns(
    frame: pd.DataFrame, formula: str | Sequence[str], family: str | None
) -> dict[str, Any]:
    """The columns that can be shared out, by their role: weights, or successes and another."""
    first, *others = pieces = split_formulas(formula).formulas
    if not all(own.parameter for own in others):  # rows with several responses stay whole
        return {}
    plan = make_plan(first.text, dot=[str(name) for name in frame.columns])
    # These must keep their values.
    predictors = [name for own in pieces for name in parse(own.text).operands[-1].columns]

    def holds_counts(node: Node) -> bool:
        if node.head != NAME or node.value in predictors:
            return False
        if not holds_numbers(column := column_of(frame, node.value)):
            return False
        values = column.dropna().to_numpy(np.float64)
        return bool((np.isfinite(values) & (values >= 0) & (values == values.round())).all())

    choices: list[dict[str, Node]] = []
    if (call := plan.additions.get("weights")) and not call.flag("scale"):
        choices.append({"weights": call.operands[0]})
    is_bounded = plan.additions.keys() & {"cens", "trunc"}
    singly = not (others or is_bounded) and has_independent_trials(
        find_family(family or "binomial")
    )
    if (call := plan.additions.get("trials")) and plan.response and singly:
        total = call.operands[0]
        is_sum = plan.paired and total.head == "+"
        other = {"failures": total.operands[1]} if is_sum else {"trials": total}
        choices.append({"successes": plan.response} | other)
    nodes = {
        k: v for own in choices if all(map(holds_counts, own.values())) for k, v in own.items()
    }
    return {role: find_column(frame, node.value) for role, node in nodes.items()}


def _observations(frame: pd.DataFrame, columns: dict[str, Any]) -> Observations:
    """A row with a count missing stands for none."""
    read = {role: frame[x].to_numpy(np.float64, na_value=np.nan) for role, x in columns.items()}
    y = read.get("successes", np.zeros(len(frame)))
    trials = y + read["failures"] if "failures" in read else read.get("trials", 1.0)
    if (y > trials).any():
        where = row_name(frame.index, int(np.argmax(y > trials)))
        raise InputError(
            f"Column {columns['successes']!r} has more successes than trials in {where}."
        )
    weights = np.where(np.isnan(y + trials), 0, read.get("weights", 1.0))
    return Observations.of(
        np.nan_to_num(y), trials=np.nan_to_num(trials), weights=np.nan_to_num(weights)
    )


def _holding(
    frame: pd.DataFrame, columns: dict[str, Any], units: Units, counts: Floats, unchanged: Ints
) -> pd.DataFrame:
    """The rows that hold so many observations of each unit, and some others as they are."""
    totals, successes = (units.totals(x, len(frame)) for x in (counts, counts * units.outcomes.y))
    values = {"successes": successes, "failures": totals - successes, "trials": totals}
    values["weights"] = np.ones(len(frame)) if "successes" in columns else totals
    kept = np.union1d(np.flatnonzero(totals), unchanged)
    part = frame.take(kept)
    for role, name in columns.items():
        given = part[name].to_numpy(np.float64, na_value=np.nan)
        shared = np.where(totals[kept] > 0, values[role][kept], given)
        part[name] = shared if np.isnan(shared).any() else shared.astype(np.int64)
    return part
