import runpy
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "weight_gain.py"
# Mean and sd from 20,000 draws of NumPyro's NUTS, under the same priors.
POSTERIOR = {
    "Intercept": (-4.3781, 0.42626),
    "week": (0.46931, 0.016414),
    "sd(Intercept|woman)": (3.2341, 0.33003),
    "sd(week|woman)": (0.1251, 0.012596),
    "sigma": (1.1188, 0.048173),
    "Intercept|woman[1]": (4.0675, 1.1036),
    "week|woman[68]": (-0.087101, 0.055835),
}


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return *runpy.run_path(str(SCRIPT))["main"](folder), folder


def shown(values, digits):
    return [round(float(value), digits) for value in values]


def test_the_pooled_fit_has_the_published_digits(analysis):
    pooled = analysis[0].pooled
    assert shown(pooled.coefficients["estimate"], 5) == [-4.52639, 0.47633]
    assert shown(pooled.coefficients["se"], 5) == [0.48680, 0.01897]
    assert shown(pooled.coefficients["statistic"], 3) == [-9.298, 25.113]
    assert (round(pooled.sigma, 3), pooled.df, round(pooled.f, 1)) == (3.612, 425, 630.7)
    assert shown([pooled.r_squared, pooled.adjusted_r_squared], 4) == [0.5974, 0.5965]
    assert shown(pooled.residuals.values(), 4) == [-10.1352, -2.4042, 0.0026, 2.1768, 11.7730]
    assert pooled.dropped == 49


def test_the_separate_fits_have_the_published_digits(analysis):
    spread = analysis[0].unpooled.summary()
    assert shown(spread.loc["Intercept"], 3) == [-14.432, -6.744, -4.260, -4.412, -2.330, 5.157]
    assert shown(spread.loc["week"], 3) == [0.126, 0.395, 0.450, 0.470, 0.525, 0.801]
    assert shown(spread.loc["sigma"], 4) == [0.3484, 0.7347, 0.9551, 1.0133, 1.1571, 2.1118]


def test_the_hierarchical_fit_agrees_within_monte_carlo_error(analysis):
    fit = analysis[0].partial
    assert fit.converged
    for name, (mean, sd) in POSTERIOR.items():
        assert fit.draws(name).mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(1000))
        assert fit.draws(name).std() == pytest.approx(sd, rel=4 / np.sqrt(2000))


def test_the_interval_for_a_weight_adds_the_noise_to_that_for_the_line(analysis):
    _, missed, folder = analysis
    line, weight = (
        (missed[f"{x}_upper"] - missed[f"{x}_lower"]) / 3.92 for x in ("line", "weight")
    )
    assert len(missed) == 49
    assert np.sqrt((weight**2 - line**2).mean()) == pytest.approx(POSTERIOR["sigma"][0], rel=0.05)
    assert len(list(folder.glob("*.png"))) == 6
