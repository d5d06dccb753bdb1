"""The group terms of a formula, and the rules that hold between them."""

from collections.abc import Sequence

from poolwise.formula.syntax.nodes import IN_TIME, RELATED, Node
from poolwise.formula.syntax.plan import GroupPlan, Plan
from poolwise.formula.syntax.terms import Terms, expand
from poolwise.runtime.errors import InputError


def check_grouping(plan: Plan) -> None:
    """Refuse a call that names groups or times anywhere but in its own place."""
    within = [x for group in plan.every_group if not group.title for x in group.factor]
    for node in (node for node in (*plan.expressions, *within) if node.head in IN_TIME):
        raise InputError(f"{node.text} is a term by itself: y ~ x + {node.text}.")
    if len(calls := [x.factor[0].text for x in plan.groups if x.factor[0].head == "ar"]) > 1:
        raise InputError(f"A formula may have one ar(), and this has {' and '.join(calls)}.")
    for node in (node for node in plan.expressions if node.head in ("mm", *RELATED)):
        place = "as a term by itself" if node.head == "car" else f"after a bar: (1 | {node.text})"
        raise InputError(f"{node.text} names groups, so it goes {place}.")


def beside(every: list[GroupPlan], group: GroupPlan) -> GroupPlan:
    """A plain term shares a map's levels. A gr() beside another of its factor is told apart."""
    others = [x for x in every if x.name == group.name and x.factor != group.factor]
    if group.factor[0].head == "gr" and others:
        kinds = list(group.factor[0].options) if any(x.is_related for x in others) else []
        return group._replace(title=f"gr({','.join([group.name, *kinds])})")
    maps = [x.factor for x in others if x.factor[0].head == "car"]
    return group._replace(factor=maps[0]) if maps and not group.is_related else group


def merged(groups: list[GroupPlan]) -> tuple[GroupPlan, ...]:
    """Within one formula, terms that share a covariance matrix are one term."""
    found: dict[object, GroupPlan] = {}
    for place, group in enumerate(groups):
        key = place if group.label is None else (group.label, frozenset(group.factor))
        first, own = found.setdefault(key, group).effects, group.effects
        terms = tuple(dict.fromkeys([*first.terms, *own.terms]))
        found[key] = found[key]._replace(effects=Terms(first.intercept or own.intercept, terms))
    return tuple(found.values())


def group_plans(node: Node, dot: Sequence[str]) -> list[GroupPlan]:
    """Those of one pair of brackets: (1 | a/b) has two."""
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
