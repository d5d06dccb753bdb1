"""The columns that formulas name, before any data is seen."""

from collections.abc import Iterable, Sequence
from typing import Any

from poolwise.data.columns import matching_columns, tidy
from poolwise.formula.syntax.nodes import (
    DOT,
    IN_TIME,
    Node,
)
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.sides import (
    curve_places,
    parameter_of,
    response_of,
    summands,
    tree_of,
)
from poolwise.formula.syntax.splitting import Formulas, split, without_intercept_column
from poolwise.formula.syntax.terms import MOST_COLUMNS
from poolwise.runtime.errors import InputError


def columns_in(formulas: Iterable[str], sigma: str | None = None) -> list[str]:
    """The columns that some single formulas name, in order. A dot adds none."""
    trees = [*map(tree_of, formulas), *([] if sigma is None else [parse_sigma(sigma)])]
    return list(dict.fromkeys(name for tree in trees for name in tree.columns))


def _texts(formula: Formulas) -> list[str]:
    """With no data to say otherwise, a left side that could be a parameter is one."""
    texts = (x.right if x.parameter else x.text for x in split(formula).formulas)
    return list(map(without_intercept_column, texts))


def columns_named(formula: Formulas, sigma: str | None = None) -> list[str]:
    """The columns that a model's formulas name, in order. A dot adds none."""
    return columns_in(_texts(formula), sigma)


def may_be_parameters(formula: Formulas) -> set[str]:
    """Those of `columns_named` that are a curve's parameters, unless the data has them."""
    _, *others = pieces = split(formula).formulas
    lefts = (parameter_of(left) for x in others if (left := response_of(x.readable)))
    return {x[0] for x in lefts if x} | {x[0] for own in pieces for x in curve_places(own.readable)}


def trees_named(formula: Formulas) -> set[str]:
    """The side tables that are phylogenies."""
    nodes = (node for text in _texts(formula) for node in tree_of(text).walk())
    return {str(node.options["tree"]) for node in nodes if "tree" in node.options}


def has_dot(formula: Formulas) -> bool:
    """Whether a formula uses "." for the rest of the columns."""
    trees = (parse(text) for text in _texts(formula) if "." in text)
    return any(node.head == DOT for tree in trees for node in tree.walk())


def dot_columns(
    formula: Formulas, header: Sequence[Any], sigma: str | None = None
) -> tuple[str, ...]:
    """What "." stands for: all but the columns left of a "~" and those that define groups."""
    if not has_dot(formula):
        return ()
    apart = set()
    for *left, right in (tree_of(text).operands for text in _texts(formula)):
        groups = [part.operands[1] for part in summands(right) if part.head in ("|", "||")]
        groups += [part for part in summands(right) if part.head in ("car", *IN_TIME)]
        apart |= {name for node in (*left, *groups) for name in node.columns}
    if len(header) > MOST_COLUMNS + len(named := columns_named(formula, sigma)):
        raise InputError(f"'.' stands for more than {MOST_COLUMNS:,} columns, which is the limit.")
    spelt = {place: name for name in named for place in matching_columns(header, name)}
    names = (spelt.get(place, tidy(str(name))) for place, name in enumerate(header))
    return tuple(name for name in names if name not in apart)


def parse_sigma(sigma: object) -> Node:
    """The right side of the option."""
    if not isinstance(sigma, str):
        raise InputError("sigma is a formula that names a factor, such as sigma='~ C(week)'.")
    text = sigma if "~" in sigma else f"~ {sigma}"
    if has_dot(text):
        raise InputError("A dot cannot stand in sigma's formula. Name the factor.")
    return parse(text).operands[-1]
