"""A plan's expressions in some rows: its curves, and what mo() and mi() add to a predictor.

A design holds mo(x) or mi(x) as a plain variable that stands in for it. The predictor then gains
its own derivative in that variable, times how far the estimated value lies from the stand-in.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from operator import mul
from typing import NamedTuple

import numpy as np

from poolwise.formula.arithmetic import inverse_link, translate
from poolwise.formula.design.matrix import Column, Variables, fill
from poolwise.formula.evaluation.as_seen import seen_name
from poolwise.formula.evaluation.reading import Reading, doubt_source
from poolwise.formula.evaluation.uncertain import shifts, steps_of
from poolwise.formula.evaluation.variables import Numeric
from poolwise.formula.syntax.nodes import NAME, UNCERTAIN, Node, column_node
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.plan import Plan, plain_name, uses_parameters
from poolwise.model import names
from poolwise.model.curves import CURVES
from poolwise.model.curves.errors import FITTED
from poolwise.model.expressions.graph import (
    COLUMN,
    ONE,
    PREDICTOR,
    SCALAR,
    ZERO,
    Expression,
    apply,
    leaf,
)
from poolwise.model.expressions.shaping import CurveCall, Shaping
from poolwise.model.names import MU
from poolwise.runtime.arrays import Bools, Floats


class Slope(NamedTuple):
    """A part's derivative in some of its variables."""

    part: str
    variables: frozenset[Node]

    def columns(self, layout: list[Column], variables: Variables, size: int) -> Floats:
        """That of some of the part's columns."""
        ones = dict.fromkeys(self.variables, Numeric(("",), np.ones((1, size))))
        found, own = np.zeros((len(layout), size)), [self.variables <= {*x.term} for x in layout]
        found[own] = fill(
            [x for x, has in zip(layout, own, strict=True) if has], {**variables, **ones}, size
        )
        return found


class Shapes:
    """`shaping` reads the plan's parts, `slopes` and `noises`, all by name.

    The models of gaps read the rows as they were `seen`, if a question has changed them.
    """

    def __init__(
        self, plan: Plan, reading: Reading, prefixes: Mapping[str, str], seen: Reading | None = None
    ) -> None:
        self._plan, self._reading, self._prefixes = plan, reading, prefixes
        self._seen = seen or reading
        self._known, self._results = set(plan.known), dict[str, Expression]()
        self._columns: dict[str, Floats] = {}
        self._calls: dict[Node, CurveCall] = {}
        self._simplexes: list[tuple[str, ...]] = []
        self.slopes: dict[str, Slope] = {}
        self.noises: dict[str, Floats] = {}  # standard normal in the rows that have a 1
        every = {name: self._result(name) for name in plan.parts}
        # A parameter of a curve is read only through the results that have it.
        shaped = {
            x: own for x, own in every.items() if own.operands and x not in plan.curve_parameters
        }
        self.shaping = Shaping(
            results=shaped,
            places={},
            columns=self._columns,
            simplexes=tuple(self._simplexes),
            links={x: own.link for x, own in plan.curve_parameters.items() if not own.is_derived},
            is_curve=any(own.arithmetic for own in plan.parts.values()),
            calls=tuple(self._calls.values()),
        )

    def _rows(self, part: str) -> Reading:
        return self._seen if part in self._plan.imputed else self._reading

    def _column(self, part: str, name: str, values: Floats | Bools) -> Expression:
        name = name if self._rows(part) is self._reading else seen_name(name)
        self._columns[name] = np.asarray(values, np.float64)
        return leaf(COLUMN, name)

    def _result(self, part: str) -> Expression:
        """On the scale of its linear predictor."""
        if part in self._results:
            return self._results[part]
        own = self._plan.parts.get(part) or self._plan.defined[part]
        result = leaf(PREDICTOR, part) if part in self._plan.parts else ZERO
        if own.arithmetic:
            result += translate(own.arithmetic, partial(self._special, part))
        departures = {node: self._departure(part, node) for node in own.uncertain}
        terms = (term for terms in own.sums for term in terms.terms)
        moving = ([x for x in term if departures.get(x, ZERO) is not ZERO] for term in terms)
        sets = (
            x for term in moving for size in range(len(term)) for x in combinations(term, size + 1)
        )
        for nodes in {frozenset(own): own for own in sets}.values():
            name = f"d {part} / d {':'.join(node.text for node in nodes)}"
            self.slopes[name] = Slope(part, frozenset(nodes))
            result += reduce(mul, map(departures.__getitem__, nodes), leaf(PREDICTOR, name))
        return self._results.setdefault(part, result)

    def _special(self, part: str, node: Node) -> Expression | None:
        if node in self._known:
            own = self._column(part, node.key, self._rows(part).known(node))
            return own + self._imputation(part, node) if node.head == "mi" else own
        if node.head == NAME:
            return inverse_link(self._plan.defined[node.value].link, self._result(node.value))
        if node.head == FITTED:
            return self._result(MU)
        if node.head not in CURVES:
            return None
        curve = CURVES[node.head]
        operands = [translate(x, partial(self._special, part)) for x in node.operands]
        places = (x.value if x.head == NAME else None for x in node.operands[len(curve.inputs) :])
        inputs, value = tuple(operands[: len(curve.inputs)]), curve.expression(*operands)
        self._calls[node] = CurveCall(node.head, inputs, tuple(places), value)
        return value

    def _departure(self, part: str, node: Node) -> Expression:
        """How far an estimated value lies from its stand-in."""
        assert node.head in UNCERTAIN
        return (self._imputation if node.head == "mi" else self._monotonic)(part, node)

    def _stand_in(self, part: str, node: Node) -> Floats:
        reading = self._rows(part)
        variable = reading.variables.get(node)
        return variable.columns[0] if isinstance(variable, Numeric) else reading.known(node)

    def _monotonic(self, part: str, node: Node) -> Expression:
        """The rank that the shares of the steps so far amount to, less the rank itself."""
        if (steps := steps_of(self._reading.rows.table, node)) < 2:
            return ZERO
        term, ranks = names.prefixed(self._prefixes[part], node.text), self._stand_in(part, node)
        self._simplexes.append(shares := tuple(names.share(term, at + 1) for at in range(steps)))
        total = ZERO
        for at, share in enumerate(shares):  # the shares add up to 1
            reached = steps * (ranks - at).clip(0, 1)
            total += leaf(SCALAR, share) * self._column(part, share, reached - ranks)
        return total

    def _imputation(self, part: str, node: Node) -> Expression:
        """Given its model and any measurement, a true value is normal."""
        name = plain_name(node.operands[0])
        if (model := self._plan.imputed.get(name)) is None:
            return ZERO
        rows, noises = self._rows(part).rows, self.noises.get(names.noise(name), 0)
        if not (doubts := rows.numbers(doubt_source(model))).any():
            return ZERO
        self.noises[names.noise(name)] = np.maximum(noises, 1.0 * (doubts != 0))
        given = self._column(part, node.key, self._stand_in(part, node))
        if (shift := shifts(rows.table, node)[rows.selection]).any():
            given -= self._column(part, f"shift of {name}", shift)
        gaps = self._column(part, f"gaps in {name}", doubts < 0)
        mean, sigma = self._result(name), leaf(SCALAR, names.of_response("sigma", name))
        noise = sigma * leaf(PREDICTOR, names.noise(name))
        if not (doubts > 0).any():
            return apply("chain", gaps, inverse_link(model.link, mean + noise) - given)
        variance = self._column(part, f"errors of {name}", doubts.clip(0) ** 2)
        pull = gaps + (ONE - gaps) * variance / (variance + sigma * sigma)
        return pull * (mean - given) + apply("sqrt", pull) * noise


def is_shaped(plan: Plan) -> bool:
    """Whether it has any expression."""
    return bool(plan.defined) or any(own.arithmetic or own.uncertain for own in plan.parts.values())


def asked_of_curve(plan: Plan, parameter: str | None) -> Node | None:
    """A `parameter` that is one of a curve's, mi(x), or arithmetic such as "log(2) / rate"."""
    if not (isinstance(parameter, str) and plan.defined):
        return None
    is_name = parameter in plan.curve_parameters
    node = column_node(parameter) if is_name else parse(f"~ {parameter}").operands[0]
    return (
        replace(node, text=parameter)
        if uses_parameters(node, plan.curve_parameters, "mi")
        else None
    )
