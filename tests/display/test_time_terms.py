"""What pictures and text say of ar() and rw()."""

import numpy as np
import pytest

import poolwise as pw
from poolwise.cli.main import run
from support.series import series_rows

ROWS = series_rows()


@pytest.mark.parametrize("order", [1, 2])
def test_a_walk_is_drawn_with_any_slope_around_its_average(order):
    fit = pw.fit(f"y ~ rw(t, order={order})", ROWS.assign(y=ROWS.y + ROWS.t), seed=1)
    times, heights = pw.plot.smooth(fit).axes[0].lines[-1].get_data()
    means = fit.predict({"t": times})["mean"]
    np.testing.assert_array_equal(times, np.unique(ROWS.t))
    np.testing.assert_allclose(heights, means - means.mean(), atol=1e-8)


@pytest.mark.parametrize(
    ("term", "printed", "method"),
    [
        ("ar(t, g)", "residuals one unit of t apart within each g", "The residuals followed"),
        ("ar(t, g, latent=TRUE)", "sd(ar) is the sd of a latent process", "a latent stationary"),
        ("rw(t, order=2)", "the change in the trend's slope", "second-order random walk"),
    ],
)
def test_each_term_is_explained_and_groups_are_drawn_without_times(term, printed, method):
    fit = pw.fit(f"y ~ x + (1 | g) + {term}", ROWS, seed=1)
    assert printed in " ".join(repr(fit).split())
    assert method in str(pw.methods(fit))
    (axes,) = pw.plot.fitted_groups(fit, "x", levels=[0]).axes
    assert len(axes.collections) == 2  # both bands


def test_the_command_line_forecasts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    new = ROWS.assign(t=ROWS.t + 30)[:3]
    new.to_csv("new.csv", index=False)
    assert run(["fit", "rows.csv", "y ~ rw(t) + ar(t, g)", "--seed", "1", "--save", "fit.nc"]) == 0
    assert run(["predict", "fit.nc", "new.csv", "--kind", "outcome", "--output", "out.csv"]) == 0
    wanted = pw.load("fit.nc").predict(new, kind="outcome")
    np.testing.assert_allclose(pw.read_table("out.csv")["upper"].astype(float), wanted.upper)


def test_a_latent_process_of_one_series_is_drawn_and_refusals_lead_to_a_plot():
    rows = series_rows(1, 20)
    fit = pw.fit("y ~ ar(t, latent=TRUE)", rows, seed=1)
    times, heights = pw.plot.smooth(fit).axes[0].lines[-1].get_data()
    means = fit.predict({"t": times})["mean"]
    np.testing.assert_allclose(heights, means - means.mean(), atol=1e-8)
    with pytest.raises(pw.InputError, match=r"pw\.plot\.smooth"):
        pw.plot.fitted(fit, "t")
    residual = pw.fit("y ~ ar(t)", rows, seed=1)
    for plot in pw.plot.fitted, pw.plot.smooth:
        with pytest.raises(pw.InputError, match=r"same in every row, and pw\.plot\.forest"):
            plot(residual)


def test_the_key_of_a_surface_has_round_numbers_at_their_true_places():
    rows = ROWS.assign(y=100 * ROWS.x + ROWS.y)
    figure = pw.plot.smooth(pw.fit("y ~ t2(x, t, k=3)", rows, seed=1))
    figure.draw_without_rendering()
    labels = figure.axes[-1].get_yticklabels()
    places = [own.get_position()[1] for own in labels]
    assert [int(own.get_text().replace("\N{MINUS SIGN}", "-")) for own in labels] == places
    assert 0 in places
