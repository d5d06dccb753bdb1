"""Fits whose draws are made up, so that every prediction has an exact expected value."""

import numpy as np
import pandas as pd

from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.posterior.fit import Fit
from poolwise.posterior.multivariate import fitted_model
from poolwise.posterior.settings import Settings


def visits(groups=8, each=5):
    """A response of every kind, for `each` weeks in each group."""
    rng, size = np.random.default_rng(3), groups * each
    return pd.DataFrame(
        {
            "g": np.repeat(np.arange(groups) + 1, each),
            "site": np.resize(["north", "south", "west"], size),
            "week": np.tile(np.arange(each), groups),
            "arm": np.resize(["drug", "placebo"], size),
            "x": rng.normal(size=size),
            "y": rng.normal(size=size),
            "share": rng.uniform(0.1, 0.9, size),
            "event": rng.integers(0, 2, size),
            "count": rng.integers(0, 5, size),
            "n": rng.integers(5, 9, size),
            "grade": pd.Categorical.from_codes(np.arange(size) % 3, ["low", "mid", "top"], True),
        }
    )


def _made_up(name, rng, shape):
    if name.startswith("threshold["):
        return int(name[10:-1]) - 1.5 + rng.uniform(-0.3, 0.3, shape)
    if name.startswith(("sd(", "sigma", "shape", "zi")):
        return rng.uniform(0.4, 0.9, shape)
    if name == "nu":
        return rng.uniform(4, 9, shape)
    return rng.uniform(0, 0.4, shape) if name.startswith("cor(") else rng.normal(0.3, 0.2, shape)


def made_fit(formula, data=None, *, values=None, shape=(2, 50), stride=1, priors=None, **options):
    """`values` fixes some parameters. The options are those of `build_model`."""
    built = build_model(formula, visits() if data is None else data, **options)
    model, rng, values = built.model, np.random.default_rng(5), values or {}
    assigned = assign_priors(model, priors)
    names = model.parameters.names
    population = [np.zeros(shape) + values.get(name, _made_up(name, rng, shape)) for name in names]
    groups = []
    for term in model.latents:
        effects = rng.normal(0, 0.5, (*shape, len(term.effects), len(term.levels)))
        moments = effects.mean(axis=(0, 1)), effects.std(axis=(0, 1))
        kept = np.ascontiguousarray(effects[:, ::stride])
        groups.append(GroupDraws(term.factor, term.levels, term.effects, kept, *moments))
    return Fit(
        draws=Draws(model.parameters, np.stack(population, axis=-1), tuple(groups), stride),
        verdict=Verdict(True, "The chains agree."),
        model=fitted_model(built),
        priors=assigned,
        settings=Settings(formula=formula, seed=11, priors=priors, chains=shape[0], **options),
    )
