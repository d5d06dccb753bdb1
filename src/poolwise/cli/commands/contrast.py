"""Compare the expected response between the values of a column.

Two columns give an interaction.

examples:
  poolwise contrast fit.nc arm --reference Placebo --at week=12
  poolwise contrast fit.nc arm week --at week=0,12 --above 2
  poolwise contrast fit.nc dose --compare "drugs: low=0.5, high=0.5, none=-1"
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import poolwise as pw
from poolwise.cli import answers, options
from poolwise.runtime.errors import InputError

USAGE = "FIT COLUMN..."
_WEIGHTS = "drugs: low=0.5, high=0.5, none=-1"


def describe(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--reference", action="append", metavar="LEVEL", help="one for each column, in order")
    about = 'reference (default), pairs, successive, trend or "NAME: LEVEL=WEIGHT, ..."; may repeat'
    add("--compare", action="append", metavar="PLAN", help=about)
    add("--kind", metavar="NAME", help="difference (default) or ratio")
    answers.add_question(parser, "+", "whose values are compared")


def run(arguments: Namespace) -> bool:
    columns, references = arguments.columns, arguments.reference or []
    if len(references) > len(columns):
        raise InputError("Give at most one --reference for each column, in their order.")
    asked = answers.question_options(arguments) | options.given(arguments, "kind")
    asked["reference"] = dict(zip(columns, references, strict=False))
    if arguments.compare:
        asked["compare"] = _plans(arguments.compare)
    return answers.run_question(arguments, partial(pw.contrast, columns=columns, **asked))


def _plans(texts: Sequence[str]) -> Any:
    """One for each column, or one for all. Comparisons by weights make up one plan together."""
    plans: list[Any] = []
    weighted: dict[str, dict[str, float]] = {}
    for text in texts:
        if "=" not in text:
            plans.append(text)
            continue
        plans += [] if weighted else [weighted]
        name, _, rest = text.partition(":")
        pairs = options.assignments("--compare", rest.split(","), example=_WEIGHTS, last=True)
        if name in weighted:
            raise InputError(f"--compare is given twice for {name!r}. Keep one.")
        try:
            weighted[name] = {level: float(weight) for level, weight in pairs.items()}
        except ValueError:
            raise InputError(f'Weights are numbers, as in "{_WEIGHTS}", not {text!r}.') from None
    return plans[0] if len(plans) == 1 else plans
