"""What several formulas say of each response: its mean, its family, and its other parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from poolwise.data.columns import matching_columns, tidy
from poolwise.formula.definitions import (
    IMPUTED_FAMILIES,
    definitions_of,
    find_definitions,
    names_used,
)
from poolwise.formula.syntax.plan import Definition, plain_name
from poolwise.formula.syntax.sides import parameter_of, response_of
from poolwise.formula.syntax.splitting import Formulas, Piece, split, without_intercept_column
from poolwise.model import names
from poolwise.model.families import find_family
from poolwise.model.family import Family
from poolwise.runtime.errors import InputError, joined, listing, one_of, suggestion

ByResponse = str | Mapping[str, str] | None


@dataclass(frozen=True)
class Statement:
    """About one response."""

    name: str
    formula: str
    family: Family
    names_family: bool  # rather than leaving it to the default
    parameters: dict[str, str] = field(default_factory=dict)  # right sides, such as "~ x"
    definitions: dict[str, Definition] = field(default_factory=dict)  # that its formulas use

    @property
    def texts(self) -> list[str]:
        """All its formulas."""
        defining = (own.text for own in self.definitions.values())
        return [self.formula, *self.parameters.values(), *defining]


class Statements(NamedTuple):
    """About a whole model."""

    responses: list[Statement]
    rescor: bool  # whether Gaussian responses have correlated residuals


def read_statements(
    formula: Formulas, header: Sequence[Any], family: ByResponse, link: ByResponse
) -> Statements:
    """Sort formulas by what their left sides are. `header` is the names of the data's columns."""
    pieces, rescor = split(formula)
    if not matching_columns(header, names.INTERCEPT):
        pieces = [x._replace(text=without_intercept_column(x.text)) for x in pieces]
    pieces, definitions = find_definitions(pieces, header)
    imputed = [name for name, own in definitions.items() if own.family]
    columns = {tidy(str(name)) for name in header} if len(pieces) > 1 else set()
    doubtful = [x for x in pieces if x.parameter in columns and not x.owner]
    sure = [x for x in pieces if not x.parameter]
    means = [x for x in pieces if x in sure or x in doubtful]
    named = [_response_name(piece, len(pieces)) for piece in means]
    if repeated := next((name for name in named if named.count(name) > 1), None):
        raise InputError(f"There are two formulas for {repeated}. Keep one.")
    families, links = (
        _by_response(*x, named, imputed) for x in (("family", family), ("link", link))
    )
    for name in (name for name in imputed if isinstance(family, Mapping) and name in family):
        kind = find_family(family[name]).name  # type: ignore[index]
        kind = one_of(f"family for the gaps in {name}:", kind, IMPUTED_FAMILIES)
        definitions[name] = definitions[name]._replace(family=kind)
    found = [
        Statement(name, piece.text, find_family(own or "gaussian", links[name]), own is not None)
        for piece, (name, own) in zip(means, families.items(), strict=True)
    ]
    for piece in doubtful:
        _refuse_both(piece, [x for x in found if x.name != piece.parameter])
    for piece in sure[1:]:
        _refuse_neither(piece, header, found[: means.index(piece)])
    if isinstance(family, Mapping) and (lacking := [x.name for x in found if not x.names_family]):
        raise InputError(f"family names none for {listing(lacking)}. Give each response its own.")
    for piece in (x for x in pieces if x not in means):
        _attach(piece, found, for_all=all(x.is_bound for x in means))
    _share_out(definitions, found)
    return Statements(found, rescor)


def _share_out(definitions: dict[str, Definition], responses: list[Statement]) -> None:
    for own in responses:
        own.definitions.update(definitions_of(own.texts, definitions))
    for name in definitions:
        if len(users := [own.name for own in responses if name in own.definitions]) > 1:
            raise InputError(f"{joined(users)} both use {name}, which can serve only one response.")
        if not users:
            raise InputError(f"{name} has a formula, but no response depends on it. Remove it.")


def _response_name(piece: Piece, count: int) -> str:
    if (node := response_of(piece.text)) is None and count > 1:
        raise InputError(f"{piece.text!r} needs a response or a parameter before its '~'.")
    return "y" if node is None else plain_name(node)


def _by_response(
    option: str, given: ByResponse, responses: list[str], imputed: list[str]
) -> dict[str, str | None]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(responses, given)
    for name in (name for name in given if name not in (*responses, *imputed)):
        advice = suggestion(name, responses)
        raise InputError(f"There is a {option} for {name!r}, which is not a response. {advice}")
    return {name: given.get(name) for name in responses}


def own_name(written: str, family: Family) -> str | None:
    """The family's name for a parameter that may be spelt as in brms; None if it has none."""
    known = (family.extended or family).predictable
    return next((x for x in (written, names.BRMS_PARAMETERS.get(written)) if x in known), None)


def _refuse_both(piece: Piece, others: list[Statement]) -> None:
    name = piece.parameter
    for own in (own for own in others if own_name(name, own.family)):
        raise InputError(
            f"{name} is both a column of the data and a parameter of the {own.family.name} family. "
            f"For the parameter, write {name}({own.name}) ~. For the column, write `{name}` ~."
        )


def _refuse_neither(piece: Piece, header: Sequence[Any], earlier: list[Statement]) -> None:
    node = response_of(piece.text)
    name, _ = (parameter_of(node) if node and not piece.is_bound else None) or ("", None)
    if name and not matching_columns(header, name):
        known = dict.fromkeys(name for own in earlier for name in own.family.predictable)
        if name in known:
            raise InputError(f"{name} has a link of its own. Write {name} ~.")
        used = (x for own in earlier for x in names_used(own.formula))
        advice = suggestion(name, dict.fromkeys([*known, *map(str, header), *used]))
        raise InputError(
            f"{name!r} has a formula, but is neither a column of the data nor a parameter of the "
            f"family, and no formula uses it. {advice}"
        )


def _attach(piece: Piece, responses: list[Statement], *, for_all: bool) -> None:
    """Give a parameter's formula to its response. One after mvbind() is `for_all` of them."""
    written = piece.parameter
    if piece.owner:
        owner, known = _response_name(Piece(f"{piece.owner} ~ 1"), 1), [x.name for x in responses]
        if owner not in known:
            advice = suggestion(owner, known)
            raise InputError(f"In {written}({piece.owner}), {owner!r} is not a response. {advice}")
        responses = [responses[known.index(owner)]]
    takers = [(own, name) for own in responses if (name := own_name(written, own.family))]
    if not takers:
        families = {
            own.family.name: (own.family.extended or own.family).predictable for own in responses
        }
        has = (f"the {x} family has {joined(own or ['none'])}" for x, own in families.items())
        raise InputError(
            f"There is a formula for {written}, but no such parameter or column. Of parameters "
            f"that can have a formula, {joined(has)}."
        )
    if len(takers) > 1 and not for_all:
        raise InputError(
            f"{written} could be that of {joined(own.name for own, _ in takers)}. Give each a "
            f"formula of its own, as in {written}({takers[0][0].name}) ~."
        )
    for own, name in takers:
        if name in own.parameters:
            raise InputError(f"There are two formulas for the {name} of {own.name}. Keep one.")
        own.parameters[name] = piece.right
