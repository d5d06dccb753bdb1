import functools

import numpy as np
import pytest
from matplotlib.figure import Figure

import poolwise as pw
from support.pictures import awkward_fit, family_fit, quick_fit, weight_fit, words
from support.trials import trial


@functools.cache
def trial_fit():
    return quick_fit("y ~ arm * C(week) + (1 | patient)", trial(1))


def test_each_arm_has_a_line_along_the_weeks_with_the_answers_numbers():
    answer = pw.means(trial_fit(), "arm", by="week")
    (axes,) = pw.plot.answer(answer).axes
    for arm, line, bars in zip(answer.axes["arm"], axes.lines, axes.collections, strict=True):
        own = answer.table.xs(arm, level="arm")
        np.testing.assert_allclose(line.get_xdata(), [0, 3, 6, 9, 12], atol=0.2)
        np.testing.assert_allclose(line.get_ydata(), own["mean"])
        np.testing.assert_allclose(np.array(bars.get_segments())[..., 1], own[["lower", "upper"]])
    assert not pw.plot.answer(answer, bands=False).axes[0].collections


def test_a_lone_contrast_is_named_and_has_its_line_of_no_effect():
    figure = pw.plot.answer(pw.contrast(trial_fit(), "arm", by="week"))
    assert "placebo - drug" in " ".join(figure.axes[0].get_ylabel().split())
    assert list(figure.axes[0].lines[-1].get_ydata()) == [0, 0]


def test_numbered_groups_are_listed_and_not_joined():
    answer = pw.slope(weight_fit(), "week", at={"woman": list(range(1, 15))})
    (axes,) = pw.plot.answer(answer).axes
    assert axes.lines[0].get_linestyle() == "None"
    np.testing.assert_allclose(axes.lines[0].get_xdata(), answer.table["mean"])


def test_ratios_have_a_log_scale_and_categories_have_colours():
    counts, grades = family_fit("clumped", "negative_binomial"), family_fit("grade", "ordinal")
    ratio = pw.contrast(counts, "x", at={"x": [0, 1]}, kind="ratio")
    assert pw.plot.answer(ratio).axes[0].get_xscale() == "log"
    assert "grade = 3" in words(pw.plot.answer(pw.means(grades, at={"x": [-1, 0, 1]})))


@pytest.mark.parametrize(
    "draw",
    [
        lambda fit, ax: pw.plot.answer(pw.means(fit, "_arm"), ax=ax),
        lambda fit, ax: pw.plot.fitted(fit, "_arm", ax=ax),
        lambda fit, ax: pw.plot.forest(fit, ax=ax),
        lambda fit, ax: pw.plot.group_effects(fit, ax=ax),
        lambda fit, ax: pw.plot.residuals(fit, "_arm", show="mean", ax=ax),
        lambda fit, ax: pw.plot.calibration(fit, ax=ax),
    ],
)
def test_a_plot_keeps_to_the_axes_that_it_is_given(draw):
    figure = Figure()
    ours, theirs = figure.subplots(1, 2)
    ours.set_title("$\\alpha$")
    assert draw(awkward_fit(), ours) is figure
    assert words(figure)  # which would fail if a label were read as mathematics
    assert ours.has_data()
    assert not any([theirs.has_data(), figure.legends, figure.texts])
    assert ours.title.get_parse_math()


def test_several_panels_do_not_go_into_one():
    with pytest.raises(pw.InputError, match="2 panels"):
        pw.plot.group_effects(weight_fit(), ax=Figure().subplots())


def test_points_and_bands_can_be_left_out():
    for points, bands, lines, fills in (
        (False, True, 1, 2),
        (True, "mean", 2, 1),
        (False, False, 1, 0),
    ):
        (axes,) = pw.plot.fitted(weight_fit(), points=points, bands=bands).axes
        assert (len(axes.lines), len(axes.collections)) == (lines, fills)


def test_nothing_observed_is_drawn_beyond_the_ends_of_a_scale():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 300))
    score = rng.normal(5 + 2 * x + 3 * z, 2).clip(1, 10)
    fit = quick_fit("score ~ x + z", {"score": score, "x": x, "z": z})
    points = pw.plot.fitted(fit, "x").axes[0].lines[-1].get_ydata()
    curve = pw.plot.predictive_check(fit).axes[0].lines[-1].get_xdata()
    for drawn in points, curve:
        assert 1 <= drawn.min() < 1.1 < 9.9 < drawn.max() <= 10
