"""Give a curve's parameters on their natural scale.

examples:
  poolwise curve fit.nc --by Subject
  poolwise curve fit.nc CL "half-life=log(2) * V / CL"
"""

import re
from argparse import ArgumentParser, Namespace
from functools import partial

import poolwise as pw
from poolwise.cli import answers
from poolwise.runtime.errors import InputError

USAGE = "FIT [PARAMETER...]"


def describe(parser: ArgumentParser) -> None:
    about = "a parameter, or arithmetic of them after any LABEL=; by default, all"
    answers.add_question(parser, "*", about, "PARAMETER")


def run(arguments: Namespace) -> bool:
    asked = answers.question_options(arguments)
    if "parameter" in asked:
        raise InputError(f"Name it with no option: poolwise curve FIT {asked['parameter']}")
    pairs = (re.split(r"(?<![<>!=])=(?!=)", text, maxsplit=1) for text in arguments.columns)
    parameters = {pair[0].strip(): pair[-1].strip() for pair in pairs} or None
    ask = partial(pw.curve_parameters, parameters=parameters, **asked)
    return answers.run_question(arguments, ask)
