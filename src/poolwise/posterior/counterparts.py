"""Which population coefficient each group effect deviates from, as the formula alone tells."""

from collections.abc import Hashable, Iterable
from functools import partial
from itertools import product

from poolwise.formula import Encoding
from poolwise.formula.design.matrix import Column, Part, Variables, data_columns, lay_out
from poolwise.formula.evaluation.variables import Factor
from poolwise.formula.syntax.plan import Plan
from poolwise.model.names import prefixed


def counterparts(encoding: Encoding, factor: str) -> dict[str, str | None]:
    """For each of a factor's effects that has a total, the fixed column to add; None for zero.

    An effect has none if the fixed terms describe the same thing in other columns, as `arm` does
    for `(0 + arm | g)`, and `scale(x)` for `(x | g)`. That also moves the point to which lower
    terms refer, such as the intercept, so they have none either.
    """
    found: dict[str, str | None] = {}
    variables = encoding.variables
    for part, plan in encoding.plan.parts.items():
        named = partial(prefixed, encoding.prefixes[part])
        own = _counterparts(plan, variables, factor)
        found |= {named(effect): fixed and named(fixed) for effect, fixed in own.items()}
    return found


def _counterparts(plan: Plan, variables: Variables, factor: str) -> dict[str, str | None]:
    def by_meaning(columns: Iterable[Column]) -> dict[Hashable, Column]:
        return {frozenset(_meaning(part, variables) for part in x.parts): x for x in columns}

    fixed = by_meaning(lay_out(plan.fixed, variables))
    terms = (group.effects for group in plan.groups if group.name == factor)
    varying = by_meaning(column for own in terms for column in lay_out(own, variables))
    elsewhere = {x for key in fixed.keys() - varying for x in _spanned(fixed[key], variables)}
    recoded = [
        data_columns(column.term)
        for key, column in varying.items()
        if key not in fixed and elsewhere & _spanned(column, variables)
    ]
    return {
        column.name: fixed[key].name if key in fixed else None
        for key, column in varying.items()
        if not any(data_columns(column.term) <= names for names in recoded)
    }


def _meaning(part: Part, variables: Variables) -> Hashable:
    variable = variables[part.node]
    if not isinstance(variable, Factor):
        return part.node, part.place
    against = variable.labels.levels[variable.omitted], variable.coding
    return variable.column_name(part.place), against if part.contrast else None


def _spanned(column: Column, variables: Variables) -> set[frozenset[str]]:
    """The data's columns behind its term, and behind each lower one that its levels add up to."""
    choices = [
        [(part.node,), ()]
        if isinstance(variables[part.node], Factor) and not part.contrast
        else [(part.node,)]
        for part in column.parts
    ]
    return {data_columns(sum(nodes, ())) for nodes in product(*choices)}
