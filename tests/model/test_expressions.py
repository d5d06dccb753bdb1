import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

from poolwise.formula import build_model
from poolwise.mcmc.kernels.tape import HEADS
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.likelihood import RowLikelihood
from poolwise.model.assignment import assign_priors
from poolwise.model.expressions.operators import OPERATORS

ROWS = 7
# Each is written in the formula language and in NumPy, and is smooth for almost all operands.
FORMS = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "({} / (2 + sin({})))": lambda a, b: a / (2 + np.sin(b)),
    "(1 + inv_logit({}))^tanh({})": lambda a, b: (1 + special.expit(a)) ** np.tanh(b),
    "pmin({}, {} + 0.1)": lambda a, b: np.minimum(a, b + 0.1),
    "pmax({}, {} + 0.1)": lambda a, b: np.maximum(a, b + 0.1),
    "ifelse(x > 0 & a <= b, {}, {})": None,
    "(-{})": np.negative,
    "atan({})^3": lambda a: np.arctan(a) ** 3,
    "(cos({}) - 2)^-2": lambda a: (np.cos(a) - 2) ** -2.0,
    "exp(cos({}))": lambda a: np.exp(np.cos(a)),
    "expm1(tanh({}))": lambda a: np.expm1(np.tanh(a)),
    "log(1 + {}^2, base=3)": lambda a: np.log(1 + a**2) / np.log(3),
    "log10(2 + abs({} + 0.1))": lambda a: np.log10(2 + np.abs(a + 0.1)),
    "log1p(inv_logit({}))": lambda a: np.log1p(special.expit(a)),
    "sqrt(1 + {}^2)": lambda a: np.hypot(1, a),
    "logit(0.5 + sin({}) / 3)": lambda a: special.logit(0.5 + np.sin(a) / 3),
    "tan(asin(sin({}) / 2))": lambda a: np.tan(np.arcsin(np.sin(a) / 2)),
    "asinh({})": np.arcsinh,
    "(({} + 0.1) %% 2)": lambda a: (a + 0.1) % 2,
    "(b * ceiling({} + 0.1))": None,
}


def random_expression(rng, depth):
    """Its text, and its value as a function of a dict of a, b and x."""
    if not depth:
        name = rng.choice(["a", "b", "a", "b", "x"])
        return name, lambda at: at[name]
    form = rng.choice(list(FORMS))
    parts = [random_expression(rng, rng.integers(depth)) for _ in range(form.count("{}"))]

    def value(at):
        own = [function(at) for _, function in parts]
        if form.startswith("ifelse"):
            return np.where((at["x"] > 0) & (at["a"] <= at["b"]), *own)
        return FORMS[form](*own) if FORMS[form] else at["b"] * np.ceil(own[0] + 0.1)

    return form.format(*(f"({text})" for text, _ in parts)), value


def compiled(formula, data, priors):
    model = build_model(formula, data).model
    layout = Layout(model, assign_priors(model, priors))
    rows = Data(layout)
    return model.responses[0].shaping, RowLikelihood(rows), np.ones(layout.hypers)


@pytest.mark.parametrize("seed", range(40))
def test_values_agree_with_numpy_and_derivatives_with_differences(seed):
    rng = np.random.default_rng(seed)
    text, value = random_expression(rng, 4)
    data = pd.DataFrame({"x": rng.normal(size=ROWS), "y": rng.normal(size=ROWS)})
    priors = {"a~Intercept": "normal(0, 1)", "b~Intercept": "normal(0, 1)"}
    shaping, likelihood, hypers = compiled(f"y ~ {text} + a - b; a ~ 1; b ~ 1", data, priors)
    eta = np.vstack([np.zeros(ROWS), rng.normal(size=(2, ROWS))])

    def mean(at):
        return at[0] + value({"a": at[1], "b": at[2], "x": data.x.to_numpy()}) + at[1] - at[2]

    residual, tangent = data.y.to_numpy() - mean(eta), likelihood.at(eta, hypers)
    np.testing.assert_allclose(shaping.shape(eta, {})[0], mean(eta), atol=1e-12)
    np.testing.assert_allclose(tangent.density, -(residual**2 + np.log(2 * np.pi)) / 2, rtol=1e-10)
    for k, nudge in enumerate(1e-6 * np.eye(3)[..., None]):
        slope = (mean(eta + nudge) - mean(eta - nudge)) / 2e-6
        np.testing.assert_allclose(shaping.slopes(eta, {})[0, k] + 0 * slope, slope, atol=1e-6)
        np.testing.assert_allclose(tangent.score[k], residual * slope, atol=1e-5)


def test_the_kernel_has_every_operator():
    assert OPERATORS.keys() <= set(HEADS)


@pytest.mark.parametrize("ratio", [1, 1 + 1e-13, 1 - 1e-7, 1.0005, 0.2, 1e4])
def test_one_compartment_is_smooth_where_its_rates_meet(ratio):
    import mpmath

    times = np.array([0, 0.3, 1, 2, 5, 12, 400])
    data = pd.DataFrame({"t": times, "y": times * np.exp(-times / 2)})
    shaping, likelihood, hypers = compiled("y ~ one_compartment(t, 10)", data, {})
    point = np.log([0.5 * ratio, 4, 2])
    eta = np.append(0, point)[:, None].repeat(ROWS, axis=1)

    def exact(t, *logs):
        ka, volume, clearance = map(mpmath.exp, logs)
        ka += mpmath.mpf(10) ** -30
        ke = clearance / volume
        return 10 / volume * ka / (ka - ke) * (mpmath.exp(-ke * t) - mpmath.exp(-ka * t))

    with mpmath.workdps(80):
        mean = np.array([float(exact(t, *point)) for t in times])
        orders = np.eye(4, dtype=int)[1:].tolist()
        slopes = [[float(mpmath.diff(exact, (t, *point), x)) for t in times] for x in orders]
    np.testing.assert_allclose(shaping.shape(eta, {})[0], mean, rtol=1e-11)
    scores = likelihood.at(eta, hypers).score[1:]
    np.testing.assert_allclose(scores, (data.y.to_numpy() - mean) * slopes, atol=1e-9)


def test_a_dose_of_zero_leaves_no_gap_in_the_derivatives():
    data = pd.DataFrame({"x": [0, 0, 1, 2, 4, 8, 16.0], "y": [0.1, 0, 1, 2, 3, 3.5, 3.7]})
    _, likelihood, hypers = compiled("y ~ emax(x)", data, {})
    tangent = likelihood.at(np.full((5, ROWS), 0.5), hypers)
    np.testing.assert_allclose(tangent.score[:, 0], [-0.9, -0.9, 0, 0, 0])


def test_expressions_that_are_equal_stay_one_after_pickling():
    data = pd.DataFrame({"x": np.arange(9.0), "y": np.arange(9.0) ** 0.5})
    shaping = build_model("y ~ michaelis_menten(x)", data).model.responses[0].shaping
    assert pickle.loads(pickle.dumps(shaping)).results["mu"] is shaping.results["mu"]
