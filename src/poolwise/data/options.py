"""What a user may say about a file, and how messages name it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PROTECTED = "It is protected by a password. Open it in its own program, and save a copy without."


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_table`, checked."""

    labels: tuple[str, ...] = ()
    missing: Mapping[str | None, tuple[object, ...]] = field(default_factory=dict)  # None: all
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header_line: int | None = None
    pad: bool = False
    sheet: str | int | None = None
    columns: tuple[str, ...] = ()


def option(name: str, value: object) -> str:
    """An option as Python and as the command line spell it."""
    flag = "--" + name.replace("_", "-")
    if value is True:
        return f"{name}=True ({flag})"
    written = f'"{value}"' if isinstance(value, str) else str(value)
    return f"{name}={written} ({flag} {written})"
