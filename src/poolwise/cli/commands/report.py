"""Write a saved fit's report, as one HTML page.

example:
  poolwise report fit.nc report.html --title "Weight gain in pregnancy"
"""

from argparse import ArgumentParser, Namespace

from poolwise.cli import paths
from poolwise.cli.fits import add_saved_fit, load_fit, write_report

USAGE = "FIT PAGE"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    parser.add_argument("page", metavar="PAGE", help="the HTML file to write")
    parser.add_argument("--title", metavar="TEXT", help="the page's heading")


def run(arguments: Namespace) -> bool:
    paths.check_outputs([arguments.fit], {"The report": arguments.page})
    fit = load_fit(arguments.fit)
    write_report(fit, arguments.page, arguments.title)
    return fit.converged
