"""The files that a command reads and writes, checked before any work is done."""

import itertools
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import poolwise as pw
from poolwise.cli import console
from poolwise.cli.options import reader_options
from poolwise.runtime.errors import InputError, one_of
from poolwise.runtime.files import STANDARD_OUTPUT, check_writable, replacing, same_file

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from poolwise.display.tabulating.formats import Table

_PICTURES = (".png", ".pdf", ".svg", ".tif", ".tiff", ".jpg", ".jpeg")
_PRINT_DPI = 300


def _expanded(name: str) -> str:
    return os.path.expanduser(name)  # noqa: PTH111 (Path's can raise)


def _is_file(name: str) -> bool:
    return os.path.isfile(_expanded(name))  # noqa: PTH113 (Path's can raise)


def table_path(name: str) -> str:
    """The file that DATA means. A file of one's own wins over a bundled data set."""
    bundled = name in pw.datasets.names() and not _is_file(name)
    return str(pw.datasets.path(name)) if bundled else name


def read_data(
    arguments: Namespace, columns: Iterable[str], *, others: bool, **changed: Any
) -> "pd.DataFrame":
    """The command's table, whose header should hold these columns."""
    name, how = table_path(arguments.data), reader_options(arguments) | changed
    try:
        return pw.read_table(name, columns=columns, others=others, **how)
    except InputError as error:
        if name.isidentifier() and not os.path.lexists(name):
            bundled = ", ".join(pw.datasets.names())
            raise InputError(f"{error} The bundled data sets are {bundled}.") from None
        raise


def read_tree(name: str) -> str:
    """A phylogeny's text."""
    try:
        return Path(_expanded(name)).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"The tree {name!r} cannot be read: {error}.") from None


def _is_standard_output(name: str | None) -> bool:
    """Whether a path leads where results are printed, and someone may read them there."""
    if name is None or same_file(name, os.devnull):
        return False
    return same_file(_expanded(name), STANDARD_OUTPUT)


def check_outputs(inputs: Iterable[str], outputs: Mapping[str, str | None] | None = None) -> None:
    """Refuse outputs, by option, that cannot be written or would destroy another file in use."""
    wanted = {option: name for option, name in (outputs or {}).items() if name is not None}
    for source in filter(_is_file, inputs):
        if _is_standard_output(source):
            raise InputError(f"The results are sent to {source!r}, which is also being read.")
        for option, name in wanted.items():
            if same_file(_expanded(name), _expanded(source)):
                raise InputError(
                    f"{option} {name!r} would overwrite the input {source!r}. Choose another name."
                )
    for (first, one), (second, other) in itertools.combinations(wanted.items(), 2):
        if same_file(_expanded(one), _expanded(other)) and Path(one) != Path(os.devnull):
            raise InputError(f"{first} and {second} both write {other!r}. Give each its own file.")
    for name in wanted.values():
        check_writable(name)


def csv_output(arguments: Namespace, inputs: Iterable[str]) -> str | None:
    """The checked --output of a command that writes CSV; None for the standard output."""
    output = None if arguments.output == "-" else arguments.output
    check_outputs(inputs, {"--output": output})
    if arguments.json and output is not None:
        raise InputError("--output writes CSV, and --json prints JSON. Choose one.")
    return output


def check_endings(*, table: str | None = None, picture: str | None = None) -> None:
    """Refuse the name of a table or a picture that does not say what format to write."""
    if table is not None:
        from poolwise.display.tabulating.formats import format_of

        format_of(table)
    if picture is not None:
        one_of("ending for a picture's file", Path(picture).suffix.lower(), _PICTURES)


def printer(outputs: Mapping[str, str | None], *, json: bool) -> Callable[[Any], None]:
    """What prints a result: aside, if a file has been sent to the standard output."""
    if not any(map(_is_standard_output, outputs.values())):
        return console.show
    if json:
        raise InputError("--json needs the standard output to itself. Write files elsewhere.")
    return console.tell


def write_csv(table: "pd.DataFrame", path: str | None) -> None:
    """Write a table to a file and say so, or else to the standard output."""
    from poolwise.data.writing import write_table

    if path is None:
        with console.writing():
            write_table(table, console.table_stream())
    else:
        write_table(table, path)
        console.tell(f"Wrote {len(table):,} rows to {path}.")


def write_paper_table(table: "Table", path: str) -> None:
    """Write it in the format that the name ends with, and say so."""
    table.save(path)
    console.tell(f"Wrote the table to {path}.")


def write_picture(figure: "Figure", path: str) -> None:
    """Write it in the format that the name ends with, and say so."""
    with replacing(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=_PRINT_DPI)
    console.tell(f"Wrote the picture to {path}.")
