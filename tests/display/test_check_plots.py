import numpy as np
from scipy import stats

import poolwise as pw
from support.pictures import family_fit, quick_fit, words
from support.trials import responses, trial


def test_calibration_has_the_shares_and_wilsons_intervals():
    fit, held_out = family_fit("event", "bernoulli"), responses(2, groups=3, each=100)
    (axes,) = pw.plot.calibration(fit, held_out, bins=1).axes
    np.testing.assert_allclose(axes.lines[0].get_xdata(), fit.predict(held_out)["mean"])
    expected = stats.binomtest(held_out.event.sum(), 300).proportion_ci(method="wilson")
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 1], expected, atol=1e-5)


def test_counts_are_drawn_as_shares_with_zero_alone():
    (axes,) = pw.plot.predictive_check(family_fit("clumped", "negative_binomial")).axes
    heights = [bar.get_height() for bar in axes.patches]
    np.testing.assert_allclose(sum(heights), 1)
    np.testing.assert_allclose(heights[0], np.mean(responses(1, 3, 40).clumped == 0))


def test_a_growing_spread_leaves_the_expected_range():
    fit = quick_fit("y ~ arm * C(week) + (1 | patient)", trial(1, patients=150, growth=2))
    spread, _ = pw.plot.residuals(fit, "week").axes
    (outside,) = (line for line in spread.lines if line.get_marker() == "D")
    heights = dict(outside.get_xydata())
    assert heights[0] < 0.8 < 1.2 < heights[4]


def test_a_check_of_many_rows_uses_a_sample_and_leaves_the_fit_whole():
    x = np.random.default_rng(1).normal(size=(2, 21_000))
    fit = quick_fit("y ~ x", {"x": x[0], "y": x.sum(axis=0)})
    assert "This uses a random 20,000 of the 21,000 rows." in words(pw.plot.residuals(fit))
    assert len(fit.data) == 21_000


def test_a_means_interval_leaves_out_the_spread_of_the_predictions():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 100, 400)
    fit = quick_fit("y ~ x", {"x": x, "y": rng.normal(x)})
    (bar,) = pw.plot.calibration(fit, bins=1).axes[0].collections[0].get_segments()
    np.testing.assert_allclose(np.ptp(bar[:, 1]), 2 * 1.96 / np.sqrt(400), rtol=0.1)


def test_vague_priors_leave_the_observed_counts_their_bars():
    (axes,) = pw.plot.predictive_check(family_fit("clumped", "negative_binomial"), prior=True).axes
    assert sum(bar.get_height() > 0 for bar in axes.patches) > 3


def test_the_residuals_are_those_of_the_check():
    fit = family_fit("clumped", "negative_binomial")
    dots = (x for x in pw.plot.residuals(fit, "x").axes[1].lines if x.get_linestyle() == "None")
    drawn = dict(np.vstack([line.get_xydata() for line in dots]))
    assert drawn == pw.predictive_check(fit, by="x").residuals["mean"].to_dict()
