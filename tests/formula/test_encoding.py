import json
import pickle

import numpy as np
import pandas as pd
import pytest

from poolwise.formula import Encoding, InputColumn, Report, build_model
from poolwise.runtime.errors import InputError
from support.formulas import designs, names_of, refusal, table, uncentred, with_cell

RICH = "y ~ scale(x) * a + poly(z, 2) + s(x, k=4) + C(n) + offset(log(z)) + (scale(x) | b/g)"


def test_one_row_is_encoded_as_it_is_among_all_even_after_saving():
    built = build_model(RICH, table())
    stored = json.loads(json.dumps(built.encoding.to_json(), allow_nan=False))
    restored = pickle.loads(pickle.dumps(Encoding.from_json(stored)))
    assert restored == built.encoding
    assert Report.from_json(json.loads(json.dumps(built.report.to_json()))) == built.report
    one = restored.encode(table().drop(columns="y").iloc[[17]])
    assert one.fixed[:, 0] == pytest.approx(uncentred(built.model.predictors[0].fixed)[:, 17])
    assert one.offset == built.model.predictors[0].offset[17]
    for place, new in enumerate(one.groups):
        assert new.codes == built.model.codes(place)[17]
        assert new.columns[:, 0] == pytest.approx(uncentred(designs(built.model)[1 + place])[:, 17])


@pytest.mark.parametrize("damage", [{"formula": "y ~ eval('1')"}, {"kept": None}, {"learnt": {}}])
def test_a_damaged_encoding_is_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        Encoding.from_json(build_model(RICH, table()).encoding.to_json() | damage)


@pytest.mark.parametrize("seven", [7, 7.0, "7", " 7", "7.0", np.uint8(7)])
def test_a_group_is_the_same_whatever_its_type(seven):
    encoding = build_model("y ~ (1 | g)", table()).encoding
    assert encoding.encode({"g": [seven]}).groups[0].codes.tolist() == [7]


def test_unseen_groups_count_on_from_the_fitted_ones():
    encoding = build_model("y ~ x + (x | g)", table()).encoding
    (term,) = encoding.encode({"x": 1, "g": ["007", "2", "new", "007"]}).groups
    assert (term.codes.tolist(), term.new_levels) == ([8, 2, 9, 8], ("007", "new"))
    (term,) = encoding.encode({"x": [3]}, groups=False).groups
    assert (term.codes, term.columns.tolist()) == (None, [[1], [3]])


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"a": ["p", "t"], "b": "u", "x": 1}, "'t' in row 2"),
        ({"a": ["p"], "b": "U", "x": 1}, "where the fit has 'u'"),
        ({"a": ["p"], "b": "u", "x": "many"}, "not a number"),
        ({"a": ["p"], "b": "u", "x": np.inf}, "'inf'"),
        ({"a": ["p"], "b": "u"}, "no column 'x'"),
    ],
)
def test_new_rows_are_never_guessed_at(new, words):
    with pytest.raises(InputError, match=words):
        build_model("y ~ a + x + (1 | b)", table()).encoding.encode(new)


def test_new_rows_with_gaps_are_marked():
    encoding = build_model(RICH, table()).encoding
    encoded = encoding.encode(with_cell(table()[:5], "z", 1, None))
    assert encoded.usable.tolist() == [True, False, True, True, True]
    assert encoded.fixed.shape[1] == 4
    for nothing in (table(a=None), table()[:0]):
        assert encoding.encode(nothing).fixed.shape[1] == 0


@pytest.mark.parametrize("column", ["y", "x", "z", "n", "g", "a"])
def test_a_missing_value_drops_its_row_alone_before_anything_is_learnt(column):
    formula = "y | weights(n) ~ scale(x) + a + offset(z) + (1 | g)"
    data = with_cell(table(), column, 5, None).set_axis([3, 1, 2] * 16)
    built = build_model(formula, data)
    assert built.report.dropped == {column: 1}
    assert built.positions.tolist() == [row for row in range(48) if row != 5]
    assert built.frame.index.equals(data.index.delete(5))
    expected = build_model(formula, table().drop(5)).model
    assert np.array_equal(
        built.model.predictors[0].fixed.columns, expected.predictors[0].fixed.columns
    )


def test_groups_and_levels_that_lose_every_row_go():
    data = table().assign(y=lambda d: d.y.mask((d.g == 3) | (d.a == "p")))
    built = build_model("y ~ a + (1 | g)", data)
    assert built.report.lost_groups == {"g": ["3"]}
    assert built.report.baselines == {"a": "q"}
    assert len(built.model.latents[0].levels) == 7
    assert "y in 48" in refusal("y ~ x", table(y=np.nan))


def test_an_undefined_value_matters_only_where_it_is_used():
    data = with_cell(table(), "x", 4, -1.0)
    for terms in ("log(x)", "impute(log(x))", "I(log(x) > 1)", "offset(sqrt(x))", "s(log(x))"):
        assert "row 5 (index 4), where x is -1" in refusal(f"y ~ {terms}", data)
    assert len(names_of("y ~ ifelse(x > 0, log(x), 0)", data)) == 2
    assert len(names_of("y ~ log(x)", with_cell(data, "y", 4, None))) == 2


def test_preparation_is_learnt_from_the_fitted_rows_only():
    data = pd.DataFrame({"y": [1, 2, 3, 4, 5, None], "x": [0, 2, 4, 9, None, 1000]})
    built = build_model("y ~ scale(impute(x, missing=0), sd=0.5) + is_missing(x, missing=0)", data)
    assert built.report.dropped == {"y": 1}
    filled = np.array([4, 2, 4, 9, 4])
    prepared = built.encoding.prepared(pd.DataFrame({"x": [0, 50]}, index=["s", "t"]))
    assert prepared.index.tolist() == ["s", "t"]
    expected = (np.array([4, 50]) - filled.mean()) / filled.std(ddof=1) / 2
    assert prepared.iloc[:, 0].tolist() == pytest.approx(expected)
    assert prepared["is_missing(x, missing=0)"].tolist() == [1, 0]


def test_columns_are_described_for_grids_of_predictions():
    encoding = build_model("y ~ log(x) + C(n) + n:z + offset(hit) + (1 | b/g)", table()).encoding
    assert encoding.predictors["x"] == InputColumn("x", "numeric", table().x.mean())
    assert encoding.predictors["n"] == InputColumn("n", "factor", "1", ("1", "2", "3", "4"))
    assert (list(encoding.auxiliary), encoding.grouping) == (["hit"], ("b", "g"))


def test_new_rows_need_trials_but_no_successes():
    for left in ("hit | trials(n)", "cbind(hit, n - hit)"):
        encoding = build_model(f"{left} ~ x", table(), family="binomial").encoding
        assert encoding.encode({"x": [1], "n": [9]}).rows.trials == 9
    assert encoding.encode({"x": [1]}).rows.trials == 1
