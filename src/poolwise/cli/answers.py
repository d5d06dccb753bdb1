"""What the commands that ask a question of a fit share: their options and their output."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit
from poolwise.runtime.errors import InputError

if TYPE_CHECKING:
    from poolwise import Fit
    from poolwise.workflow.answers.answer import Answer

_ASKED = ("by", "within", "groups", "per", "weights", "scale", "seed", "response", "parameter")


def add_output_options(parser: ArgumentParser) -> None:
    """How an answer is summarised, and where it goes."""
    options.add_json(parser)
    options.add_intervals(parser)
    options.add_rope(parser)
    add = parser.add_argument
    add("--output", metavar="FILE", help="write a table for a paper: .md, .tex, .html or .csv")
    add("--plot", metavar="FILE", help="draw it: .png, .pdf or .svg")
    options.add_table_style(parser)


def add_question(
    parser: ArgumentParser, columns: str | int, about: str, kind: str = "COLUMN"
) -> None:
    """A saved fit, so many columns, and the options of `pw.means`."""
    add_saved_fit(parser)
    add = parser.add_argument
    add("columns", nargs=columns, metavar=kind, help=about)
    add("--at", action="append", metavar="COLUMN=VALUE", help="week=12 or week=0,12; may repeat")
    add("--by", action="append", metavar="COLUMN", help="an answer for each of its values")
    add("--scale", metavar="NAME", help="response (default) or link")
    add("--above", type=float, metavar="X", help="give the probability of exceeding this")
    options.add_target(parser)
    add_output_options(parser)
    add = parser.add_argument_group("what is averaged over").add_argument
    add("--groups", metavar="NAME", help="average (default), typical, fitted or new")
    add("--per", metavar="GROUP", help="the grouping factor whose levels count once each, or row")
    add("--data", metavar="FILE", help="a table of other rows, such as a census")
    add("--weights", metavar="COLUMN", help="how many people each of its rows stands for")
    add("--within", action="append", metavar="COLUMN", help="split the rows, as they are")
    add("--seed", type=options.count, metavar="N", help="for new groups")
    options.add_reader_options(parser)


def question_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `pw.means`."""
    asked = {**options.given(arguments, *_ASKED), "at": options.settings(arguments.at)}
    if arguments.data is not None:
        named = [*filter(None, [arguments.weights]), *(arguments.within or ())]
        asked["data"] = paths.read_data(arguments, named, others=True)
    return asked


def run_question(arguments: Namespace, ask: Callable[..., "Answer"]) -> bool:
    """Print and write what `ask` answers, given the fit and the options for its summary."""
    outputs = {"--output": arguments.output, "--plot": arguments.plot}
    paths.check_outputs([arguments.fit, *options.given(arguments, "data").values()], outputs)
    paths.check_endings(table=arguments.output, picture=arguments.plot)
    style, centre = options.table_style(arguments), options.given(arguments, "centre")
    if any(style.values()) and not any(outputs.values()):
        raise InputError("--label, --digits and --centre go with --output or --plot. Give one.")
    show, fit = paths.printer(outputs, json=arguments.json), load_fit(arguments.fit)
    answer = ask(fit, **options.given(arguments, "level", "interval", "rope"))
    try:
        show(_result(fit, answer, arguments))
    finally:
        if arguments.output is not None:
            paths.write_paper_table(pw.table(answer, **style), arguments.output)
        if arguments.plot is not None:
            paths.write_picture(pw.plot.answer(answer, **centre), arguments.plot)
    return fit.converged


def _result(fit: "Fit", answer: "Answer", arguments: Namespace) -> str | dict[str, Any]:
    above = options.given(arguments, "above")
    if arguments.json:
        return {**answer.to_json(**above), "converged": fit.converged}
    return console.text_of(answer.sections(**above))
