"""What a formula learns from the rows that are fitted, and applies to new ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from poolwise.runtime.errors import InputError

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Memory:
    """Facts as plain JSON values, by topic and then by the expression that they are about."""

    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    learning: bool = True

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
        return self.learning and self.facts.pop(topic, None) is not None
