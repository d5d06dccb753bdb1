"""Compare the expected response between the values of a column.

Two columns give a difference of differences.

examples:
  poolwise contrast fit.nc arm --reference Placebo --at week=12
  poolwise contrast fit.nc arm week --at week=0,12 --above 2
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit
from poolwise.posterior.page import as_text
from poolwise.runtime.errors import InputError

USAGE = "FIT COLUMN..."
_ELSEWHERE = "are in .table.", "are in --json."


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    add = parser.add_argument
    add("columns", nargs="+", metavar="COLUMN", help="whose values are compared")
    add("--reference", action="append", metavar="LEVEL", help="one for each column, in order")
    add("--at", action="append", metavar="COLUMN=VALUE", help="week=12 or week=0,12; may repeat")
    add("--by", action="append", metavar="COLUMN", help="a contrast for each of its values")
    add("--kind", metavar="NAME", help="difference (default) or ratio")
    add("--above", type=float, metavar="X", help="give the probability of exceeding this")
    add("--groups", metavar="NAME", help="average (default), typical, fitted or new")
    add("--per", metavar="GROUP", help="the grouping factor whose levels count once each, or row")
    add("--seed", type=options.count, metavar="N", help="for new groups")
    options.add_json(parser)
    options.add_level(parser)


def run(arguments: Namespace) -> bool:
    columns, references = arguments.columns, arguments.reference or []
    if len(references) > len(columns):
        raise InputError("Give at most one --reference for each column, in their order.")
    paths.check_outputs([arguments.fit])

    at, fit = _settings(arguments.at or []), load_fit(arguments.fit)
    asked = options.given(arguments, "by", "kind", "groups", "per", "level", "seed")
    reference = dict(zip(columns, references, strict=False))
    answer = pw.contrast(fit, columns, reference=reference, at=at, **asked)
    if arguments.json:
        console.show({**answer.to_json(arguments.above), "converged": fit.converged})
    else:
        console.show(as_text(answer.sections(arguments.above)).replace(*_ELSEWHERE))
    return fit.converged


def _settings(texts: Sequence[str]) -> dict[str, list[str]]:
    """Each column's values. Commas part numbers only, since a label may hold one."""
    from poolwise.data.columns import read_number

    settings: dict[str, list[str]] = {}
    for text in texts:
        ((name, value),) = options.assignments("--at", [text], example="week=12").items()
        parts = [part.strip() for part in value.split(",")]
        several = None not in map(read_number, parts)
        settings.setdefault(name, []).extend(parts if several else [value])
    return settings
