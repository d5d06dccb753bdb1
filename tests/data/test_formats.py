import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather, parquet

import poolwise as pw
from poolwise.data.frames import as_frame
from poolwise.formula import build_model
from support.formulas import refusal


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


def read_cells(folder, columns, formats=(), **options):
    book = openpyxl.Workbook()
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    for cells, form in zip(book.active.columns, formats, strict=False):
        for cell in cells:
            cell.number_format = form
    book.save(folder / "t.xlsx")
    return pw.read_table(folder / "t.xlsx", **options)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_its_name(workbook, state):
    book = openpyxl.load_workbook(workbook)
    book["Visits"].sheet_state = state
    book.save(workbook)
    assert list(pw.read_table(workbook)) == list(pw.read_table(workbook, sheet=3)) == ["x"]
    assert "gain" in pw.read_table(workbook, sheet="Visits")


def test_stored_numbers_are_never_parsed_as_text(tmp_path):
    columns = {"x": [3.125, 2.875, 9.1e15], "mixed": [1.125, "2,5", "1.234,5"], "z": ["1,234"] * 3}
    expected = {"x": columns["x"], "mixed": [1.125, 2.5, 1234.5], "z": [1.234] * 3}
    for decimal in (None, ","):
        assert read_cells(tmp_path, columns, decimal=decimal).to_dict("list") == expected
    with pytest.raises(pw.InputError, match="which mark is the decimal one"):
        read_cells(tmp_path, {"x": [0.5, 1.25], "z": ["1,234", "2,345"]})
    found = read_cells(tmp_path, {"x": [0.5, -99, "NA", "8"]}, missing=-99)["x"]
    np.testing.assert_array_equal(found, [0.5, np.nan, np.nan, 8])


def test_stored_dates_are_never_parsed_as_text(tmp_path):
    columns = {"day": [datetime.date(2024, 1, 2), "2024-03-04", "NA"]}
    found = read_cells(tmp_path, columns, date_format="%Y-%d-%m")["day"]
    assert found.tolist() == [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-04-03"), pd.NaT]


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm", "mm:ss.0"])
def test_cells_shown_as_times_are_durations(tmp_path, form):
    days = [0, 0.25, 1, 1.5, 70.25]
    found = read_cells(tmp_path, {"t": days}, [form])["t"]
    assert found.tolist() == pd.to_timedelta(days, "D").tolist()


def test_cells_merged_in_an_ods_file_are_in_every_row(tmp_path):
    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    twice, down = 'table:number-columns-repeated="2"', 'table:number-rows-spanned="9"'
    rows = [
        (1, cell("a") + cell("b") + cell("site")),
        (2, cell("u", twice) + cell("north")),
        (1, cell("v", twice) + cell("south", down)),
        (2, cell("w", twice) + "<table:covered-table-cell/>"),
        (1, cell("w", twice) + cell("west")),
        (1, cell("w", twice)),
    ]
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
        for count, cells in rows
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="Sites">{body}'
            "</table:table></office:document-content>",
        )
    sites = pw.read_table(tmp_path / "t.ods")["site"].fillna("")
    assert sites.tolist() == ["north", "north", "south", "south", "south", "west", ""]


DAY, MOMENT = pd.Timestamp("2024-03-31"), pd.Timestamp("2024-03-31 09:30")
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize(
    ("ending", "form", "stored", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 23466, DAY),
        ("dta", "%-dM_d,_CY", 23466, DAY),
        ("dta", "%tcDDmonCCYY_HH:MM", 2027496600000, MOMENT),
        ("dta", "%tcHH:MM", 34200000, MOMENT - DAY),
        ("dta", "%tw", -1, pd.Timestamp("1959-12-24")),
        ("dta", "%tmMon_CCYY", 770, pd.Timestamp("2024-03-01")),
        ("dta", "%tq", 257, pd.Timestamp("2024-04-01")),
        ("dta", "%ty", 2024, 2024),
        ("sav", "MOYR8", 13931222400, DAY),
        ("sav", "YMDHMS19", 13931256600, MOMENT),
        ("sav", "TIME11.2", 100000, pd.Timedelta(seconds=100000)),
        ("sav", "WKDAY3", 2, 2),
        ("xpt", "WORDDATE18.", 23466, DAY),
        ("xpt", "MONYY7.", 23466, DAY),
        ("xpt", "DATETIME20.", 2027496600, MOMENT),
        ("xpt", "MMSS5.", 90, pd.Timedelta(seconds=90)),
        ("xpt", "DOLLAR8.", 90, 90),
    ],
)
def test_a_date_is_one_in_any_display_format(tmp_path, ending, form, stored, expected):
    path = tmp_path / f"t.{ending}"
    frame = pd.DataFrame({"t": [stored, np.nan, -99], "n": 1.0})
    WRITERS[ending](frame, path, variable_format={"t": form})
    found = pw.read_table(path, missing=-99)["t"]
    assert found[0] == expected
    assert found.isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("name", "write"), [("t.dta", pd.DataFrame.to_stata), ("t.feather", pd.DataFrame.to_feather)]
)
def test_single_precision_is_read_as_it_was_typed(tmp_path, name, write):
    write(pd.DataFrame({"x": np.float32([0.1, 123456792, 99.9])}), tmp_path / name)
    found = pw.read_table(tmp_path / name, missing={"x": 99.9})["x"]
    np.testing.assert_array_equal(found, [0.1, 123456792, np.nan])


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_a_labelled_code_among_numbers_is_refused_where_it_would_be_fitted(tmp_path, ending):
    path = tmp_path / f"t.{ending}"
    columns = {"y": [1, 5, 2, 4, 3, 7], "age": [30, 41, 999, 52, 28, 60]}
    columns |= {"rating": [1, 2, 3, 4, 5, 3], "trust": [1, 2, 3, 4, 5, 6]}
    ends = {1: "never", 5: "always"}
    labels = {"age": {999: "Refused"}, "rating": ends, "trust": ends | {6: "Don't know"}}
    WRITERS[ending](pd.DataFrame(columns, dtype=float), path, variable_value_labels=labels)
    data = pw.read_table(path).merge(pd.DataFrame({"y": range(9)}))
    for formula in ("y ~ age", "y ~ I(age > 40)", "age ~ y", "y ~ impute(age)"):
        assert "'Refused'. If it marks a missing value" in refusal(formula, data)
    assert "missing={'trust': 6}" in refusal("trust ~ y", data, family="ordinal")
    for terms in ("rating", "as.numeric(age)", "impute(age, missing=999)", "C(trust)"):
        assert build_model(f"y ~ {terms}", data).model.size == 6
    with pytest.raises(pw.InputError, match="Refused"):
        build_model("y ~ age", data.drop(2)).encoding.encode(data)
    cleaned = pw.read_table(path, missing={"age": 999, "trust": "Don't know"})
    assert build_model("y ~ age + trust", cleaned).report.dropped == {"age": 1, "trust": 1}


def test_labels_of_missing_codes_are_no_categories(tmp_path):
    answers = {1: "no", 2: "yes"}
    pyreadstat.write_sav(
        pd.DataFrame({"q": [1, 9, 2.0]}),
        tmp_path / "t.sav",
        variable_value_labels={"q": answers | {8: "Don't know", 9: "Refused"}},
        missing_ranges={"q": [{"lo": 8, "hi": 9}]},
    )
    pyreadstat.write_dta(
        pd.DataFrame({"q": [1, "a", 2]}),
        tmp_path / "t.dta",
        variable_value_labels={"q": answers | {"a": "Refused"}},
        missing_user_values={"q": ["a"]},
    )
    for name in ("t.sav", "t.dta"):
        found = pw.read_table(tmp_path / name)["q"].cat
        assert (list(found.categories), list(found.codes)) == (["no", "yes"], [0, -1, 1])


def test_int96_times_keep_any_year(tmp_path):
    times = [datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31)]
    path = tmp_path / "t.parquet"
    parquet.write_table(pa.table({"t": times}), path, use_deprecated_int96_timestamps=True)
    assert pw.read_table(path)["t"].tolist() == times


def test_int96_times_keep_their_zone(tmp_path):
    times = pd.date_range("2021-06-01", periods=3, freq="h", tz="America/New_York")
    path, table = tmp_path / "t.parquet", pa.table({"t": times, "plain": times.tz_localize(None)})
    parquet.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert pw.read_table(path).astype(str).iloc[0].tolist() == [
        str(times[0]),
        "2021-06-01 00:00:00",
    ]


def test_the_intervals_and_periods_of_pandas_come_back(tmp_path):
    months = pd.period_range("2024-01", periods=3, freq="M")
    frame = pd.DataFrame({"band": pd.cut([5, 1, 99], [0, 2, 9]), "month": months})
    pd.testing.assert_frame_equal(as_frame(pa.table(frame)), frame)
    frame[["month"]].to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pw.read_table(tmp_path / "t.parquet"), frame[["month"]])


def test_an_arrow_stream_is_read(tmp_path):
    table = pa.table({"x": [1, 2]})
    with pa.ipc.new_stream(tmp_path / "t.arrow", table.schema) as stream:
        stream.write(table)
    assert pw.read_table(tmp_path / "t.arrow")["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("t.sav", b"\x1c" + bytes(7) + b"ENCRYPTEDSAV", "protected by a password"),
        ("t.parquet", b"PARE", "protected by a password"),
        ("t.xpt", b"**COMPRESSED** ", "PROC CPORT"),
    ],
)
def test_a_sealed_file_is_said_to_be_one(tmp_path, name, start, words):
    (tmp_path / name).write_bytes(start + bytes(500))
    with pytest.raises(pw.InputError, match=words):
        pw.read_table(tmp_path / name)


def test_a_stata_file_in_another_encoding_names_the_option(tmp_path):
    path = tmp_path / "t.dta"
    pd.DataFrame({"site": ["Zurich"]}).to_stata(path, write_index=False, version=118)
    path.write_bytes(path.read_bytes().replace(b"Zurich", "Zürich".encode("cp1252")))
    with pytest.raises(pw.InputError, match="--encoding"):
        pw.read_table(path)
    assert pw.read_table(path, encoding="cp1252")["site"][0] == "Zürich"
