"""Means, contrasts and natural scales of a simulator's fit, against the same from its draws."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw


def grow(p, rows, rng):
    """Each row adds a step to the last, whatever its time is called."""
    steps = rng.normal(p["rate"], p["sigma"], (len(p["rate"]), len(rows["time"])))
    return steps.cumsum(axis=1)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(8).repeat(5), "time": np.tile(np.arange(1, 6), 8)})
    data["arm"] = np.where(data.g % 2, "drug", "control")
    rates = np.exp(0.5 * (data.g % 2) + rng.normal(0, 0.3, 8)[data.g])
    data["y"] = pd.Series(rng.normal(rates, 0.3)).groupby(data.g).cumsum()
    rate = pw.abc.Varying("normal(0, 1)", "normal(0, 0.4)", "log", {"arm": "normal(0, 1)"})
    model = {"response": "y", "by": "g", "columns": "time", "simulations": 60_000, "seed": 1}
    parameters = {"rate": rate, "sigma": "exponential(2)"}
    return pw.abc.fit(grow, data, parameters=parameters, draws=4000, **model)


def rates(fit):
    """(draw, arm), for a typical group."""
    logs = fit.draws("log(rate)")[0, ::4, None]
    return np.exp(logs + fit.draws("log(rate):arm[drug]")[0, ::4, None] * [0, 1])


def test_means_set_the_arm_and_keep_each_rows_history(fit):
    found = pw.means(fit, "time", by="arm", at={"time": [2, 5]})
    average = rates(fit) * np.exp(fit.draws("sd(log(rate)|g)")[0, ::4, None] ** 2 / 2)
    exact = np.kron(average, [2, 5])
    assert found.table.index.tolist() == [("control", 2), ("control", 5), ("drug", 2), ("drug", 5)]
    assert found.draws.mean(axis=0) == pytest.approx(exact.mean(axis=0), rel=0.01)
    assert found.draws.std(axis=0) == pytest.approx(exact.std(axis=0), rel=0.05)


def test_a_contrast_is_that_of_the_draws(fit):
    found = pw.contrast(fit, "arm", reference="drug", at={"time": 5}, groups="typical")
    exact = -5 * np.diff(rates(fit))
    assert found.table.index.tolist() == ["control - drug"]
    assert (found.draws - exact).std() < 0.1 * exact.std()
    assert abs((found.draws - exact).mean()) < 0.03 * exact.std()


def test_a_parameter_is_given_on_its_natural_scale(fit):
    typical = pw.means(fit, "arm", parameter="rate", groups="typical", data={"time": [1]})
    assert typical.draws == pytest.approx(rates(fit))
    own = rates(fit)[:, 1] * np.exp(fit.draws("log(rate)|g[3]")[0, ::4])
    assert pw.means(fit, "g", parameter="rate").draws[:, 3] == pytest.approx(own)
    table = fit.to_json()["natural_scale"]
    ratio = np.exp(np.median(fit.draws("log(rate):arm[drug]")))
    assert table["rate:arm[drug] (ratio)"]["median"] == pytest.approx(ratio, rel=1e-3)
    assert "On the natural scale" in str(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"time": 9}}, "No complete row has time = 9"),
        ({"at": {"arm": "other"}}, "'arm' has no value"),
        ({"by": "tim"}, "Did you mean 'time'"),
        ({"parameter": "rat"}, "Did you mean 'rate'"),
        ({"per": "g"}, "Unknown option for a simulator"),
    ],
)
def test_what_has_no_answer_is_refused(fit, options, message):
    with pytest.raises(pw.InputError, match=message):
        pw.means(fit, **options)
