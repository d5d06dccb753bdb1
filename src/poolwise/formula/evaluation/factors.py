"""A factor's levels: learnt from the fitted rows, and matched in new ones."""

from collections.abc import Sequence
from typing import Any

from poolwise.data.columns import Labels, as_categorical, label_of
from poolwise.data.levels import lookalike_key, lookalikes, match_levels
from poolwise.formula.evaluation.codings import CODINGS
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.orders import reference_level
from poolwise.formula.evaluation.rows import Rows
from poolwise.formula.syntax.nodes import NAME, Node, listed
from poolwise.formula.syntax.plan import plain_name
from poolwise.runtime.errors import InputError, listing, suggestion

MOST_LEVELS = 1_000  # of a fixed factor
_FEWEST_IDS = 20


def factor_options(node: Node) -> dict[str, Any]:
    """The options of C(), through any that are nested: relevel(factor(x), "b")."""
    if node.head != "C":
        return {}
    options = factor_options(node.operands[0]) | dict(node.options)
    coding = listed(options.get("contrasts", "treatment"))
    name = str(coding[0] if coding else "").lower().removeprefix("contr.")
    if name not in CODINGS or len(coding) > 2:
        raise InputError(
            f'In {node.text}, contrasts must be "treatment", "sum", "helmert" or "successive". '
            'To choose the baseline, write C(x, reference="level").'
        )
    if len(coding) == 2:
        options["reference"] = coding[1]
    if CODINGS[name].is_ordered and "reference" in options:
        raise InputError(
            f"In {node.text}, each level is compared with earlier ones, so there is no reference. "
            'To choose their order, write levels=c("first", "second", ...).'
        )
    return options | {"contrasts": name}


def declared_levels(node: Node) -> list[str] | None:
    """The levels that the formula lists."""
    levels = factor_options(node).get("levels")
    if levels is None:
        return None
    names = [label_of(level) for level in listed(levels)]
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"In {node.text}, the levels must be different and not empty.")
    return names


def categorical_of(table: Table, node: Node) -> Any:
    """The `pd.Categorical` behind a variable, or None."""
    while node.head == "C":
        node = node.operands[0]
    return as_categorical(table.column(node.value)) if node.head == NAME else None


def in_known_levels(rows: Rows, node: Node, labels: Labels, known: Sequence[str]) -> Labels:
    """Labels coded by the known levels, with any other refused."""
    matched = match_levels(labels, known)
    if len(matched.levels) > len(known):
        stranger = matched.levels[len(known)]
        where = rows.describe_first(node, matched.codes == len(known))
        whose = "its levels" if rows.table.memory.learning else "the levels that were fitted"
        raise InputError(
            f"{plain_name(node)!r} has {stranger!r} in {where}. That is not among {whose}. "
            + suggestion(stranger, known)
        )
    return matched


def check_spelling(table: Table, node: Node, levels: Sequence[str]) -> None:
    """Refuse levels such as "north" and "North", unless they are declared to be different."""
    if (pair := lookalikes(levels)) is None or (node.head == "C" and node.flag("match_case")):
        return
    name = plain_name(node)
    if declared_levels(node) or categorical_of(table, node) is not None:
        table.notes.append(f"{name} has the categories {listing(pair)}, which are kept apart.")
        return
    raise InputError(
        f"Column {name!r} has both {pair[0]!r} and {pair[1]!r}. If they are the same, correct the "
        f"data or write lower({node.text}). If they differ, write C({node.text}, match_case=TRUE)."
    )


def check_new_groups(node: Node, labels: Labels, known: Sequence[str]) -> None:
    """Refuse a new group that looks like a fitted one, mistyped."""
    unseen = labels.levels[len(known) :]
    if not unseen or (node.head == "C" and node.flag("match_case")):
        return
    fitted = {lookalike_key(level): level for level in known}
    for level in unseen if len(fitted) == len(known) else ():
        if (twin := fitted.get(lookalike_key(level))) is not None:
            raise InputError(
                f"Column {plain_name(node)!r} has {level!r}, where the fit has {twin!r}. "
                "Spell it the same if it is that group, or rename it if it is a new one."
            )


def _are_single(rows: Rows) -> bool:
    """Whether the rows are observations, and not counts of several."""
    return bool(rows.frequencies.sum() < rows.size + 1)


def settle_levels(rows: Rows, node: Node, labels: Labels) -> Labels:
    """A fixed factor, with the levels that the fitted rows have."""

    def learn() -> list[str]:
        levels, name = labels.levels, plain_name(node)
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} different values, and a factor may have at most "
                f"{MOST_LEVELS:,} levels. If they are groups, write (1 | {name}) in its place."
            )
        if node.head == NAME and len(levels) == rows.size > _FEWEST_IDS and _are_single(rows):
            raise InputError(
                f"{name!r} has a different value in every row, as an id does. Leave it out, or "
                f"write (1 | {node.text}) in its place."
            )
        check_spelling(rows.table, node, levels)
        if (declared := declared_levels(node)) is not None:
            levels = in_known_levels(rows, node, labels, declared).take(slice(None)).levels
        return list(levels)

    return in_known_levels(rows, node, labels, rows.table.memory.recall("levels", node.key, learn))


def omitted_level(table: Table, node: Node, levels: Sequence[str]) -> int:
    """The level without a column: the baseline, or under sum coding the last."""
    options = factor_options(node)
    if "reference" not in options:
        return len(levels) - 1 if options.get("contrasts") == "sum" else 0
    calls = (call for call in node.walk() if call.options.get("reference") == options["reference"])
    call = next(calls, None)  # none for patsy's Treatment("a")
    reference = reference_level(table, call) if call else label_of(options["reference"])
    reference = table.in_zone(reference)
    known = match_levels(Labels.single(reference), levels)
    if not 0 <= known.codes[0] < len(levels):
        raise InputError(
            f"In {node.text}, no row that is used has the level {reference!r}. "
            + suggestion(reference, levels)
        )
    return int(known.codes[0])
