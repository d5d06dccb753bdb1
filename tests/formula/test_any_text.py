"""Whatever the formula, the result is a sound model or an InputError."""

import json

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from poolwise.formula import Encoding, build_model
from poolwise.formula.syntax import nodes as syntax
from poolwise.model.assignment import assign_priors
from poolwise.model.families import FAMILIES
from poolwise.runtime.errors import InputError
from support.formulas import designs, table, with_cell

DATA = with_cell(with_cell(table(), "z", 1, None), "b", 2, None).assign(
    one=1, gap=np.nan, flag=lambda d: d.x > 3, day=pd.date_range("2020-01-01", periods=48)
)
CONSTANTS = ["0", "1", "2", "0.5", "-1", "1e300", "1e-300", "'p'", "''", "TRUE", "c(1, 2)", "c()"]
OPERATORS = ["+", "+", "-", "*", "/", ":", "^", "|", "||", "==", "<", "&", "%in%", "%%"]
FUNCTIONS = [*syntax.FUNCTIONS, *["C", "s", "poly", "scale", "impute", "I"] * 4, "exec"]
OPTIONS = sorted(
    {option for signature in syntax.FUNCTIONS.values() for option in signature.options}
)

columns = st.sampled_from(list(DATA))
sound = st.sampled_from(["x", "z", "a", "b", "c"])
constants = st.sampled_from(CONSTANTS)
functions = st.sampled_from(FUNCTIONS)


def joined(pattern, *parts):
    return st.builds(pattern.format, *parts)


expressions = st.recursive(
    columns | columns | constants | st.just("."),
    lambda inner: st.one_of(
        joined("({} {} {})", inner, st.sampled_from(OPERATORS), inner),
        joined("{} + {}", inner, inner),
        joined("{}({})", functions, inner),
        joined("{}({}, {})", functions, inner, constants | inner),
        joined("{}({}, {}={})", functions, inner, st.sampled_from(OPTIONS), constants),
        joined("ifelse({}, {}, {})", inner, inner, inner),
    ),
    max_leaves=4,
)
additions = joined("y | {}({})", st.sampled_from(syntax.ADDITIONS), expressions)
ordinary = st.sampled_from([("y", None), ("hit", "bernoulli"), ("n", "ordinal")])
families = st.sampled_from([None, *(family.name for family in FAMILIES)])
pieces = st.sampled_from([*DATA, *CONSTANTS, *OPERATORS, *FUNCTIONS, *"~()[],=`'\"\\.!"])
SEEDED = settings(max_examples=400, derandomize=True, database=None, deadline=None)


def check(formula, family=None, sigma=None, response=True):
    """Whether the formula was accepted."""
    try:
        built = build_model(formula, DATA, family=family, sigma=sigma, response=response)
    except InputError:
        return False
    model = built.model
    if response:
        assign_priors(model)
    stored = json.loads(json.dumps(built.encoding.to_json(), allow_nan=False))
    encoded = Encoding.from_json(stored).encode(built.frame, response=response)
    assert encoded.usable.all()
    np.testing.assert_allclose(encoded.rows.y, model.responses[0].rows.y)
    for design, raw in zip(
        designs(model), [encoded.fixed, *(x.columns for x in encoded.groups)], strict=True
    ):
        assert np.isfinite(design.columns).all()
        assert (design.spreads > 0).all()
        error = np.abs(design.basis.T @ raw - design.columns).max(axis=1)
        assert (error <= 1e-9 * (np.abs(design.basis.T) @ np.abs(raw)).max(axis=1)).all()
    return True


def verdicts(checked, *strategies):
    """Of every example. Refusing them all would be safe, and useless."""
    found = []

    @SEEDED
    @given(st.tuples(*strategies))
    def run(example):
        found.append(checked(*example))

    run()
    return np.array(found)


def test_any_terms():
    def checked(left, terms, response):
        return check(f"{left[0]} ~ {terms}", left[1], response=response)

    crossed = joined("{} {} {}", sound, st.sampled_from("+*:/"), sound | expressions)
    assert 0.1 < verdicts(checked, ordinary, expressions | crossed, st.booleans()).mean() < 0.9


def test_any_response():
    def checked(left, family, sigma):
        return check(f"{left} ~ x + (1 | g)", family, sigma)

    assert verdicts(checked, expressions | additions, families, st.none() | expressions).any()


def test_any_characters():
    texts = st.text() | st.lists(pieces, max_size=12).map(" ".join)
    assert verdicts(lambda text: check(text) | check(f"y ~ {text}"), texts).any()
