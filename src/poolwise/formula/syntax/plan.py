"""The parts of a formula: its response, fixed terms, offsets and group terms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from poolwise.data.columns import label_of, matching_columns, tidy
from poolwise.formula.syntax.nodes import (
    ADDITIONS,
    CONSTANT,
    DOT,
    IN_TIME,
    NAME,
    NEGATE,
    RELATED,
    SMOOTHS,
    Node,
    compound,
)
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.splitting import Formulas, split, without_intercept_column
from poolwise.formula.syntax.terms import MOST_COLUMNS, Term, Terms, expand
from poolwise.formula.syntax.time_terms import process_of, title_of
from poolwise.model.family import Family
from poolwise.model.names import MU
from poolwise.runtime.errors import InputError

MOST_GROUP_TERMS = 100


class GroupPlan(NamedTuple):
    """One `(effects | factor)`."""

    effects: Terms
    factor: Term
    correlated: bool
    label: str | None = None  # the p of (1 | p | g)
    is_related: bool = False  # its levels have the structure that its factor names
    title: str = ""  # its name, if another term has its factor's

    @property
    def name(self) -> str:
        """The factor's name: "batch:cask"."""
        return self.title or ":".join(map(plain_name, self.factor))

    @property
    def process(self) -> str:
        """That of an ar() or rw(), whose levels are moments. Otherwise it is empty."""
        return process_of(self.factor[0]) if self.factor[0].head in IN_TIME else ""

    @property
    def is_trend(self) -> bool:
        """Whether it is part of every group's mean, as a fixed term is. Such terms come first."""
        return self.factor[0].head == "rw"


@dataclass(frozen=True)
class Plan:
    """What a formula asks for, before any data is seen."""

    response: Node | None
    additions: Mapping[str, Node]  # the calls of those that follow the response's bar, by function
    paired: bool  # the response was cbind(successes, failures)
    fixed: Terms
    offsets: tuple[Node, ...]
    groups: tuple[GroupPlan, ...]
    strata: Term  # the factors between whose levels sigma differs
    parameters: Mapping[str, "Plan"] = field(default_factory=dict)  # those that have a formula
    series: Node | None = None  # the ar() of its residuals

    @property
    def parts(self) -> dict[str, "Plan"]:
        """The formula of each linear predictor. The response's own goes by MU."""
        return {MU: self, **self.parameters}

    @property
    def sums(self) -> list[Terms]:
        """This formula's fixed terms, and then each of its group terms' effects."""
        return [self.fixed, *(group.effects for group in self.groups)]

    @property
    def designs(self) -> list[Terms]:
        """The sums of every part, end to end."""
        return [terms for part in self.parts.values() for terms in part.sums]

    def first_design(self, part: str) -> int:
        """Where a part's sums begin among the designs."""
        before = list(self.parts.values())[: list(self.parts).index(part)]
        return sum(len(own.sums) for own in before)

    @property
    def every_group(self) -> list[GroupPlan]:
        """The group terms of all the parts."""
        return [group for part in self.parts.values() for group in part.groups]

    @property
    def every_offset(self) -> list[Node]:
        """The offsets of all the parts."""
        return list(dict.fromkeys(call for part in self.parts.values() for call in part.offsets))

    @property
    def variables(self) -> list[Node]:
        """Those of the fixed terms, and those whose effects vary between groups."""
        return list(dict.fromkeys(node for terms in self.designs for node in terms.variables))

    @property
    def factors(self) -> list[Node]:
        """The variables that define groups."""
        return list(dict.fromkeys(node for group in self.every_group for node in group.factor))

    @property
    def expressions(self) -> list[Node]:
        """Every variable, offset and factor of sigma, with all that is inside them."""
        nodes = (*self.variables, *self.every_offset, *self.strata)
        return [part for node in nodes for part in node.walk()]

    @property
    def errors_are_known(self) -> bool:
        """Whether se() takes the place of sigma."""
        return "se" in self.additions and not self.additions["se"].flag("sigma")

    def with_copies(self, parameters: Sequence[str]) -> "Plan":
        """With the response's own terms for some parameters too, as its categories have them."""
        copy = Plan(None, {}, False, self.fixed, self.offsets, self.groups, ())
        return replace(self, parameters=dict.fromkeys(parameters, copy) | dict(self.parameters))

    @property
    def trends(self) -> list[GroupPlan]:
        """The random walks of all the parts."""
        return [group for group in self.every_group if group.is_trend]

    def for_family(self, family: Family) -> "Plan":
        """A Gaussian response's ar() is in its residuals, unless it is asked to be latent."""
        calls = (group.factor[0] for group in self.groups if family.name == "gaussian")
        call = next((x for x in calls if x.head == "ar" and not x.flag("latent")), None)
        others = tuple(group for group in self.groups if group.factor != (call,))
        return replace(self, groups=others, series=call) if call else self

    def with_groups(self, change: Callable[[GroupPlan], GroupPlan | None]) -> "Plan":
        """With each group term as `change` gives it, or without it."""
        parts = {
            name: replace(own, groups=tuple(filter(None, map(change, own.groups))))
            for name, own in self.parts.items()
        }
        return replace(parts.pop(MU), parameters=parts)


def plain_name(node: Node) -> str:
    """A variable's name, without backticks or the C() that makes it a factor."""
    while node.head in ("C", "lower", *RELATED):
        node = node.operands[0]
    if node.head == "mm":
        return f"mm({','.join(map(plain_name, members(node)))})"
    return str(node.value) if node.head == NAME else node.text


def members(node: Node) -> tuple[Node, ...]:
    """The columns that name a row's groups in a factor: several for mm(), and otherwise one."""
    return node.operands[: node.options["members"]] if node.head == "mm" else (node,)


def _tree(formula: str) -> Node:
    """With the middle of each (1 | p | g) made an option, since it is no column."""
    tree = parse(formula)
    *left, right = tree.operands
    return replace(tree, operands=(*left, _with_labels(right)))


def _with_labels(node: Node) -> Node:
    if node.head == "+":
        return replace(node, operands=tuple(map(_with_labels, node.operands)))
    if node.head not in ("|", "||"):
        return node
    inner, factor = node.operands
    if inner.head not in ("|", "||") or inner.bracketed:
        return node
    effects, label = inner.operands
    if "||" in (node.head, inner.head) or label.head not in (NAME, CONSTANT):
        raise InputError(
            f"In {node.quoted}, a label between single bars is all that can come before the "
            "group: (1 | p | group). Terms with the same label have correlated effects."
        )
    return replace(node, operands=(effects, factor), options={"label": label_of(label.value)})


def response_of(formula: str) -> Node | None:
    """What one formula models."""
    *left, _ = parse(formula).operands
    return _left_side(left[0])[0] if left else None


def columns_in(formulas: Iterable[str], sigma: str | None = None) -> list[str]:
    """The columns that some single formulas name, in order. A dot adds none."""
    trees = [*map(_tree, formulas), *([] if sigma is None else [_parse_sigma(sigma)])]
    return list(dict.fromkeys(name for tree in trees for name in tree.columns))


def _texts(formula: Formulas) -> list[str]:
    """With no data to say otherwise, a left side that could be a parameter is one."""
    texts = (x.right if x.parameter else x.text for x in split(formula).formulas)
    return list(map(without_intercept_column, texts))


def columns_named(formula: Formulas, sigma: str | None = None) -> list[str]:
    """The columns that a model's formulas name, in order. A dot adds none."""
    return columns_in(_texts(formula), sigma)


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
    for *left, right in (_tree(text).operands for text in _texts(formula)):
        groups = [part.operands[1] for part in _summands(right) if part.head in ("|", "||")]
        groups += [part for part in _summands(right) if part.head in ("car", *IN_TIME)]
        apart |= {name for node in (*left, *groups) for name in node.columns}
    if len(header) > MOST_COLUMNS + len(named := columns_named(formula, sigma)):
        raise InputError(f"'.' stands for more than {MOST_COLUMNS:,} columns, which is the limit.")
    spelt = {place: name for name in named for place in matching_columns(header, name)}
    names = (spelt.get(place, tidy(str(name))) for place, name in enumerate(header))
    return tuple(name for name in names if name not in apart)


def make_plan(
    formula: str,
    sigma: str | None = None,
    dot: Sequence[str] = (),
    parameters: Mapping[str, str] | None = None,
) -> Plan:
    """Parse and expand one response's formula, and the right sides that its `parameters` have.

    `dot` is the columns that "." stands for.
    """
    *left, right = _tree(formula).operands
    response, additions, paired = _left_side(left[0]) if left else (None, {}, False)
    fixed: list[Node] = []
    offsets: list[Node] = []
    groups: list[GroupPlan] = []
    for part in _summands(right):
        if part.head in ("|", "||"):
            groups += _group_plans(part, dot)
            if len(groups) > MOST_GROUP_TERMS:
                raise InputError(f"A formula may have at most {MOST_GROUP_TERMS} group terms.")
        elif part.head == "car":
            groups.append(GroupPlan(Terms(True, ()), (part,), True, is_related=True))
        elif part.head in IN_TIME:
            own = GroupPlan(Terms(True, ()), (part,), False, title=title_of(part))
            groups.insert(0 if own.is_trend else len(groups), own)
            # A smooth walk is measured from a line, whose slope is a coefficient.
            fixed += [
                compound("I", x.text, x) if x.head != NAME else x
                for x in part.operands
                if own.process == "rw2"
            ]
        else:
            (offsets if part.head == "offset" else fixed).append(part)
    terms = expand(compound("+", right.text, *fixed), dot)
    _check_smooths(terms, groups)
    strata = () if sigma is None else _strata(sigma)
    further = {name: make_plan(text, dot=dot) for name, text in (parameters or {}).items()}
    once = tuple(dict.fromkeys(offsets))
    plan = Plan(response, additions, paired, terms, once, _merged(groups), strata, further)
    # a:b and b:a are one factor.
    factors: dict[frozenset[Node], Term] = {}
    _check_grouping(plan)
    plan = plan.with_groups(partial(_beside, plan.every_group))
    return plan.with_groups(
        lambda x: x._replace(factor=factors.setdefault(frozenset(x.factor), x.factor))
    )


def _check_grouping(plan: Plan) -> None:
    within = [x for group in plan.every_group if not group.title for x in group.factor]
    for node in (node for node in (*plan.expressions, *within) if node.head in IN_TIME):
        raise InputError(f"{node.text} is a term by itself: y ~ x + {node.text}.")
    if len(calls := [x.factor[0].text for x in plan.groups if x.factor[0].head == "ar"]) > 1:
        raise InputError(f"A formula may have one ar(), and this has {' and '.join(calls)}.")
    for node in (node for node in plan.expressions if node.head in ("mm", *RELATED)):
        place = "as a term by itself" if node.head == "car" else f"after a bar: (1 | {node.text})"
        raise InputError(f"{node.text} names groups, so it goes {place}.")


def _beside(every: list[GroupPlan], group: GroupPlan) -> GroupPlan:
    """A plain term shares a map's levels. A gr() beside another of its factor is told apart."""
    others = [x for x in every if x.name == group.name and x.factor != group.factor]
    if group.factor[0].head == "gr" and others:
        kinds = list(group.factor[0].options) if any(x.is_related for x in others) else []
        return group._replace(title=f"gr({','.join([group.name, *kinds])})")
    maps = [x.factor for x in others if x.factor[0].head == "car"]
    return group._replace(factor=maps[0]) if maps and not group.is_related else group


def _merged(groups: list[GroupPlan]) -> tuple[GroupPlan, ...]:
    """Within one formula, terms that share a covariance matrix are one term."""
    merged: dict[object, GroupPlan] = {}
    for place, group in enumerate(groups):
        key = place if group.label is None else (group.label, frozenset(group.factor))
        first, own = merged.setdefault(key, group).effects, group.effects
        terms = tuple(dict.fromkeys([*first.terms, *own.terms]))
        merged[key] = merged[key]._replace(effects=Terms(first.intercept or own.intercept, terms))
    return tuple(merged.values())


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
    if effects.is_empty:
        raise InputError(f"{node.quoted} has no effects. For an intercept, write (1 | group).")
    if not factors.terms:
        raise InputError(f"{node.quoted} needs a grouping column after the bar.")
    label = node.options.get("label")
    for factor in (
        x for x in factors.terms if len(x) > 1 and {y.head for y in x} & {"mm", *RELATED}
    ):
        raise InputError(
            f"{':'.join(own.text for own in factor)} cannot be crossed. Give it a term of its own."
        )
    return [
        GroupPlan(effects, x, node.head == "|", label, x[0].head in RELATED) for x in factors.terms
    ]


def _check_smooths(fixed: Terms, groups: list[GroupPlan]) -> None:
    misplaced = [variable for term in fixed.terms if len(term) > 1 for variable in term]
    misplaced += [variable for group in groups for variable in group.effects.variables]
    for variable in misplaced:
        if variable.head in SMOOTHS:
            raise InputError(
                f"{variable.text} must be a term by itself, outside interactions and group terms. "
                "For a curve at each level, add by=factor inside it. "
                f"ns({variable.operands[0].text}, 3) and poly() give curves that can go anywhere."
            )


def _left_side(node: Node) -> tuple[Node, dict[str, Node], bool]:
    additions: dict[str, Node] = {}
    while node.head == "|" and not node.bracketed:
        node, extra = node.operands
        for call in _summands(extra):
            if call.head not in ADDITIONS:
                raise InputError(
                    f"{call.text} cannot follow the response's bar. "
                    "The choices are trials(n), se(s), weights(w), cens(c), trunc(lb=, ub=) and "
                    "rate(t), joined by '+'."
                )
            if additions.setdefault(call.head, call) is not call:
                raise InputError(f"The formula has {call.head}() twice. Keep one.")
    if not node.columns:
        raise InputError(f"The response, {node.text}, names no column of the data.")
    if node.head == "+" and not node.bracketed and all(x.head == NAME for x in node.operands):
        each = ", ".join(operand.text for operand in node.operands)
        raise InputError(
            f"A formula has one response. For the sum, write I({node.text}) ~. To model each, "
            f"write mvbind({each}) ~."
        )
    if node.head != "cbind":
        return node, additions, False
    if len(node.operands) > 2:
        raise InputError(
            f"In {node.text}, cbind takes 2 values. For several responses, write mvbind()."
        )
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
