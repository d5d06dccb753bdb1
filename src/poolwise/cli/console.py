"""The standard streams: results on one, everything else on the other."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

from poolwise.cli.spelling import for_command_line
from poolwise.posterior.page import Section, as_text, printable
from poolwise.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def prepare_streams() -> None:
    """Show a letter that the terminal lacks as its escape, and do without a closed stream."""
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def table_stream() -> TextIO:
    """The standard output, set for CSV: UTF-8, unless a person is reading it."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    return sys.stdout


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Flush what a block writes to the standard output, and word a fault such as a full disk."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        _abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write the results: {error.strerror}.") from None


def _abandon(stream: TextIO) -> None:
    """Python would try the stream again on its way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(result: str | Mapping[str, Any]) -> None:
    """Print a result: text as it is, and a mapping as one JSON object."""
    text = result if isinstance(result, str) else json.dumps(result, indent=2, default=str)
    with writing():
        print(text)


def text_of(sections: Iterable[Section]) -> str:
    """A result's text, whose advice names the command line's options."""
    return as_text([replace(x, sentences=[*map(for_command_line, x.sentences)]) for x in sections])


def records(table: "pd.DataFrame") -> list[Any]:
    """A table's rows, for JSON."""
    from poolwise.posterior.printing import plain

    return list(plain(table.astype(object).where(table.notna(), None).to_dict("records")))


def tell(message: object) -> None:
    """Print what is no result. That nobody is listening is no reason to stop."""
    try:
        print(*map(printable, str(message).split("\n")), sep="\n", file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without the line of code that Python would add."""
    tell(f"poolwise: warning: {for_command_line(str(message))}")
