"""y is 0 with probability zi, and otherwise a count, which may be 0 as well."""

from dataclasses import replace

import numpy as np

from poolwise.model.families import binomial
from poolwise.model.families.atoms import ZI, with_atoms
from poolwise.model.families.negative_binomial import NEGATIVE_BINOMIAL
from poolwise.model.families.poisson import POISSON
from poolwise.model.family import Family
from poolwise.model.observations import Observations
from poolwise.model.starts import Start, without_leverage
from poolwise.runtime.arrays import Floats

_BINOMIAL = next(family for family in binomial.FAMILIES if family.name == "binomial")


def _inflated(counts: Family) -> Family:
    def start(rows: Observations) -> Floats:
        # Among large counts a zero is an extra one, and says nothing about eta.
        scores, counted = counts.start(rows), rows.y > 0
        typical = scores[counted].mean() if counted.any() else -np.inf
        return np.where(counted, scores, np.maximum(scores, typical - 1))

    def rival_starts(rows: Observations, _: Floats, fixed: Floats, slopes: Floats) -> list[Start]:
        # The zeros may be small counts after all, and a far-out row's an extra one.
        counted = Start(counts.start(rows), parameters={"zi": 0.02})
        return [counted, *without_leverage(start(rows), fixed, slopes)]

    return replace(
        with_atoms(counts, ZI),
        name=f"zero_inflated_{counts.name}",
        start=start,
        rival_starts=rival_starts,
    )


FAMILIES = tuple(map(_inflated, (POISSON, NEGATIVE_BINOMIAL, _BINOMIAL)))
