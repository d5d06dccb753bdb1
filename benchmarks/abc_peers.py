"""poolwise's ABC beside pyABC's SMC, on the same tasks and budgets, on one core.

    python -m venv pyabc-env && pyabc-env/bin/pip install pyabc
    python benchmarks/abc_peers.py --pyabc pyabc-env/bin/python

Errors are against exact posteriors. For five_levels it is the largest distance of a posterior mean
from the exact one, in posterior sds. For the others it is the largest Kolmogorov-Smirnov distance,
over each parameter and over the radius that the task's noise makes sharp.
"""

import argparse
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

FIVE_LEVELS = Path(__file__).parents[1] / "src/poolwise/data/bundled/five_levels.csv"
FORMULA = "y ~ x1 + x2 + (x1 + x2 || level)"
# For each coefficient: the mean and sd of its own prior, and the scale of its spread's.
COEFFICIENTS = {"Intercept": (9, 30, 10), "x1": (9, 10, 10), "x2": (4, 30, 30)}
LEVELS = 5
BUDGETS = {"two_moons": (3_000, 30_000), "mixture": (3_000, 30_000), "five_levels": (10**5, 10**6)}


class TwoMoons:
    """Greenberg, Nonnenmacher and Macke (2019): two thin crescents."""

    limit, observed = 1, np.zeros(2)

    def noise(self, count, rng):
        angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, count), rng.normal(0.1, 0.01, count)
        return np.array([radius * np.cos(angle) + 0.25, radius * np.sin(angle)])

    def simulate(self, a, b, rng):
        return (self.noise(a.size, rng) + np.array([-np.abs(a + b), b - a]) / np.sqrt(2)).T

    def exact(self, count, rng):
        total, difference = self.noise(count, rng) * np.sqrt(2)
        total *= rng.choice([-1, 1], count)
        return (total + difference) / 2, (total - difference) / 2

    def radius(self, a, b):
        return np.hypot(np.abs(a + b) / np.sqrt(2) - 0.25, (b - a) / np.sqrt(2))


class Mixture:
    """After Sisson, Fan and Tanaka (2007), in two dimensions: a sharp peak on a broad one."""

    limit, observed = 10, np.array([1.0, -2.0])

    def noise(self, count, rng):
        return rng.standard_normal((2, count)) * rng.choice([1, 0.1], count)

    def simulate(self, a, b, rng):
        return (np.array([a, b]) + self.noise(a.size, rng)).T

    def exact(self, count, rng):
        return self.observed[:, None] + self.noise(count, rng)

    def radius(self, a, b):
        return np.hypot(a - self.observed[0], b - self.observed[1])


TOYS = {"two_moons": TwoMoons(), "mixture": Mixture()}


def particles(budget):
    return 250 if budget < 10_000 else 1000


def fit_five_levels(**options):
    import poolwise as pw

    priors = {"sigma": "normal(0, 10)"}
    for name, (mean, sd, spread) in COEFFICIENTS.items():
        priors |= {name: f"normal({mean}, {sd})", f"sd({name}|level)": f"normal(0, {spread})"}
    return pw.fit(FORMULA, pd.read_csv(FIVE_LEVELS), priors=priors, **options)


def draws_of(fit):
    draws = {name: fit.draws(name).ravel() for name in fit.summary().index}
    for name in COEFFICIENTS if fit.groups else ():
        for level in range(1, LEVELS + 1):
            draws[f"{name}[{level}]"] = draws[name] + fit.draws(f"{name}|level[{level}]").ravel()
    return draws


def run_poolwise(task, budget, seed):
    import poolwise as pw

    start = time.process_time()
    if task == "five_levels":
        fit = fit_five_levels(method="abc", simulations=budget, seed=seed)
    else:
        toy = TOYS[task]
        fit = pw.abc.smc(
            lambda p, rng: toy.simulate(p["a"], p["b"], rng),
            toy.observed,
            parameters=dict.fromkeys("ab", f"uniform({-toy.limit}, {toy.limit})"),
            particles=particles(budget),
            simulations=budget,
            seed=seed,
        )
    seconds, used = time.process_time() - start, fit.verdict.facts["simulations"]
    return {"draws": draws_of(fit), "weights": None, "used": used, "seconds": seconds}


def five_levels_for_pyabc(pyabc, rng):
    """Non-centred priors, and each level's least squares as summaries."""
    levels = [rows for _, rows in pd.read_csv(FIVE_LEVELS).groupby("level")]
    designs = np.array([np.column_stack([np.ones(len(rows)), rows.x1, rows.x2]) for rows in levels])
    inverses = np.linalg.pinv(designs)
    priors = {"sigma": pyabc.RV("halfnorm", 0, 10)}
    for name, (mean, sd, spread) in COEFFICIENTS.items():
        priors[name] = pyabc.RV("norm", mean, sd)
        priors[f"sd({name}|level)"] = pyabc.RV("halfnorm", 0, spread)
        priors |= {f"z {name}[{k}]": pyabc.RV("norm", 0, 1) for k in range(1, LEVELS + 1)}

    def totals(p):
        return {
            f"{name}[{k}]": p[name] + p[f"sd({name}|level)"] * p[f"z {name}[{k}]"]
            for k in range(1, LEVELS + 1)
            for name in COEFFICIENTS
        }

    def summarise(y):
        fits = inverses @ y
        return {"s": np.append(fits, np.log(np.std(y - designs @ fits)))}

    def model(p):
        mean = designs @ np.reshape(list(totals(p).values()), (LEVELS, -1, 1))
        return summarise(mean + p["sigma"] * rng.standard_normal(mean.shape))

    return model, priors, summarise(np.array([rows.y for rows in levels])[:, :, None]), totals


def toy_for_pyabc(toy, pyabc, rng):
    def model(p):
        return {"s": toy.simulate(np.array([p["a"]]), np.array([p["b"]]), rng)[0]}

    priors = {name: pyabc.RV("uniform", -toy.limit, 2 * toy.limit) for name in "ab"}
    return model, priors, {"s": toy.observed}, lambda p: {}


def run_pyabc(task, budget, seed):
    """It finishes the generation in which the budget runs out, so it may use more."""
    import pyabc

    logging.disable(logging.WARNING)
    np.random.seed(seed)  # noqa: NPY002 - pyABC draws from the global generator
    rng, per_call = np.random.default_rng(seed), 1 if task in TOYS else LEVELS
    if task in TOYS:
        model, priors, observed, totals = toy_for_pyabc(TOYS[task], pyabc, rng)
        distance = pyabc.PNormDistance(p=2)
    else:
        model, priors, observed, totals = five_levels_for_pyabc(pyabc, rng)
        distance = pyabc.AdaptivePNormDistance(p=2)
    start = time.process_time()
    smc = pyabc.ABCSMC(
        model,
        pyabc.Distribution(**priors),
        distance,
        population_size=particles(budget),
        transitions=pyabc.LocalTransition() if task in TOYS else None,
        sampler=pyabc.SingleCoreSampler(),
    )
    with tempfile.TemporaryDirectory() as folder:
        smc.new(f"sqlite:///{folder}/run.db", observed)
        history = smc.run(max_total_nr_simulations=budget // per_call)
        table, weights = history.get_distribution()
        used = int(history.total_nr_simulations) * per_call
    draws = {name: list(values) for name, values in {**table, **totals(table)}.items()}
    seconds = time.process_time() - start
    return {"draws": draws, "weights": list(weights), "used": used, "seconds": seconds}


def largest_gap(values, weights, exact):
    order = np.argsort(values)
    above = np.cumsum(weights[order]) / weights.sum()
    truth = np.searchsorted(np.sort(exact), values[order]) / exact.size
    return max(np.abs(above - truth).max(), np.abs(np.append(0, above[:-1]) - truth).max())


def error_of(task, result):
    draws = {name: np.asarray(values) for name, values in result["draws"].items()}
    weights = np.asarray(result["weights"] or np.ones(len(next(iter(draws.values())))))
    if task == "five_levels":
        exact = draws_of(fit_five_levels(draws=20_000, seed=0))
        return max(
            abs(np.average(draws[name], weights=weights) - own.mean()) / own.std()
            for name, own in exact.items()
        )
    toy = TOYS[task]
    found, exact = (draws["a"], draws["b"]), toy.exact(200_000, np.random.default_rng(0))
    pairs = zip((*found, toy.radius(*found)), (*exact, toy.radius(*exact)), strict=True)
    return max(largest_gap(values, weights, truth) for values, truth in pairs)


def run_apart(python, task, budget, seed):
    command = [python, __file__, "--as-pyabc", task, str(budget), str(seed)]
    ended = subprocess.run(command, check=False, stdout=subprocess.PIPE)
    return None if ended.returncode else json.loads(ended.stdout)


def show(task, tool, results):
    if None in results:
        print(f"| {task} | {tool} | failed on {results.count(None)} of {len(results)} | | | |")
        return
    used, seconds = (statistics.median(r[key] for r in results) for key in ("used", "seconds"))
    error = statistics.median(error_of(task, result) for result in results)
    cells = f"{used:,.0f} | {error:.3f} | {seconds:.2f} | {1e6 * seconds / used:.1f}"
    print(f"| {task} | {tool} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pyabc", help="the Python of an environment that has pyABC")
    parser.add_argument("--tasks", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--seeds", type=int, default=3, help="figures are medians over these")
    parser.add_argument("--as-pyabc", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.as_pyabc:
        task, budget, seed = options.as_pyabc
        json.dump(run_pyabc(task, int(budget), int(seed)), sys.stdout)
        return
    print("| Task | Tool | Simulations | Error | CPU seconds | Microseconds a simulation |")
    print("|---|---|---|---|---|---|")
    seeds = range(1, options.seeds + 1)
    for task in options.tasks:
        run_poolwise(task, BUDGETS[task][0], 0)  # imports are not timed
        for budget in BUDGETS[task]:
            show(task, "poolwise", [run_poolwise(task, budget, seed) for seed in seeds])
            if options.pyabc:
                show(task, "pyABC", [run_apart(options.pyabc, task, budget, s) for s in seeds])


if __name__ == "__main__":
    main()
