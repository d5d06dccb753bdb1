"""Wide designs, and questions with many parts, at default settings, as a Markdown table.

Run as `python -m benchmarks.wide [CASE ...] [--scale 0.25]`. Each case runs twice, and the first,
smaller run compiles its kernels. The time is that of the call that the case names.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import poolwise as pw
from benchmarks.arguments import cases_and_scale

Call = Callable[[], object]
FIRST_SCALE = 0.15


def factor_rows(scale: float) -> pd.DataFrame:
    """900 levels of ten rows, crossed with 100 groups."""
    rng, levels = np.random.default_rng(1), round(900 * scale)
    f, g = np.arange(10 * levels) % levels, rng.integers(levels // 9, size=10 * levels)
    effect, x = 0.5 * rng.normal(size=levels)[f], rng.normal(size=f.size)
    y = effect + rng.normal(size=f.size)
    rows = pd.DataFrame({"f": [f"level {level}" for level in f], "g": g, "x": x, "y": y})
    grouped = y + 0.5 * rng.normal(size=levels)[g]
    return rows.assign(grouped=grouped, curved=y + np.sin(x), count=rng.poisson(np.exp(1 + effect)))


def factor(formula: str, scale: float, family: str | None = None) -> Call:
    """A fit with a large fixed factor."""
    return partial(pw.fit, formula, factor_rows(scale), family, seed=1)


def means(scale: float) -> Call:
    """For each level, averaged over a covariate."""
    return partial(pw.means, pw.fit("y ~ f + x", factor_rows(scale), seed=1), "f")


def predictors(scale: float) -> Call:
    """1,999 on 5,000 rows."""
    values = np.random.default_rng(1).normal(size=(round(5000 * scale), round(2000 * scale)))
    rows = pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, :2].sum(axis=1))
    return partial(pw.fit, "y ~ .", rows, seed=1)


def ordinal_slope(scale: float) -> Call:
    """50 categories on 5,000 rows, averaged over groups."""
    rng, size = np.random.default_rng(1), round(5000 * scale)
    x, g = rng.normal(size=size), rng.integers(30, size=size)
    latent = x + 0.5 * rng.normal(size=30)[g] + rng.logistic(size=size)
    rows = pd.DataFrame({"x": x, "g": g, "y": pd.qcut(latent, 50, labels=False) + 1})
    return partial(pw.slope, pw.fit("y ~ x + (1 | g)", rows, "ordinal", seed=1), "x")


def pooling(scale: float) -> Call:
    """100,000 rows in groups of about five."""
    rng, size = np.random.default_rng(1), round(100_000 * scale)
    x, g = rng.normal(size=size), rng.integers(size // 5, size=size)
    intercepts, slopes = rng.normal(size=(2, size))[:, g]
    y = intercepts + (1 + 0.5 * slopes) * x + rng.normal(size=size)
    return partial(pw.pooling, "y ~ x", pd.DataFrame({"x": x, "g": g, "y": y}), "g", seed=1)


CASES: dict[str, Callable[[float], Call]] = {
    "factor": partial(factor, "y ~ f"),
    "factor-groups": partial(factor, "grouped ~ f + (1 | g)"),
    "factor-curve": partial(factor, "curved ~ f + s(x)"),
    "factor-poisson": partial(factor, "count ~ f", family="poisson"),
    "means": means,
    "predictors": predictors,
    "ordinal-slope": ordinal_slope,
    "pooling": pooling,
}


def main() -> None:
    """Print a row for each case that is named, or for all."""
    names, scale = cases_and_scale(__doc__, CASES)
    warnings.simplefilter("ignore", pw.FitWarning)
    print("| Case | Seconds | Processor seconds |\n|---|--:|--:|")
    for name in names:
        CASES[name](FIRST_SCALE)()
        call = CASES[name](scale)
        start, used = time.perf_counter(), time.process_time()
        call()
        wall, processor = time.perf_counter() - start, time.process_time() - used
        print(f"| {name} | {wall:.1f} | {processor:.1f} |", flush=True)


if __name__ == "__main__":
    main()
