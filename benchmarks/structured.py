"""Large models with structured effects, at default settings, as a Markdown table.

Run as `python -m benchmarks.structured [CASE ...] [--scale 0.1]`. Each case is fitted in a fresh
process, after a tiny copy of it has compiled the kernels. The times are those of `pw.fit`.
To add a case, write a function from a size to a `Problem`, and list it in `CASES`.
"""

import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial import Delaunay

import poolwise as pw
from benchmarks.arguments import cases_and_scale

TINY = 200
YEARS, SIRE_SHARE = 20, 0.01


class Problem(NamedTuple):
    """A formula, its rows, and what else `pw.fit` is given."""

    formula: str
    data: pd.DataFrame
    options: Mapping[str, Any]


class Case(NamedTuple):
    """How to make a problem, and its full size."""

    make: Callable[[int, np.random.Generator], Problem]
    size: int
    unit: str


def _simulated(
    formula: str, rows: pd.DataFrame, truth: dict[str, float], **options: Any
) -> Problem:
    return Problem(
        formula, pw.simulate(formula, rows, parameters=truth, seed=1, **options), options
    )


def breeding_records(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Twenty years of a closed population, mated at random, so that inbreeding builds up.

    One animal in a hundred becomes a sire, for up to five years and with very uneven use. Any
    female of two to eight years may be a dam. One sire in twenty is not recorded.
    """
    born = np.arange(size) * YEARS // size
    is_female = np.arange(size) % 2 == 1
    use = (np.arange(size) % round(1 / SIRE_SHARE) == 0) * rng.lognormal(0, 1, size)
    parents = np.full((size, 2), np.nan)
    for year in range(2, YEARS):
        young, age = np.flatnonzero(born == year), year - born
        for side, chances in enumerate([use * (age <= 6), is_female * (age <= 8)]):
            if (chances := chances * (age >= 2)).any():
                parents[young, side] = rng.choice(size, young.size, p=chances / chances.sum())
    parents[rng.random(size) < 0.05, 0] = np.nan
    return pd.DataFrame({"id": np.arange(size), "sire": parents[:, 0], "dam": parents[:, 1]})


def animal_model(size: int, rng: np.random.Generator) -> Problem:
    """Every animal has one record, with a heritability of 0.3."""
    kin = breeding_records(size, rng)
    rows = pd.DataFrame({"id": kin.id, "female": kin.id % 2, "age": rng.normal(size=size)})
    truth = {"Intercept": 10, "female": -1, "age": 0.5, "sd(Intercept|id)": 0.55, "sigma": 0.84}
    formula = "y ~ female + age + (1 | gr(id, pedigree=kin))"
    return _simulated(formula, rows, truth, tables={"kin": kin})


def disease_map(size: int, rng: np.random.Generator) -> Problem:
    """Irregular areas with six neighbours on average, and about ten cases expected in each."""
    corners = Delaunay(rng.random((size, 2))).simplices
    borders = pd.DataFrame({"one": corners.ravel(), "other": np.roll(corners, 1, axis=1).ravel()})
    rows = pd.DataFrame(
        {"area": np.arange(size), "x": rng.normal(size=size), "E": rng.lognormal(2, 0.8, size)}
    )
    truth = {"Intercept": 0, "x": 0.2, "sd(car|area)": 0.5, "share(car|area)": 0.7}
    formula = "y ~ x + offset(log(E)) + car(borders, area)"
    return _simulated(formula, rows, truth, family="poisson", tables={"borders": borders})


def yule_tree(size: int, rng: np.random.Generator) -> str:
    """Newick text, for lineages that all split at the same rate."""
    clades, height = [(f"t{tip}", 0.0) for tip in range(size)], 0.0
    while len(clades) > 1:
        height += rng.exponential(1 / len(clades))
        pair = [clades.pop(rng.integers(len(clades))) for _ in range(2)]
        branches = ",".join(f"{text}:{height - own:.9f}" for text, own in pair)
        clades.append((f"({branches})", height))
    return f"{clades[0][0]};"


def phylogeny(size: int, rng: np.random.Generator) -> Problem:
    """One row for each species."""
    rows = pd.DataFrame({"species": [f"t{tip}" for tip in range(size)], "x": rng.normal(size=size)})
    truth = {"Intercept": 1, "x": 0.5, "sd(Intercept|species)": 1, "sigma": 0.6}
    formula = "y ~ x + (1 | gr(species, tree=tree))"
    return _simulated(formula, rows, truth, tables={"tree": yule_tree(size, rng)})


def many_predictors(size: int, rng: np.random.Generator, family: str = "gaussian") -> Problem:
    """Five to a row. Neighbours have a correlation of 0.6, and six have an effect."""
    columns = lfilter([0.8], [1, -0.6], rng.normal(size=(size // 5, size)))
    rows = pd.DataFrame(columns).add_prefix("x")
    effects = np.zeros(size)
    effects[np.linspace(3, size - 4, 6).astype(int)] = [1.5, -1, 0.8, -0.6, 0.5, 0.3]
    truth = {"Intercept": 0.0, **dict(zip(rows, effects, strict=True))}
    truth |= {"sigma": 1} if family == "gaussian" else {}
    formula, data, options = _simulated("y ~ .", rows, truth, family=family)
    return Problem(formula, data, {**options, "priors": {"coef": "horseshoe()"}})


def serial_rows(size: int, rng: np.random.Generator, count: int) -> Problem:
    """AR(1) residuals in so many series, of ten rows or more. One time in twenty is missed."""
    length = max(size // count, 10)
    times = rng.geometric(0.95, (size // length, length)).cumsum(axis=1).ravel()
    rows = pd.DataFrame({"g": np.arange(times.size) // length, "t": times})
    truth = {"Intercept": 1, "x": 0.5, "sigma": 1, "ar": 0.7}
    terms = "ar(t)" if length == size else "(1 | g) + ar(t, g)"
    truth |= {} if length == size else {"sd(Intercept|g)": 0.5}
    return _simulated(f"y ~ x + {terms}", rows.assign(x=rng.normal(size=times.size)), truth)


CASES = {
    "pedigree": Case(animal_model, 100_000, "animals"),
    "map": Case(disease_map, 10_000, "areas"),
    "tree": Case(phylogeny, 10_000, "tips"),
    "horseshoe": Case(many_predictors, 1000, "predictors"),
    "logistic-horseshoe": Case(partial(many_predictors, family="bernoulli"), 1000, "predictors"),
    "series": Case(partial(serial_rows, count=1000), 1_000_000, "rows in 1,000 series"),
    "long": Case(partial(serial_rows, count=1), 1_000_000, "rows in one series"),
}


def _measure(name: str, size: int) -> str:
    warnings.simplefilter("ignore", pw.FitWarning)
    formula, data, options = CASES[name].make(size, np.random.default_rng(1))
    start, used = time.perf_counter(), time.process_time()
    fit = pw.fit(formula, data, seed=1, **options)
    wall, processor = time.perf_counter() - start, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    least = fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None)
    figures = f"{wall:.1f} | {processor:.1f} | {gigabytes:.2f}"
    verdict = "yes" if fit.converged else "no"
    return f"| {name}, {size:,} {CASES[name].unit} | {figures} | {verdict} | {least:.0f} |"


def _in_fresh_process(name: str, size: int) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, name, size).result()


def main() -> None:
    """Print a row for each case that is named, or for all."""
    names, scale = cases_and_scale(__doc__, CASES)
    print("| Case | Seconds | Processor seconds | Peak GB | Converged | Least ESS |")
    print("|---|--:|--:|--:|---|--:|")
    for name in names:
        _in_fresh_process(name, TINY)
        print(_in_fresh_process(name, round(scale * CASES[name].size)), flush=True)


if __name__ == "__main__":
    main()
