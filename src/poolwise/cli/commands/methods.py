"""Print a methods paragraph for a saved fit.

example:
  poolwise methods fit.nc > methods.txt
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit
from poolwise.posterior.page import printable

USAGE = "FIT"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    options.add_centre(parser)
    options.add_intervals(parser)


def run(arguments: Namespace) -> bool:
    paths.check_outputs([arguments.fit])
    fit, asked = load_fit(arguments.fit), options.given(arguments, "centre", "level", "interval")
    console.show(printable(pw.methods(fit, **asked)))
    return fit.converged
