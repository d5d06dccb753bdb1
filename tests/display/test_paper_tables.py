import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import poolwise as pw
from poolwise.display.tabulating.latex import in_latex
from support.made_fits import made_fit
from support.pictures import awkward_fit, family_fit, page_text, quick_fit, weight_fit
from support.trials import trial

MARKUP = ["[a](b) | *c* `d` _e_ ~~f~~ &amp; <i>", "=SUM(A1)", "007"]


def test_a_fit_has_its_estimates_and_sizes():
    frame = pw.table(weight_fit(), digits=3, level=0.9, centre="median").frame
    week = weight_fit().summary(level=0.9).loc["week"]
    expected = "{median:.3f} ({lower:.3f}, {upper:.3f})".format(**week)
    assert list(frame) == ["Estimate", "90% CrI"]
    assert " ".join(frame.loc["week"]) == expected
    assert frame["Estimate"].tail(2).to_dict() == {"n": "427", "n (woman)": "68"}


def test_fits_stand_side_by_side_with_gaps_for_what_one_lacks():
    other = quick_fit("gain ~ 1 + (1 | woman)", pw.datasets.load("weight_gain"))
    made = pw.table({"flat": other, "slopes": weight_fit()}, labels={"week": "Week"})
    assert list(made.frame.index[:2]) == ["Intercept", "Week"]
    assert made.frame.loc["Week"].map(bool).to_dict() == {"flat": False, "slopes": True}
    assert "flat has not converged" in made.note


def test_ratios_leave_the_spreads_as_they_are():
    fit = family_fit("event", "bernoulli")
    made, means = pw.table(fit, ratios=True, digits=4), fit.summary()["mean"]
    shown = made.frame["Estimate"].head(2).astype(float)
    np.testing.assert_allclose(shown, [np.exp(means["x"]), means["sd(Intercept|g)"]], atol=1e-4)
    assert "odds ratios" in made.note
    with pytest.raises(pw.InputError, match="logit"):
        pw.table(weight_fit(), ratios=True)


def test_an_answer_has_its_counts():
    data = pd.DataFrame(trial(1))[7:]
    made = pw.table(pw.means(quick_fit("y ~ arm * C(week)", data), "arm", by="week"))
    assert list(made.frame["n"].astype(int)) == list(data.groupby(["week", "arm"]).y.count())


def test_labels_stay_text_in_every_format(tmp_path):
    names = list(pw.table(awkward_fit()).frame.index)
    made = pw.table({MARKUP[0]: awkward_fit()}, labels=dict(zip(names, MARKUP, strict=False)))
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(made.to_markdown())
    for page in rendered, made.save(tmp_path / "a.html").read_text("utf-8"):
        assert [x for x in [*MARKUP, *names[3:]] if x not in page_text(page)] == []
        assert not re.search("<(script|i|b|a|em|code|s)[ >]", page)
    latex = made.save(tmp_path / "a.tex").read_text("utf-8")
    assert r"\$\textbackslash{}dose\$" in latex
    assert r"{[}a{]}(b) \textbar{} {*}c{*}" in latex
    assert {line.replace(r"\&", "").count("&") for line in latex.split("\n") if "\\\\" in line} == {
        1
    }
    assert "'=SUM(A1)" in made.save(tmp_path / "a.csv").read_text("utf-8")
    with pytest.raises(pw.InputError, match=r"\.html"):
        made.save(tmp_path / "a.docx")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("TNF-\N{GREEK SMALL LETTER ALPHA}", r"TNF-\ensuremath{\alpha}"),
        ("λ Δ \N{GREEK CAPITAL LETTER ALPHA}", r"\ensuremath{\lambda} \ensuremath{\Delta} A"),
        ("age ≥ 65", r"age \ensuremath{\geq} 65"),
        ("(-1.5, -0.2) 3-5", r"(\ensuremath{-}1.5, \ensuremath{-}0.2) 3-5"),
        ("a---b !`", r"a-{}-{}-b !\textasciigrave{}"),
    ],
)
def test_latex_has_no_letter_or_ligature_that_pdflatex_would_trip_on(text, latex):
    assert in_latex(text) == latex


def test_a_ratio_has_one_estimate_wherever_it_is_shown():
    fit = made_fit("event ~ arm + (1 | g)", family="bernoulli")
    expected = np.exp(fit.draws("arm[placebo]").mean())
    odds = pw.contrast(fit, "arm", scale="link", kind="ratio")
    reverse = pw.contrast(fit, "arm", reference="placebo", scale="link", kind="ratio")
    found = [
        odds.table[odds.centre].item(),
        1 / reverse.table[odds.centre].item(),
        fit.to_json()["ratios"]["arm[placebo]"]["geometric_mean"],
        float(pw.table(odds, digits=9).frame["Estimate"].iloc[0]),
        float(pw.table(fit, ratios=True, digits=9).frame["Estimate"].iloc[0]),
        pw.plot.forest(fit, ratios=True).axes[0].lines[0].get_xdata()[0],
        pw.plot.answer(odds).axes[0].lines[0].get_xdata()[0],
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_a_constant_is_shown_as_it_was_given():
    data = pw.datasets.load("weight_gain")
    fit = quick_fit("gain ~ week", data, "asymmetric_laplace", quantile=0.9)
    assert fit.summary().loc["quantile", ["mean", "sd"]].tolist() == [0.9, 0]
    assert pw.table(fit).frame.loc["quantile"].tolist() == ["0.9", ""]
    assert "constant(" not in pw.methods(fit)
