"""The ways to turn a factor's levels into one column fewer, each scaled as R scales it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from poolwise.runtime.arrays import Floats, Ints


class Coding(NamedTuple):
    """Every level but the omitted one has a column."""

    # column(every, level, omitted): its value at each of the levels, which are 0, 1, 2, ...
    column: Callable[[Ints, int, int], Floats]
    label: str  # in its coefficient's name
    is_ordered: bool = False  # so the first level is always the omitted one


TREATMENT = Coding(lambda every, level, _: 1.0 * (every == level), "{level}")
SUM = Coding(lambda every, level, last: 1.0 * (every == level) - (every == last), "{level} vs mean")
HELMERT = Coding(
    lambda every, level, _: np.where(every < level, -1.0, level * (every == level)),
    "helmert {level}",
    is_ordered=True,
)
SUCCESSIVE = Coding(
    lambda every, level, _: np.where(every >= level, level, level - every.size) / float(every.size),
    "{level} vs {previous}",
    is_ordered=True,
)
CODINGS = {
    "treatment": TREATMENT,
    "sum": SUM,
    "helmert": HELMERT,
    "successive": SUCCESSIVE,
    "sdif": SUCCESSIVE,
}
