"""Seconds for each feature around a fit, through Python and the command line, as Markdown tables.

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

import numpy as np
import pandas as pd

import poolwise as pw
from benchmarks.cases import CASES
from benchmarks.structured import Problem, animal_model

# A case, a predictor to ask about, and a grouping factor within which it varies.
INPUTS = {
    "sleepstudy": ("Days", "Subject"),
    "verbagg": ("situ", "id"),
    "insteval": ("service", "d"),
}
MOST_REPEATS, REPEAT_SECONDS = 5, 1.0
ROWS, FIRST_ROWS = 1200, 240  # of each further kind of model; the first run compiles its kernels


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


def _kinds(size: int) -> dict[str, Problem]:
    """Further kinds of model. Each has a response y, and a predictor x or age."""
    rng, g = np.random.default_rng(1), np.arange(size) // 6
    x, z, noise = rng.normal(size=(3, size))
    u, v = 0.5 * rng.normal(size=(2, size))[:, g]
    rows, eta = pd.DataFrame({"g": g, "x": x, "z": z}), 0.5 * x + u
    utilities = np.column_stack([0 * x, eta, v - z]) + rng.gumbel(size=(size, 3))
    counts = rng.poisson(np.exp(1 + eta)) * (rng.logistic(size=size) + v > -1)
    gappy = rows.assign(y=eta + z + noise, z=np.where(rng.random(size) < 0.2, np.nan, z))
    doses = np.tile([0.5, 1, 2, 4, 8, 16], size // 6)
    curved = rows.assign(
        x=doses, y=10 * np.exp(u / 2) * doses / (3 * np.exp(v) + doses) + noise / 2
    )
    return {
        "sigma ~ x": Problem(
            "y ~ x + z + (1 | g); sigma ~ x + (1 | g)",
            rows.assign(y=eta + noise * np.exp(0.3 * x + v / 2)),
            {},
        ),
        "categorical": Problem(
            "y ~ x + z + (1 | g)",
            rows.assign(y=utilities.argmax(axis=1)),
            {"family": "categorical"},
        ),
        "hurdle": Problem(
            "y ~ x + z + (1 | g); hu ~ x + (1 | g)",
            rows.assign(y=counts),
            {"family": "hurdle_poisson"},
        ),
        "pedigree": animal_model(size, rng),
        "curve": Problem(
            "y ~ top * x / (half + x); log(top) ~ 1 + (1 | g); log(half) ~ 1 + (1 | g)", curved, {}
        ),
        "mi()": Problem("y ~ x + mi(z) + (1 | g); z | mi() ~ x", gappy, {}),
    }


def _around(problem: Problem) -> dict[str, Callable[[], object]]:
    call = partial(pw.fit, problem.formula, problem.data, seed=1, **problem.options)
    fit, x = call(), "x" if "x" in problem.data else "age"
    return {
        "Fit": call,
        "Predict every row": fit.predict,
        "Predict over all groups": partial(fit.predict, groups="average"),
        "Slope": partial(pw.slope, fit, x),
        "LOO, no refits": partial(pw.loo, fit, refits=0),
        "LOO by group, no refits": partial(pw.loo, fit, next(iter(fit.groups)), refits=0),
        "Predictive check": partial(pw.predictive_check, fit),
        "Prior sensitivity": partial(pw.sensitivity, fit),
        "Fitted line, as PNG": lambda: pw.plot.fitted(fit, x).savefig(io.BytesIO()),
        "Save and load": lambda: (fit.save("kind.nc"), pw.load("kind.nc")),
    }


def _command(words: tuple[str, ...]) -> None:
    subprocess.run([sys.executable, "-m", "poolwise", *words], check=True, capture_output=True)


def _timed(call: Callable[[], object], repeats: int = MOST_REPEATS) -> str:
    times: list[float] = []
    while len(times) < repeats and sum(times) < REPEAT_SECONDS:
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


def _print_table(columns: dict[str, dict[str, str]]) -> None:
    print("| Seconds |", " | ".join(columns), "|")
    print("|---|" + "--:|" * len(columns))
    for label in next(iter(columns.values())):
        print(f"| {label} |", " | ".join(own.get(label, "") for own in columns.values()), "|")


def _print_cases() -> None:
    for name in list(INPUTS)[:2]:  # between them they need every kernel
        for feature in _features(name).values():
            feature.call()
    in_python, as_commands = zip(*map(_columns, INPUTS), strict=True)
    sizes = (f"{name}, {len(CASES[name].table()):,} rows" for name in INPUTS)
    headings = [*(f"Python: {size}" for size in sizes), *(f"Command: {name}" for name in INPUTS)]
    _print_table(dict(zip(headings, (*in_python, *as_commands), strict=True)))


def _print_kinds() -> None:
    for problem in _kinds(FIRST_ROWS).values():
        for call in _around(problem).values():
            call()
    columns = {
        name: {label: _timed(call, repeats=2) for label, call in _around(problem).items()}
        for name, problem in _kinds(ROWS).items()
    }
    print(f"\nIn Python, on {ROWS:,} simulated rows:\n")
    _print_table(columns)


def main() -> None:
    """Print a row for each feature: for each case, and then for further kinds of model."""
    warnings.simplefilter("ignore", pw.FitWarning)
    compileall.compile_dir(Path(pw.__file__).parent, quiet=2)  # as pip does on installing
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _print_cases()
        _print_kinds()


if __name__ == "__main__":
    main()
