"""Weigh a statement about the parameters.

example:
  poolwise hypothesis fit.nc '`arm[Drug]` + 12 * `week:arm[Drug]` < 0'
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import answers
from poolwise.cli.fits import add_saved_fit

USAGE = "FIT 'STATEMENT'..."


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    about = "with <, > or =, in single quotes; = gives a Bayes factor"
    parser.add_argument("statements", nargs="+", metavar="STATEMENT", help=about)
    answers.add_output_options(parser)


def run(arguments: Namespace) -> bool:
    return answers.run_question(
        arguments, lambda fit, **summary: pw.hypothesis(fit, arguments.statements, **summary)
    )
