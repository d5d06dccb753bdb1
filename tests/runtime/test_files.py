import os

from poolwise.runtime.files import STANDARD_OUTPUT, replacing, same_file


def test_files_without_inodes_are_told_apart_by_their_paths(tmp_path, monkeypatch):
    data, output = tmp_path / "data.csv", tmp_path / "output.csv"
    data.touch()
    output.touch()
    real = os.stat

    def on_a_network_drive(*arguments, **options):
        mode, _, _, *rest = real(*arguments, **options)
        return os.stat_result((mode, 0, 0, *rest))

    monkeypatch.setattr(os, "stat", on_a_network_drive)
    assert same_file(data, tmp_path / ".." / tmp_path.name / "data.csv")
    assert not same_file(data, output)
    assert not same_file(output, STANDARD_OUTPUT)
    with replacing(output) as partial:
        partial.write_text("new")
    assert output.read_text() == "new"
