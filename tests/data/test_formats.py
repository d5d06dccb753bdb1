import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather, parquet

import poolwise as pw


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("Cover").append(["Exported on Monday"])
    visits = book.create_sheet("Visits")
    for row in [
        ["Weights by week"],
        [],
        [None, "id ", "day", "gain", "ratio"],
        [None, "007", datetime.date(2024, 1, 5), 1.234, 0.5],
        [],
        [None, 7, datetime.datetime(2024, 1, 6, 12), "n/a", "#DIV/0!"],
    ]:
        visits.append(row)
    other = book.create_sheet("Other")
    other.append(["x"])
    other.append([1])
    book.save(tmp_path / "visits.XLSX")
    return tmp_path / "visits.XLSX"


def test_a_sheet_is_read_like_a_text_file_and_its_errors_are_not_missing_values(workbook):
    expected = {
        "id": ["007", "7"],
        "day": pd.to_datetime(["2024-01-05 00:00", "2024-01-06 12:00"]),
        "gain": [1.234, np.nan],
        "ratio": ["0.5", "#DIV/0!"],
    }
    pd.testing.assert_frame_equal(pw.read_table(workbook), pd.DataFrame(expected))


def test_a_sheet_is_chosen_by_name_or_number(workbook):
    for sheet in ("Other", 4):
        assert pw.read_table(workbook, sheet=sheet).to_dict("list") == {"x": [1]}
    with pytest.raises(pw.InputError, match="Did you mean 'Other'"):
        pw.read_table(workbook, sheet="other ")
    with pytest.raises(pw.InputError, match="sheet is empty"):
        pw.read_table(workbook, sheet=1)


@pytest.mark.parametrize(
    ("name", "write"), [("t.parquet", parquet.write_table), ("t.feather", feather.write_feather)]
)
def test_arrow_files_keep_long_ids_and_the_order_of_categories(tmp_path, name, write):
    pain = pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True)
    ids = [2**62 + 1, None, 2**62 + 2]
    write(pa.table({"id": ids, "pain": pain, "x": [0.0, 1.0, 2.0]}), tmp_path / name)
    table = pw.read_table(tmp_path / name, missing={"x": 0}, labels="id")
    assert list(table["id"].cat.categories) == [str(ids[0]), str(ids[2])]
    assert table["pain"].dtype == pain.dtype
    np.testing.assert_array_equal(table["x"], [np.nan, 1, 2])


def test_a_named_index_becomes_a_column(tmp_path):
    pd.DataFrame({"y": [1.0]}, pd.Index(["a"], name="site")).to_parquet(tmp_path / "t.parquet")
    assert list(pw.read_table(tmp_path / "t.parquet")) == ["site", "y"]


@pytest.mark.parametrize(
    ("name", "write"), [("t.dta", pyreadstat.write_dta), ("t.sav", pyreadstat.write_sav)]
)
def test_value_labels_become_categories_in_the_order_of_their_codes(tmp_path, name, write):
    frame = pd.DataFrame(
        {"pain": [10, 1, np.nan, 99], "scale": [1, 2, 3, 3.0], "site": ["NA", "", "b", "b"]}
    )
    labels = {"pain": {10: "severe", 1: "none", 2: "mild", 99: "refused"}, "scale": {1: "least"}}
    write(frame, tmp_path / name, variable_value_labels=labels)
    table = pw.read_table(tmp_path / name, missing={"pain": "refused"})
    assert table["pain"].dtype == pd.CategoricalDtype(["none", "mild", "severe"], ordered=True)
    assert list(table["pain"].cat.codes) == [2, 0, -1, -1]
    assert list(table["scale"]) == [1, 2, 3, 3]
    assert list(table["site"].isna()) == [False, True, False, False]
    by_code = pw.read_table(tmp_path / name, missing={"pain": 99})
    pd.testing.assert_frame_equal(by_code, table)


def test_a_sas_transport_file_is_read(tmp_path):
    frame = pd.DataFrame({"id": ["007", "7"], "gain": [1.5, np.nan]})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt")
    pd.testing.assert_frame_equal(pw.read_table(tmp_path / "t.xpt"), frame)


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "feather", "dta", "sav", "sas7bdat", "xpt"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, ending):
    path = tmp_path / f"t.{ending}"
    path.write_text("x,y\n1,2\n")
    with pytest.raises(pw.InputError, match=f"not really a .{ending} file"):
        pw.read_table(path)


def test_a_label_merged_down_a_column_is_in_every_row(tmp_path):
    visits = pd.DataFrame({"site": [*"aaabb"], "week": [1, 2, 3, 1, 2], "y": [1, None, 3, 4, 5]})
    visits.set_index(["site", "week"]).to_excel(tmp_path / "t.xlsx", startrow=2)
    for line in (None, 3):
        pd.testing.assert_frame_equal(pw.read_table(tmp_path / "t.xlsx", header_line=line), visits)


@pytest.mark.parametrize(("name", "words"), [("t.RData", "write.csv"), ("t.zip", "Unpack")])
def test_other_binary_files_are_not_blamed_on_their_encoding(tmp_path, name, words):
    (tmp_path / name).write_bytes(b"\x1f\x8b")
    with pytest.raises(pw.InputError, match=words):
        pw.read_table(tmp_path / name)
