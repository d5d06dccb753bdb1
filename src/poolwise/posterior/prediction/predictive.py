"""Posterior draws for the rows of a table, made a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from poolwise.posterior.prediction.bridges import SharedBridges
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError, one_of, whole_number
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import choose_seed
from poolwise.runtime.threads import Workers, thread_count

Result = TypeVar("Result")

GROUPS = ("fitted", "new", "typical", "average")
_SPAN_VALUES = 1 << 18  # a span's draws stay in the processor's cache
_SPANS_PER_TASK = 4
_KEPT_VALUES = 12 * _SPAN_VALUES


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a prediction is asked for."""

    seed: int
    groups: str = "fitted"
    integrated: tuple[str, ...] = ()  # with "fitted", the factors that are averaged over even so
    withhold: bool = True  # False: rows that cannot be estimated stay, and the caller tests them
    outcomes: bool = True  # False: only means are wanted, so what they ignore is not read
    response: bool = False  # the observed response is wanted too; rows without it are left out
    parameter: str | None = None  # of the family: `mean` is then of it, on its natural scale
    draws: int | None = None  # use no more than so many, evenly spaced
    threads: int | None = None
    # Requests that share this meet one path through new times. The first must have all the times.
    bridges: SharedBridges | None = None

    def __post_init__(self) -> None:
        one_of("choice of groups", self.groups, GROUPS)
        object.__setattr__(self, "seed", choose_seed(self.seed))
        object.__setattr__(self, "threads", thread_count(self.threads))
        if self.draws is not None:
            object.__setattr__(self, "draws", whole_number("draws", self.draws, 1))

    def chosen(self, available: int) -> Ints:
        """Which of so many draws to use."""
        count = min(available, self.draws or available)
        return np.arange(count) * available // count


@dataclass(kw_only=True, eq=False)
class Predictive(ABC):
    """The draws of a table's usable rows. Methods take a span: a slice of `positions`.

    Their results are (draw, row), with the chains end to end. `map` visits every span on threads.
    """

    request: Request
    index: pd.Index  # of the whole table
    positions: Ints  # where in the table each usable row is; they need not ascend
    draw_count: int
    new_group: Bools | None = None  # of each usable row: its group was not in the fit
    categories: tuple[str, ...] = ()  # of a response that has them
    is_ordered: bool = True  # those categories
    discrete: bool = False  # outcomes are whole numbers
    mean_is: str = "expected response"
    outcome_is: str = "new observation"
    caveat: str = ""  # why some rows were left out as not estimable, or could not be tested
    no_mean: str = ""  # why a usable row's draws may be NaN

    @abstractmethod
    def mean(self, span: slice) -> Floats:
        """The expected response. A binomial's is per trial; an ordinal's counts from 1."""

    @abstractmethod
    def outcome(self, span: slice) -> Floats:
        """A new observation. A binomial's counts successes; an ordinal's counts from 1."""

    def probabilities(self, span: slice) -> Floats:
        """(draw, row, category), where there are categories."""
        raise NotImplementedError

    def log_likelihood(self, span: slice) -> Floats:
        """Of the observed response, times the row's weight. The request must ask for `response`."""
        raise InputError("A model that can only be simulated has no likelihood.")

    def marginal_outcome(self, span: slice) -> tuple[Floats, Floats]:
        """Each row's mean outcome, and outcomes that need not be independent between rows."""
        outcomes = self.outcome(span)
        return outcomes.mean(axis=0), outcomes

    def distinct(self) -> tuple["Predictive", Ints]:
        """One row of each kind that predicts alike, and each usable row's place among them."""
        return self, np.arange(self.positions.size)

    def spans(self, width: int | None = None) -> list[slice]:
        """The usable rows in pieces, which do not depend on the number of threads.

        `width` is the values to hold for each row and draw; by default, one for each category.
        """
        # glibc keeps twice the largest block that it has seen freed. Without this one, it hands a
        # span's arrays back to the system, and page faults make predictions up to 4 times slower.
        np.empty(_KEPT_VALUES)
        size = self.positions.size
        step = max(1, _SPAN_VALUES // (self.draw_count * (width or len(self.categories) or 1)))
        return [slice(first, min(first + step, size)) for first in range(0, size, step)]

    def map(
        self,
        function: Callable[[slice], Result],
        stage: str = "Predicting",
        width: int | None = None,
    ) -> list[Result]:
        """`function(span)` for every span, in order. It should reduce the draws it asks for."""
        spans = self.spans(width)
        tasks = [spans[at : at + _SPANS_PER_TASK] for at in range(0, len(spans), _SPANS_PER_TASK)]
        if len(tasks) <= 1:
            return [function(span) for span in spans]
        with Workers(self.request.threads) as workers, Progress() as progress:
            results = workers.map(
                lambda task: [function(span) for span in task],
                tasks,
                lambda finished: progress.update(stage, finished, len(tasks)),
            )
        return [result for task in results for result in task]

    def gather(self, function: Callable[[slice], Floats], *further: int) -> Floats:
        """(draw, row of the table, *further) from `function(span)`; NaN for an unusable row."""
        result = np.full((self.draw_count, len(self.index), *further), np.nan)

        def fill(span: slice) -> None:
            result[:, self.positions[span]] = function(span)

        self.map(fill)
        return result
