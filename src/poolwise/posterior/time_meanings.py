"""What the parameters of ar() and rw() mean, in words."""

from collections.abc import Iterator

from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import plain_name
from poolwise.formula.syntax.time_terms import series_parts
from poolwise.model.names import MU, prefixed, smoothness


def within_series(call: Node) -> str:
    """A clause that names an ar()'s series; empty if it has only one."""
    series = ":".join(map(plain_name, series_parts(call)))
    return f" within each {series}" if series else ""


def is_dated(encoding: Encoding, call: Node) -> bool:
    """Whether its time is a column of dates, and so counts days."""
    return bool(encoding.learnt.get("kind", {}).get(call.operands[0].value) == "date")


def _unit(encoding: Encoding, call: Node) -> str:
    return "one day" if is_dated(encoding, call) else f"one unit of {plain_name(call.operands[0])}"


def time_meanings(encoding: Encoding) -> Iterator[str]:
    """A sentence for each such term of a response."""
    if (call := encoding.plan.series) is not None:
        yield (
            f"{prefixed(encoding.prefixes[MU], 'ar')} is the correlation of residuals "
            f"{_unit(encoding, call)} apart{within_series(call)}, and sigma is their own sd."
        )
    for part, plan in encoding.plan.parts.items():
        for group in (group for group in plan.groups if group.process):
            name = prefixed(encoding.prefixes[part], group.name if group.is_trend else "ar")
            sd, unit = smoothness(name), _unit(encoding, call := group.factor[0])
            if group.is_trend:
                changing = "the trend's slope" if group.process == "rw2" else "the trend"
                yield f"{sd} is the sd of the change in {changing} over {unit}."
            else:
                yield (
                    f"{sd} is the sd of a latent process{within_series(call)}, and {name} is its "
                    f"correlation {unit} apart."
                )
