"""The parts of a formula: its response, fixed terms, offsets and group terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from poolwise.data.columns import matching_columns, tidy
from poolwise.formula.syntax.nodes import ADDITIONS, DOT, NAME, NEGATE, Node, compound
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.terms import MOST_COLUMNS, Term, Terms, expand
from poolwise.runtime.errors import InputError

MOST_GROUP_TERMS = 100


class GroupPlan(NamedTuple):
    """One `(effects | factor)`."""

    effects: Terms
    factor: Term
    correlated: bool

    @property
    def name(self) -> str:
        """The factor's name: "batch:cask"."""
        return ":".join(map(plain_name, self.factor))


@dataclass(frozen=True)
class Plan:
    """What a formula asks for, before any data is seen."""

    response: Node | None
    additions: Mapping[str, Node]  # the calls of trials, se, weights and cens, by function
    paired: bool  # the response was cbind(successes, failures)
    fixed: Terms
    offsets: tuple[Node, ...]
    groups: tuple[GroupPlan, ...]
    strata: Term  # the factors between whose levels sigma differs

    @property
    def variables(self) -> list[Node]:
        """Those of the fixed terms, and those whose effects vary between groups."""
        sums = [self.fixed, *(group.effects for group in self.groups)]
        return list(dict.fromkeys(variable for terms in sums for variable in terms.variables))

    @property
    def factors(self) -> list[Node]:
        """The variables that define groups."""
        return list(dict.fromkeys(variable for group in self.groups for variable in group.factor))

    @property
    def expressions(self) -> list[Node]:
        """Every variable, offset and factor of sigma, with all that is inside them."""
        nodes = (*self.variables, *self.offsets, *self.strata)
        return [part for node in nodes for part in node.walk()]


def plain_name(node: Node) -> str:
    """A variable's name, without backticks or the C() that makes it a factor."""
    while node.head in ("C", "lower"):
        node = node.operands[0]
    return str(node.value) if node.head == NAME else node.text


def columns_named(formula: str, sigma: str | None = None) -> list[str]:
    """The columns that a formula names, in order. A dot adds none."""
    trees = [parse(formula), *([] if sigma is None else [_parse_sigma(sigma)])]
    return list(dict.fromkeys(name for tree in trees for name in tree.columns))


def has_dot(formula: str) -> bool:
    """Whether the formula uses "." for the rest of the columns."""
    return "." in formula and any(node.head == DOT for node in parse(formula).walk())


def dot_columns(formula: str, header: Sequence[Any], sigma: str | None = None) -> tuple[str, ...]:
    """What "." stands for: all but the columns left of the "~" and those that define groups."""
    if not has_dot(formula):
        return ()
    *left, right = parse(formula).operands
    groups = [part.operands[1] for part in _summands(right) if part.head in ("|", "||")]
    apart = {name for node in (*left, *groups) for name in node.columns}
    if len(header) > MOST_COLUMNS + len(named := columns_named(formula, sigma)):
        raise InputError(f"'.' stands for more than {MOST_COLUMNS:,} columns, which is the limit.")
    spelt = {place: name for name in named for place in matching_columns(header, name)}
    names = (spelt.get(place, tidy(str(name))) for place, name in enumerate(header))
    return tuple(name for name in names if name not in apart)


def make_plan(formula: str, sigma: str | None = None, dot: Sequence[str] = ()) -> Plan:
    """Parse and expand a formula. `dot` is the columns that "." stands for."""
    *left, right = parse(formula).operands
    response, additions, paired = _left_side(left[0]) if left else (None, {}, False)
    fixed: list[Node] = []
    offsets: list[Node] = []
    groups: list[GroupPlan] = []
    for part in _summands(right):
        if part.head in ("|", "||"):
            groups += _group_plans(part, dot)
            if len(groups) > MOST_GROUP_TERMS:
                raise InputError(f"A formula may have at most {MOST_GROUP_TERMS} group terms.")
        else:
            (offsets if part.head == "offset" else fixed).append(part)
    terms = expand(compound("+", right.text, *fixed), dot)
    _check_smooths(terms, groups)
    strata = () if sigma is None else _strata(sigma)
    # a:b and b:a are one factor.
    factors: dict[frozenset[Node], Term] = {}
    shared = (g._replace(factor=factors.setdefault(frozenset(g.factor), g.factor)) for g in groups)
    once = tuple(dict.fromkeys(offsets))
    return Plan(response, additions, paired, terms, once, tuple(shared), strata)


def _summands(node: Node) -> Iterator[Node]:
    if node.head != "+":
        yield node
        return
    for part in node.operands:
        # A bracket's subtractions stay inside it.
        if any(inner.head == NEGATE for inner in part.operands):
            yield part
        else:
            yield from _summands(part)


def _group_plans(node: Node, dot: Sequence[str]) -> list[GroupPlan]:
    if not node.bracketed:
        raise InputError("A group term goes in brackets of its own: y ~ x + (1 | group).")
    effects, factors = expand(node.operands[0], dot), expand(node.operands[1])
    if not (effects.intercept or effects.terms):
        raise InputError(f"{node.quoted} has no effects. For an intercept, write (1 | group).")
    if not factors.terms:
        raise InputError(f"{node.quoted} needs a grouping column after the bar.")
    return [GroupPlan(effects, factor, node.head == "|") for factor in factors.terms]


def _check_smooths(fixed: Terms, groups: list[GroupPlan]) -> None:
    misplaced = [variable for term in fixed.terms if len(term) > 1 for variable in term]
    misplaced += [variable for group in groups for variable in group.effects.variables]
    for variable in misplaced:
        if variable.head == "s":
            raise InputError(
                f"{variable.text} must be a term by itself, outside interactions and group terms. "
                f"poly({variable.operands[0].text}, 3) gives a curve that can go there."
            )


def _left_side(node: Node) -> tuple[Node, dict[str, Node], bool]:
    additions: dict[str, Node] = {}
    while node.head == "|" and not node.bracketed:
        node, extra = node.operands
        for call in _summands(extra):
            if call.head not in ADDITIONS:
                raise InputError(
                    f"{call.text} cannot follow the response's bar. "
                    "The choices are trials(n), se(s), weights(w) and cens(c), joined by '+'."
                )
            if additions.setdefault(call.head, call) is not call:
                raise InputError(f"The formula has {call.head}() twice. Keep one.")
    if not node.columns:
        raise InputError(f"The response, {node.text}, names no column of the data.")
    if node.head == "+" and not node.bracketed and all(x.head == NAME for x in node.operands):
        raise InputError(f"A model has one response. For the sum, write I({node.text}) ~.")
    if node.head != "cbind":
        return node, additions, False
    if "trials" in additions:
        raise InputError("cbind(successes, failures) already gives the trials. Remove trials().")
    additions["trials"] = compound("trials", node.text, _total(*node.operands))
    return node.operands[0], additions, True


def _total(successes: Node, failures: Node) -> Node:
    """The trials of cbind(k, n - k) are n, which new rows can give without k."""
    if failures.head == "+" and len(failures.operands) == 2:
        total, less = failures.operands
        if less.head == NEGATE and less.operands[0] == successes:
            return total
    return compound("+", f"{successes.quoted} + {failures.quoted}", successes, failures)


def _parse_sigma(sigma: object) -> Node:
    if not isinstance(sigma, str):
        raise InputError("sigma is a formula that names a factor, such as sigma='~ C(week)'.")
    text = sigma if "~" in sigma else f"~ {sigma}"
    if has_dot(text):
        raise InputError("A dot cannot stand in sigma's formula. Name the factor.")
    return parse(text).operands[-1]


def _strata(sigma: str) -> Term:
    terms = expand(_parse_sigma(sigma))
    variables = tuple(terms.variables)
    if variables and len(terms.terms[-1]) < len(variables):
        crossing = ":".join(variable.text for variable in variables)
        raise InputError(
            f"sigma takes one value for each level of one factor, so {sigma!r} cannot be fitted. "
            f"For one value in each combination, write sigma='~ {crossing}'."
        )
    return variables
