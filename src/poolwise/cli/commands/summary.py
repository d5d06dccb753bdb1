"""Print a saved fit.

example:
  poolwise summary fit.nc --level 0.9 --json
"""

from argparse import ArgumentParser, Namespace

from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, fit_text, load_fit

USAGE = "FIT"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    options.add_json(parser)
    options.add_level(parser)


def run(arguments: Namespace) -> bool:
    paths.check_outputs([arguments.fit])
    fit, level = load_fit(arguments.fit), arguments.level
    console.show(fit.to_json(level=level) if arguments.json else fit_text(fit, level))
    return fit.converged
