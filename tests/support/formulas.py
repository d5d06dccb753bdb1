"""A small table for tests of formulas, and shorthand for what they assert."""

import numpy as np
import pandas as pd
import pytest

from poolwise.formula import build_model
from poolwise.model.predictor import Design
from poolwise.runtime.errors import InputError


def table(**changes):
    """48 rows with numbers, crossed factors and eight groups."""
    i = np.arange(48)
    columns = {
        "y": np.sin(i),
        "x": (i * 7) % 11 + 0.5,
        "z": (i * i) % 13 / 4 + 1,
        "a": np.array(["p", "q", "r"])[i % 3],
        "b": np.array(["u", "v"])[i // 3 % 2],
        "c": np.array(["k", "l"])[i // 6 % 2],
        "n": i // 12 + 1,
        "g": i % 8,
        "hit": (i * i) % 5 % 2,
    }
    return pd.DataFrame(columns | changes)


def with_cell(frame, column, position, value):
    """A copy of a frame with one cell changed."""
    values = frame[column].tolist()
    values[position] = value
    return frame.assign(**{column: values})


def names_of(formula, data=None, **options):
    """The names of a model's coefficients."""
    built = build_model(formula, table() if data is None else data, **options)
    return list(built.model.predictors[0].fixed.names)


def designs(model):
    """The fixed design, and then each latent's as one."""
    latents = enumerate(model.latents)
    own = (Design(x.effects, model.columns(at), x.basis, x.spreads) for at, x in latents)
    return [model.predictors[0].fixed, *own]


def uncentred(design):
    """A design's columns as its reported coefficients multiply them."""
    return np.linalg.solve(design.basis.T, design.columns)


def refusal(formula, data=None, **options):
    """The message with which a model is refused."""
    with pytest.raises(InputError) as caught:
        build_model(formula, table() if data is None else data, **options)
    return str(caught.value)
