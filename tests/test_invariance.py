"""How a table is arranged, named, measured or stored does not change what it says."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import poolwise as pw
from poolwise.diagnostics.convergence import diagnose

LIMIT = 5  # Monte Carlo standard errors, for some thousand comparisons
MODELS = {
    "gaussian": "amount ~ x * arm + z + (x | site) + (1 | rater)",
    "student_t": "amount ~ x + arm + z + (1 | site)",
    "gamma": "size ~ x + arm + z + (1 | site)",
    "lognormal": "size ~ x * z + arm + (1 | site)",
    "bernoulli": "cured ~ x + arm + z + (x | site)",
    "poisson": "count ~ poly(x, 2) + arm + z + (1 | site/rater)",
}
RESPONSES = {"gaussian": "amount", "student_t": "amount", "gamma": "size", "lognormal": "size"}

few_examples = settings(max_examples=3, derandomize=True, deadline=None, database=None)
every_model = pytest.mark.parametrize("family", MODELS)
units = st.floats(-12, 12).map(lambda power: 10**power)
origins = st.floats(-1e6, 1e6)


def make_table(rows=120):
    rng = np.random.default_rng(1)
    site, rater, arm = (rng.integers(levels, size=rows) for levels in (8, 5, 3))
    x, z = rng.normal(3, 1, rows), rng.uniform(0, 2, rows)
    effects = rng.normal(0, [0.6, 0.3], (8, 2))[site]
    eta = effects[:, 0] + (0.5 + effects[:, 1]) * (x - 3) + 0.3 * arm - 0.3 * z + 0.1 * rater
    columns = {
        "amount": eta + rng.normal(0, 0.7, rows),
        "size": rng.gamma(4, np.exp(eta) / 4),
        "cured": rng.logistic(eta) > 0,
        "count": rng.poisson(np.exp(eta)),
        "arm": np.array(["a", "b", "c"])[arm],
        "rater": [f"r{label}" for label in rater],
    }
    return pd.DataFrame({**columns, "x": x, "z": z, "site": site})


TABLE = make_table()
PREDICTED = range(6)  # by index


def estimates(family, table, seed, unit=1.0, origin=0.0):
    """The shares of draws below fixed values have a known error, whatever the tails are like."""
    fit = pw.fit(MODELS[family], table, family, seed=seed, threads=1)
    assert fit.converged, fit.verdict
    rows = table.loc[PREDICTED]
    both = [fit.predict_draws(rows, groups=groups) for groups in ("fitted", "new")]
    return with_sizes((np.hstack(both).reshape(4, -1, 2 * len(rows)) - origin) / unit)


def with_sizes(draws):
    found = diagnose(draws)
    return draws, np.minimum(found.ess_bulk, found.ess_tail)


@functools.cache
def reference(family):
    return estimates(family, TABLE, seed=1)


def largest_error(family, table, **response):
    return largest_shift(reference(family), estimates(family, table, 2, **response))


def largest_shift(before, after):
    """How far the median and outer quantiles of predictions have moved, in standard errors."""
    (known, known_ess), (draws, ess) = before, after
    chances = np.array([[0.1], [0.5], [0.9]])
    quantiles = np.quantile(known, chances[:, 0], axis=(0, 1))
    shares = (draws[:, :, None] < quantiles).mean(axis=(0, 1))
    errors = np.sqrt(chances * (1 - chances) * (1 / ess + 1 / known_ess))
    return np.abs((shares - chances) / errors).max()


def test_a_real_change_is_noticed():
    assert largest_error("gaussian", TABLE.assign(amount=TABLE["amount"] + 0.1)) > LIMIT


@every_model
@settings(few_examples, max_examples=2)
@given(order=st.permutations(range(len(TABLE))))
def test_the_order_of_rows_does_not_matter(family, order):
    assert largest_error(family, TABLE.iloc[order[::-1]]) < LIMIT


@every_model
@few_examples
@given(names=st.permutations(["Zoë", "007", "7", "NA", "b:c", "week 2", "week 12", "a"]))
def test_the_names_of_levels_do_not_matter(family, names):
    renamed = {
        column: TABLE[column].map(dict(zip(sorted(set(TABLE[column])), own, strict=False)))
        for column, own in [("site", names), ("rater", names[::-1])]
    }
    # This moves the baseline too.
    arms = sorted("abc", key=lambda arm: names["abc".index(arm)])
    renamed["arm"] = TABLE["arm"].map(dict(zip("abc", arms, strict=True)))
    assert largest_error(family, TABLE.assign(**renamed)) < LIMIT


@pytest.mark.parametrize("names", ["bac", "cba"])
def test_the_baseline_does_not_matter_where_the_prior_does_the_work(names):
    arm, cured = np.repeat([0, 1, 2], 8), np.repeat([0, 1, 0, 1], [8, 8, 4, 4])
    found = []
    for seed, labels in enumerate(["abc", names]):
        table = pd.DataFrame({"arm": np.array(list(labels))[arm], "cured": cured})
        with pytest.warns(pw.FitWarning, match="Separation"):
            fit = pw.fit("cured ~ arm", table, "bernoulli", seed=seed, threads=1)
        found.append(with_sizes(fit.predict_draws(table[::8]).reshape(4, -1, 3)))
    assert largest_shift(*found) < LIMIT


@every_model
@few_examples
@given(x=units, z=units, response=units)
@example(x=1e-12, z=1e12, response=1e12)
@example(x=1e12, z=1e12, response=1e-12)
def test_units_do_not_matter(family, x, z, response):
    table, unit = TABLE.assign(x=TABLE["x"] * x, z=TABLE["z"] * z), 1.0
    if family in RESPONSES:
        table[RESPONSES[family]] *= (unit := response)
    assert largest_error(family, table, unit=unit) < LIMIT


@every_model
@few_examples
@given(x=origins, z=origins, response=origins)
@example(x=2024.0, z=-1e6, response=1e6)
def test_origins_do_not_matter(family, x, z, response):
    origin = response if RESPONSES.get(family) == "amount" else 0.0
    table = TABLE.assign(x=TABLE["x"] + x, z=TABLE["z"] + z, amount=TABLE["amount"] + origin)
    assert largest_error(family, table, origin=origin) < LIMIT


def test_an_origin_beyond_the_digits_of_a_float_is_refused_for_new_groups():
    table = TABLE.assign(x=TABLE["x"] + 1e9)
    fits = [pw.fit(MODELS["gaussian"], rows, seed=1) for rows in (TABLE, table)]
    np.testing.assert_allclose(fits[0].predict()["mean"], fits[1].predict()["mean"], atol=0.05)
    with pytest.raises(pw.InputError, match="'x' lies too far from zero"):
        fits[1].predict(groups="new")


FORMS = {
    "nullable": lambda arrow: arrow.to_pandas().convert_dtypes(),
    "Arrow-backed": lambda arrow: arrow.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_arrow,
    "Arrow": lambda arrow: arrow,
    "dict of lists": lambda arrow: arrow.to_pydict(),
    "dict of arrays": lambda arrow: {name: x.to_numpy() for name, x in arrow.to_pandas().items()},
}


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@few_examples
@given(gaps=st.lists(st.tuples(st.integers(0, 119), st.sampled_from(list(TABLE))), max_size=12))
def test_every_kind_of_table_gives_identical_draws(family, gaps):
    columns = TABLE.to_dict("list")
    for row, name in gaps:
        columns[name][row] = None
    arrow = pa.table(columns)
    frame = arrow.to_pandas()

    def draws(table):
        with pytest.warns(pw.FitWarning, match="(?i)converged"):
            fit = pw.fit(MODELS[family], table, family, chains=1, draws=20, seed=1)
        return fit.predict_draws(table)

    expected = draws(frame)
    pd.testing.assert_frame_equal(frame, arrow.to_pandas())
    for name, convert in FORMS.items():
        np.testing.assert_array_equal(draws(convert(arrow)), expected, err_msg=name)
