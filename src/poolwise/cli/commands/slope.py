"""Give the change in the expected response per unit of a column.

example:
  poolwise slope fit.nc week --by arm
"""

from argparse import ArgumentParser, Namespace
from functools import partial

import poolwise as pw
from poolwise.cli import answers

USAGE = "FIT COLUMN"


def describe(parser: ArgumentParser) -> None:
    answers.add_question(parser, 1, "a numeric predictor")


def run(arguments: Namespace) -> bool:
    asked = answers.question_options(arguments)
    return answers.run_question(arguments, partial(pw.slope, column=arguments.columns[0], **asked))
