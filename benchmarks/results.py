"""The record of each fit, the file that holds them, and the figures that follow from them."""

import json
import re
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

GOAL = 1000  # the effective sample size at which poolwise stops
LEAST_DRAWS = 200  # a peer that cannot make this many within the limit has not finished
CONTENDING = 3  # peers within this factor of the best get every seed
ROUGH = 50  # a smaller effective size is itself poorly estimated


@dataclass(frozen=True)
class Run:
    """One fit of one case by one program."""

    case: str
    program: str
    seed: int
    status: str  # "done", "failed", or the limit that it passed: "time" or "memory"
    seconds: float  # of the whole call; after "time", what the shortest run needs at least
    rows: int = 0
    ess: float = 0.0  # the smaller of bulk and tail, at the worst parameter
    worst: str = ""
    draws: int = 0
    building_seconds: float = 0.0  # before the sampler started
    drawing_seconds: float = 0.0  # after warm-up; only peers give it
    converged: bool = True  # only poolwise judges this
    gigabytes: float = 0.0
    clock: str = "wall"
    estimates: dict[str, list[float]] = field(default_factory=dict)  # mean and sd
    versions: dict[str, str] = field(default_factory=dict)
    machine: str = ""
    error: str = ""

    def rate(self, building: bool = True) -> float:
        """Effective samples per second, or an upper bound on them if time ran out.

        A peer that was stopped short of the goal is credited as if it had gone on to it at the
        same pace, so that our impatience does not inflate its share of set-up and warm-up.
        """
        if self.status != "done":
            return LEAST_DRAWS / self.seconds if self.status == "time" else 0.0
        seconds = self.seconds - (0 if building else self.building_seconds)
        if self.drawing_seconds and 0 < self.ess < GOAL:
            return GOAL / (seconds + self.drawing_seconds * (GOAL / self.ess - 1))
        return self.ess / seconds

    def distance(self, other: "Run") -> float:
        """How far the other run's estimates are from these at most, in these posterior sds."""
        theirs = {_bare(name): mean for name, (mean, _) in other.estimates.items()}
        gaps = [
            abs(mean - theirs[_bare(name)]) / sd
            for name, (mean, sd) in self.estimates.items()
            if _bare(name) in theirs and sd > 0
        ]
        return max(gaps, default=float("nan"))


def _bare(name: str) -> str:
    """R writes `(Intercept)` and `sexM` for our `Intercept` and `sex[M]`."""
    return re.sub(r"[()\[\]]", "", name)


class Results:
    """A file with a run on each line. A later run replaces an earlier one with the same seed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._runs = {}
        for line in lines:
            self._keep(Run(**json.loads(line)))

    def _keep(self, run: Run) -> None:
        self._runs[run.case, run.program, run.seed] = run

    def add(self, run: Run) -> None:
        """Keep a run, on disk at once."""
        self._keep(run)
        with self._path.open("a") as file:
            file.write(json.dumps(asdict(run)) + "\n")

    def has(self, case: str, program: str, seed: int) -> bool:
        """Whether this run needs no repeat. One that failed does."""
        run = self._runs.get((case, program, seed))
        return run is not None and run.status != "failed"

    def all(self) -> list[Run]:
        """Every run that stands."""
        return list(self._runs.values())

    def of(self, case: str, program: str) -> list[Run]:
        """One run for each seed."""
        return [run for run in self.all() if (run.case, run.program) == (case, program)]


def finished(runs: Iterable[Run]) -> list[Run]:
    """The runs that gave an answer."""
    return [run for run in runs if run.status == "done"]


def median_rate(runs: Iterable[Run], building: bool = True) -> float:
    """Of the finished runs, or 0 without any."""
    return statistics.median([run.rate(building) for run in finished(runs)] or [0.0])


def median_seconds(runs: Iterable[Run]) -> float:
    """Of the finished runs, or NaN without any."""
    return statistics.median([run.seconds for run in finished(runs)] or [float("nan")])


def contenders(results: Results, case: str, peers: Iterable[str]) -> list[str]:
    """The peers that finished close enough to the best to be worth more seeds, best first."""
    rates = {peer: median_rate(results.of(case, peer)) for peer in peers}
    best = max(rates.values(), default=0.0)
    close = [peer for peer, rate in rates.items() if rate > 0 and rate * CONTENDING >= best]
    return sorted(close, key=rates.__getitem__, reverse=True)
