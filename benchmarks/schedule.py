"""Which fits to run, in what order, on which cores."""

import os
import queue
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.cases import ALL_CASES
from benchmarks.programs import PEERS, PROGRAMS
from benchmarks.results import Results, Run, contenders

Task = tuple[str, str, int]  # case, program, seed


@dataclass(frozen=True)
class Schedule:
    """Runs what the results lack, one seed after another, so that stopping early loses least."""

    results: Results
    trial: Callable[[str, str, int], Run]
    seeds: Sequence[int]
    lanes: int = 1
    redo: bool = False  # run even what the results have

    def race(self, cases: Sequence[str], programs: Sequence[str]) -> None:
        """Every case by every program. After the first seed, only peers near the best go on."""
        first, *later = self.seeds
        self._run([(case, program, first) for case in cases for program in programs])
        going_on = [
            (case, program)
            for case in cases
            for program in programs
            if program not in PEERS or program in contenders(self.results, case, PEERS)
        ]
        self._run([(case, program, seed) for seed in later for case, program in going_on])

    def _run(self, tasks: list[Task]) -> None:
        tasks = [
            (case, program, seed)
            for case, program, seed in tasks
            if PROGRAMS[program].can_fit(ALL_CASES[case])
            and (self.redo or not self.results.has(case, program, seed))
        ]
        cores = sorted(os.sched_getaffinity(0))
        single = [task for task in tasks if PROGRAMS[task[1]].cores == 1]
        self._run_in_lanes(single, [{core} for core in cores[: self.lanes]])
        self._run_in_lanes([task for task in tasks if task not in single], [set(cores[:2])])

    def _run_in_lanes(self, tasks: list[Task], lanes: list[set[int]]) -> None:
        free: queue.SimpleQueue[set[int]] = queue.SimpleQueue()
        for lane in lanes:
            free.put(lane)

        def pin() -> None:
            os.sched_setaffinity(0, free.get())  # this thread, and the processes that it starts

        with ThreadPoolExecutor(len(lanes), initializer=pin) as pool:
            list(pool.map(self._record, tasks))

    def _record(self, task: Task) -> None:
        run = self.trial(*task)
        self.results.add(run)
        figures = f"{run.seconds:8.3f} s  ESS {run.ess:5.0f}  {run.rate():9.1f} a second"
        line = f"{run.case:22} {run.program:18} seed {run.seed} {run.status:6} {figures}"
        print(f"{line}\n{run.error}".rstrip(), file=sys.stderr, flush=True)
