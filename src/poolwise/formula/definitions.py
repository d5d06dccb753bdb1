"""The formulas that define a curve's parameters, or model a predictor with gaps."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from poolwise.data.columns import matching_columns
from poolwise.formula.syntax.nodes import NAME, UNCERTAIN, Node, column_node
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.plan import Definition, Plan, plain_name, uses_parameters
from poolwise.formula.syntax.sides import curve_places, left_side_of, parameter_of
from poolwise.formula.syntax.splitting import Piece
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY, LOG
from poolwise.model.names import MU
from poolwise.runtime.errors import InputError, joined

IMPUTED_FAMILIES = ("gaussian", "lognormal")


def names_used(text: str) -> set[str]:
    """On a formula's right side."""
    right = parse(text).operands[-1]
    imputed = (plain_name(x.operands[0]) for x in right.walk() if x.head == "mi" and x.operands)
    return {*right.columns, *imputed}


def find_definitions(
    pieces: list[Piece], header: Sequence[Any]
) -> tuple[list[Piece], dict[str, Definition]]:
    """The pieces that are none, and those that are, by name.

    A parameter's name is no column's, and some formula uses it. That of a named curve needs no
    formula.
    """
    if len(pieces) == 1 and not any(curve_places(pieces[0].text)):
        return pieces, {}
    used = set().union(*(names_used(piece.readable) for piece in pieces))
    rest, found = pieces[:1], dict[str, Definition]()
    for piece in pieces[1:]:
        left, additions = left_side_of(piece.readable)
        parameter = parameter_of(left) if left and not (additions or piece.is_bound) else None
        if left and "mi" in additions and plain_name(left) in used:
            name, own = plain_name(left), Definition(piece.text, IMPUTED_FAMILIES[0])
        elif parameter and parameter[0] in used and not matching_columns(header, parameter[0]):
            name, own = parameter[0], Definition(piece.readable)
        else:
            rest.append(piece)
            continue
        if found.setdefault(name, own) is not own:
            raise InputError(f"There are two formulas for {name}. Keep one.")
    for name, link, is_written in (x for piece in pieces for x in curve_places(piece.readable)):
        if not matching_columns(header, name):
            left_text = (
                column_node(name).text
                if link == IDENTITY
                else f"{link.name}({column_node(name).text})"
            )
            found.setdefault(name, Definition(f"{left_text} ~ 1"))
        elif not is_written:
            raise InputError(
                f"{name} is both a column of the data and a parameter of the curve. Give the "
                f"parameter another name, by adding {name}=... inside the curve's brackets."
            )
    _refuse_columns(rest, pieces, found)
    return rest, found


def _refuse_columns(rest: list[Piece], pieces: list[Piece], found: dict[str, Definition]) -> None:
    """A name with a formula, in a curve, could be a parameter or another response."""
    curve = [name for name, own in found.items() if not own.family]
    rights = (parse(piece.readable).operands[-1] for piece in pieces)
    in_curves = {name for x in rights if uses_parameters(x, curve) for name in x.columns}
    for left in filter(None, (left_side_of(piece.readable)[0] for piece in rest[1:])):
        if (parameter := parameter_of(left)) and parameter[0] in in_curves:
            raise InputError(
                f"{parameter[0]} is a column of the data, so it cannot also be a parameter of the "
                "curve. Rename one of them."
            )


def definitions_of(texts: Sequence[str], every: dict[str, Definition]) -> dict[str, Definition]:
    """Those that some formulas use, directly or not."""
    used, waiting = set[str](), list(texts) if every else []
    while waiting:
        for name in names_used(waiting.pop()) & every.keys() - used:
            used.add(name)
            waiting.append(every[name].text)
    return {name: own for name, own in every.items() if name in used}


def check_definitions(plan: Plan, family: Family) -> None:
    """Refuse a name with two meanings, a circle, and mo() or mi() where they have no meaning."""
    for name in plan.defined.keys() & {
        MU,
        *(own.name for own in (family.extended or family).parameters),
    }:
        raise InputError(
            f"{name} is a parameter of the {family.name} family, so nothing else with a formula "
            "can have that name. Rename it. In sigma's formula, the mean is fitted()."
        )
    every = plan.parts | dict(plan.defined)
    try:
        TopologicalSorter({name: own.uses(plan.defined) for name, own in every.items()}).prepare()
    except CycleError as error:
        circle = ["the mean" if name == MU else name for name in reversed(error.args[1])]
        raise InputError(f"The formulas are circular: {' needs '.join(circle)}.") from None
    if plan.arithmetic and family.response == "categorical":
        raise InputError("A categorical response has a predictor for each category, and no curve.")
    terms = set(plan.variables)
    for node in (*plan.variables, *plan.known, *plan.every_offset, *plan.factors, *plan.strata):
        _check_node(plan, node, is_term=node in terms)
    for name, own in plan.imputed.items():
        _check_imputed(plan, name, own)


def _check_node(plan: Plan, node: Node, is_term: bool) -> None:
    if uses_parameters(node, plan.curve_parameters):
        raise InputError(
            f"{node.text} uses a curve or its parameter, which cannot be in a group term or an "
            "offset. To let a parameter vary, give its own formula a group term."
        )
    may_stand = is_term or (node.head == "mi" and node in plan.known)
    for inner in list(node.walk())[may_stand:]:
        if inner.head in UNCERTAIN:
            raise InputError(
                f"{inner.text} is out of place in {node.text}. It goes by itself or in an "
                f"interaction, with any transform inside it: {inner.head}(log(x))."
            )
    if node.head == "mi" and not (node.operands and plain_name(node.operands[0]) in plan.imputed):
        name = node.operands[0].text if node.operands else "x"
        raise InputError(
            f"mi({name}) needs a model for its gaps. Add a formula: {name} | mi() ~ z."
        )
    for name, own in plan.imputed.items() if node.head not in ("mi", "is_missing") else ():
        if any(inner == own.response for inner in node.walk()):
            raise InputError(
                f"{name} has a model for its gaps, but {node.text} would drop their rows. Write "
                f"mi({name}) in its place."
            )


def _check_imputed(plan: Plan, name: str, own: Plan) -> None:
    others = [call.text for head, call in own.additions.items() if head != "mi"]
    if "weights" in plan.additions:
        others.append("weights(), as each row has a gap of its own")
    if own.link == LOG and own.additions["mi"].operands:
        others.append("both errors and the lognormal family")
    if others:
        raise InputError(f"{name} cannot be imputed with {joined(others)}.")
    if own.response and own.response.head != NAME and len(own.response.columns) > 1:
        raise InputError(f"{name} is made of several columns. Impute each, or make it one column.")
