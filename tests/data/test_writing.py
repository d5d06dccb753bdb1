import io

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.data.writing import write_table


def written(frame):
    stream = io.StringIO()
    write_table(frame, stream)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_labels_cannot_run_in_a_spreadsheet_and_negative_numbers_stay_numbers(dtype):
    labels = pd.Series(["=SUM(A1)", "@x", "-1+2", " +A1", "-1.5", "a=b", None], dtype=dtype)
    lines = written(pd.DataFrame({"=name": labels, "y": -2.5})).splitlines()
    firsts = ["'=SUM(A1)", "'@x", "'-1+2", "' +A1", "-1.5", "a=b", ""]
    assert lines == ["'=name,y", *(f"{first},-2.5" for first in firsts)]


def test_only_a_named_index_is_written():
    frame = pd.DataFrame({"y": [1]}, ["=a"])
    assert written(frame) == "y\n1\n"
    assert written(frame.rename_axis("y")) == "y,y\n'=a,1\n"


def test_a_written_file_reads_back_exactly(tmp_path):
    labels = ["Zürich", 'a,"b"', "NA", "two\nlines"]
    frame = pd.DataFrame({"site": labels, "y": [0.1 + 0.2, np.nan, -1e-300, 1.0]})
    write_table(frame, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(pw.read_table(tmp_path / "out.csv"), frame, check_exact=True)


def test_a_carriage_return_cannot_start_a_new_row():
    assert written(pd.DataFrame({"x": ["a\r=1"], "y": 1})) == 'x,y\n"a\n=1",1\n'


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(_, partial, **__):
        partial.write_text("half")
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_table(pd.DataFrame({"y": [1]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(pw.InputError, match="Cannot write"):
        write_table(pd.DataFrame({"y": [1]}), tmp_path / "absent" / "out.csv")


def test_numbers_of_every_size_are_written_as_python_writes_them():
    rng = np.random.default_rng(1)
    numbers = rng.normal(size=2000) * 10.0 ** rng.integers(-20, 20, 2000)
    edges = [1e-4, 0.1, 999999999.5, 3.0, 0.0, -0.0, np.inf, -np.inf, np.nan]
    frame, text = pd.DataFrame({"x": [*numbers, *edges], "n": 1}), io.StringIO()
    write_table(frame, text)
    assert text.getvalue() == frame.to_csv(index=False, lineterminator="\n")
