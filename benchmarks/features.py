"""Seconds for each feature around a fit, through Python and the command line, as a Markdown table.

Run as `python -m benchmarks.features`. Kernels are compiled beforehand. A Python call's time leaves
out imports, and a command's is its whole process. Each is the best of those that fit in a second.
"""

import compileall
import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import poolwise as pw
from benchmarks.cases import CASES

# A case, a predictor to ask about, and a grouping factor within which it varies.
INPUTS = {
    "sleepstudy": ("Days", "Subject"),
    "verbagg": ("situ", "id"),
    "insteval": ("service", "d"),
}
MOST_REPEATS, REPEAT_SECONDS = 5, 1.0


class Feature(NamedTuple):
    """A Python call, and the words of the command that does the same, if there is one."""

    call: Callable[[], object]
    words: tuple[str, ...] = ()


def _features(name: str) -> dict[str, Feature]:
    """Fit a case, and write the files that its commands read in the current folder."""
    (column, group), case = INPUTS[name], CASES[name]
    data, formula, family = case.table(), case.formula, case.family
    fit = pw.fit(formula, data, family, seed=1)
    data.to_csv("rows.csv", index=False)
    fit.save("fit.nc")
    fit.save("twin.nc")
    simple, truth = f"{formula.partition('~')[0]}~ {column}", fit.summary()["mean"]
    options = "--family", family, "--seed", "1"
    return {
        "Read a CSV file": Feature(lambda: pw.read_table("rows.csv")),
        "Fit": Feature(
            lambda: pw.fit(formula, data, family, seed=1), ("fit", "rows.csv", formula, *options)
        ),
        "Print a fit": Feature(lambda: str(fit), ("summary", "fit.nc")),
        "Group effects": Feature(lambda: fit.group_effects(group)),
        "Predict every row": Feature(
            fit.predict, ("predict", "fit.nc", "rows.csv", "--output", "predictions.csv")
        ),
        "Predict outcomes": Feature(lambda: fit.predict(kind="outcome")),
        "Contrast": Feature(lambda: pw.contrast(fit, column), ("contrast", "fit.nc", column)),
        "Simulate a table": Feature(
            lambda: pw.simulate(formula, data, family=family, parameters=truth, seed=1)
        ),
        "Three poolings, compared": Feature(
            lambda: str(pw.pooling(simple, data, by=group, family=family, seed=1)),
            ("pooling", "rows.csv", simple, "--by", group, *options),
        ),
        "Compare two fits by LOO": Feature(
            lambda: pw.compare({"fit": fit, "twin": fit}), ("compare", "fit.nc", "twin.nc")
        ),
        "LOO": Feature(lambda: pw.loo(fit)),
        "Cross-validate, 5 folds": Feature(lambda: pw.cross_validate(fit, folds=5)),
        "Evaluate every row": Feature(lambda: pw.evaluate(fit, data)),
        "Predictive check": Feature(lambda: pw.predictive_check(fit)),
        "Prior sensitivity": Feature(lambda: pw.sensitivity(fit)),
        "Trace plot, as PNG": Feature(lambda: pw.plot.trace(fit).savefig(io.BytesIO())),
        "Report": Feature(lambda: pw.report(fit, "page.html"), ("report", "fit.nc", "page.html")),
        "Save": Feature(lambda: fit.save("copy.nc")),
        "Load": Feature(lambda: pw.load("fit.nc")),
    }


def _command(words: tuple[str, ...]) -> None:
    subprocess.run([sys.executable, "-m", "poolwise", *words], check=True, capture_output=True)


def _timed(call: Callable[[], object]) -> str:
    times: list[float] = []
    while len(times) < MOST_REPEATS and sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    best = min(times)
    return f"{best:.{1 if best >= 1 else 2 if best >= 0.1 else 3}f}"


def _columns(name: str) -> tuple[dict[str, str], dict[str, str]]:
    features = _features(name).items()
    return (
        {label: _timed(call) for label, (call, _) in features},
        {label: _timed(partial(_command, words)) for label, (_, words) in features if words},
    )


def main() -> None:
    """Print a row for each feature, and a Python and a command column for each case."""
    warnings.simplefilter("ignore", pw.FitWarning)
    compileall.compile_dir(Path(pw.__file__).parent, quiet=2)  # as pip does on installing
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in list(INPUTS)[:2]:  # between them they need every kernel
            for feature in _features(name).values():
                feature.call()
        in_python, as_commands = zip(*map(_columns, INPUTS), strict=True)
    sizes = (f"{name}, {len(CASES[name].table()):,} rows" for name in INPUTS)
    headings = [*(f"Python: {size}" for size in sizes), *(f"Command: {name}" for name in INPUTS)]
    print("| Seconds |", " | ".join(headings), "|")
    print("|---|" + "--:|" * len(headings))
    for label in in_python[0]:
        cells = (column.get(label, "") for column in (*in_python, *as_commands))
        print(f"| {label} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
