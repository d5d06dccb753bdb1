"""Files as people save them, all the way from a fit to its saved file and its predictions."""

import csv
import io
from pathlib import Path

import pandas as pd
import pytest

import poolwise as pw

FORMULA = "gain ~ week + (week | woman)"
CLEAN = pw.datasets.load("weight_gain")


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))


def spreadsheet(name):
    with pd.ExcelWriter(name) as book:
        CLEAN[:9].to_excel(book, sheet_name="Pilot", index=False)
        CLEAN.to_excel(book, sheet_name="Visits", index=False)


def european(name):
    rows = CLEAN.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",", na_rep="n/a")
    write(name, f"\ufeffClinic export\n\n{rows}\n".replace("\n", "\r\n"))


SAVED_AS = {
    "european.csv": european,
    "latin.csv --encoding cp1252": lambda n: write(n, f"Besançon\n{CLEAN.to_csv()}", "cp1252"),
    "spaced.txt --separator ' ' --missing -99": lambda n: CLEAN.to_csv(
        n, sep=" ", na_rep="-99", index=False
    ),
    "late.csv --header-line 2": lambda n: write(n, "a,b,c,d,e\n" + CLEAN.to_csv()),
    "short.csv --pad": lambda n: write(n, CLEAN.to_csv(index=False).replace(",\n", "\n")),
    "book.xlsx --sheet 2": spreadsheet,
    "book.xlsx --sheet Visits": spreadsheet,
    "table.parquet": CLEAN.to_parquet,
    "table.dta": CLEAN.to_stata,
}


@pytest.mark.parametrize("words", SAVED_AS)
def test_any_form_of_a_table_gives_the_same_draws_and_predictions(poolwise, words):
    SAVED_AS[words](words.split()[0])
    expected = pw.load("fit.nc")
    found = poolwise(f'fit {words} "{FORMULA}" --seed 1 --json').json
    assert found["parameters"] == expected.to_json()["parameters"]
    rows = poolwise(f"predict fit.nc {words} --json").json["predictions"]
    assert [row["mean"] for row in rows] == expected.predict(CLEAN)["mean"].tolist()


@pytest.mark.parametrize(
    "command", ['fit {} "{}"', "predict fit.nc {}", 'pooling {} "{}" --by woman']
)
@pytest.mark.parametrize(
    ("cell", "words"),
    [("about 8.5", "'about 8.5' in row 1"), ("#DIV/0!", "'week'"), ("8é", "--encoding")],
)
def test_a_spoilt_cell_is_refused_by_every_command(poolwise, command, cell, words):
    write("bad.csv", CLEAN.to_csv(index=False).replace("8.571", cell, 1), "cp1252")
    poolwise(command.format("bad.csv", FORMULA)).refused(words)


def test_an_ambiguous_date_names_the_option_that_settles_it(poolwise):
    write("days.csv", "day,y\n" + "".join(f"0{d}/02/2024,{2 * d + d % 3}\n" for d in range(1, 10)))
    poolwise('fit days.csv "y ~ day"').refused("'01/02/2024'", '--date-format "%d/%m/%Y"')
    found = poolwise('fit days.csv "y ~ day" --date-format %d/%m/%Y --seed 1 --json').json
    assert found["parameters"]["day"]["mean"] == pytest.approx(2, abs=0.2)


def write_groups(name, ids, header=("id", "y")):
    """Each group's rows lie close to ten times its place."""
    rows = [
        (label, 10 * place + row / 9) for place, label in enumerate(ids) for row in range(-3, 4)
    ]
    pd.DataFrame(rows, columns=header).to_csv(name, index=False)


def predicted(ended, column="id"):
    assert ended.status == 0, ended.err
    return [
        (row[column], round(float(row["mean"]))) for row in csv.DictReader(io.StringIO(ended.out))
    ]


def test_an_id_alone_in_a_file_finds_its_own_group(poolwise):
    ids = ["1.1", "1.10", "007", "7", "NA", "None", "1234567890123456789", "1234567890123456788"]
    write_groups("ids.csv", ids)
    poolwise('fit ids.csv "y ~ (1 | id)" --seed 1 --save ids.nc')
    for place, label in enumerate(ids):
        write("new.csv", f"id,other\n{label},1\n")
        assert predicted(poolwise("predict ids.nc new.csv")) == [(label, 10 * place)]


def test_a_saved_fit_remembers_how_its_file_wrote_numeric_ids(poolwise):
    write_groups("ids.csv", ["1.10", "1.20", "2.5"])
    poolwise('fit ids.csv "y ~ (1 | id)" --seed 1 --save ids.nc')
    assert pw.load("ids.nc").predict()["mean"].round().unique().tolist() == [0, 10, 20]
    write("new.csv", "id,other\n1.2,1\n")
    poolwise("predict ids.nc new.csv").refused("'1.2', where the fit has '1.20'", "--labels")
    groups = poolwise('pooling ids.csv "y ~ 1" --by id --seed 1 --json').json["table"]
    assert [group["level"] for group in groups] == ["1.10", "1.20", "2.5"]


def test_odd_names_and_labels_stay_text_in_every_output(poolwise):
    labels = ["=SUM(A1)", "<script>x</script>", r"$\x$", "Zoë", "a\x1b[2Jb"]
    write_groups("odd.csv", labels, header=("class é", "sigma"))
    fitted = poolwise('fit odd.csv "sigma ~ `class é`" --seed 1 --save odd.nc --report odd.html')
    assert "\x1b" not in fitted.out
    assert "<script>x" not in Path("odd.html").read_text(encoding="utf-8")
    rows = dict(predicted(poolwise("predict odd.nc odd.csv"), "class é"))
    assert list(rows.items())[:4] == [
        ("'=SUM(A1)", 0),
        (labels[1], 10),
        (labels[2], 20),
        ("Zoë", 30),
    ]
    ended = poolwise('contrast odd.nc "class é" --reference "=SUM(A1)" --at "class é=Zoë" --json')
    assert [round(row["mean"]) for row in ended.json["rows"]] == [30]


def test_a_gap_in_a_single_column_keeps_its_place_among_the_predictions(poolwise):
    write("weeks.csv", 'week\n10\n\n20\n""\n30\n\n')
    rows = poolwise("predict fit.nc weeks.csv --groups typical --json").json["predictions"]
    assert [row["week"] for row in rows] == [10, None, 20, None, 30]
    assert [row["mean"] is None for row in rows] == [False, True, False, True, False]


def test_a_file_wins_over_a_bundled_data_set_of_its_name(poolwise):
    CLEAN[:70].dropna().to_csv("weight_gain", index=False)
    assert poolwise('fit weight_gain "gain ~ week" --json').json["rows"] == len(CLEAN[:70].dropna())
