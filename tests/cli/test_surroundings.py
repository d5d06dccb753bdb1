"""Faults outside the program lose no file, damage none, and print no traceback."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import poolwise as pw
from poolwise.jit.cache import cache_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses links, pipes and signals")

FIT = ["fit", "visits.csv", "gain ~ week + (week | woman)", "--seed", "1"]
WRITERS = [
    'fit visits.csv "gain ~ week" --save {}',
    'fit visits.csv "gain ~ week" --report {}',
    'pooling visits.csv "gain ~ week" --by woman --output {}',
    "predict fit.nc visits.csv --output {}",
    "report fit.nc {}",
]
# Stands in for a function: says that the process has got there, and stays in C, deaf to signals.
STALL = """
import ctypes, signal
def stall(*_, **__):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    print("there", file=sys.stderr, flush=True)
    ctypes.CDLL(None).sleep(600)
"""


def start(*words, setup="", environment=None, **streams):
    program = f"import sys\n{setup}\nfrom poolwise.cli.main import main\nsys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", program, *words],
        env={**os.environ, "PYTHONUNBUFFERED": "", **(environment or {})},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def finish(process, **options):
    try:
        out, err = process.communicate(timeout=120, **options)
    finally:
        process.kill()
    assert b"Traceback" not in (err or b"")
    return process.returncode, out, err


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def no_work(monkeypatch, folder):
    """Fails the test if anything is read, or if any file changes."""
    before = contents(folder)
    for name in "read_table", "load":
        monkeypatch.setattr(pw, name, lambda *_, **__: pytest.fail("work began"))
    yield
    assert before.items() <= contents(folder).items()
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("path", ["absent/out", ".", "new/", "''", "fit.nc/out", "x" * 300, "loop"])
def test_an_unwritable_path_is_found_before_any_work(poolwise, no_work, line, path):
    Path("loop").symlink_to("loop")
    poolwise(line.format(path)).refused("Cannot write")


def test_a_read_only_file_is_not_replaced(poolwise, no_work, monkeypatch):
    Path("fit.nc").chmod(0o444)
    if os.geteuid() == 0:  # whom permissions do not bind
        monkeypatch.setattr(os, "access", lambda *_: False)
    poolwise(WRITERS[0].format("fit.nc")).refused("read-only")


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_output_may_not_be_an_input(poolwise, no_work, folder, line, link):
    for source in (word for word in line.split() if word in ("fit.nc", "visits.csv")):
        output = f"../{folder.name}/{source}" if link is None else f"{source}.link"
        if link is not None:
            link(source, output)
        poolwise(line.format(output)).refused(f"would overwrite the input '{source}'")


def test_two_outputs_may_not_be_one_file(poolwise, no_work):
    Path("alias").symlink_to("out")
    poolwise(WRITERS[0].format("out --report alias")).refused("--save and --report both write")


def test_writing_through_a_link_keeps_the_link_and_the_permissions(poolwise):
    Path("private.csv").touch(0o600)
    Path("alias").symlink_to("private.csv")
    assert poolwise("predict fit.nc visits.csv --output alias").status == 0
    assert Path("alias").is_symlink()
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600
    assert Path("private.csv").read_text().startswith("woman,")


def test_a_named_pipe_is_written_to_and_not_replaced(poolwise):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    assert poolwise("predict fit.nc visits.csv --output pipe").status == 0
    reader.join(60)
    assert received == [poolwise("predict fit.nc visits.csv").out]
    assert Path("pipe").is_fifo()


def test_a_table_may_come_from_a_pipe_and_a_saved_fit_go_to_one():
    process = start("fit", "/dev/stdin", *FIT[2:], "--save", "/dev/stdout", stdin=subprocess.PIPE)
    status, out, err = finish(process, input=Path("visits.csv").read_bytes())
    Path("piped.nc").write_bytes(out)
    assert (status, repr(pw.load("piped.nc"))) == (0, repr(pw.load("fit.nc")))
    assert b"Converged" in err


def test_output_to_the_standard_output_by_name_appends_as_the_shell_asked():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        finish(start("predict", "fit.nc", "visits.csv", "--output", "/dev/stdout", stdout=log))
    assert Path("log").read_text().startswith("earlier\nwoman,")


def test_results_are_not_appended_to_the_input(folder):
    before = contents(folder)
    with Path("visits.csv").open("a") as table:
        assert finish(start(*FIT, stdout=table))[0] == 2
    assert contents(folder) == before


@pytest.mark.parametrize(
    "words", [[*FIT, "--save", "kept.nc"], ["predict", "fit.nc", "visits.csv"], ["--help"]]
)
def test_a_closed_pipe_ends_quietly_and_the_fit_is_still_saved(words):
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = finish(start(*words, stdout=writer))
    os.close(writer)
    assert status == 141
    assert pw.load("kept.nc").converged if "--save" in words else err == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_reported():
    with Path("/dev/full").open("w") as full:
        status, _, err = finish(start("summary", "fit.nc", stdout=full))
    assert (status, err.count(b"\n")) == (2, 1)
    assert b"No space left" in err


SAMPLING = """
from poolwise.runtime.progress import Progress
def update(_, stage, *rest, **options):
    if stage == "Sampling":
        print("there", file=sys.stderr, flush=True)
Progress.update = update
"""
COMPILING = f"{STALL}\nimport llvmlite.binding as llvm\nllvm.parse_assembly = stall"
SAVING = f"{STALL}\nimport shutil\nshutil.copymode = stall"


@pytest.mark.parametrize(
    ("setup", "options", "number"),
    [
        (SAMPLING, ["--draws", "2e6"], signal.SIGINT),
        (COMPILING, [], signal.SIGINT),
        (SAVING, [], signal.SIGINT),
        (SAVING, [], signal.SIGTERM),
    ],
    ids=["sampling", "compiling", "saving", "killed while saving"],
)
def test_ctrl_c_stops_the_process_and_leaves_every_file_as_it_was(folder, setup, options, number):
    before = contents(folder)
    cache = {"POOLWISE_CACHE": str(folder / "cache")} if setup is COMPILING else {}
    process = start(
        *FIT, *options, "--seed", "2", "--save", "fit.nc", setup=setup, environment=cache
    )
    assert process.stderr.readline() == b"there\n"
    process.send_signal(number)
    assert finish(process)[0] == 128 + number
    assert contents(folder) == before


def test_a_home_that_cannot_be_written_is_done_without(folder):
    home = str(folder / "fit.nc" / "home")  # stops even root, which ignores permissions
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"], home)
    kernels = {"POOLWISE_CACHE": str(cache_folder().parent)}  # test_cache.py does without them
    assert finish(start("report", "fit.nc", "page.html", environment=places | kernels))[0] == 0
    assert "<img" in Path("page.html").read_text(encoding="utf-8")


def test_a_terminal_that_lacks_a_letter_shows_its_escape_and_csv_stays_utf8():
    Path("names.csv").write_text("y,名\n1,é\n2,é\n4,ü\n6,ü\n", encoding="utf-8")
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    words = "fit", "names.csv", "y ~ 名", "--seed", "1", "--save", "names.nc"
    status, out, _ = finish(start(*words, environment=ascii_only))
    assert (status, rb"\u540d[\xfc]" in out) == (0, True)
    _, out, _ = finish(start("predict", "names.nc", "names.csv", environment=ascii_only))
    assert out.decode().startswith("y,名,mean")


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["fit", "--help"], ["fit"]])
def test_help_and_usage_import_no_heavy_library(words):
    setup = "sys.modules.update(dict.fromkeys(['numpy', 'pandas', 'numba']))"
    assert finish(start(*words, setup=setup))[0] == (2 if words == ["fit"] else 0)


def test_a_later_fit_loads_its_kernels_without_the_compiler():
    setup = "sys.modules.update(dict.fromkeys(['numba.np.arraymath', 'matplotlib', 'h5py']))"
    assert finish(start(*FIT, setup=setup))[0] == 0
