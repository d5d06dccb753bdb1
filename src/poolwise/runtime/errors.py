"""The one error for bad input, and helpers that word it."""

import difflib
import numbers
from collections.abc import Iterable


class InputError(ValueError):
    """A refusal of a user's input. The message names the cause and, where there is one, the fix."""

    __module__ = "poolwise"


class FitWarning(UserWarning):
    """Something about a fit that its printed form also says, and that nobody should miss."""

    __module__ = "poolwise"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names and join them, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def joined(words: Iterable[str], shown: int | None = None) -> str:
    """Such as "a, b and c". Of more than six words, only so many are `shown`."""
    words = list(words)
    if shown and len(words) > 6:
        words[shown:] = [f"{len(words) - shown} more"]
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the valid names nearest to a wrong one, or else all of them."""
    known = list(known)
    lowered = [choice.casefold() for choice in known]
    close = difflib.get_close_matches(str(name).casefold()[:100], lowered, n=3)
    nearest = [choice for match in close for choice in known if choice.casefold() == match]
    if nearest:
        return f"Did you mean {' or '.join(map(repr, dict.fromkeys(nearest)))}?"
    return f"The choices are {listing(known, most=16)}." if known else "There are none."


def one_of(option: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is among the choices, and refuse it otherwise."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {option} {value!r}. {suggestion(value, choices)}")
    return value


def whole_number(option: str, value: object, least: int, most: int | None = None) -> int:
    """Return `value` as an int if it is a whole number in range, and refuse it otherwise."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise InputError(f"{option} must be a whole number {span}, not {value!r}.")


def fraction(option: str, value: object) -> float:
    """Return `value` as a float if it lies strictly between 0 and 1, and refuse it otherwise."""
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{option} must be a number between 0 and 1, not {value!r}.")


def check_callable(option: str, function: object) -> None:
    """Refuse anything but a function."""
    if not callable(function):
        raise InputError(f"{option} must be a function, not {function!r:.60}.")
