"""From a response's formulas to its `Plan`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from poolwise.formula.syntax.group_terms import beside, check_grouping, group_plans, merged
from poolwise.formula.syntax.mentions import parse_sigma
from poolwise.formula.syntax.nodes import (
    IN_TIME,
    NAME,
    SMOOTHS,
    Node,
    compound,
)
from poolwise.formula.syntax.plan import Definition, GroupPlan, Plan, uses_parameters
from poolwise.formula.syntax.sides import (
    left_side,
    parameter_of,
    summands,
    tree_of,
)
from poolwise.formula.syntax.terms import Term, Terms, expand
from poolwise.formula.syntax.time_terms import title_of
from poolwise.model.links import IDENTITY, LOG
from poolwise.runtime.errors import InputError

MOST_GROUP_TERMS = 100


def make_plan(
    formula: str,
    sigma: str | None = None,
    dot: Sequence[str] = (),
    parameters: Mapping[str, str] | None = None,
    definitions: Mapping[str, Definition] | None = None,
) -> Plan:
    """Parse and expand one response's formula, the right sides that its family's `parameters` have,
    and the `definitions` that those use.

    `dot` is the columns that "." stands for.
    """
    curve = {name for name, own in (definitions or {}).items() if not own.family}
    plan = replace(
        _one_formula(formula, dot, curve),
        strata=() if sigma is None else _strata(sigma),
        parameters={x: _one_formula(text, dot, curve) for x, text in (parameters or {}).items()},
        defined={x: _defined(own, dot, curve) for x, own in (definitions or {}).items()},
    )
    # a:b and b:a are one factor.
    factors: dict[frozenset[Node], Term] = {}
    check_grouping(plan)
    plan = plan.with_groups(partial(beside, plan.every_group))
    return plan.with_groups(
        lambda x: x._replace(factor=factors.setdefault(frozenset(x.factor), x.factor))
    )


def _defined(definition: Definition, dot: Sequence[str], curve: Collection[str]) -> Plan:
    plan = _one_formula(definition.text, dot, curve)
    if definition.family:
        return replace(plan, link=LOG if definition.family == "lognormal" else IDENTITY)
    parameter = parameter_of(plan.response) if plan.response else None
    assert parameter is not None
    return replace(plan, response=None, link=parameter[1])


def _one_formula(formula: str, dot: Sequence[str], curve: Collection[str]) -> Plan:
    """If it uses a curve's parameter, all but its group terms and offsets is arithmetic."""
    *left, right = tree_of(formula).operands
    response, additions, paired = left_side(left[0]) if left else (None, {}, False)
    lines: list[Node] = []
    fixed: list[Node] = []
    offsets: list[Node] = []
    groups: list[GroupPlan] = []
    for part in summands(right):
        if part.head in ("|", "||"):
            groups += group_plans(part, dot)
            if len(groups) > MOST_GROUP_TERMS:
                raise InputError(f"A formula may have at most {MOST_GROUP_TERMS} group terms.")
        elif part.head == "car":
            groups.append(GroupPlan(Terms(True, ()), (part,), True, is_related=True))
        elif part.head in IN_TIME:
            own = GroupPlan(Terms(True, ()), (part,), False, title=title_of(part))
            groups.insert(0 if own.is_trend else len(groups), own)
            # A smooth walk is measured from a line, whose slope is a coefficient.
            lines += [
                compound("I", x.text, x) if x.head != NAME else x
                for x in part.operands
                if own.process == "rw2"
            ]
        else:
            (offsets if part.head == "offset" else fixed).append(part)
    arithmetic = None
    if any(uses_parameters(part, curve) for part in fixed):
        arithmetic = compound("+", right.text, *fixed) if len(fixed) > 1 else fixed[0]
    terms = expand(compound("+", right.text, *([] if arithmetic else fixed), *lines), dot)
    terms = replace(terms, intercept=False) if arithmetic else terms
    _check_smooths(terms, groups)
    once = tuple(dict.fromkeys(offsets))
    return Plan(response, additions, paired, terms, once, merged(groups), (), arithmetic=arithmetic)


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


def _strata(sigma: str) -> Term:
    terms = expand(parse_sigma(sigma))
    variables = tuple(terms.variables)
    if variables and len(terms.terms[-1]) < len(variables):
        crossing = ":".join(variable.text for variable in variables)
        raise InputError(
            f"sigma takes one value for each level of one factor, so {sigma!r} cannot be fitted. "
            f"For one value in each combination, write sigma='~ {crossing}'."
        )
    return variables
