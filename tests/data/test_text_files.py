"""Text files as people save them: the clean file's table, or a refusal that says what to do."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import poolwise as pw
from poolwise.data.columns import as_numbers
from poolwise.data.kinds import kind_of

CLEAN = "id,site,week,gain\n1,Zürich,8.571,3.3\n1,north,13,\n2,NA,20.5,-1200.25\n"
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")
TABLE = pd.DataFrame(
    {
        "id": [1, 1, 2],
        "site": ["Zürich", "north", "NA"],
        "week": [8.571, 13, 20.5],
        "gain": [3.3, np.nan, -1200.25],
    }
)
SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("north", "\xa0north"),
    "quotes": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '" \n"') + '"',
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "title": "Weights, by week\n\n" + CLEAN,
    "padded title": "Weights,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-05\nRows,3\n" + CLEAN,
    "group names above": "Who,Who,Visit,Visit\n" + CLEAN,
    "note below": CLEAN + "\nSource: the clinic\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("gain,", "gain"),
    "empty first column": "," + CLEAN.strip().replace("\n", "\n,"),
    "a column twice": "\n".join(f"{line},{line.split(',')[0]}" for line in CLEAN.splitlines()),
    "decimal commas": GERMAN,
    "decimal commas under titles with commas": "A, b, c\nD, e, f\nG, h, i\n" + GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("-1200.25", '"-1,200.25"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("8.571", "8.571E+00"),
    **{f"missing as {mark}": CLEAN.replace("13,", f"13,{mark}") for mark in ("NA", "n/a", ".")},
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pw.read_table(path, **options)

    return read


def column(read, *cells, **options):
    found = read("x;n\n" + "".join(f"{cell};1\n" for cell in cells), **options)["x"]
    return [None if pd.isna(value) else value for value in found]


@pytest.mark.parametrize("columns", [None, ["GAIN", "week", "log"]])
@pytest.mark.parametrize("variant", SAME)
def test_a_file_saved_another_way_gives_the_same_table(read, variant, columns):
    pd.testing.assert_frame_equal(read(SAME[variant], columns=columns), TABLE)


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (CLEAN.encode("cp1252"), r"Line 2 .*encoding=.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), r"Line 1 .*utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace("13,", "13"), r"line 3 has 3; the last is '13'.*--pad", {"pad": True}),
        (CLEAN.replace("20.5", "20,5"), r"line 4 has 5; the last is '-1200.25'", None),
        (CLEAN.replace("gain", "gain,").replace("3.3", "3,3,"), "line 2 has 6", None),
        (CLEAN.replace("id,", ""), "header on line 1 has 3 cells, but line 2 has 4", None),
        (CLEAN.replace("north", '"north'), "Line 3 opens a quotation", None),
        (CLEAN.replace("north", '"north').replace("NA", '"NA"'), "Line 3 opens a quotation", None),
        ("g,y\na,1\nb,2\nc,6\nMean,3\nSD,2.6\n", "Line 5 looks like a summary.*'Mean'", None),
        ("y\tx\n1\t2.5\t3\n2\t3.5\t4\n", "row.names=FALSE", None),
        (CLEAN + "\nTotal,,42.071,\n", "Line 6 looks like a summary.*'Total'", None),
        ("g,y\nTotal,9\na,1\nb,2\nc,6\n", "Line 2 looks like a summary of the rows below", None),
        ("id,y\nMean,3\n1,1\n2,2\n3,6\n", "Line 2 looks like a summary.*'Mean'", None),
        (CLEAN + "Mean,all,14,3\n", "Line 5 looks like a summary.*'Mean'", None),
        (CLEAN.replace("north", "north\0"), "Line 3 has a NUL", None),
        ("1,2\n3,4\n", r"Line 1 starts the table, with numbers.*--header-line 1", None),
        ("id,gain\n,\n", "header on line 1, but no rows", None),
        ("", "The file is empty", None),
        (" \n\n", "The file is empty", None),
    ],
)
def test_doubt_is_refused_with_its_line_and_remedy(read, content, message, remedy):
    with pytest.raises(pw.InputError, match=f"table.csv.*{message}"):
        read(content)
    if remedy:
        pd.testing.assert_frame_equal(read(content, **remedy), TABLE)


def test_faults_far_down_a_file_are_found(read):
    start = 'a,b,c\n1,"two\nlines",3\n' + "1,x,3\n" * 1000
    assert read(start + "1,x,3,,\n").shape == (1002, 3)
    with pytest.raises(pw.InputError, match="line 1,004 has 2"):
        read(start + "1,x\n1,x,3\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["01", "02"],
        ["1.1", "1.10"],
        ["1.1", "1.2", "1.10"] * 20,
        ["+1", "1"],
        ["1234567890123456789", "1234567890123456788"],
        ["NA", "EU"],
        ["NA"],
        ["None", "1", "2"],
        ["0", "1", "3+"],
        ["8.5", "about 8.5", "#DIV/0!"],
        ["8.5", "8,5", "7,25", "1.234"],
        ["poor", "good", "average"],
        ["01/02/2024", "03/04/2024"],
        ["2024-01-05", "today"],
    ],
)
def test_text_that_would_lose_something_stays_as_written(read, cells):
    assert column(read, *cells) == cells


def test_missing_marks_count_among_numbers_and_answers(read):
    assert column(read, "007", "NA", "7") == ["007", None, "7"]
    assert column(read, "yes", "NA", "No") == ["yes", None, "No"]
    assert column(read, "north", "", "NA") == ["north", None, "NA"]


@pytest.mark.parametrize("mark", ".,")
def test_two_spellings_of_a_number_are_still_a_number_to_a_formula(read, mark):
    x = read("x;n\n" + "8.5;1\n8.50;1\n9;1\n".replace(".", mark) * 4)["x"]
    assert kind_of(x) == "number"
    assert as_numbers(x).tolist() == [8.5, 8.5, 9] * 4


def test_a_spoilt_cell_among_decimal_commas_is_the_one_that_is_named(read):
    x = read("x;n\n8,5;1\n7,25;1\nabout 9;1\n")["x"]
    with pytest.raises(pw.InputError, match="'about 9' in row 3"):
        kind_of(x)


def test_floats_come_back_to_the_last_bit(read):
    rng = np.random.default_rng(0)
    values = [0.0, -0.0, *(rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)).tolist()]
    assert column(read, *map(repr, values)) == values


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("x,y\n1.234,5\n", 1.234),
        ("x\n1.234\n", 1.234),
        ("x\n1,5\n2,25\n", 1.5),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1,234;5\n0,123;5\n", 1.234),
        ('x,y\n"1,234",0.5\n', 1234),
        ('x,y\n"1,234",5\n"1,234,567",5\n', 1234),
        ('x,y\n"12,34,567",5\n', 1234567),
    ],
)
def test_the_file_shows_which_mark_is_the_decimal_one(read, content, value):
    assert read(content)["x"][0] == value


@pytest.mark.parametrize(
    ("content", "as_point", "as_comma"),
    [
        ("x;y\n7;5\n\n1.234;5\n", 1.234, 1234),
        ('x,y\n7,5\n\n"1,234",5\n', 1234, 1.234),
        ('x,y\n7,"1,2"\n\n1.234,5\n', 1.234, 1234),
    ],
)
def test_a_mark_with_no_evidence_needs_the_option(read, content, as_point, as_comma):
    with pytest.raises(pw.InputError, match=r"Line 4 has '1.234' in column 'x'.*--decimal"):
        read(content)
    assert read(content, decimal=".")["x"][1] == as_point
    assert read(content, decimal=",")["x"][1] == as_comma


@pytest.mark.parametrize(
    "date", ["2024-01-31", "31/01/2024", "1/31/2024", "31.01.2024", "2024/01/31", "31 Jan 2024"]
)
def test_dates_with_one_reading_are_dates(read, date):
    assert column(read, date, "NA") == [pd.Timestamp("2024-01-31"), None]


def test_a_date_format_settles_dates_with_two_readings(read):
    assert column(read, "01/02/2024", date_format="%d/%m/%Y") == [pd.Timestamp("2024-02-01")]


def test_labels_are_categories_as_written_in_natural_order(read):
    found = read("Dose,y\n10,1\n1.50,2\nNA,3\n,4\n2,5\n", labels="dose")["Dose"]
    assert list(found.cat.categories) == ["1.50", "2", "10", "NA"]
    assert list(found.cat.codes) == [2, 0, 3, -1, 1]


def test_missing_codes_match_numbers_by_value_and_labels_as_written(read):
    assert column(read, "0", "0.0", "3", missing={"X": 0}) == [None, None, 3]
    assert column(read, "0,00", "3,5", missing={"x": "0"}) == [None, 3.5]
    assert column(read, "-99", "refused", "3", missing=[-99, "refused"]) == [None, None, 3]
    assert column(read, "007", "7", missing=7) == ["007", None]
    assert read("x,y\n0,0\n1,1\n", missing={"x": 0})["y"].tolist() == [0, 1]


def test_columns_that_share_a_name_cannot_be_used_by_it(read):
    assert list(read("x,y,x\n1,2,3\n", columns=["y"])) == ["x (column 1)", "y", "x (column 3)"]
    with pytest.raises(pw.InputError, match="Line 1 gives the name 'x' to more than one column"):
        read("x,y,x\n1,2,3\n", columns=["y", "X"])


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",y\n0,1.5\n1,2.5\n", ["(column 1)", "y"]),
        ("id,2019,2020\na,1,2\nb,3,4\n", ["id", "2019", "2020"]),
        ("a,b\nx,y\nz,w\n", ["a", "b"]),
        ("x,y\nkg,cm\n1,2\n3,4\n5,6\n", ["x", "y"]),
        ("By,Ann\nOn,Monday\n\nx,y\n1,2\n3,4\n5,6\n", ["x", "y"]),
        ("x,tags\n1,a;b\n2,c;d\n", ["x", "tags"]),
        ("x\tnotes\n1\ta, b, c\n2\td, e, f\n", ["x", "notes"]),
        ("x,y\n1,2\n3,4\n\nx,y\n5,6\n7,8\n", ["x", "y"]),
    ],
)
def test_the_header_is_found_without_help(read, content, names):
    assert list(read(content)) == names


def test_the_wanted_columns_or_a_line_number_find_a_header_that_layout_cannot(read):
    content = "By,Ann\nRows,2\nx,y\n1,2\n3,4\n"
    for options in ({"columns": ["Y"]}, {"header_line": 3}):
        assert read(content, **options).to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_spaces_can_be_named_as_the_separator(read):
    assert read("x  y\n 1 2\n", separator=" ").to_dict("list") == {"x": [1], "y": [2]}
    with pytest.raises(pw.InputError, match="line 2 has 1"):
        read("x y\n 2\n", separator=" ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["sight"]}, "Did you mean 'site'"),
        ({"missing": {"gian": 0}}, "Did you mean 'gain'"),
        ({"encoding": "latin-99"}, "Unknown encoding"),
        ({"separator": ";;"}, "one character"),
        ({"decimal": ";"}, "Unknown decimal mark"),
        ({"header_line": 9}, "Line 9 is empty"),
        ({"date_format": "%Q"}, "date format"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(pw.InputError, match=message):
        read(CLEAN, **options)


def test_what_is_not_a_file_is_refused(read, tmp_path):
    read(CLEAN)
    for path, message in [
        (tmp_path, "folder"),
        (tmp_path / "tabel.csv", "Did you mean 'table.csv'"),
        (tmp_path / "table.csv" / "x", "no such file"),
        (TABLE, "path of a file"),
    ]:
        with pytest.raises(pw.InputError, match=message):
            pw.read_table(path)


def test_gzip_is_read_and_a_cut_copy_is_refused(tmp_path):
    path, packed = tmp_path / "table.csv.GZ", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    pd.testing.assert_frame_equal(pw.read_table(path), TABLE)
    path.write_bytes(packed[:-12])
    with pytest.raises(pw.InputError, match="damaged"):
        pw.read_table(path)


PIECES = [*',,;\t\n\n\n\r" .-|é', "a", "b", "1", "007", "1.234", "NA", "Total", "sep=", "1/2/2024"]


@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30), pad=st.booleans())
def test_any_text_gives_a_table_or_a_refusal(read, pieces, pad):
    try:
        table = read("".join(pieces), pad=pad)
    except pw.InputError:
        return
    assert len(table) > 0
    assert table.columns.is_unique


def test_only_the_wanted_columns_are_kept_and_the_others_still_count(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("id;Dose;height\na;1,234;1,5\nb;2,345;1,75\nc;3,456;2\n")
    found = pw.read_table(path, columns=["dose"], others=False)
    assert found.to_dict("list") == {"Dose": [1.234, 2.345, 3.456]}
    assert list(pw.read_table(path, columns=["does"], others=False)) == ["id", "Dose", "height"]
    path.write_text(path.read_text() + "Total;7,035;5,25\n")
    with pytest.raises(pw.InputError, match="Line 5 looks like a summary"):
        pw.read_table(path, columns=["dose"], others=False)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_leaving_out_columns_changes_none_of_the_rest(tmp_path, name):
    (TABLE.to_csv if name.endswith("csv") else TABLE.to_parquet)(tmp_path / name, index=False)
    options = {"columns": ["gain", "id"], "labels": ["site", "id"], "missing": {"week": 13}}
    whole = pw.read_table(tmp_path / name, **options)
    found = pw.read_table(tmp_path / name, others=False, **options)
    pd.testing.assert_frame_equal(found, whole[["id", "gain"]])


@pytest.mark.parametrize("labels", [["Average", "Good", "Poor"], ["Total", "LDL", "Total"]])
def test_a_first_row_may_have_a_label_that_only_sounds_like_a_summary(tmp_path, labels):
    path = tmp_path / "ratings.csv"
    path.write_text("kind,y\n" + "".join(f"{label},1\n" for label in labels))
    assert pw.read_table(path)["kind"].tolist() == labels
