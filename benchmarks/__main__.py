"""Time poolwise beside its peers. benchmarks/README.md gives the method."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.brms_cases import BRMS_CASES
from benchmarks.cases import ALL_CASES, CASES, FAMILY_CASES, SCALE_CASES
from benchmarks.chart import draw_chart
from benchmarks.programs import PEERS, PROGRAMS
from benchmarks.report import markdown
from benchmarks.results import Results
from benchmarks.schedule import Schedule
from benchmarks.startup import time_startup
from benchmarks.supervisor import Limits
from benchmarks.trial import run_trial

# The cases and programs of each part, and its default time limit in seconds.
PARTS = {
    "peers": (CASES, ["poolwise", *PEERS], 120),
    "lme4": (CASES, ["lme4", "poolwise_two_cores"], 300),
    "threads": (CASES, ["poolwise", "poolwise_two_cores"], 120),
    "families": (FAMILY_CASES, ["poolwise", "bambi", "bambi_low_rank"], 120),
    "brms": (BRMS_CASES, ["poolwise", "brms"], 600),
    "startup": (["weight_gain"], ["poolwise", "bambi"], 300),
    "scale": (SCALE_CASES, ["poolwise_two_cores"], 1800),
}


def parse(words: list[str]) -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=[*PARTS, "all", "report"], help="what to run, in order")
    add("--cases", nargs="+", choices=ALL_CASES, metavar="CASE", help=", ".join(ALL_CASES))
    add("--programs", nargs="+", choices=PROGRAMS, metavar="NAME", help=", ".join(PROGRAMS))
    add("--seeds", type=int, default=3, choices=range(1, 10), metavar="N", help="default: 3")
    add("--limit", type=float, help="seconds after which a fit is stopped")
    add("--budget", type=float, default=10, help="seconds for which a peer samples (default: 10)")
    add("--memory", type=float, default=8, help="GB at which a fit is stopped (default: 8)")
    add("--lanes", type=int, default=1, help="one-core fits to run at once, each on its own core")
    add("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    add("--redo", action="store_true", help="run again what the results already hold")
    add("--results", type=Path, default=Path("build/benchmark.jsonl"), help="%(default)s")
    add("--chart", type=Path, help="where `report` draws its chart, as .svg or .png")
    return parser.parse_args(words)


def run_part(part: str, options: argparse.Namespace, results: Results) -> None:
    """Run one part, as far as the options allow and the results lack it."""
    cases, programs, limit = PARTS[part]
    cases = [case for case in cases if case in (options.cases or cases)]
    programs = [program for program in programs if program in (options.programs or programs)]
    limits = Limits(options.limit or limit, options.memory, options.clock)
    seeds = range(1, options.seeds + 1)
    if part == "startup":
        for program in programs:
            for run in time_startup(program, seeds, limits.seconds):
                results.add(run)
                print(f"{run.case}, {program}: {run.seconds:.2f} s {run.error}", file=sys.stderr)
    else:
        trial = partial(run_trial, limits=limits, budget=options.budget)
        Schedule(results, trial, seeds, options.lanes, options.redo).race(cases, programs)


def main(words: list[str]) -> None:
    """Run the parts that the command line names."""
    options = parse(words)
    options.results.parent.mkdir(parents=True, exist_ok=True)
    results = Results(options.results)
    for part in [*PARTS, "report"] if "all" in options.parts else options.parts:
        if part != "report":
            run_part(part, options, results)
            continue
        print(markdown(results))
        if options.chart:
            draw_chart(results, options.chart)


if __name__ == "__main__":
    main(sys.argv[1:])
