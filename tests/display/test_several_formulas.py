import functools

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from support.pictures import page_images, page_text, quick_fit, words


@functools.cache
def birds():
    rng = np.random.default_rng(1)
    food, bird = rng.normal(size=120), np.arange(120) // 10
    bold = rng.normal(food, np.exp(food / 2))
    bold[:15] = np.nan
    return pd.DataFrame({"food": food, "bird": bird, "bold": bold, "bred": rng.random(120) < 0.4})


@functools.cache
def joint_fit():
    formula = "bold ~ food; sigma(bold) ~ s(food); bred ~ food + (1 | bird)"
    return quick_fit(formula, birds(), {"bold": "gaussian", "bred": "bernoulli"}, chains=2)


@pytest.mark.parametrize("parameter", [None, "sigma"])
def test_a_line_is_that_of_the_chosen_response_or_parameter(parameter):
    asked = {"response": "bold", "parameter": parameter}
    line, *points = pw.plot.fitted(joint_fit(), bands="mean", **asked).axes[0].lines
    expected = joint_fit().predict({"food": line.get_xdata()}, **asked)["mean"]
    np.testing.assert_allclose(line.get_ydata(), expected)
    assert [len(own.get_xdata()) for own in points] == ([] if parameter else [105])


def test_a_plot_of_the_data_needs_to_know_which_response():
    with pytest.raises(pw.InputError, match="response='bold'"):
        pw.plot.fitted(joint_fit())


def test_parameters_are_chosen_by_their_formula():
    fit = joint_fit()
    rows = pw.table(fit, response="bred").frame["Estimate"]
    assert list(rows.index[:3]) == ["bred~Intercept", "bred~food", "sd(bred~Intercept|bird)"]
    assert (rows["n (bold)"], rows["n (bred)"]) == ("105", "120")
    shown = words(pw.plot.forest(fit, response="bold", parameter="mu"))
    assert {text for text in shown if "~" in text} == {"bold~food"}
    assert "bold~food" not in words(pw.plot.forest(fit, ratios=True))
    assert "sigma(bold)~s(food)" in words(pw.plot.smooth(fit, parameter="sigma"))


def test_the_report_and_the_methods_cover_each_formula(tmp_path):
    page = pw.report(joint_fit(), tmp_path / "a.html").read_text("utf-8")
    pictures = {"bold by food", "sigma of bold by food", "bred by food", "Calibration, for bred"}
    assert pictures < set(page_images(page))
    assert "This is left out" not in page
    for fact in "bred (Bernoulli family, logit link)", "s(food) (log link)", "105 for bold":
        assert fact in page_text(page)


def test_each_category_has_a_line():
    data = birds().assign(nest=np.resize(["box", "cliff", "tree"], 120))
    fit = quick_fit("nest ~ food", data, "categorical", chains=2)
    lines = pw.plot.fitted(fit).axes[0].lines
    expected = fit.predict({"food": lines[0].get_xdata()})["mean"]
    np.testing.assert_allclose(np.transpose([own.get_ydata() for own in lines]), expected)


def test_exact_zeros_are_counted_and_not_smoothed():
    data = birds().assign(mass=lambda own: np.exp(own.food / 4) * (own.bird > 2))
    figure = pw.plot.predictive_check(quick_fit("mass ~ 1", data, "hurdle_lognormal", chains=2))
    assert "Exactly 0: 25.0% of rows" in figure.get_suptitle()
    assert figure.axes[0].lines[-1].get_xdata().min() > data.mass[data.mass > 0].min()
