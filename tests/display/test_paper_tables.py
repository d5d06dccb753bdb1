import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import poolwise as pw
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
