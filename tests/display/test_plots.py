import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.display import marks
from support.pictures import AWKWARD, awkward_fit, band_limits, quick_fit, weight_fit, words

WEIGHTS = pw.datasets.load("weight_gain")


@pytest.fixture(scope="module")
def poolings():
    return pw.pooling("gain ~ week", WEIGHTS, by="woman", seed=1)


def test_matplotlib_loads_only_for_a_plot_and_pyplot_never():
    script = """
import sys, poolwise as pw
data = pw.datasets.load("five_levels")
assert "matplotlib" not in sys.modules
image, _ = pw.plot.correlations(data)._repr_png_()
assert image.startswith(b"\\x89PNG") and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_settings_are_left_as_they_were_even_after_a_refusal():
    with mpl.rc_context({"font.size": 21}):
        before = mpl.rcParams.copy()
        pw.plot.forest(weight_fit())
        with pytest.raises(pw.InputError):
            pw.plot.forest(weight_fit(), "weak")
        assert mpl.rcParams.copy() == before


@pytest.mark.parametrize(
    "draw",
    [
        lambda fit: pw.plot.group_effects(fit),
        lambda fit: pw.plot.forest(dict.fromkeys(AWKWARD, fit)),
        lambda fit: pw.plot.fitted(fit, "$\\dose$", by="_arm"),
        lambda fit: pw.plot.residuals(fit, "_arm"),
        lambda fit: pw.plot.pairs(fit.data, by="_arm"),
    ],
)
def test_labels_stay_plain_text(draw):
    shown = words(draw(awkward_fit()))
    for label in "$\\x$", "_hidden":
        assert any(text.endswith(label) for text in shown)


def test_a_density_matches_the_true_one_up_to_a_bound():
    draws = np.abs(np.random.default_rng(1).normal(size=100_000))
    x, height = marks.density(draws, marks.bulk(draws))
    np.testing.assert_allclose(height, stats.halfnorm.pdf(x), atol=0.02)


def test_correlations_use_the_rows_that_have_both_columns():
    shown = words(pw.plot.correlations(WEIGHTS, ["week", "gain"]))
    assert f"{np.sqrt(0.5974):.2f}" in shown


def test_paths_show_the_published_pooled_line_and_the_chosen_groups():
    axes = pw.plot.paths(WEIGHTS, x="week", y="gain", by="woman", levels=[7]).axes[0]
    *_, chosen, pooled = axes.lines
    np.testing.assert_allclose(np.polyfit(*pooled.get_data(), 1), [0.47633, -4.52639], atol=1e-5)
    own = WEIGHTS.query("woman == 7").dropna()[["week", "gain"]]
    np.testing.assert_array_equal(chosen.get_xydata(), own)


def test_a_large_table_is_sampled_and_says_so():
    rng = np.random.default_rng(1)
    data = {"g": np.arange(50_000) % 5_000, "x": rng.random(50_000), "y": rng.random(50_000)}
    assert "A random 300 of 5,000 groups are drawn." in words(
        pw.plot.paths(data, x="x", y="y", by="g")
    )
    assert "A random 2,000 of 50,000 rows are drawn." in words(pw.plot.pairs(data, ["x", "y"]))


def test_a_trace_has_each_chains_draws():
    path, _ = pw.plot.trace(weight_fit(), "week").axes
    np.testing.assert_array_equal([x.get_ydata() for x in path.lines], weight_fit().draws("week"))


def test_of_many_parameters_a_trace_shows_the_slowest():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 31))).add_prefix("x")
    fit = quick_fit("x0 ~ .", data)
    sizes = fit.summary()[["ess_bulk", "ess_tail"]].min(axis=1)
    titles = {axes.get_title("left") for axes in pw.plot.trace(fit).axes[::2]}
    assert titles == set(sizes.nsmallest(10).index)


def test_autocorrelations_are_codas():
    (axes,) = pw.plot.autocorrelation(weight_fit(), "sigma", lags=5).axes
    tops = [bar[1, 1] for bar in axes.collections[0].get_segments()]
    np.testing.assert_allclose(tops, weight_fit().coda(lags=range(6)).autocorrelations.loc["sigma"])


def test_a_forest_draws_each_fits_own_intervals():
    fit, other = weight_fit(), pd.DataFrame({"week": np.linspace(0, 1, 101)})
    (axes,) = pw.plot.forest({"a": fit, "b": other}, ["sigma", "week"], level=0.8).axes
    first, second = ([bar[:, 0] for bar in own.get_segments()] for own in axes.collections[::2])
    np.testing.assert_allclose(
        first, fit.summary(level=0.8).loc[["sigma", "week"], ["lower", "upper"]]
    )
    np.testing.assert_allclose(second, [[0.1, 0.9]])


def test_group_effects_stand_beside_their_own_unpooled_estimates(poolings):
    (axes,) = pw.plot.group_effects(weight_fit(), effects="week", unpooled=poolings).axes
    order = [label.get_text() for label in axes.get_yticklabels()]
    table = weight_fit().group_effects().query("effect == 'week'").set_index("level").loc[order]
    bars = [bar[:, 0] for bar in axes.collections[0].get_segments()]
    np.testing.assert_allclose(bars, table[["deviation_lower", "deviation_upper"]])
    np.testing.assert_allclose(axes.lines[0].get_xdata(), table["deviation"])
    (crosses,) = (line for line in axes.lines if line.get_marker() == "x")
    rows = WEIGHTS.dropna().set_index("woman")
    slopes = [np.polyfit(rows.week[int(woman)], rows.gain[int(woman)], 1)[0] for woman in order]
    np.testing.assert_allclose(crosses.get_xdata() + weight_fit().draws("week").mean(), slopes)


def test_the_poolings_show_every_separate_line_and_less_spread_when_pooled(poolings):
    _, alone, together = pw.plot.pooling(poolings).axes
    slopes = [
        [np.polyfit(*line.T, 1)[0] for line in axes.collections[0].get_segments()]
        for axes in (alone, together)
    ]
    np.testing.assert_allclose(np.quantile(slopes[0], [0, 0.5, 1]), [0.126, 0.45, 0.801], atol=1e-3)
    assert np.std(slopes[1]) < np.std(slopes[0])


def test_shrinkage_marks_the_pooled_value_in_each_histogram(poolings):
    _, *histograms = pw.plot.shrinkage(poolings).axes
    marked = [axes.lines[0].get_xdata()[0] for axes in histograms]
    np.testing.assert_allclose(marked, [-4.52639, 0.47633, 3.612], atol=1e-3)
    assert [axes.patches[0].get_data().values.sum() for axes in histograms] == [68] * 3


def test_a_smooth_follows_the_true_curve():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 6, 500)
    fit = quick_fit("y ~ s(x)", {"x": x, "y": 5 + x + np.sin(x) + rng.normal(0, 0.2, 500)})
    at, lower, upper = band_limits(pw.plot.smooth(fit).axes[0].collections[-1])
    truth = at + np.sin(at) - np.mean(x + np.sin(x))
    assert np.abs((lower + upper) / 2 - truth).max() < 0.15


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: pw.plot.trace("fit.nc"), "must be a fit"),
        (lambda fit: pw.plot.trace(fit, "weak"), "Did you mean 'week'"),
        (lambda fit: pw.plot.forest(fit, ratios=True), "logit or a log link"),
        (lambda fit: pw.plot.forest(fit, level=95), "between 0 and 1"),
        (lambda fit: pw.plot.fitted(fit, "weak"), "Did you mean 'week'"),
        (lambda fit: pw.plot.fitted(fit, "week", at={"week": 1}), "different predictors"),
        (lambda fit: pw.plot.fitted_groups(fit, levels=[99]), "Unknown group '99'"),
        (lambda fit: pw.plot.smooth(fit), r"no s\(x\) term"),
        (lambda fit: pw.plot.covariance(fit), "total covariance needs"),
        (lambda fit: pw.plot.shrinkage(fit), "pw.pooling returns"),
        (lambda fit: pw.plot.pairs(WEIGHTS, by="woman"), "1 to 8 levels"),
        (lambda fit: pw.plot.correlations({"a": [1, 2], "b": ["x", "y"]}), "two columns"),
    ],
)
def test_refusals_name_the_cause(draw, message):
    with pytest.raises(pw.InputError, match=message):
        draw(weight_fit())
