"""Seconds for each feature around a fit, through Python and the command line.

Run as `python -m benchmarks.features`. Each call is first made on the smaller cases, so that
compilation and imports are left out of the Python columns. A command's time is its whole process.
"""

import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

import poolwise as pw
from benchmarks.cases import CASES, Case

# A case, a predictor to ask about, and a grouping factor.
INPUTS = {
    "sleepstudy": ("Days", "Subject"),
    "verbagg": ("situ", "id"),
    "insteval": ("service", "d"),
}

Calls = Iterator[tuple[str, Callable[[], object]]]


def _python_calls(case: Case, column: str, group: str, folder: Path) -> Calls:
    arguments = case.arguments()
    data, fit = arguments["data"], pw.fit(**arguments, seed=1)
    at = {column: sorted(data[column].unique())[:2]}
    truth = fit.summary()["mean"]
    fixed = f"{case.formula.partition('~')[0]}~ {column}"
    data.to_csv(folder / "rows.csv", index=False)
    yield "read_table", lambda: pw.read_table(folder / "rows.csv")
    yield "fit", lambda: pw.fit(**arguments, seed=1)
    yield "summary and print", lambda: (fit.summary(), str(fit))
    yield "group_effects", lambda: fit.group_effects(group)
    yield "predict", fit.predict
    yield "predict outcomes", lambda: fit.predict(kind="outcome")
    yield "contrast", lambda: pw.contrast(fit, column, at=at)
    yield "save", lambda: fit.save(folder / "fit.nc")
    yield "load", lambda: pw.load(folder / "fit.nc")
    yield "loo", lambda: pw.loo(fit)
    yield "evaluate", lambda: pw.evaluate(fit, data)
    yield "predictive_check", lambda: pw.predictive_check(fit)
    yield "sensitivity", lambda: pw.sensitivity(fit)
    yield "cross_validate, 5 folds", lambda: pw.cross_validate(fit, folds=5, seed=1)
    yield "pooling", lambda: str(pw.pooling(fixed, data, by=group, family=case.family, seed=1))
    yield "simulate", lambda: pw.simulate(case.formula, data, family=case.family, parameters=truth)
    yield "plot.trace", lambda: pw.plot.trace(fit).savefig(io.BytesIO())
    yield "report", lambda: pw.report(fit, folder / "report.html")


def _commands(case: Case, folder: Path) -> Calls:
    for words in (
        ["fit", "rows.csv", case.formula, "--family", case.family, "--seed", "1"],
        ["summary", "fit.nc"],
        ["predict", "fit.nc", "rows.csv", "--output", "predictions.csv"],
        ["report", "fit.nc", "report.html"],
    ):
        command = [sys.executable, "-m", "poolwise", *words]
        yield (
            f"poolwise {words[0]}",
            lambda run=command: subprocess.run(run, cwd=folder, check=True, capture_output=True),
        )


def _seconds(calls: Calls) -> dict[str, float]:
    found = {}
    for name, call in calls:
        began = time.perf_counter()
        call()
        found[name] = time.perf_counter() - began
    return found


def main() -> None:
    """Print a table with a row for each feature and a column for each case."""
    warnings.simplefilter("ignore", pw.FitWarning)
    table = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in list(INPUTS)[:2]:
            _seconds(_python_calls(CASES[name], *INPUTS[name], folder))
        for name, asked in INPUTS.items():
            table[name] = _seconds(_python_calls(CASES[name], *asked, folder))
            table[name] |= _seconds(_commands(CASES[name], folder))
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
