"""A label means the same group at fit and at prediction, however each file happens to be typed."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.formula import build_model


@pytest.fixture
def read(tmp_path):
    def read(ids, repeats=1, **options):
        lines = [f"{label},{row * row % 7}" for row, label in enumerate(ids * repeats)]
        (tmp_path / "rows.csv").write_text("\n".join(["id,y", *lines]))
        return pw.read_table(tmp_path / "rows.csv", **options)

    return read


def encoding_of(table, formula="y ~ (1 | id)"):
    return build_model(formula, table).encoding


def groups_of(encoding, table):
    encoded = encoding.encode(table)
    known, (term,) = encoding.group_levels["id"], encoded.groups
    names = iter([*known, *(f"new {x}" for x in term.new_levels)][code] for code in term.codes)
    return [next(names) if usable else None for usable in encoded.usable]


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        ("1.1 1.10 1.2", "1.10 1.2", ["1.10", "1.2"]),
        ("1.1 1.10 1.2", "1.1 1.30", ["1.1", "new 1.30"]),
        ("1.10 1.2 1.3", "1.10 x", ["1.10", "new x"]),
        ("1E5 2E5 A1", "2E5", ["2E5"]),
        ("007 7 8", "7 8", ["7", "8"]),
        ("007 7 8", "007", ["007"]),
        ("7 8 9", "7.0 10.0", ["7", "new 10"]),
        ("7 8 9", "007", ["new 007"]),
        ("EU NA AS", "NA", ["NA"]),
        ("1 2 3 NA", "NA", [None]),
        ("1 2 3 NA", "NA 2 x", [None, "2", "new x"]),
    ],
)
def test_ids_are_matched_as_written(read, fitted, new, expected):
    encoding = encoding_of(read(fitted.split(), 4))
    assert groups_of(encoding, read(new.split())) == expected


@pytest.mark.parametrize(
    ("fitted", "new", "with_labels"),
    [
        ("1.1 1.2 1.3", "1.10", ["new 1.10"]),
        ("1.10 1.2 1.3", "1.1", ["new 1.1"]),
        ("007 008 009", "7 8", ["new 7", "new 8"]),
        ("EU NA AS 3", "NA 3", ["NA", "3"]),
        ("01/02/2024 13/13/2024 x", "13/02/2024", ["new 13/02/2024"]),
    ],
)
def test_a_doubtful_id_is_refused_until_the_column_is_declared(read, fitted, new, with_labels):
    encoding = encoding_of(read(fitted.split(), 4))
    with pytest.raises(pw.InputError, match='labels="id"'):
        encoding.encode(read(new.split()))
    assert groups_of(encoding, read(new.split(), labels="id")) == with_labels


def test_a_day_that_one_file_leaves_ambiguous_is_no_new_group(read):
    encoding = encoding_of(read(["01/02/2024", "13/02/2024"], 4))
    with pytest.raises(pw.InputError, match="--date-format"):
        encoding.encode(read(["01/02/2024"]))
    assert groups_of(encoding, read(["01/02/2024"], date_format="%d/%m/%Y")) == ["2024-02-01"]


def test_a_bare_number_is_the_one_label_with_its_value(read):
    encoding = encoding_of(read(["007", "1.10", "2.1", "2.10"], 4))
    assert groups_of(encoding, {"id": [7, 1.1]}) == ["007", "1.10"]
    with pytest.raises(pw.InputError, match=r"could be any of the fit's labels '2\.10', '2\.1'"):
        encoding.encode({"id": [2.1]})


@pytest.mark.parametrize("term", ["C(id)", 'I(id == "1.10")'])
def test_fixed_terms_see_the_spelling_too(read, term):
    table = read(["1.1", "1.10", "v2", "v3", "v4"], 4)
    encoding = encoding_of(table, f"y ~ {term}")
    alone = encoding.encode(read(["1.10"])).fixed
    np.testing.assert_array_equal(alone, encoding.encode(table).fixed[:, [1]])


def test_an_amount_stays_a_number_and_the_frame_is_not_changed(read):
    table = read(["0.50", "1.00", "2.50"], 4)
    before = table.copy()
    assert build_model("y ~ id + (1 | id)", table).model.predictors[0].fixed.names == (
        "Intercept",
        "id",
    )
    encoding_of(table).encode(table)
    pd.testing.assert_frame_equal(table, before)
    factor = encoding_of(table, "y ~ C(id)")
    np.testing.assert_array_equal(
        factor.encode(table[:1]).fixed, factor.encode({"id": [0.5]}).fixed
    )
