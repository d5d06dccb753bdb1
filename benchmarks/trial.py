"""One fit: hand a table to a worker, and judge the draws that come back."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from arviz_stats.base import array_stats

from benchmarks.cases import ALL_CASES
from benchmarks.programs import PROGRAMS
from benchmarks.results import LEAST_DRAWS, Run
from benchmarks.supervisor import Limits, supervise


def standardise(table: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Centre and scale continuous predictors. Centring would change `(x || g)`, so not there."""
    right = formula.partition("~")[2]
    groups = re.findall(r"\|\s*(\w+)", right)
    independent = re.findall(r"\w+", " ".join(re.findall(r"\(([^()]*)\|\|", right)))
    predictors = set(re.findall(r"\w+", right)) - set(groups)
    scaled = {
        name: (column - (0 if name in independent else column.mean())) / column.std()
        for name, column in table.select_dtypes("number").items()
        if name in predictors and column.nunique() > 2
    }
    return table.assign(**scaled)


def least_ess(draws: pd.DataFrame, chains: int) -> tuple[float, str]:
    """The smaller of bulk and tail ESS at the worst parameter, by ArviZ, and that parameter."""
    values = draws.to_numpy(float).T.reshape(draws.shape[1], chains, -1)
    bulk = array_stats.ess(values, method="bulk")
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95))
    moved = np.ptp(values, axis=(1, 2)) > 0  # ArviZ counts every draw of a constant
    sizes = np.nan_to_num(np.minimum(bulk, tail)) * moved
    return float(sizes.min()), draws.columns[sizes.argmin()]


def machine() -> str:
    """The processor and memory."""
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 1e9
    return f"{found[1] if found else os.uname().machine}, {os.cpu_count()} cores, {memory:.0f} GB"


def run_trial(name: str, program_name: str, seed: int, limits: Limits, budget: float) -> Run:
    """Fit a case in a new process. A peer samples for `budget` seconds, if that gives it enough."""
    case, program = ALL_CASES[name], PROGRAMS[program_name]
    table = case.table() if case.brms else standardise(case.table(), case.formula)
    job = {key: getattr(case, key) for key in ("formula", "family", "options", "bambi", "brms")}
    job |= {"seed": seed, "clock": limits.clock, "limit": limits.seconds, "budget": budget}
    job |= {"least_draws": LEAST_DRAWS, **program.setup}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "job.json").write_text(json.dumps(job))
        if program.title == "poolwise":  # its tables reach ten million rows
            table.to_pickle(folder / "table.pickle")
        else:
            table.to_csv(folder / "table.csv", index=False)
        _write_tables(case.tables(), folder / "tables")
        ending = supervise(program.command(), folder, limits)
        outcome = {"status": ending.status, "seconds": limits.seconds}
        if ending.status == "done":
            outcome |= _read_outcome(folder)
        elif ending.status == "failed":
            outcome["error"] = ending.output[-1000:]
    context = {"rows": len(table), "clock": limits.clock, "machine": machine()}
    return Run(name, program_name, seed, gigabytes=ending.gigabytes, **context, **outcome)


def _write_tables(tables: dict[str, pd.DataFrame | str], folder: Path) -> None:
    folder.mkdir()
    for name, table in tables.items():
        if isinstance(table, str):
            (folder / f"{name}.nwk").write_text(table)
        else:
            table.to_csv(folder / f"{name}.csv", index=False)


def _read_outcome(folder: Path) -> dict[str, Any]:
    outcome = json.loads((folder / "outcome.json").read_text())
    chains = outcome.pop("chains", 1)
    if (folder / "draws.csv").exists():
        draws = pd.read_csv(folder / "draws.csv")
        outcome["draws"] = len(draws)
        outcome["estimates"] = {name: [c.mean(), c.std(ddof=0)] for name, c in draws.items()}
        if len(draws) > 1:  # lme4 gives one row
            outcome["ess"], outcome["worst"] = least_ess(draws, chains)
    return outcome
