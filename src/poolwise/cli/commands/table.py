"""Make a table for a paper, of one saved fit or several side by side.

examples:
  poolwise table fit.nc --ratios --output table.html
  poolwise table crude.nc adjusted.nc --label "arm[Drug]=Drug" --output table.tex
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import load_fits

USAGE = "FIT..."


def describe(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("fits", nargs="+", metavar="FIT", help="files from poolwise fit --save")
    add("--output", metavar="FILE", help="write it as .md, .tex, .html (for Word) or .csv")
    add("--parameters", nargs="+", metavar="NAME", help="the rows, in order (default: all)")
    add("--ratios", action="store_true", help="show coefficients as odds or rate ratios")
    options.add_target(parser)
    options.add_table_style(parser)
    options.add_intervals(parser)


def run(arguments: Namespace) -> bool:
    paths.check_outputs(arguments.fits, {"--output": arguments.output})
    paths.check_endings(table=arguments.output)
    style, fits = options.table_style(arguments), load_fits(arguments.fits)
    asked = "parameters", "response", "parameter", "ratios", "level", "interval"
    table = pw.table(fits, **style, **options.given(arguments, *asked))
    if arguments.output is None:
        console.show(repr(table))
    else:
        paths.write_paper_table(table, arguments.output)
    return all(fit.converged for fit in fits.values())
