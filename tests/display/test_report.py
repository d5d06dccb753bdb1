import re
from xml.etree import ElementTree

import numpy as np
import pytest

import poolwise as pw
from poolwise.display.reporting import page as reporting
from support.pictures import awkward_fit, family_fit, page_images, page_text, quick_fit, weight_fit
from support.trials import trial


@pytest.fixture
def written(tmp_path):
    return lambda fit, **options: pw.report(fit, tmp_path / "a.html", **options).read_text("utf-8")


def verdict_of(page):
    return page_text(page[page.index('id="verdict"') : page.index('id="estimates"')])


def test_the_verdict_comes_first_and_nothing_is_fetched(written):
    page = written(weight_fit())
    chapters = ["Verdict", "Estimates", "Pictures", "Checks", "Priors", "Methods"]
    assert re.findall(r"<h2[^>]*>(\w+)", page) == chapters
    assert "The computation converged" in verdict_of(page)
    assert all(x.startswith(("data:", "#")) for x in re.findall(r'(?:src|href)="([^"]*)', page))
    week = weight_fit().summary().loc["week"]
    assert "week {mean:.3f} {sd:.3f} {lower:.3f} to {upper:.3f}".format(**week) in page_text(page)


def test_the_methods_are_true_of_the_fit():
    fit = quick_fit(
        "gain ~ week + (1 | woman)",
        pw.datasets.load("weight_gain"),
        priors={"sigma^2": "inv_gamma(0.001, 0.001)"},
        chains=3,
        seed=77,
    )
    paragraph = pw.methods(fit)
    for fact in (
        "Gaussian family, identity link",
        "427 rows from 68 women, after dropping 49",
        "We set the priors: inv_gamma(0.001, 0.001) on the variance for sigma.",
        f"poolwise {pw.__version__}",
        "3 chains with seed 77, and kept 100 draws",
        f"R-hat was {fit.summary().r_hat.max():.3f}",
        "did not pass its convergence checks",
    ):
        assert fact in paragraph


def test_growing_variance_is_shown_with_its_remedies_which_cure_it(written):
    data, fixed = trial(1, patients=150, growth=2), "y ~ arm * C(week) + "
    page = written(fit := pw.fit(fixed + "(1 | patient)", data, seed=1))
    verdict = verdict_of(page)
    assert verdict.index("misses features") < verdict.index("converged")
    assert 'sigma="~ C(week)"' in verdict
    assert "(0 + C(week) | patient)" in verdict
    last = pw.contrast(fit, "arm", at={"week": 12}).table["mean"].item()
    assert f"placebo - drug, at week 12 {last:.2f}" in page_text(page)
    assert "Observed, out of range" in page_images(page)["Residuals by week"]

    page = written(quick_fit(fixed + "(0 + C(week) | patient)", data))
    assert "Posterior predictive check" in page
    assert "misses features" not in verdict_of(page)
    assert "Total covariance" in page_images(page)
    assert "total sd(week[12]|patient)" in page_text(page)


def test_the_covariance_plot_puts_each_correlation_in_its_cell():
    fit = quick_fit("y ~ C(week) + (0 + C(week) | patient)", trial(1, slopes=1))
    cells = pw.plot.covariance(fit).axes[1].images[0].get_array()
    means = fit.total_covariance()["mean"]
    for row, column in np.argwhere(np.tri(4)):
        name = f"total cor(week[{3 * column}],week[{3 * row + 3}]|patient)"
        assert cells[row, column] == means[name]


@pytest.mark.parametrize(
    ("response", "family", "expected"),
    [
        ("event", "bernoulli", "Odds ratios"),
        ("clumped", "negative_binomial", "Rate ratios"),
        ("grade", "ordinal", "ordered 0 < 1 < 2 < 3"),
        ("limited | cens(side)", "gaussian", "Censored rows (side)"),
    ],
)
def test_each_kind_of_response_gets_a_whole_report(written, response, family, expected):
    page = written(family_fit(response, family))
    assert expected in page_text(page)
    assert "Not converged: do not rely" in verdict_of(page)
    assert {"Effects", "Single groups", "Residuals by x", "Convergence"} < set(page_images(page))


def test_a_simulators_report_has_no_chains_and_survives_losing_the_simulator(written, tmp_path):
    def simulate(parameters, rows, rng):
        return rng.normal(parameters["rate"] * rows["t"])

    rng, t = np.random.default_rng(1), np.tile(np.arange(1.0, 7), 3)
    data = {"g": np.repeat([1, 2, 3], 6), "t": t, "y": rng.normal(t)}
    rate = pw.abc.Varying("normal(1, 1)", sd="normal(0, 0.5)")
    options = {"response": "y", "by": "g", "columns": "t", "draws": 1000, "seed": 1}
    fit = pw.abc.fit(simulate, data, parameters={"rate": rate}, simulations=30_000, **options)
    page = written(fit)
    assert {"y by t", "Single groups", "Each g", "The posterior"} < set(page_images(page))
    assert f"simulated {fit.verdict.facts['simulations']:,} groups" in page_text(page)
    assert "R-hat" not in page_text(page)

    fit.save(tmp_path / "fit.nc")
    verdict = verdict_of(written(pw.load(tmp_path / "fit.nc")))
    assert "was not checked" in verdict
    assert "never holds its simulator" in verdict


def test_a_fit_without_its_rows_says_what_is_left_out(written, tmp_path):
    weight_fit().save(tmp_path / "fit.nc", data=False)
    page = written(pw.load(tmp_path / "fit.nc"))
    assert "saved without its rows" in verdict_of(page)
    assert set(page_images(page)) == {"Effects", "Each woman", "Convergence"}


def test_labels_stay_text(written):
    page = written(awkward_fit(), title="<i>Trial</i>")
    assert not re.search("<script|<b>|<i>", page)
    assert "_arm[<script>alert(1)</script>]" in page_text(page)
    picture = ElementTree.fromstring(page_images(page)["Each <b>site"])
    assert {"$\\x$", "<script>alert(1)</script>"} < set(picture.itertext())


def test_a_failure_leaves_the_old_report(tmp_path, monkeypatch):
    def interrupt(fit):
        raise KeyboardInterrupt

    monkeypatch.setattr(reporting, "estimate_blocks", interrupt)
    (path := tmp_path / "old.html").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        pw.report(weight_fit(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(pw.InputError, match="Cannot write"):  # before any work
        pw.report(weight_fit(), tmp_path / "missing" / "new.html")
