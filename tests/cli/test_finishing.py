import io

import pandas as pd
import pytest

import poolwise as pw


def test_means_print_and_write_a_table_and_a_picture(poolwise, folder):
    ended = poolwise("means fit.nc --at week=12,40 --interval hdi --output a.tex --plot a.svg")
    answer = pw.means(pw.load("fit.nc"), at={"week": [12, 40]}, interval="hdi")
    assert "per='row'" in repr(answer)
    assert "--per row" in ended.out
    assert (folder / "a.tex").read_text("utf-8") == pw.table(answer).to_latex()
    assert "<svg" in (folder / "a.svg").read_text("utf-8")


def test_means_are_weighted_by_a_table_of_cells(poolwise, folder):
    (folder / "cells.csv").write_text("week,n,town\n10,1,a\n30,3,a\n40,2,b\n")
    rows = poolwise("means fit.nc --data cells.csv --weights n --within town --json").json["rows"]
    expected = pw.means(pw.load("fit.nc"), at={"week": [25, 40]}).table["mean"]
    assert [row["mean"] for row in rows] == pytest.approx(list(expected))


def test_a_slope_a_weighted_contrast_and_a_hypothesis_agree_on_a_line(poolwise):
    week = pw.load("fit.nc").draws("week")
    weights = "contrast fit.nc week --compare 'weekly: 10=-0.1, 20=0.1'"
    for line in "slope fit.nc week", weights, "hypothesis fit.nc 'week > 0'":
        (row,) = poolwise(f"{line} --rope -1 0.45 --json").json["rows"]
        assert (row["mean"], row["p_rope"]) == pytest.approx((week.mean(), (week < 0.45).mean()))


def test_check_gives_the_librarys_verdicts(poolwise):
    found, fit = poolwise("check fit.nc --by week --sensitivity --json").json, pw.load("fit.nc")
    assert found["statistics"] == pw.predictive_check(fit, by="week").to_json()["statistics"]
    assert found["sensitivity"] == pw.sensitivity(fit).to_json()


def test_effects_come_as_csv(poolwise):
    table = pd.read_csv(io.StringIO(poolwise("effects fit.nc").out))
    expected = pw.load("fit.nc").group_effects()["deviation"]
    assert list(table["deviation"]) == pytest.approx(list(expected))


def test_a_table_a_picture_and_the_methods(poolwise, folder):
    fit = pw.load("fit.nc")
    assert poolwise("table fit.nc --label week=Week --output a.md").status == 0
    assert (folder / "a.md").read_text() == pw.table(fit, labels={"week": "Week"}).to_markdown()
    assert poolwise("methods fit.nc").out == pw.methods(fit) + "\n"
    assert poolwise("plot fitted fit.nc --no-points --mean-band --output a.pdf").status == 0
    assert (folder / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("plot fited fit.nc --output a.png", "Did you mean 'fitted'"),
        ("plot trace fit.nc --no-points --output a.png", "takes no --no-points"),
        ("plot paths visits.csv --x week --output a.png", "needs --y and --by"),
        ("plot forest fit.nc --ratios --output a.png", "--ratios needs"),
        ("plot forest fit.nc --output a.doc", "'.png'"),
        ("plot pairs visits.csv --output visits.csv", "would overwrite"),
        ("means fit.nc --data visits.csv --output visits.csv", "would overwrite"),
        ("slope fit.nc woman", "poolwise contrast"),
        ("slope fit.nc week --rope 2 1", "--rope is"),
        ("contrast fit.nc week --compare 'a: 10=x'", "Weights are numbers"),
    ],
)
def test_messages_name_the_command_lines_own_options(poolwise, line, words):
    poolwise(line).refused(words)


def test_each_response_has_its_family_and_is_asked_about_by_name(poolwise):
    formula = "gain ~ week; sigma(gain) ~ week; late ~ 1"
    visits = pd.read_csv("visits.csv")
    visits.assign(late=visits.week > 30).to_csv("two.csv", index=False)
    families = "--family gain=gaussian --family late=bernoulli"
    assert poolwise(f"fit two.csv '{formula}' {families} --seed 1 --save two.nc").status == 0
    expected = pw.load("two.nc").predict({"week": [20]}, response="gain", parameter="sigma")
    which = "--response gain --parameter sigma"
    (row,) = poolwise(f"means two.nc --at week=20 {which} --json").json["rows"]
    assert row["mean"] == pytest.approx(expected["mean"].item())
    assert "sigma" in poolwise(f"predict two.nc two.csv {which} --json").json["quantity"]
    poolwise("means two.nc").refused("--response gain")


def test_a_summary_has_directions_a_region_and_the_shortest_interval(poolwise):
    expected = pw.load("fit.nc").summary(interval="hdi", rope=(0, 0.45))
    line = "summary fit.nc --interval hdi --rope 0 0.45"
    assert poolwise(f"{line} --json").json["parameters"] == expected.to_dict("index")
    printed = " ".join(poolwise(line).out.split())
    assert "95% HDI from to P(> 0) P(0 to 0.45)" in printed
    assert "{lower:.3f} {upper:.3f} > 0.999 {p_rope:.3f}".format(**expected.loc["week"]) in printed


def test_an_answers_table_takes_labels_digits_and_a_centre(poolwise, folder):
    line = "means fit.nc --at week=12,40 --label week=Week --digits 3 --centre median"
    poolwise(line).refused("--output")
    assert poolwise(f"{line} --output a.md").status == 0
    answer = pw.means(pw.load("fit.nc"), at={"week": [12, 40]})
    expected = pw.table(answer, labels={"week": "Week"}, digits=3, centre="median")
    assert (folder / "a.md").read_text() == expected.to_markdown()
    assert "per=" not in expected.note


def test_a_bayes_factor_asks_for_a_prior_in_the_commands_words(poolwise):
    poolwise("hypothesis fit.nc 'week = 0'").refused('--prior "week=..."')
