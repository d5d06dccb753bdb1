"""One text to its several formulas, and what each one's left side says before any data is seen."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from poolwise.data.columns import tidy
from poolwise.formula.syntax.parser import Token, check_text, tokens
from poolwise.model import names
from poolwise.runtime.errors import InputError

Formulas = str | Sequence[str]

MOST_FORMULAS = 100

_RESCOR = re.compile(r"set_rescor\(\s*(?:(TRUE|True|T)|FALSE|False|F)\s*\)")


class Piece(NamedTuple):
    """One formula."""

    text: str
    parameter: str = ""  # the left side's name, if some family has a parameter so named
    owner: str = ""  # the response, in sigma(tarsus) ~
    is_bound: bool = False  # it is one of mvbind()'s

    @property
    def right(self) -> str:
        """From the "~" on, if the left side may be a parameter."""
        return self.text[_tilde(self.text) :]

    @property
    def readable(self) -> str:
        """Its text, without a left side such as sigma(tarsus), which is no expression."""
        return self.right if self.owner else self.text


class Pieces(NamedTuple):
    """All that a text says."""

    formulas: list[Piece]
    rescor: bool = True  # False after set_rescor(FALSE)


def as_text(formula: Formulas) -> str:
    """A list of formulas as one text."""
    if isinstance(formula, list | tuple):
        formula = "; ".join(map(check_text, formula))
    return check_text(formula)


def split(formula: Formulas) -> Pieces:
    """At each ";", and before each further line that has a "~". Other lines carry on."""
    source = as_text(formula)
    texts: list[str] = []
    for line, may_carry_on in _lines(tidy(source)):
        if may_carry_on and texts and not _begins_anew(line, texts[-1]):
            texts[-1] += f"\n{line}"
        else:
            texts.append(line)
    settings = [bool(found[1]) for text in texts if (found := _RESCOR.fullmatch(text))]
    texts = [source] if len(texts) <= 1 and ";" not in source else texts
    pieces = [x for text in texts if not _RESCOR.fullmatch(text) for x in _pieces(text)]
    if len(pieces) > MOST_FORMULAS:
        raise InputError(f"A model may have at most {MOST_FORMULAS} formulas.")
    first, *others = pieces or [Piece("")]
    return Pieces([Piece(first.text, is_bound=first.is_bound), *others], all(settings))


def _begins_anew(line: str, before: str) -> bool:
    if _RESCOR.fullmatch(line) or _RESCOR.fullmatch(before):
        return True
    return _tilde(line) >= 0 and _tilde(before) >= 0


def _outer(text: str) -> Iterator[tuple[Token, int]]:
    """Each token, with the number of brackets that are open before it."""
    depth = 0
    for token in tokens(text):
        yield token, depth
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))


def _tilde(text: str) -> int:
    return next((x.start for x, depth in _outer(text) if x.text == "~" and not depth), -1)


def _lines(source: str) -> Iterator[tuple[str, bool]]:
    """What lies between separators outside brackets, and whether a mere line end came before."""
    start, may_carry_on = 0, False
    if ";" in source or "\n" in source:
        end = 0
        for token, depth in _outer(source):
            is_semicolon = token.text == ";"
            if not depth and (is_semicolon or "\n" in source[end : token.start]):
                if line := source[start : token.start].strip():
                    yield line, may_carry_on
                may_carry_on = not is_semicolon and (bool(line) or may_carry_on)
                start = token.start + is_semicolon
            end = token.start + len(token.text)
    if line := source[start:].strip():
        yield line, may_carry_on


def _pieces(text: str) -> list[Piece]:
    left = list(_outer(text[: max(_tilde(text), 0)]))[:-1]
    name = left[0][0].text if left else ""
    if name in names.FAMILY_PARAMETERS and len(left) == 1:
        return [Piece(text, name)]
    inside, end = _arguments(text, left)
    rest = text[end:].lstrip()
    if name == "mvbind" and inside:
        if not all(inside) or rest[0] not in "~|":
            raise InputError("mvbind() lists the responses that share a formula: mvbind(a, b) ~ x.")
        return [Piece(f"{response} {rest}", is_bound=True) for response in inside]
    if name in names.FAMILY_PARAMETERS and len(inside) == 1 and rest[0] == "~":
        return [Piece(text, name, inside[0])]
    return [Piece(text)]


def _arguments(text: str, left: list[tuple[Token, int]]) -> tuple[list[str], int]:
    """Those of the call that a left side begins with, if it does, and where that call ends."""
    if len(left) < 2 or left[1][0].text != "(":
        return [], 0
    found, start = [], left[1][0].start + 1
    for token, depth in left[2:]:
        if depth == 1 and token.text in (",", ")"):
            found.append(text[start : token.start].strip())
            start = token.start + 1
            if token.text == ")":
                return found, start
    return [], 0


def without_intercept_column(text: str) -> str:
    """With brms's `0 + Intercept` as the intercept that it is."""
    if names.INTERCEPT not in text or (tilde := _tilde(text)) < 0:
        return text
    right = text[tilde + 1 :]
    signs = [x.start for x, depth in _outer(right) if x.text in ("+", "-") and not depth]
    summands = [right[a:b] for a, b in pairwise([0, *signs, len(right)])]
    words = ["".join(summand.split()).removeprefix("+") for summand in summands]
    if names.INTERCEPT not in words or not {"0", "-1"}.intersection(words):
        return text
    dropped = ("", "0", "-1", names.INTERCEPT)
    kept = (x.strip() for x, word in zip(summands, words, strict=True) if word not in dropped)
    return " ".join([text[: tilde + 1], "1", *(x if x[0] in "+-" else f"+ {x}" for x in kept)])
