"""Fits as commands meet them: loaded from a file, and printed."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import poolwise as pw
from poolwise.cli import console
from poolwise.posterior.page import as_text

if TYPE_CHECKING:
    from poolwise import Fit


def add_saved_fit(parser: ArgumentParser) -> None:
    """The argument that names a saved fit."""
    parser.add_argument("fit", metavar="FIT", help="a file from poolwise fit --save")


def load_fit(path: str) -> "Fit":
    """A saved fit, with a warning if it has not converged."""
    fit = pw.load(path)
    if not fit.converged:
        console.show_warning(f"The fit in {path!r} has not converged. Do not rely on its results.")
    return fit


def load_fits(paths: Sequence[str]) -> dict[str, "Fit"]:
    """Several, by the names that tell their files apart. A lone fit has none."""
    stems = [Path(path).stem for path in paths]
    names = [""] if len(paths) == 1 else stems if len(set(stems)) == len(paths) else paths
    return dict(zip(names, map(load_fit, paths), strict=True))


def fit_text(fit: "Fit", level: float, **summary: Any) -> str:
    """What `print(fit)` shows, with any options of `fit.summary`."""
    from poolwise.posterior.printing import fit_sections

    return as_text(fit_sections(fit, level, **summary))


def write_report(fit: "Fit", path: str, title: str | None = None) -> None:
    """Write a fit's HTML page, and say so."""
    pw.report(fit, path, title=title)
    console.tell(f"Wrote the report to {path}.")
