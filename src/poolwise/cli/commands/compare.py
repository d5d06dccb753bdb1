"""Rank saved fits of the same rows by leave-one-out prediction.

example:
  poolwise compare slopes.nc intercepts.nc
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.runtime.errors import InputError

USAGE = "FIT FIT..."


def describe(parser: ArgumentParser) -> None:
    about = "two or more files from poolwise fit --save"
    parser.add_argument("fits", nargs="+", metavar="FIT", help=about)
    about = "the most refits for each fit, for rows that sway it (default: 5 to 200, by its size)"
    parser.add_argument("--refits", type=int, metavar="N", help=about)
    about = "score the prediction of whole groups that were not seen"
    parser.add_argument("--leave-out", metavar="GROUP", help=about)
    options.add_target(parser, parameter=False)
    options.add_json(parser)
    options.add_threads(parser.add_argument)


def run(arguments: Namespace) -> bool:
    if len(set(arguments.fits)) < max(len(arguments.fits), 2):
        raise InputError("Give two or more saved fits, each once: poolwise compare a.nc b.nc.")
    paths.check_outputs(arguments.fits)

    from poolwise.posterior.printing import plain

    fits = {path: pw.load(path) for path in arguments.fits}
    table = pw.compare(
        fits, **options.given(arguments, "leave_out", "response", "refits", "threads")
    )
    converged = all(fit.converged for fit in fits.values())
    best = None if table["unreliable"].any() else table.index[0]
    content = {"best": best, "converged": converged, "models": table.to_dict("index")}
    console.show(
        plain(content | table.attrs) if arguments.json else console.text_of(table.sections())
    )
    return converged
