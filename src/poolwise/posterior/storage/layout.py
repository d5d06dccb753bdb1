"""Where things are in a saved fit. docs/saving.md describes the format."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

FORMAT = 2
FORMAT_ATTRIBUTE = "poolwise_format"
POSTERIOR, POPULATION = "posterior", "population"
OWN = "poolwise"  # the group for the header, and for summaries of the draws
ROWS = "poolwise_rows"
SAMPLE = ("chain", "draw")
CONVERGENCE = ("r_hat", "ess_bulk", "ess_tail", "mcse")

Reader = Callable[[str, str], NDArray[Any]]  # an array, by its group and its name


def effects_group(stride: int) -> str:
    """Where group effects go. Thinned ones cannot share the posterior's `draw` dimension."""
    return POSTERIOR if stride == 1 else "posterior_thinned"


def term_variable(place: int) -> str:
    """The variable that holds a group term's deviations."""
    return f"group_{place + 1}"


def table_group(place: int) -> str:
    """The group that holds a side table."""
    return f"poolwise_table_{place + 1}"
