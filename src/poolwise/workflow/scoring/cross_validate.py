"""Cross-validation by refitting, with rows, whole groups or the future left out."""

import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, label_of
from poolwise.formula import Encoding
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import plain
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import FitWarning, InputError, fraction, listing, whole_number
from poolwise.runtime.executors import map_seeded
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import Purpose, choose_seed, stream
from poolwise.runtime.threads import one_blas_thread, thread_count
from poolwise.workflow.checks.bins import fitted_column
from poolwise.workflow.refit import encodings_of, refit
from poolwise.workflow.results import check_single, partitions, regressions_to_score
from poolwise.workflow.scoring.dealing import Counted, deal
from poolwise.workflow.scoring.evaluate import Scored, held_out_rows, scored_fields
from poolwise.workflow.scoring.future import Timeline, check_one_way
from poolwise.workflow.scoring.scores import Forecasts, average_scores, forecast
from poolwise.workflow.scoring.units import Units
from poolwise.workflow.scoring.whole_groups import fitted_groups

_USUAL_FOLDS = 10
_MOST_SINGLE_GROUPS = 20  # up to so many groups, each is a fold
_MOST_PRINTED = 20


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CrossValidation(Scored):
    """Each row's prediction from a fit without it, and the scores of them all."""

    leave_out: str | None
    future: str | None
    by_group: pd.DataFrame | None  # rows and scores, for `leave_out` or the first grouping factor
    folds: pd.DataFrame  # rows, scored, converged and notes; for `future`, also cut and last
    seed: int
    problems: tuple[str, ...]

    def sections(self) -> list[Section]:
        scope = f"Whole groups of {self.leave_out} were left out, so this scores a new group."
        if self.future is not None:
            scope = (
                f"Each fold was fitted to the rows before a cut in {self.future}, and predicted "
                "those up to the next cut, so this scores forecasts."
            )
        elif self.leave_out is None:
            known = "" if self.by_group is None else ", so this scores another row of a known group"
            scope = f"Rows were left out at random{known}."
            if "observations" in self.pointwise:
                scope += " Weights and trials were dealt as the single rows that they stand for."
        size = self.folds["scored"].sum()
        title = f"Cross-validation of {size:,} rows in {len(self.folds):,} folds"
        method = f"Each fold learnt its own transforms and default priors (seed {self.seed})."
        sections = self._sections(title, scope, method, *self.problems)
        if self.future is not None:
            sections.append(self._cuts())
        if (table := self.by_group) is not None:
            title = f"By {table.index.name}"
            if len(table) > _MOST_PRINTED:
                title += f": the 10 of {len(table):,} with the worst log score"
                table = table.nsmallest(10, "log_score")
            rows = [
                [str(name), f"{size:,}", *("" if np.isnan(x) else f"{x:#.3g}" for x in scores)]
                for name, size, *scores in table.itertuples()
            ]
            sections.append(Section(title, rows, ["", *table.columns]))
        return sections

    def _cuts(self) -> Section:
        shown = self.folds[["cut", "last", "scored"]].head(_MOST_PRINTED)
        rows = [
            [str(fold), label_of(cut), label_of(last), f"{size:,}"]
            for fold, cut, last, size in shown.itertuples()
        ]
        title = "Folds" if len(shown) == len(self.folds) else f"The first {len(shown)} folds"
        return Section(title, rows, ["", f"{self.future} from", "to", "rows"])

    def to_json(self) -> dict[str, Any]:
        times = self.folds.filter(["cut", "last"]).select_dtypes(exclude="number")
        folds = self.folds.assign(**{str(x): own.map(label_of) for x, own in times.items()})
        content = {
            "leave_out": self.leave_out,
            "future": self.future,
            "by_group": None if self.by_group is None else self.by_group.to_dict("index"),
            "folds": folds.to_dict("records"),
            "seed": self.seed,
            "problems": self.problems,
        }
        return super().to_json() | dict(plain(content))


class _Response(NamedTuple):
    """One that is scored. The arrays have its own rows."""

    encoding: Encoding
    rows: Ints  # where they are among the fit's
    factors: list[Ints]  # each row's level of everything whose unseen levels cannot be predicted
    observed: Floats

    @classmethod
    def of(cls, fit: Fit, own: Regression) -> "_Response":
        factors = own.encoding.prepared(own.data).select_dtypes("category")
        strata = own.encoding.encode(own.data, groups=False).rows.stratum
        codes = [strata, *(column.cat.codes.to_numpy() for _, column in factors.items())]
        rows = np.searchsorted(fit.model.positions, own.positions)
        return cls(own.encoding, rows, codes, own.observed())

    def places(self, fold: Fit) -> list[int]:
        """Where the classes that a fold has are among all; none if the response has no classes."""
        if not self.encoding.family.probabilities:
            return []
        learnt = fold.regression(self.encoding.response.name).encoding.response.categories
        return [self.encoding.response.categories.index(name) for name in learnt]

    def is_familiar(self, fold: Fit, kept: Bools) -> Bools:
        """Whether the rows that were kept have each row's levels and class."""
        known = [np.isin(codes, codes[kept[self.rows]]) for codes in self.factors]
        if places := self.places(fold):
            known.append(np.isin(self.observed - 1, places))
        return np.asarray(np.all(known, axis=0))


class _Folds(NamedTuple):
    """What all the folds share."""

    counted: Counted
    encodings: list[Encoding]
    response: str | None
    scored: list["_Response"]
    level: float
    threads: int | None


class _FoldResult(NamedTuple):
    held: int  # observations
    forecasts: Forecasts | None = None
    scored: Floats = np.zeros(0)  # observations in each of the forecasts' rows
    converged: bool = False
    notes: tuple[str, ...] = ()
    failure: str | None = None


@one_blas_thread()
def cross_validate(
    fit: Fit,
    leave_out: str | None = None,
    *,
    future: str | None = None,
    response: str | None = None,
    folds: int | None = None,
    seed: int | None = None,
    data: Any = None,
    cutoff: float = 0.5,
    level: float = 0.95,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Fit the model again without each fold of its rows, and score its predictions for that fold.

    Args:
        fit: A fit of a formula, with its rows.
        leave_out: A column whose groups are left out whole. None leaves out single observations.
        future: A column of times. The later half of them is cut into blocks, and each block is
            predicted from the rows before it.
        response: The one to score, of several. None gives only their joint log score.
        folds: None means 10, or one for each group if there are at most 20.
        seed: None means that of the fit. Fits of the same rows and seed get the same folds.
        data: The table that was fitted, if the model does not use `leave_out` or `future`.
        cutoff: The probability above which an event is predicted.
        level: That of the prediction intervals whose coverage is counted.
        executor: Where to run the folds. It never changes the result.
        threads: For each fit. None means all cores, or one on an executor.
        progress: Whether slow work shows a bar. None means "on a terminal or in a notebook".

    Warns:
        FitWarning: If a fold did not converge, or some rows could not be scored.
    """
    every, frame = regressions_to_score(fit), check_single(fit).data
    check_one_way(future, leave_out=leave_out)
    chosen = every.values() if response is None else [fit.regression(response)]
    scored, encodings = [_Response.of(fit, own) for own in chosen], encodings_of(fit)
    cutoff, level = fraction("cutoff", cutoff), fraction("level", level)
    seed = choose_seed(fit.seed if seed is None else seed)
    threads = thread_count(1 if executor and threads is None else threads)
    complete = (own.encoding for own in every.values() if own.positions.size == len(frame))
    factors = (name for own in complete for name in own.group_columns if name in partitions(fit))
    factor = next(factors, None) if leave_out is None else leave_out
    groups = None if factor is None else fitted_groups(fit, factor, data)
    counted = Counted.of(fit.settings, encodings, frame)
    if future is None:
        count, dealt = _deal(counted.units, None if leave_out is None else groups, folds, seed)
        limits = {}
    else:
        timeline = Timeline.of(fitted_column(fit, future, data))
        cuts = timeline.cuts(folds, _USUAL_FOLDS)
        count = cuts.size - 1
        dealt = timeline.deal(cuts, counted.units)
        limits = timeline.ends(cuts)
    task = partial(_run, _Folds(counted, encodings, response, scored, level, threads))
    run = map_seeded(task, dealt, seed=seed, path=(Purpose.FOLD_FITS,), executor=executor)
    outcomes = []
    with Progress(progress) as bar:
        for outcome in run:
            outcomes.append(outcome)
            bar.update("Cross-validating", len(outcomes), count)
    table = _fold_table(outcomes, fit, limits)
    problems = _problems(table, outcomes)
    parts = [outcome.forecasts for outcome in outcomes if outcome.forecasts]
    if not parts:
        raise InputError(f"No row could be scored. {' '.join(problems)}")
    if problems:
        warnings.warn(" ".join(problems), FitWarning, stacklevel=3)
    rows, order = Forecasts.joined(parts)
    sizes = np.concatenate([outcome.scored for outcome in outcomes])[order]
    content = scored_fields([own.encoding for own in scored], rows, frame.index, cutoff, level)
    content["pointwise"]["fold"] = table.index.repeat([x.scored.size for x in outcomes])[order]
    if counted.columns:
        content["pointwise"]["observations"] = sizes.astype(np.int64)
    return CrossValidation(
        **content,
        leave_out=leave_out,
        future=future,
        by_group=None if groups is None else _by_group(rows, sizes, cutoff, groups, str(factor)),
        folds=table,
        seed=seed,
        problems=tuple(problems),
    )


def _deal(
    units: Units, groups: Labels | None, folds: int | None, seed: int
) -> tuple[int, Iterator[tuple[Floats, Floats]]]:
    """The number of folds, and how many observations of each unit each holds out, and keeps."""
    counts = units.counts
    if groups is not None:  # one whose rows have no weight is in no fold
        counts = np.where(np.bincount(groups.codes[units.rows]), 1.0, 0.0)
    size = int(counts.sum())
    if size < 2:
        raise InputError("Cross-validation needs at least two rows, or groups, to leave out.")
    if folds is None:
        singly = groups is not None and size <= _MOST_SINGLE_GROUPS
        folds = size if singly else min(_USUAL_FOLDS, size)
    folds = whole_number("folds", folds, 2, size)
    dealt = deal(stream(seed, Purpose.DEALING), counts, folds)
    if groups is not None:
        dealt = (units.counts * held[groups.codes[units.rows]] for held in dealt)
    return folds, ((held, units.counts - held) for held in dealt)


def _run(folds: _Folds, counts: tuple[Floats, Floats], rng: np.random.Generator) -> _FoldResult:
    """`counts` is how many observations of each unit are held out, and how many are fitted."""
    counted, encodings, response, responses, level, threads = folds
    (test, held), (rest, kept) = map(counted.table, counts)
    held = held * np.isin(np.arange(held.size), np.concatenate([own.rows for own in responses]))
    wanted, found = held > 0, None
    try:
        fit = refit(counted.settings, encodings, rest[kept > 0], int(rng.integers(2**31)), threads)
        for own in responses:
            wanted[own.rows] &= own.is_familiar(fit, kept > 0)
        if wanted.any():
            found = forecast(held_out_rows(fit, test[wanted], response, threads)[0], level)
            found = replace(found, positions=np.flatnonzero(wanted)[found.positions])
    except InputError as error:
        return _FoldResult(int(held.sum()), failure=str(error))
    if found and found.has_classes and (places := responses[0].places(fit)):
        widen = np.eye(len(responses[0].encoding.response.categories))[places]  # it may lack some
        found = replace(found, observed=found.observed @ widen, predicted=found.predicted @ widen)
    notes = (*fit.verdict.problems, *fit.model.describe().notes)
    scored = held[found.positions if found else []]
    return _FoldResult(int(held.sum()), found, scored, fit.converged, notes)


def _fold_table(outcomes: list[_FoldResult], fit: Fit, limits: dict[str, Any]) -> pd.DataFrame:
    usual = fit.model.describe().notes
    columns = limits | {
        "rows": [x.held for x in outcomes],
        "scored": [int(x.scored.sum()) for x in outcomes],
        "converged": [x.converged for x in outcomes],
        "notes": [x.failure or " ".join(n for n in x.notes if n not in usual) for x in outcomes],
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(1, len(outcomes) + 1, name="fold"))


def _problems(table: pd.DataFrame, outcomes: list[_FoldResult]) -> list[str]:
    failed = np.array([outcome.failure is not None for outcome in outcomes])
    ran, problems = table[~failed], []

    def which(folds: pd.DataFrame) -> str:
        first = f"In fold {folds.index[0]}: {folds['notes'].iloc[0]}"
        return f"{len(folds):,} of {len(table):,} folds ({listing(folds.index)}). {first}"

    if failed.any():
        lost = table["rows"][failed].sum()
        problems.append(
            f"{lost:,} rows are not scored, as the model failed in {which(table[failed])}"
        )
    if lost := (ran["rows"] - ran["scored"]).sum():
        problems.append(
            f"Rows with a factor level or class that their training rows lack are not scored: "
            f"{lost:,} of {table['rows'].sum():,}. Leaving them out can flatter the model."
        )
    if not ran["converged"].all():
        stuck = which(ran[~ran["converged"]])
        problems.append(
            f"The scores are in doubt: they include fits that did not converge, in {stuck}"
        )
    if len(noted := ran[ran["converged"] & (ran["notes"] != "")]):
        problems.append(f"The fit has a note that the whole fit lacks in {which(noted)}")
    return problems


def _by_group(
    rows: Forecasts, sizes: Floats, cutoff: float, groups: Labels, name: str
) -> pd.DataFrame:
    codes, count = groups.codes[rows.positions], len(groups.levels)
    totals = np.bincount(codes, sizes, count).astype(np.int64)
    columns = {"rows": totals} | average_scores(rows, cutoff, codes, count)
    return pd.DataFrame(columns, index=pd.Index(groups.levels, name=name))
