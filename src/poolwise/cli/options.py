"""Options that several commands share, and their values as the library takes them."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import Any

from poolwise.runtime.errors import InputError

_MODEL = ("quantile", "sigma", "chains", "draws", "threads", "seed", "method", "simulations")
_READER = ("labels", "encoding", "separator", "decimal", "date_format", "header_line", "pad")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set. The others keep the library's defaults."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def proportion(text: str) -> float:
    """A number strictly between 0 and 1."""
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a number between 0 and 1, not {text!r}")


def count(text: str) -> int:
    """A whole number, which may be written 1e6."""
    try:
        return int(text) if text.isdecimal() or not float(text).is_integer() else int(float(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a whole number, not {text!r}") from None


def add_json(parser: ArgumentParser) -> None:
    """Results for programs."""
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_threads(add: Callable[..., object]) -> None:
    """How many cores to use."""
    add("--threads", type=count, metavar="N", help="never changes a result (default: all cores)")


def add_level(parser: ArgumentParser, default: float | None = 0.95) -> None:
    """The probability of intervals."""
    about = "the probability that intervals hold (default: 0.95)"
    parser.add_argument("--level", type=proportion, default=default, metavar="P", help=about)


def add_intervals(parser: ArgumentParser) -> None:
    """Their probability and their kind."""
    add_level(parser)
    parser.add_argument("--interval", metavar="NAME", help="central (default), or hdi")


def add_rope(parser: ArgumentParser) -> None:
    """A region of practical equivalence."""
    about = "also give the probability of lying between these"
    parser.add_argument("--rope", type=float, nargs=2, metavar=("LOW", "HIGH"), help=about)


def add_table_style(parser: ArgumentParser) -> None:
    """How a table for a paper is worded and rounded."""
    add = parser.add_argument
    add("--label", action="append", metavar="OLD=NEW", help="rename a row or column; may repeat")
    add("--digits", type=count, metavar="N", help="decimal places")
    add_centre(parser)


def table_style(arguments: Namespace) -> dict[str, Any]:
    """Those keywords of `pw.table`."""
    labels = assignments("--label", arguments.label, example="arm[Drug]=Drug", last=True)
    return {**given(arguments, "digits", "centre"), "labels": labels}


def add_centre(parser: ArgumentParser) -> None:
    """Which single number stands for a posterior."""
    parser.add_argument("--centre", metavar="NAME", help="mean (default) or median")


def add_target(parser: ArgumentParser, *, parameter: bool = True) -> None:
    """What a model with several formulas is asked about."""
    parser.add_argument("--response", metavar="NAME", help="which, if the fit has several")
    if parameter:
        about = "one of the family's, such as sigma or hu, in place of the mean"
        parser.add_argument("--parameter", metavar="NAME", help=about)


def add_csv_output(parser: ArgumentParser) -> None:
    """For a command whose result is a long table."""
    about = "write the CSV here (default: the standard output)"
    parser.add_argument("--output", metavar="FILE", help=about)
    add_json(parser)


def add_model_options(parser: ArgumentParser, *, sigma: bool = True) -> None:
    """The table, the formula, and the options of `pw.fit`."""
    parser.add_argument(
        "data", metavar="DATA", help="a file, or one of weight_gain, five_levels and diabetes"
    )
    parser.add_argument("formula", metavar="FORMULA", help="as in lme4, in quotes; ; joins several")
    add = parser.add_argument_group("model").add_argument
    each: dict[str, Any] = {"action": "append", "metavar": "[RESPONSE=]NAME"}
    add("--family", help="gaussian (default), bernoulli, poisson and more", **each)
    add("--link", help="such as probit (default: the family's usual one)", **each)
    add("--quantile", type=proportion, metavar="P", help="for asymmetric_laplace (default: 0.5)")
    add("--prior", action="append", metavar="NAME=PRIOR", help='"coef=normal(0, 1)"; may repeat')
    if sigma:
        add("--sigma", metavar="FORMULA", help='a residual spread for each level: "~ C(week)"')
    add = parser.add_argument_group("sampling").add_argument
    add("--seed", type=count, metavar="N", help="the same seed gives the same draws")
    add("--chains", type=count, metavar="N", help="how many to run and compare (default: 4)")
    add("--draws", type=count, metavar="N", help="for each chain (default: until converged)")
    add_threads(add)
    add("--method", metavar="NAME", help="exact (default), or abc to use simulation alone")
    add("--simulations", type=count, metavar="N", help="for abc, how many groups to simulate")


def model_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `pw.fit`."""
    priors = assignments("--prior", arguments.prior, example="coef=normal(0, 1)", last=True)
    each = {x: _one_or_each(x, own) for x, own in given(arguments, "family", "link").items()}
    return {**given(arguments, *_MODEL), **each, "priors": priors}


def _one_or_each(option: str, texts: list[str]) -> str | dict[str, str]:
    if len(set(texts)) == 1 and "=" not in texts[0]:
        return texts[0]
    example = "bred=bernoulli" if option == "family" else "bred=probit"
    return assignments(f"With several responses, --{option}", texts, example=example, last=True)


def settings(texts: Iterable[str] | None) -> dict[str, list[str]]:
    """Each column's values in --at. Commas part numbers only, since a label may hold one."""
    found: dict[str, list[str]] = {}
    for text in texts or ():
        from poolwise.data.columns import read_number

        ((name, value),) = assignments("--at", [text], example="week=12").items()
        parts = [part.strip() for part in value.split(",")]
        several = None not in map(read_number, parts)
        found.setdefault(name, []).extend(parts if several else [value])
    return found


def assignments(
    option: str, texts: Iterable[str] | None, *, example: str, last: bool = False
) -> dict[str, str]:
    """NAME=VALUE pairs. With `last`, names may hold an = too, as `I(x == 1)` does."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, value = _split(text, last)
        if not (name and value):
            raise InputError(f'{option} takes a name and a value, as in "{example}", not {text!r}.')
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} is given twice for {name!r}. Keep one.")
    return pairs


def _split(text: str, last: bool) -> tuple[str, str]:
    place = text.find("=")
    if last:  # but before the prior's own brackets, which may hold sd=1
        place = text.rfind("=", 0, text.rfind("(") if text.rstrip().endswith(")") else None)
    return (text[:place].strip(), text[place + 1 :].strip()) if place >= 0 else ("", "")


def add_reader_options(parser: ArgumentParser) -> None:
    """The options of `pw.read_table`."""
    add = parser.add_argument_group("reading the table").add_argument
    add("--labels", action="append", metavar="COLUMN", help="keep it as written; may repeat")
    add(
        "--missing",
        action="append",
        metavar="[COLUMN=]CODE",
        help="a code for a missing value, in one column or --table, or in all; may repeat",
    )
    add("--encoding", metavar="NAME", help="for text that is not UTF-8, such as cp1252")
    add("--separator", metavar="MARK", help="the character between cells, or tab")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--header-line", type=count, metavar="N", help="the line that names the columns")
    add("--pad", action="store_true", help="read a short line as lacking its last cells")
    add("--sheet", metavar="NAME", help="a spreadsheet's sheet, by name or counted from 1")


def reader_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `pw.read_table`."""
    missing: dict[str | None, list[str]] = {}
    for text in arguments.missing or ():
        column, _, code = text.rpartition("=")
        missing.setdefault(column or None, []).append(code)
    return {**given(arguments, *_READER, "sheet"), "missing": missing}
