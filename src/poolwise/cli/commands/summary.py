"""Print a saved fit.

example:
  poolwise summary fit.nc --level 0.9 --interval hdi --rope -0.1 0.1
"""

from argparse import ArgumentParser, Namespace

from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, fit_text, load_fit

USAGE = "FIT"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    options.add_json(parser)
    options.add_intervals(parser)
    options.add_rope(parser)


def run(arguments: Namespace) -> bool:
    paths.check_outputs([arguments.fit])
    fit, level = load_fit(arguments.fit), arguments.level
    asked = options.given(arguments, "interval", "rope")
    if arguments.json:
        from poolwise.posterior.printing import plain

        parameters = plain(fit.summary(level=level, **asked).to_dict("index"))
        console.show(fit.to_json(level=level) | asked | {"parameters": parameters})
    else:
        console.show(fit_text(fit, level, **asked))
    return fit.converged
