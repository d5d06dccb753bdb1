"""The programs that fit the cases, and how each is started."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.case import Case

WORKERS = Path(__file__).with_name("workers")


@dataclass(frozen=True)
class Program:
    """One set-up of one program."""

    title: str
    worker: str
    can_fit: Callable[[Case], bool] = lambda case: True
    setup: dict[str, Any] = field(default_factory=dict)  # passed on to the worker
    cores: int = 1
    helpers: tuple[str, ...] = ("mixed_model.R",)  # what an R worker needs to have been read
    note: str = ""  # how its model or its run differs

    def command(self) -> list[str]:
        """What to run, in a folder that holds the job."""
        worker = str(WORKERS / self.worker)
        if worker.endswith(".R"):
            return [rscript(), *(str(WORKERS / x) for x in ("protocol.R", *self.helpers)), worker]
        return [sys.executable if self.title == "poolwise" else bambi_python(), worker]


def rscript() -> str:
    """The Rscript that has the R peers."""
    return os.environ.get("BENCHMARK_RSCRIPT", "Rscript")


def bambi_python() -> str:
    """The Python that has Bambi and nutpie."""
    return os.environ.get("BENCHMARK_BAMBI_PYTHON", sys.executable)


def _has_groups(case: Case) -> bool:
    return "|" in case.formula.partition("~")[2]


def _bambi(setup: dict[str, Any], needs_groups: bool = False) -> Program:
    return Program(
        "Bambi",
        "fit_bambi.py",
        lambda case: case.bambi is not None and (_has_groups(case) or not needs_groups),
        setup,
        note="its group effects are never correlated, which makes its model the easier one",
    )


PEERS = {
    "bambi": _bambi({}),
    "bambi_low_rank": _bambi({"adaptation": "low_rank"}),
    "bambi_centred": _bambi({"centred": True}, needs_groups=True),
    "rstanarm": Program("rstanarm", "fit_rstanarm.R"),
    "mcmcglmm": Program(
        "MCMCglmm", "fit_mcmcglmm.R", note="it adds a residual of variance 1 to logistic models"
    ),
    "jags": Program("JAGS", "fit_jags.R"),
    "mcmcpack": Program(
        "MCMCpack",
        "fit_mcmcpack.R",
        lambda case: case.family == "bernoulli" and not _has_groups(case),
        note="its priors are flat",
    ),
}

PROGRAMS = PEERS | {
    "brms": Program("brms", "fit_brms.R", lambda case: bool(case.brms), helpers=()),
    "lme4": Program("lme4", "fit_lme4.R", _has_groups),
    "poolwise": Program("poolwise", "fit_poolwise.py"),
    "poolwise_two_cores": Program("poolwise", "fit_poolwise.py", cores=2),
}
