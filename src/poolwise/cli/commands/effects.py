"""Write each group's effects, as CSV.

examples:
  poolwise effects fit.nc school --output schools.csv
  poolwise effects fit.nc school --ranks
"""

from argparse import ArgumentParser, Namespace

from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit

USAGE = "FIT [GROUP]"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    add = parser.add_argument
    add("factor", nargs="?", metavar="GROUP", help="the grouping factor, if there are several")
    add("--ranks", action="store_true", help="give each group's rank, with its interval")
    options.add_csv_output(parser)
    options.add_level(parser)


def run(arguments: Namespace) -> bool:
    output = paths.csv_output(arguments, [arguments.fit])
    fit = load_fit(arguments.fit)
    found = fit.ranks if arguments.ranks else fit.group_effects
    table = found(arguments.factor, level=arguments.level)
    if arguments.json:
        about = {"level": arguments.level, "converged": fit.converged}
        console.show({**about, "effects": console.records(table)})
    else:
        paths.write_csv(table, output)
    return fit.converged
