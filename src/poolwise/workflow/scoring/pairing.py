"""Finding each observation of one fit among those of another, by what its row holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, read_number
from poolwise.formula import Encoding
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.workflow.scoring.units import Units, single_units

_SAME_ROWS = "Drop the rows in which any of the models' columns is missing, and fit each again."
_SAME_LEFT = "Give both the same left-hand side."


class Mismatch(Exception):
    """Says how two fits differ, and what to do."""


class Pairs(NamedTuple):
    """So many observations belong to a unit of the first fit and to one of the second."""

    first: Ints
    second: Ints
    counts: Floats


@dataclass(frozen=True)
class Candidate:
    """A fit's observations, and the rows that they come from."""

    encoding: Encoding
    frame: pd.DataFrame
    units: Units
    dropped: int

    @classmethod
    def of(cls, fit: Fit, encoding: Encoding, *, trials: bool) -> Self:
        """`trials` says whether they are taken apart."""
        frame = fit.own_rows()
        units = single_units(
            encoding.encode(frame, response=True, groups=False).rows, trials=trials
        )
        return cls(encoding, frame, units, fit.model.describe().dropped)

    @property
    def predictors(self) -> list[str]:
        """The columns that a score depends on, besides the outcome."""
        plan = self.encoding.plan
        nodes = [*plan.expressions, *plan.factors, *filter(None, [plan.additions.get("se")])]
        named = {name for node in nodes for name in node.columns}
        return [name for name in self.frame.columns if name in named]

    @property
    def numbers(self) -> Floats:
        """The outcomes, with ordered categories as the numbers that name them, if any do."""
        y = self.units.outcomes.y
        named = [read_number(label) for label in self.encoding.response.categories]
        return np.array(named, np.float64)[y.astype(np.intp)] if named and None not in named else y


def pair(one: Candidate, other: Candidate) -> Pairs:
    """Raises `Mismatch` unless both give probabilities, or densities, of the same observations."""
    both = _Matcher(one, other)
    families = one.encoding.family, other.encoding.family
    if len({family.response == "continuous" for family in families}) > 1:
        raise Mismatch(
            f"of the {families[0].name} and {families[1].name} families, one gives probabilities "
            "and the other densities. Compare their errors with pw.cross_validate."
        )
    both.check_sizes()
    outcomes = next((kinds for kinds in both.outcomes() if both.agree(kinds)), None)
    if outcomes is None:
        raise Mismatch(
            "their responses differ, so they score different rows, or the same rows on different "
            "scales. Fit each to the same rows and response. In place of log(y) ~, use y ~ with "
            "family='lognormal'."
        )
    for field, values in (
        ("weights", _numbered(one.units.weights, other.units.weights)),
        ("censoring", _numbered(one.units.outcomes.censoring, other.units.outcomes.censoring)),
    ):
        if not both.agree(outcomes := _crossed(outcomes, values)):
            raise Mismatch(f"their rows differ in {field}. {_SAME_LEFT}")
    for kinds in both.identities(outcomes):
        if both.agree(kinds):
            return both.matched(kinds)
    raise Mismatch(
        "they were fitted to different rows, or to rows that neither their index nor the columns "
        f"that both use can pair. Keep the table's index when you sort it. {_SAME_ROWS}"
    )


class _Matcher:
    """Kinds are codes for the first fit's units and then the second's, equal where those are."""

    def __init__(self, one: Candidate, other: Candidate) -> None:
        self.one, self.other, self.size = one, other, one.units.rows.size

    def check_sizes(self) -> None:
        one, other = self.one, self.other
        first, second = (int(own.units.counts.sum()) for own in (one, other))
        if first != second and len(one.frame) == len(other.frame):
            raise Mismatch(
                f"by their weights or trials, they stand for {first:,} and {second:,} "
                f"observations. {_SAME_LEFT}"
            )
        if first != second:
            counted = "rows" if (first, second) == (len(one.frame), len(other.frame)) else "cases"
            raise Mismatch(f"they were fitted to {first:,} and {second:,} {counted}. {_SAME_ROWS}")

    def agree(self, kinds: Ints) -> bool:
        """Whether both have as many observations of every kind."""
        signed = np.append(self.one.units.counts, -self.other.units.counts)
        return not np.bincount(kinds, signed).any()

    def outcomes(self) -> Iterator[Ints]:
        """Ways to read the responses, of which one must show them to be the same."""
        one, other = self.one, self.other
        plain = _numbered(one.units.outcomes.y, other.units.outcomes.y)
        if one.encoding.family.response != "continuous":
            columns = one.encoding.response.columns
            has_trials = any("trials" in own.encoding.plan.additions for own in (one, other))
            if columns == other.encoding.response.columns and not has_trials:
                yield from self._recodings(plain, self._columns(list(columns)))
            yield _numbered(one.numbers, other.numbers)
        yield plain

    def _recodings(self, plain: Ints, written: Ints) -> Iterator[Ints]:
        """The same column, if both divide its values alike, whatever they call the parts."""
        if self.agree(written):
            pairs = self.matched(written)
            first, second = plain[pairs.first], plain[self.size + pairs.second]
            names = np.zeros(plain.max() + 1, np.intp)
            names[second] = first
            if (names[second] == first).all() and np.unique(first).size == np.unique(second).size:
                yield np.append(plain[: self.size], names[plain[self.size :]])

    def identities(self, outcomes: Ints) -> Iterator[Ints]:
        """Ways to tell observations apart, the surest first."""
        one, other = self.one, self.other
        shared = [name for name in one.predictors if name in other.predictors]
        held = _crossed(outcomes, self._columns(shared))
        held = held if self.agree(held) else outcomes  # a column was recoded between the fits
        # Among rows that one of the fits cannot tell apart, any pairing gives the same figures.
        if not (
            self._varies(one, held[: self.size]) & self._varies(other, held[self.size :])
        ).any():
            yield held
        if one.frame.index.is_unique and other.frame.index.is_unique:
            places = one.frame.index.to_flat_index().get_indexer(other.frame.index.to_flat_index())
            yield _crossed(held, np.append(one.units.rows, places[other.units.rows]) + 1)
        if not one.dropped == other.dropped > 0 or one.frame.index.equals(other.frame.index):
            yield _crossed(held, np.append(one.units.rows, other.units.rows))

    def _varies(self, own: Candidate, kinds: Ints) -> Bools:
        """For each kind, whether its rows differ in something that the fit uses."""
        example = np.zeros(self.size + self.other.units.rows.size, np.intp)
        example[kinds] = own.units.rows
        varies, twins = np.zeros(example.size, np.bool_), example[kinds]
        doubled = twins != own.units.rows
        for name in own.predictors if doubled.any() else ():
            codes = pd.factorize(own.frame[name])[0]
            varies[kinds[codes[twins] != codes[own.units.rows]]] = True
        return varies

    def _columns(self, names: list[str]) -> Ints:
        one, other = self.one, self.other
        kinds: Ints = np.zeros(len(one.frame) + len(other.frame), np.intp)
        for name in names:
            kinds = _crossed(kinds, _alike(one.frame[name], other.frame[name]))
        return kinds.take(np.append(one.units.rows, len(one.frame) + other.units.rows))

    def matched(self, kinds: Ints) -> Pairs:
        """Line both fits' observations up, kind by kind."""
        orders = [np.argsort(own, kind="stable") for own in np.split(kinds, [self.size])]
        counts = self.one.units.counts, self.other.units.counts
        ends = [np.cumsum(own[order]) for own, order in zip(counts, orders, strict=True)]
        cuts = np.union1d(*ends)
        first, second = (x[own.searchsorted(cuts)] for x, own in zip(orders, ends, strict=True))
        return Pairs(first, second, np.diff(cuts, prepend=0))


def _crossed(first: Ints, second: Ints) -> Ints:
    return np.asarray(pd.factorize(first * (second.max(initial=0) + 1) + second)[0])


def _numbered(first: Floats | Ints, second: Floats | Ints) -> Ints:
    """Codes for numbers, which may differ by rounding."""
    values, codes = np.unique(np.append(first, second).astype(np.float64), return_inverse=True)
    is_new = ~np.isclose(values[1:], values[:-1], rtol=1e-12, atol=0)
    return np.asarray(np.append(0, np.cumsum(is_new))[codes])


def _alike(first: "pd.Series[Any]", second: "pd.Series[Any]") -> Ints:
    """Codes for two columns' values, in which 7, 7.0 and "7" are one."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if "f" in kinds and kinds <= set("biuf"):
        return _numbered(*(own.to_numpy(np.float64, na_value=np.nan) for own in (first, second)))
    one, other = as_labels(first, sort=False), as_labels(second, sort=False)
    codes = pd.factorize(np.array([*one.levels, "", *other.levels, ""], object))[0]
    own, others = np.split(codes, [len(one.levels) + 1])
    return np.append(own[one.codes], others[other.codes])
