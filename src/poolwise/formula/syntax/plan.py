"""The parts of a formula: its response, fixed terms, offsets and group terms."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from poolwise.formula.syntax.nodes import (
    IN_TIME,
    NAME,
    RELATED,
    UNCERTAIN,
    Node,
)
from poolwise.formula.syntax.terms import Term, Terms
from poolwise.formula.syntax.time_terms import process_of
from poolwise.model.curves import CURVES
from poolwise.model.curves.errors import FITTED
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY, Link
from poolwise.model.names import MU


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


class Definition(NamedTuple):
    """The formula of a curve's parameter, or of a predictor with gaps."""

    text: str
    family: str = ""  # of such a predictor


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
    arithmetic: Node | None = None  # what it adds to its linear terms, if it is a curve
    link: Link = IDENTITY  # in a definition: from what it defines to its right side
    defined: Mapping[str, "Plan"] = field(default_factory=dict)  # by `Definition`s

    @cached_property
    def parts(self) -> dict[str, "Plan"]:
        """The formula of each linear predictor. The response's own goes by MU."""
        linear = {x: own for x, own in self.defined.items() if not own.is_derived}
        return {MU: self, **self.parameters, **linear}

    @property
    def is_derived(self) -> bool:
        """Whether it is arithmetic alone."""
        return (
            self.arithmetic is not None
            and self.fixed.is_empty
            and not (self.groups or self.offsets)
        )

    @cached_property
    def curve_parameters(self) -> dict[str, "Plan"]:
        """Of those that are defined."""
        return {name: own for name, own in self.defined.items() if own.response is None}

    @property
    def imputed(self) -> dict[str, "Plan"]:
        """Of those that are defined: the predictors with gaps or errors."""
        return {name: own for name, own in self.defined.items() if own.response is not None}

    @property
    def without_gap_models(self) -> "Plan":
        """The formulas that would be left if every mi() predictor were known."""
        return replace(self, defined=self.curve_parameters)

    @property
    def error_columns(self) -> list[str]:
        """Those that give the standard errors of mi() predictors."""
        return [name for own in self.imputed.values() for name in own.additions["mi"].columns]

    @property
    def curves(self) -> list[Node]:
        """The arithmetic of all its formulas."""
        every = (self.parts | dict(self.defined)).values()
        return [own.arithmetic for own in every if own.arithmetic]

    @property
    def uncertain(self) -> list[Node]:
        """The mo() and mi() among this formula's own variables."""
        nodes = (node for terms in self.sums for node in terms.variables)
        return list(dict.fromkeys(node for node in nodes if node.head in UNCERTAIN))

    @cached_property
    def known(self) -> list[Node]:
        """The largest pieces of all its arithmetic that the data alone decide."""

        def within(node: Node) -> Iterator[Node]:
            if node.head == "mi" or not uses_parameters(node, self.curve_parameters, "mi"):
                yield from [node] if node.columns else ()
            else:
                yield from (piece for operand in node.operands for piece in within(operand))

        return list(dict.fromkeys(piece for node in self.curves for piece in within(node)))

    def reads(self, parts: Iterable[str]) -> set[str]:
        """These parts, and every part or definition that they are made of."""
        every, found, waiting = self.parts | dict(self.defined), set(), list(parts)
        while waiting:
            if (name := waiting.pop()) in every and name not in found:
                found.add(name)
                waiting += every[name].uses(self.defined)
        return found

    def uses(self, defined: Mapping[str, "Plan"]) -> Iterator[str]:
        """The definitions that this formula names, and MU if it reads fitted()."""
        for node in (*self.uncertain, *(self.arithmetic.walk() if self.arithmetic else ())):
            if node.head == FITTED:
                yield MU
            elif node.head == "mi" and (name := plain_name(node.operands[0])) in defined:
                yield name
            elif node.head == NAME and node.value in defined and not defined[node.value].response:
                yield node.value

    @cached_property
    def sums(self) -> list[Terms]:
        """This formula's fixed terms, and then each of its group terms' effects."""
        return [self.fixed, *(group.effects for group in self.groups)]

    @cached_property
    def designs(self) -> list[Terms]:
        """The sums of every part, end to end."""
        return [terms for part in self.parts.values() for terms in part.sums]

    def first_design(self, part: str) -> int:
        """Where a part's sums begin among the designs."""
        before = list(self.parts.values())[: list(self.parts).index(part)]
        return sum(len(own.sums) for own in before)

    @cached_property
    def every_group(self) -> list[GroupPlan]:
        """The group terms of all the parts."""
        return [group for part in self.parts.values() for group in part.groups]

    @cached_property
    def every_offset(self) -> list[Node]:
        """The offsets of all the parts."""
        return list(dict.fromkeys(call for part in self.parts.values() for call in part.offsets))

    @cached_property
    def variables(self) -> list[Node]:
        """Those of the fixed terms, and those whose effects vary between groups."""
        return list(dict.fromkeys(node for terms in self.designs for node in terms.variables))

    @cached_property
    def factors(self) -> list[Node]:
        """The variables that define groups."""
        return list(dict.fromkeys(node for group in self.every_group for node in group.factor))

    @cached_property
    def expressions(self) -> list[Node]:
        """Every variable, offset and factor of sigma, with all that is inside them."""
        nodes = (*self.variables, *self.known, *self.every_offset, *self.strata)
        return [part for node in nodes for part in node.walk()]

    @property
    def errors_are_known(self) -> bool:
        """Whether se() takes the place of sigma."""
        return "se" in self.additions and not self.additions["se"].flag("sigma")

    def with_copies(self, parameters: Sequence[str]) -> "Plan":
        """With the response's own terms for some parameters too, as its categories have them."""
        if not parameters:
            return self
        copy = Plan(None, {}, False, self.fixed, self.offsets, self.groups, ())
        return replace(self, parameters=dict.fromkeys(parameters, copy) | dict(self.parameters))

    @property
    def trends(self) -> list[GroupPlan]:
        """The random walks of all the parts."""
        return [group for group in self.every_group if group.is_trend]

    @property
    def in_time(self) -> list[Node]:
        """Every ar() and rw(), with that of the residuals first."""
        calls = (self.series, *(x.factor[0] for x in self.every_group if x.process))
        return list(dict.fromkeys(filter(None, calls)))

    def for_family(self, family: Family) -> "Plan":
        """A Gaussian response's ar() is in its residuals, unless it is asked to be latent.

        An ordinal curve needs an intercept, which moves the thresholds.
        """
        if self.arithmetic and family.response == "ordered":
            return replace(self, fixed=replace(self.fixed, intercept=True))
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
        defined = {name: parts.pop(name, own) for name, own in self.defined.items()}
        return replace(parts.pop(MU), parameters=parts, defined=defined)


def uses_parameters(node: Node, names: Collection[str], *heads: str) -> bool:
    """Whether it has one of these names, a named curve, fitted(), or any further head."""
    return any(
        x.value in names if x.head == NAME else x.head in CURVES or x.head in (FITTED, *heads)
        for x in node.walk()
    )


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
