"""Dealing the observations that rows stand for into parts, one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from poolwise.formula import Encoding, columns_named
from poolwise.formula.syntax.nodes import column_node
from poolwise.formula.syntax.parser import parse
from poolwise.model.observations import Observations
from poolwise.posterior.settings import Settings
from poolwise.runtime.arrays import Floats
from poolwise.workflow.scoring.units import Units, has_single_trials, is_bounded, single_units

_MOST_SHUFFLED = 10_000_000


def deal(rng: np.random.Generator, counts: Floats, parts: Floats | int) -> Iterator[Floats]:
    """How many of each count go to each part: to so many equal ones, or to parts of these sizes."""
    whole, total = counts.astype(np.int64), int(counts.sum())
    sizes = np.ones(parts) if isinstance(parts, int) else parts
    if total > _MOST_SHUFFLED:  # the parts' sizes then vary by a trifle
        for size, rest in zip(sizes, np.cumsum(sizes[::-1])[::-1], strict=True):
            whole = whole - (taken := rng.binomial(whole, size / rest))
            yield taken.astype(np.float64)
        return
    order, owners = rng.permutation(total), np.arange(counts.size).repeat(whole)
    dealt = (
        order % parts if isinstance(parts, int) else np.cumsum(sizes).searchsorted(order, "right")
    )
    for part in range(sizes.size):
        yield np.bincount(owners[dealt == part], minlength=counts.size).astype(np.float64)


@dataclass(frozen=True)
class Counted:
    """A fit's table and formula, rewritten so that any of its observations can make a table."""

    settings: Settings
    frame: pd.DataFrame
    units: Units
    columns: dict[str, str]  # the names of the new ones, by their role

    @classmethod
    def of(cls, settings: Settings, encodings: Sequence[Encoding], frame: pd.DataFrame) -> Self:
        """Counts get columns of their own, since the formula may compute them from others.

        Rows with several responses stay whole.
        """
        if len(encodings) > 1:
            return cls(settings, frame, single_units(Observations.of(np.zeros(len(frame)))), {})
        (encoding,) = encodings
        rows, plan = encoding.encode(frame, response=True, groups=False).rows, encoding.plan
        singly = "trials" in plan.additions and has_single_trials(encoding)
        units = single_units(rows, trials=(singly := singly and not is_bounded(rows)))
        if not (units.counts > 1).any() and not (singly and (rows.trials != 1).any()):
            return cls(settings, frame, units, {})
        assert plan.response is not None
        mark = "_" * max(len(str(name)) for name in frame.columns)
        roles = ["weights", "successes", "trials"] if singly else ["weights"]
        columns = {role: f"{role}{mark}" for role in roles}
        texts = {role: column_node(name).text for role, name in columns.items()}
        calls = {name: call.text for name, call in plan.additions.items()}
        calls["weights"] = f"weights({texts['weights']}, scale=FALSE)"
        calls |= {"trials": f"trials({texts['trials']})"} if "trials" in texts else {}
        left = f"{texts.get('successes', plan.response.quoted)} | {' + '.join(calls.values())}"
        formula = f"{left} ~ {parse(encoding.formula).operands[-1].quoted}"
        for name, right in encoding.parameters.items():
            formula += f"; {name}({plan.response.text}) {right}"
        formula += "".join(f"; {own.text}" for own in encoding.definitions.values())
        # The old counts must go, or a dot would come to mean them.
        used = {*columns_named(formula, settings.sigma), *encoding.dot}
        frame = frame[[name for name in frame.columns if name in used]]
        return cls(replace(settings, formula=formula), frame, units, columns)

    def table(self, counts: Floats) -> tuple[pd.DataFrame, Floats]:
        """Every row, holding so many observations of each unit; and how many each row holds."""
        units, size = self.units, len(self.frame)
        totals = units.totals(counts, size)
        values = {"weights": units.totals(counts * units.weights, size)}
        if "trials" in self.columns:
            values["weights"] /= np.maximum(totals, 1)
            values["successes"] = units.totals(counts * units.outcomes.y, size)
            values["trials"] = totals
        added = {name: values[role] for role, name in self.columns.items()}
        return self.frame.assign(**added), totals
