"""Give the expected response at each value of some columns.

examples:
  poolwise means fit.nc arm --by week --output means.html --plot means.pdf
  poolwise means fit.nc --data census.csv --weights people --within region
"""

from argparse import ArgumentParser, Namespace
from functools import partial

import poolwise as pw
from poolwise.cli import answers

USAGE = "FIT [COLUMN...]"


def describe(parser: ArgumentParser) -> None:
    answers.add_question(parser, "*", "everyone is given each of its values in turn")


def run(arguments: Namespace) -> bool:
    asked = answers.question_options(arguments)
    return answers.run_question(arguments, partial(pw.means, columns=arguments.columns, **asked))
