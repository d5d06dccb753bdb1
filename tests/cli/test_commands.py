"""Each command gives what the library gives."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.cli.parser import COMMANDS
from poolwise.cli.spelling import for_command_line

FORMULA = "gain ~ week + (week | woman)"
FIT = f'fit weight_gain "{FORMULA}" --seed 1'


def table_of(ended):
    assert ended.status == 0, ended.err
    return pd.read_csv(io.StringIO(ended.out))


def test_fit_prints_the_fit_and_nothing_else(poolwise):
    ended = poolwise(FIT)
    assert (ended.status, ended.out, ended.err) == (0, f"{pw.load('fit.nc')}\n", "")
    assert poolwise("summary fit.nc") == ended


def test_json_is_one_object_even_when_files_are_written(poolwise):
    ended = poolwise(f"{FIT} --json --save again.nc --no-data")
    assert (ended.json["rows"], ended.json["groups"]) == (427, {"woman": 68})
    assert ended.json["converged"] is True
    assert ended.json == pw.load("fit.nc").to_json() == poolwise("summary again.nc --json").json
    assert "no rows of data" in ended.err


def test_options_reach_the_fit(poolwise):
    formula = "Outcome ~ scale(Insulin) + I(Pregnancies == 0)"
    ended = poolwise(
        f'fit diabetes "{formula}" --family bernoulli --link probit --missing Insulin=0 --chains 2 '
        '--prior "coef=cauchy(0, 2.5)" --prior "Intercept = normal(0, 3)" --draws 3e3 --threads 1 '
        "--seed 4 --level 0.8 --json"
    )
    data = pw.read_table(pw.datasets.path("diabetes"), missing={"Insulin": 0})
    priors = {"coef": "cauchy(0, 2.5)", "Intercept": "normal(0, 3)"}
    fit = pw.fit(formula, data, "bernoulli", "probit", priors, chains=2, draws=3000, seed=4)
    assert ended.json == fit.to_json(level=0.8)
    assert ended.json["rows"] == 394


def test_the_printed_level_is_the_one_asked_for(poolwise):
    printed = poolwise("summary fit.nc --level 0.5").out
    week = next(line for line in printed.splitlines() if line.startswith("  week "))
    limits = np.quantile(pw.load("fit.nc").draws("week"), [0.25, 0.75])
    assert "25% and 75% limits with probability 50%" in printed
    shown = week.split()[3:5]
    assert shown == [f"{limit:.{len(shown[0]) - 2}f}" for limit in limits]


def test_a_fit_that_has_not_converged_ends_with_3_wherever_it_is_used(poolwise):
    ended = poolwise(f"{FIT} --draws 20 --json --save short.nc")
    assert (ended.status, ended.json["converged"]) == (3, False)
    later = "summary short.nc", "predict short.nc visits.csv", "compare fit.nc short.nc"
    for result in [ended, *map(poolwise, [*later, "contrast short.nc week --at week=10,20"])]:
        assert result.status == 3
        assert result.out
        assert result.err.startswith("poolwise: warning: ")
        assert ".py" not in result.err


def test_predictions_stand_beside_their_rows(poolwise):
    Path("new.csv").write_text("woman,week,mean\n1,12,a\n2,,b\n99,30,c\n")
    ended = poolwise("predict fit.nc new.csv --kind outcome --level 0.9 --seed 2")
    table, new = table_of(ended), pw.read_table("new.csv")
    expected = pw.load("fit.nc").predict(new, kind="outcome", level=0.9, seed=2)
    assert list(table) == ["woman", "week", "mean (input)", *expected]
    assert ended.out.splitlines()[1].startswith("1,12,a,")
    pd.testing.assert_frame_equal(table[list(expected)], expected)
    assert "1 of 3 rows" in ended.err


def test_predictions_go_to_a_file_or_to_json(poolwise):
    printed = poolwise("predict fit.nc visits.csv")
    assert poolwise("predict fit.nc visits.csv --output out.csv").out == ""
    assert Path("out.csv").read_text() == printed.out
    rows = poolwise("predict fit.nc visits.csv --json").json["predictions"]
    pd.testing.assert_frame_equal(pd.DataFrame(rows), table_of(printed))


def test_ordinal_predictions_have_a_column_for_each_category(poolwise):
    grades = pd.DataFrame({"x": np.arange(60) / 10, "grade": [1, 2, 3, 2, 1, 3] * 10})
    grades.to_csv("grades.csv", index=False)
    poolwise('fit grades.csv "grade ~ x" --family ordinal --seed 1 --save grades.nc')
    table = table_of(poolwise("predict grades.nc grades.csv"))
    assert list(table)[:6] == ["x", "grade", "mean[1]", "mean[2]", "mean[3]", "median[1]"]
    np.testing.assert_allclose(table.filter(like="mean").sum(axis=1), 1)


@pytest.mark.parametrize("by", [None, "woman"])
def test_holdout_scores_rows_that_were_not_fitted_and_the_printed_seed_repeats_it(poolwise, by):
    line = f'fit weight_gain "{FORMULA}" --holdout 0.3' + f" --holdout-by {by}" * bool(by)
    found = poolwise(f"{line} --json").json
    train, test = pw.split(pw.datasets.load("weight_gain"), 0.3, by=by, seed=found["seed"])
    fit = pw.fit(FORMULA, train, seed=found["seed"])
    scores = pw.evaluate(fit, test)
    assert found == {**fit.to_json(), "holdout": scores.to_json()}
    assert poolwise(f"{line} --seed {found['seed']}").out == f"{fit}\n\n{scores}\n"


def test_holdout_can_be_the_latest_times(poolwise):
    line = f'fit weight_gain "{FORMULA}" --holdout 0.3 --holdout-future week --seed 1 --json'
    train, test = pw.split(pw.datasets.load("weight_gain"), 0.3, future="week")
    scores = pw.evaluate(pw.fit(FORMULA, train, seed=1), test)
    assert poolwise(line).json["holdout"] == scores.to_json()


def test_abc_is_a_method_of_the_same_command(poolwise):
    line = 'fit five_levels "y ~ x1 + (1 | level)" --method abc --simulations 2e4 --seed 1 --json'
    found = poolwise(f"{line} --save abc.nc").json
    assert (found["method"], pw.load("abc.nc").settings.simulations) == ("abc", 20_000)
    assert len(poolwise("predict abc.nc five_levels --json").json["predictions"]) == 100


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_compare_ranks_by_file_name(poolwise):
    poolwise('fit weight_gain "gain ~ week + (1 | woman)" --seed 1 --save level.nc')
    expected = pw.compare({name: pw.load(name) for name in ("level.nc", "fit.nc")})
    found = poolwise("compare level.nc fit.nc --json").json
    assert (found["best"], found["models"]) == ("fit.nc", expected.to_dict("index"))
    spelt = str(expected).replace("leave_out='woman'", "--leave-out woman")
    assert poolwise("compare level.nc fit.nc").out == f"{spelt}\n"
    whole = poolwise("compare level.nc fit.nc --leave-out woman --json").json["models"]["fit.nc"]
    assert whole["elpd"] == pw.loo(pw.load("fit.nc"), leave_out="woman").elpd


def test_compare_names_no_best_fit_past_its_budget_of_refits(poolwise):
    data = {"x": [*range(8), 90], "y": [1, 3, 2, 2, 1, 3, 1, 2, 50]}
    for name in "x1":
        pw.fit(f"y ~ {name}", data, seed=1).save(f"{name}.nc")
    ended = poolwise("compare x.nc 1.nc --refits 0 --json")
    assert ended.json["best"] is None
    assert "no ranking" in ended.err


def test_contrast_gives_the_difference_at_the_values_named(poolwise):
    found = poolwise("contrast fit.nc week --at week=10,20 --reference 20 --above -5 --json").json
    difference = -10 * pw.load("fit.nc").draws("week")
    (row,) = found["rows"]
    assert row["mean"] == pytest.approx(difference.mean())
    assert row["probability"] == pytest.approx((difference > -5).mean())
    assert "20 - 10" in poolwise("contrast fit.nc week --at week=10 --at week=20").out


def test_pooling_prints_and_writes_every_group(poolwise):
    line = 'pooling visits.csv "gain ~ week" --by woman --seed 1'
    expected = pw.pooling("gain ~ week", pw.read_table("visits.csv"), "woman", seed=1)
    assert poolwise(f"{line} --json").json == expected.to_json()
    assert "63 groups are in --output" in poolwise(f"{line} --output groups.csv").out
    np.testing.assert_allclose(pd.read_csv("groups.csv")["partial"], expected.table["partial"])


def test_a_report_comes_from_a_new_fit_or_a_saved_one(poolwise):
    assert poolwise('fit five_levels "y ~ x1" --seed 1 --save a.nc --report a.html').status == 0
    ended = poolwise("report a.nc b.html")
    assert (ended.status, ended.out, ended.err) == (0, "", "Wrote the report to b.html.\n")
    assert Path("a.html").read_text() == Path("b.html").read_text()


@pytest.mark.parametrize("name", [module.__name__.rpartition(".")[2] for module in COMMANDS])
def test_every_command_has_help_with_an_example(poolwise, name):
    ended = poolwise(f"{name} --help")
    assert (ended.status, ended.err) == (0, "")
    assert f"\n  poolwise {name} " in ended.out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fitt", "'fit'"),
        ("fit weight_gain", "FORMULA"),
        ("fit weight_gain gain ~ week", "quotes"),
        ('fit weightgain "gain ~ week"', "bundled data sets are weight_gain"),
        ('fit weight_gain "gain ~ weak"', "Did you mean 'week'?"),
        ('fit diabetes "Outcome ~ Age"', "--family bernoulli"),
        (f"{FIT} --famly poisson", "Did you mean '--family'"),
        (f"{FIT} --family poison", "Did you mean 'poisson'"),
        (f"{FIT} --prior normal(0,1)", "--prior takes a name and a value"),
        (f"{FIT} --prior week=flat() --prior week=normal(0,1)", "twice"),
        (f"{FIT} --prior weak=flat()", "'week'"),
        (f"{FIT} --chains 0", "--chains must be"),
        (f"{FIT} --draws many", "--draws"),
        (f"{FIT} --seed -1", "--seed must be"),
        (f"{FIT} --level 95", "between 0 and 1"),
        (f"{FIT} --simulations 100", "--simulations belongs to --method abc"),
        (f"{FIT} --holdout-by woman", "--holdout."),
        (f"{FIT} --no-data", "--save"),
        ("summary visits.csv", "not a saved fit"),
        ("summary absent.nc", "No such file"),
        ("predict fit.nc five_levels", "'woman'"),
        ("predict fit.nc visits.csv --groups all", "'typical'"),
        ("compare fit.nc fit.nc", "each once"),
        ("contrast fit.nc week --at 12", "--at takes a name and a value"),
        ("contrast fit.nc week --at week=12", "--at"),
        ('pooling visits.csv "gain ~ week"', "--by"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(poolwise, line, words):
    poolwise(line).refused(words)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'choose groups="new" (unseen), groups="typical"',
            "choose --groups new (unseen), --groups typical",
        ),
        ("write sigma='~ a:b'.", "write --sigma '~ a:b'."),
        ('give encoding="cp1252" (--encoding "cp1252").', 'give --encoding "cp1252".'),
        ("as header_line= (--header-line).", "as --header-line."),
        ("has 'kind=a' in row 2", "has 'kind=a' in row 2"),
        ("write ordered(x, levels=1:5) ~", "write ordered(x, levels=1:5) ~"),
    ],
)
def test_messages_spell_options_as_the_command_line_does(message, expected):
    assert for_command_line(message) == expected


def test_a_curves_parameters_and_imputed_values_are_the_librarys(poolwise):
    rng, t = np.random.default_rng(1), np.linspace(0, 9, 40)
    x = rng.normal(size=40)
    table = pd.DataFrame({"t": t, "z": x + rng.normal(size=40), "x": np.where(t > 1, x, np.nan)})
    table.assign(y=rng.normal((9 + x) * np.exp(-t / 4), 0.2)).to_csv("decay.csv", index=False)
    formula = "y ~ a * exp(-k * t); a ~ mi(x); log(k) ~ 1; x | mi() ~ z"
    assert poolwise(f'fit decay.csv "{formula}" --seed 1 --save decay.nc').status == 0
    fit = pw.load("decay.nc")
    asked = pw.curve_parameters(fit, {"a": "a", "half-life": "log(2) / k"})
    assert poolwise('curve decay.nc a "half-life=log(2) / k"').out == f"{asked}\n"
    assert poolwise("imputed decay.nc").out == f"{pw.imputed(fit)}\n"
    Path("new.csv").write_text("t,x\n1,0.5\n")
    found = table_of(poolwise("predict decay.nc new.csv"))["mean"]
    np.testing.assert_allclose(found, fit.predict({"t": [1], "x": [0.5]})["mean"], rtol=1e-5)
