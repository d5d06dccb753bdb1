import contextlib
import io
import json
import shlex
from dataclasses import dataclass

import pytest

import poolwise as pw
from poolwise.cli.main import run


@dataclass(frozen=True)
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def refused(self, *words):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("poolwise: error: ")
        assert self.err.count("\n") == 1
        assert [word for word in words if word not in self.err] == [], self.err


@pytest.fixture(scope="session")
def saved_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    pw.fit("gain ~ week + (week | woman)", pw.datasets.load("weight_gain"), seed=1).save(path)
    return path.read_bytes()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, saved_bytes):
    """The working folder, with a saved fit and its table."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fit.nc").write_bytes(saved_bytes)
    (tmp_path / "visits.csv").write_bytes(pw.datasets.path("weight_gain").read_bytes())
    return tmp_path


@pytest.fixture
def poolwise():
    """Runs a command line in this process."""

    def command(line):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run(shlex.split(line))
        return Ended(status, out.getvalue(), err.getvalue())

    return command
