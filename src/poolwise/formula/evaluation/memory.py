"""What a formula learns from the rows that are fitted, and applies to new ones."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

from poolwise.runtime.errors import InputError

Fact = TypeVar("Fact")

# The topics that say what the formula and its columns mean, whichever rows are fitted.
_MEANINGS = ("rules", "kind", "comparison", "order", "span", "reference", "zone", "tables")


@dataclass(frozen=True)
class Memory:
    """Facts as plain JSON values, by topic and then by the expression that they are about."""

    facts: dict[str, dict[str, Any]] = field(default_factory=lambda: {"rules": {"format": 2}})
    learning: bool = True
    is_settled: bool = False  # the rows are those that the facts were learnt from
    tables: Mapping[str, Any] = field(default_factory=dict)  # side tables, to learn from

    @classmethod
    def resuming(cls, facts: dict[str, dict[str, Any]], *, relearn: bool) -> Self:
        """For building a fit's model again: from its own rows, or learning from others."""
        kept = {topic: own for topic, own in facts.items() if topic in _MEANINGS or not relearn}
        shared = {id(own): own for own in facts.get("tables", {}).values()}  # large, and unchanging
        return cls(copy.deepcopy(kept, shared), is_settled=not relearn)

    @property
    def is_format_1(self) -> bool:
        """Whether this is a saved fit of the first format, whose formula keeps its meaning.

        There, a missing value spreads through every condition, relevel() takes a label, and single
        precision is widened bit for bit.
        """
        return "rules" not in self.facts

    @property
    def shrunk(self) -> list[str]:
        """The linear predictors that were built for a horseshoe."""
        return list(self.facts.get("rules", {}).get("shrunk", ()))

    def recall(self, topic: str, key: str, learn: Callable[[], Fact]) -> Fact:
        """A fact, which is learnt the first time that a fit needs it, and never from new rows."""
        if key not in self.facts.get(topic, ()):
            if not self.learning:
                raise InputError(f"The saved fit is damaged: it lacks the {topic} of {key}.")
            fact = learn()
            self.facts.setdefault(topic, {})[key] = fact
        return cast(Fact, self.facts[topic][key])

    def forget(self, topic: str) -> bool:
        """Drop a topic so that it is learnt again, and say whether there was anything to drop."""
        return self.learning and not self.is_settled and self.facts.pop(topic, None) is not None
