"""Small fits of every kind that format 1 could hold, and what is asked of each.

Run with version 0.1.0 (commit e17f147), this wrote posterior/format_1/every_kind.zip: each saved
fit, and the answers that the fit gave before it was saved. Never write that archive again.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import poolwise as pw

USUAL = "~ x + arm + (1 | g)"
LINKS = {
    f"{family} {link}": (f"{left} {USUAL}", {"family": family, "link": link})
    for family, left, links in [
        ("gaussian", "y", "identity"),
        ("student_t", "y", "identity"),
        ("lognormal", "size", "log"),
        ("gamma", "size", "log"),
        ("beta", "share", "logit"),
        ("bernoulli", "event", "logit probit cloglog"),
        ("binomial", "count | trials(n)", "logit probit cloglog"),
        ("poisson", "count", "log"),
        ("negative_binomial", "count", "log"),
        ("zero_inflated_poisson", "count", "log"),
        ("zero_inflated_negative_binomial", "count", "log"),
        ("ordinal", "grade", "logit probit"),
    ]
    for link in links.split()
}
TERMS = {
    "no groups": ("log(size) ~ 0 + arm * poly(x, 2)", {}),
    "no coefficients": ("grade ~ 1", {"family": "ordinal"}),
    "correlated": ("y ~ week + (week + x | g) + (1 | site)", {"priors": {"cor": "lkj(3)"}}),
    "independent": ("y ~ arm + (arm + x || g)", {"priors": {"sigma^2": "inv_gamma(2, 1)"}}),
    "nested": ("y ~ scale(x) + (1 | site/g) + (0 + x | g)", {}),
    "two terms": ("y ~ x + (1 | g) + (0 + x + week | g)", {}),
    "smooth": ("count ~ s(x, k=5) + s(week, k=4) + offset(log(n))", {"family": "poisson"}),
    "factors": ('y ~ C(site, contrasts="sum") + C(arm, reference="placebo"):week', {}),
    "imputed": ("y ~ impute(gappy) + is_missing(gappy) + I(x - min(x))", {}),
    "sigmas": (f"y {USUAL}", {"family": "student_t", "sigma": "~ arm"}),
    "lognormal sigmas": (f"size {USUAL}", {"family": "lognormal", "sigma": "~ site"}),
    "total covariance": ("y ~ C(week) + (0 + C(week) | g)", {"sigma": "~ C(week)"}),
    "known errors": (f"y | se(share) {USUAL}", {}),
    "errors and sigma": (f"y | se(share, sigma=TRUE) {USUAL}", {}),
    "weights": (f"y | weights(n) {USUAL}", {}),
    "censored": (f"size | cens(ending) {USUAL}", {"family": "lognormal"}),
    "cbind": (f"cbind(count, n - count) {USUAL}", {"family": "binomial"}),
    "comparison": (f'(site == "north") {USUAL}', {"family": "bernoulli"}),
    "odd names": ("y ~ sigma + `sd(a|b)` + (`sd(a|b)` | `cor(a,b)`)", {}),
    "formula by abc": (
        "y ~ x + (x | g)",
        {"method": "abc", "simulations": 20_000, "chains": 4},
    ),
}


def table():
    rng, size = np.random.default_rng(1), 24
    rows = pd.DataFrame(
        {
            "g": np.repeat(np.arange(6), 4),
            "site": np.repeat(["north", "south", "west"], 8),
            "week": np.tile(np.arange(4), 6),
            "arm": rng.choice(["drug", "placebo"], size),
            "ending": rng.choice(["none", "none", "right", "left"], size),
            "grade": pd.Categorical.from_codes(np.arange(size) % 3, ["low", "mid", "top"], True),
            "event": rng.integers(0, 2, size),
            "count": rng.integers(0, 5, size),
            "n": rng.integers(5, 9, size),
            "share": rng.uniform(0.1, 0.9, size),
            **{name: rng.normal(size=size) for name in ("x", "y", "sigma", "sd(a|b)")},
        }
    )
    further = {"size": np.exp(rows.y), "gappy": rows.share.mask(rows.n == 5), "cor(a,b)": rows.g}
    return rows.assign(**further, kind=np.where(rows.g % 2, "odd", "even"))


def with_gaps():
    """The west has no placebo, every dose is the same, and each clinic is in one site."""
    rows = table().query("site != 'west' or arm != 'placebo'")
    return rows.assign(dose=0.1, clinic="c" + rows.g.astype(str))


def one_group(parameters, rows, rng):
    mean = parameters["level"] + parameters["rate"] * rows["week"]
    return rng.normal(mean, parameters["sigma"])


def whole_table(parameters, rng):
    return rng.normal(parameters["theta"], parameters["noise"][:, None])


SIMULATORS = {"grouped abc": one_group, "smc": whole_table, "rejection": whole_table}


def answers(fit, rows):
    """Tables by name. `rows` are to be predicted; None stands for the fitted ones."""
    found = {"summary": fit.summary().loc[:, :"mcse"]}
    found |= {f"effects of {factor}": fit.group_effects(factor) for factor in fit.groups}
    if "total_covariance" in fit.to_json():
        found["total covariance"] = fit.total_covariance().loc[:, :"mcse"]
    for groups in ("fitted", "new", "typical", "average") if fit.groups else ("fitted",):
        for kind in ("mean", "outcome"):
            found[f"{kind} for {groups}"] = fit.predict(rows, kind=kind, groups=groups)
    return {name: own.select_dtypes("number") for name, own in found.items()}


def _fits(data):
    few = {"seed": 1, "draws": 12, "chains": 2}
    for name, (formula, options) in (LINKS | TERMS).items():
        yield name, pw.fit(formula, data, **few | options)
    yield "without rows", pw.fit(f"y | weights(n) {USUAL}", data, **few)
    for name, terms in ("empty cell", "site * arm + dose"), ("collinear", "site + clinic"):
        yield name, (fit := pw.fit(f"y ~ {terms}", with_gaps(), **few))
        yield f"{name} without rows", fit
    tables = [data.assign(x=data.x + shift * data.share) for shift in (0, 0.1)]
    yield "combined", pw.combine([pw.fit("y ~ scale(x) + (x | g)", own, **few) for own in tables])
    with mock.patch.multiple("poolwise.mcmc.collection", EFFECT_BYTES=0, _LEAST_KEPT=2):
        yield "thinned", pw.fit("y ~ x + (x | g)", data, **few)

    normal, positive = "normal(0, 1)", "half_normal(0, 1)"
    shared = {
        "level": pw.abc.Varying(normal, sd=normal, predictors={"kind": normal}),
        "rate": pw.abc.Varying("normal(-2, 1)", sd=normal, scale="log"),
        "sigma": positive,
    }
    roles = {"response": "y", "by": "g", "columns": ["week"], "correlation": "lkj(2)"}
    budget = {"simulations": 20_000, "seed": 1}
    yield "grouped abc", pw.abc.fit(one_group, data, parameters=shared, draws=24, **roles, **budget)
    theta = pw.abc.Population("mu", "tau", size=3)
    plain = {"parameters": {"mu": normal, "tau": positive, "theta": theta, "noise": positive}}
    yield "smc", pw.abc.smc(whole_table, [0.3, -1, 0.8], particles=40, **plain, **budget)
    yield "rejection", pw.abc.rejection(whole_table, [0.3, -1, 0.8], keep=0.002, **plain, **budget)


def new_rows(name):
    """Three rows of known groups, and one of a new one."""
    if SIMULATORS.get(name) is whole_table:
        return None
    return table().iloc[[0, 9, 14, 23]].assign(g=[0, 2, 3, 99], dose=0.1, clinic="c0")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, fit in _fits(table()):
            given = answers(fit, new_rows(name))
            stored = {key: own.to_dict("split") for key, own in given.items()}
            archive.writestr(f"{name}.json", json.dumps(stored))
            fit.save(path := Path(folder, "fit.nc"), data=not name.endswith("without rows"))
            archive.write(path, f"{name}.nc")
