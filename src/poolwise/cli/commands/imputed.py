"""Give the true values of a mi() predictor, in the rows that lack them.

example:
  poolwise imputed fit.nc insulin --output insulin.csv
"""

from argparse import ArgumentParser, Namespace
from functools import partial

import poolwise as pw
from poolwise.cli import answers
from poolwise.cli.fits import add_saved_fit

USAGE = "FIT [PREDICTOR]"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    parser.add_argument("predictor", nargs="?", metavar="PREDICTOR", help="if there are several")
    answers.add_output_options(parser)


def run(arguments: Namespace) -> bool:
    return answers.run_question(arguments, partial(pw.imputed, predictor=arguments.predictor))
