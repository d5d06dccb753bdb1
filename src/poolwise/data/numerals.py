"""Numbers as people write them, in columns of Arrow strings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolwise.runtime.arrays import Floats

Cells = Any  # a pyarrow.ChunkedArray of strings, with null for a missing cell

_EXACT_WHOLE_NUMBERS = 2**53


@dataclass(frozen=True)
class Style:
    """A decimal mark, and the marks that may go with it between thousands."""

    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        """What a number looks like. Groups of two before the last are the Indian way."""
        mark = f"[{self.thousands}]"
        grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
        digits = rf"(?:{grouped}|\d+)(?:[{self.decimal}]\d*)?|[{self.decimal}]\d+"
        return rf"^[-+{_MINUS}]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"

    def fits(self, cells: Cells) -> Cells:
        """Which cells are numbers in this style."""
        return pc.match_substring_regex(cells, self.pattern)

    def respell(self, cells: Cells) -> Cells:
        """Write the cells that are numbers in this style as programs do; leave the others."""
        plain = pc.replace_substring_regex(cells, f"[{self.thousands}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, self.decimal, "."), _MINUS, "-")
        return pc.if_else(self.fits(cells), plain, cells)


_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
POINT, COMMA = Style(".", "," + _SPACES), Style(",", "." + _SPACES)


def anywhere(flags: Cells) -> bool:
    """Whether any flag is set."""
    return bool(pc.any(flags).as_py())


def as_floats(cells: Cells) -> Cells | None:
    """The nearest floats, if every cell is a number as programs write them."""
    try:
        # Arrow parses a whole column before it reports a failure, and failures are slow.
        cells[:100].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def without_loss(cells: Cells, floats: Cells) -> Cells | None:
    """The cells as ints or floats, unless that would drop a zero or a digit, or merge labels."""
    written, values = cells.drop_null(), floats.drop_null().to_numpy()
    whole = values == np.round(values)
    if values.size and not whole.any():
        return None if _merges(written, values) else floats
    digits = pc.ascii_ltrim(written if whole.all() else written.filter(whole), "+-")
    is_integer = np.asarray(pc.ascii_is_decimal(digits), bool)
    padded = np.asarray(pc.and_(pc.starts_with(digits, "0"), pc.not_equal(digits, "0")), bool)
    if np.any(is_integer & (padded | (np.abs(values[whole]) >= _EXACT_WHOLE_NUMBERS))):
        return None
    if np.count_nonzero(is_integer) == values.size and not anywhere(pc.starts_with(written, "+")):
        return floats if cells.null_count else floats.cast(pa.int64())
    return None if _merges(written, values) else floats


def _merges(cells: Cells, values: Floats) -> bool:
    """Whether one number is written in two ways. 0.0 and -0.0, which rounding leaves, are two."""
    bits = values.view(np.int64)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(bits)))
    if distinct == bits.size:
        return False
    if distinct < bits.size / 10:
        return bool(pc.count_distinct(cells).as_py() > distinct)
    # Hashing is slow where few values recur: compare just those that do.
    order = np.argsort(bits)
    same = np.flatnonzero(np.diff(bits[order]) == 0)
    return anywhere(pc.not_equal(cells.take(order[same]), cells.take(order[same + 1])))
