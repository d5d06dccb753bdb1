"""What a Python worker is told and what it hands back, as files in the folder that it runs in."""

import json
import time
from importlib import import_module
from pathlib import Path

JOB = json.loads(Path("job.json").read_text())

now = time.process_time if JOB["clock"] == "cpu" else time.perf_counter


def start_clock():
    """Tell the supervisor that the time limit runs from here."""
    with Path("started").open("a") as file:
        file.write(".")
    return now()


def finish(draws, packages, **outcome):
    """Hand back a frame of population-level draws, chain after chain, and how long they took."""
    draws.to_csv("draws.csv", index=False)
    versions = {package: import_module(package).__version__ for package in packages}
    Path("outcome.json").write_text(json.dumps({"versions": versions, **outcome}))
