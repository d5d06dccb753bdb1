"""Which of a fit's formulas a parameter, or a group's effect, belongs to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from poolwise.formula import Encoding
from poolwise.formula.syntax.plan import Plan
from poolwise.model.links import Link
from poolwise.model.names import BRMS_PARAMETERS, MU, prefixed
from poolwise.model.parameters import Parameter, Role
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import one_of


@dataclass(frozen=True)
class Formula:
    """One linear predictor."""

    encoding: Encoding
    part: str  # of the encoding's plan

    @property
    def plan(self) -> Plan:
        """Its terms."""
        return self.encoding.plan.parts[self.part]

    @property
    def prefix(self) -> str:
        """What its parameters' names begin with; empty for a lone response's mean."""
        return self.encoding.prefixes[self.part]

    @property
    def parameter(self) -> str:
        """What it models. Each category's formula is the response's own."""
        return (
            self.part
            if self.part in (*self.encoding.parameters, *self.encoding.definitions)
            else MU
        )

    @property
    def link(self) -> Link:
        """The scale of its coefficients."""
        family = self.encoding.family
        if self.part in self.encoding.definitions:
            return self.plan.link
        return {own.name: own.link for own in family.parameters if not own.is_mean}.get(
            self.part, family.link
        )


def formulas_of(
    fit: Fit, response: str | None = None, parameter: str | None = None
) -> list[Formula]:
    """All of them, or those of one response, or of one parameter; "mu" is a response's own."""
    each = fit.regressions.values() if response is None else [fit.regression(response)]
    found = [Formula(own.encoding, part) for own in each for part in own.encoding.plan.parts]
    found = [own for own in found if not own.plan.is_derived]  # which has no coefficients
    if parameter is None:
        return found
    known = dict.fromkeys(own.parameter for own in found)
    name = parameter if parameter in known else BRMS_PARAMETERS.get(parameter, parameter)
    name = one_of("parameter with a formula:", name, known)
    return [own for own in found if own.parameter == name]


def formula_of(formulas: list[Formula], name: str) -> Formula:
    """The one that has a coefficient, an effect or a spline."""
    having = (own for own in formulas if name.startswith(prefixed(own.prefix, "")))
    return max(having, key=lambda own: len(own.prefix))


def belongs(fit: Fit, response: str | None, parameter: str | None) -> Callable[[str], bool]:
    """A test of whether such a name is of a response or a parameter."""
    if response is None and parameter is None:
        return lambda _: True
    every, chosen = formulas_of(fit), {x.prefix for x in formulas_of(fit, response, parameter)}
    return lambda name: formula_of(every, name).prefix in chosen


def parameters_of(fit: Fit, response: str | None, parameter: str | None) -> Iterator[Parameter]:
    """Those that a summary shows, as far as they bear on a response or a parameter."""
    is_chosen, table = belongs(fit, response, parameter), fit.posterior.parameters
    for row in map(table.__getitem__, table.shown):
        if row.role in (Role.INTERCEPT, Role.COEFFICIENT):
            is_shown = is_chosen(row.name)
        elif row.role == Role.SMOOTHNESS:
            is_shown = is_chosen(prefixed(row.owner, ""))
        elif row.role == Role.SHARE:
            is_shown = is_chosen(row.name.removeprefix("share("))
        elif row.role in (Role.SD, Role.CORRELATION):
            is_shown = all(map(is_chosen, row.of))
        else:
            is_shown = parameter is None and response in (None, row.owner)
        if is_shown:
            yield row
