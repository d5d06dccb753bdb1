"""Simulators for the ABC tests, with exact answers that owe nothing to the package."""

import numpy as np
import pandas as pd

import poolwise as pw

TIMES = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
# On the log scale, for ka, ke and V: each population mean's prior, and the scale of each sd's.
CENTRES, WIDTH, SPREAD = np.array([0.4, -2.5, -0.8]), 0.3, np.array([0.4, 0.25, 0.2])
LOG_SIGMA = -0.5, 0.3
DRUG = ("ka", "ke", "V")
DRUG_PARAMETERS = {
    name: pw.abc.Varying(f"normal({centre}, {WIDTH})", f"normal(0, {spread})", scale="log")
    for name, centre, spread in zip(DRUG, CENTRES, SPREAD, strict=True)
} | {"sigma": f"lognormal{LOG_SIGMA}"}
DRUG_NAMES = [*(f"log({n})" for n in DRUG), *(f"sd(log({n})|Subject)" for n in DRUG), "sigma"]


def concentration(ka, ke, volume, time, dose):
    return dose * ka / (volume * (ka - ke)) * (np.exp(-ke * time) - np.exp(-ka * time))


def drug(p, rows, rng):
    mean = concentration(p["ka"], p["ke"], p["V"], rows["Time"], rows["Dose"])
    return mean + p["sigma"] * rng.standard_normal(mean.shape)


def fit_drug(data, simulator=drug, **options):
    model = {"response": "conc", "by": "Subject", "columns": ["Time", "Dose"]}
    return pw.abc.fit(simulator, data, **{**model, "parameters": DRUG_PARAMETERS, **options})


def drug_trial(groups, rng):
    """Data from parameters drawn from the priors, and those parameters by reported name."""
    means, sds = rng.normal(CENTRES, WIDTH), np.abs(rng.normal(0, SPREAD))
    sigma, own = rng.lognormal(*LOG_SIGMA), rng.normal(means, sds, (groups, 3))
    conc = rng.normal(concentration(*np.exp(own.T)[:, :, None], TIMES, 4.5), sigma)
    columns = {"Subject": np.arange(groups).repeat(TIMES.size), "Time": np.tile(TIMES, groups)}
    data = pd.DataFrame({**columns, "Dose": 4.5, "conc": conc.ravel()})
    return data, dict(zip(DRUG_NAMES, [*means, *sds, sigma], strict=True)), own


def exact_drug_posterior(data, rng, chains=100, sweeps=900):
    """Metropolis within Gibbs on the true likelihood. Every subject needs equally many rows."""
    tables = [rows[["Time", "Dose", "conc"]].to_numpy() for _, rows in data.groupby("Subject")]
    time, dose, conc = np.transpose(tables, (2, 0, 1))
    groups = len(tables)

    def squares(own):
        return ((conc - concentration(*np.exp(own)[..., None], time, dose)) ** 2).sum(axis=-1)

    def walk(now, log_density, step):
        new = now + step * rng.standard_normal(now.shape)
        return np.where(
            np.log(rng.random(now.shape)) < log_density(new) - log_density(now), new, now
        )

    def density(own, misfit):
        return -misfit / (2 * np.exp(2 * noise)) - (((own - means) / np.exp(sds)) ** 2).sum(0) / 2

    centres, spread = CENTRES[:, None, None], SPREAD[:, None, None]
    means, sds = np.tile(centres, (1, chains, 1)), np.tile(np.log(spread), (1, chains, 1))
    own, noise = means + 0.1 * rng.standard_normal((3, chains, groups)), np.zeros((chains, 1))
    misfit, kept = squares(own), []
    for _ in range(sweeps):
        for shift in 1, 2:  # differences between chains give steps of the right shape
            gap = np.roll(own, shift, axis=1) - np.roll(own, shift + 2, axis=1)
            new = own + 0.6 * gap * rng.standard_normal(misfit.shape)
            tried = squares(new)
            taken = np.log(rng.random(misfit.shape)) < density(new, tried) - density(own, misfit)
            own, misfit = np.where(taken, new, own), np.where(taken, tried, misfit)
        precision = groups / np.exp(2 * sds) + 1 / WIDTH**2
        pulled = own.sum(axis=2, keepdims=True) / np.exp(2 * sds) + centres / WIDTH**2
        means = rng.normal(pulled / precision, precision**-0.5)
        scatter, total = ((own - means) ** 2).sum(2, keepdims=True), misfit.sum(1, keepdims=True)
        for _ in range(2):
            sds = walk(
                sds,
                lambda x, s=scatter: (
                    (1 - groups) * x - (s / np.exp(2 * x) + np.exp(2 * x) / spread**2) / 2
                ),
                0.5,
            )
            noise = walk(
                noise,
                lambda x, s=total: (
                    -conc.size * x
                    - (s / np.exp(2 * x) + ((x - LOG_SIGMA[0]) / LOG_SIGMA[1]) ** 2) / 2
                ),
                0.15,
            )
        kept.append(np.concatenate([means, np.exp(sds), np.exp(noise)[None]])[..., 0])
    return dict(zip(DRUG_NAMES, np.hstack(kept[sweeps // 3 :]), strict=True))


def line(p, rows, rng):
    mean = p["level"] + p["slope"] * rows["x"]
    return mean + p["sigma"] * rng.standard_normal(mean.shape)


LINE_PARAMETERS = {
    "level": pw.abc.Varying("normal(0, 5)", "normal(0, 2)"),
    "slope": "normal(0, 2)",
    "sigma": "exponential(1)",
}


def line_data(groups=6, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(5, 9, groups))
    x = rng.normal(size=g.size)
    y = 1 + rng.normal(size=groups)[g] + 0.5 * x + 0.7 * rng.normal(size=g.size)
    return pd.DataFrame({"g": g, "x": x, "y": y, "arm": np.where(g % 2, "drug", "placebo")})


def fit_line(simulator=line, data=None, **options):
    model = {"response": "y", "by": "g", "columns": "x", "parameters": LINE_PARAMETERS}
    options = {**model, "simulations": 40_000, "draws": 4000, "seed": 1, **options}
    return pw.abc.fit(simulator, line_data() if data is None else data, **options)


def on_grid(log_density, **axes):
    grids = [own.ravel() for own in np.meshgrid(*axes.values())]
    weights = np.exp(log_density(*grids))
    chosen = np.random.default_rng(0).choice(weights.size, 50_000, p=weights / weights.sum())
    return {name: own[chosen] for name, own in zip(axes, grids, strict=True)}


def faults(fit, exact, shift=0.15, ratio=0.2):
    """Where a fit strays from exact draws, given by name, by more than so many of their sds."""
    found = {}
    for name, truth in exact.items():
        draws = fit.draws(name)
        moved, widened = (draws.mean() - truth.mean()) / truth.std(), draws.std() / truth.std()
        if not (abs(moved) <= shift and abs(widened - 1) <= ratio):
            found[name] = round(moved, 2), round(widened, 2)
    return found


def population_draws(fit):
    return {name: fit.draws(name) for name in fit.summary().index}
