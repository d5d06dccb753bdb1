"""Finding each observation of one fit among those of another, by what its row holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, read_number
from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import Node
from poolwise.model.family import Family
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import joined
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import Units

_SAME_ROWS = "Drop the rows in which any of the models' columns is missing, and fit each again."
_SAME_LEFT = "Give both the same left-hand side."


class Mismatch(Exception):
    """Says how two fits differ, and what to do."""


class Pairs(NamedTuple):
    """So many observations belong to a unit of the first fit and to one of the second."""

    first: Ints
    second: Ints
    counts: Floats
    is_sure: bool = True  # False: both have the same observations, but which is which is not known


@dataclass(frozen=True)
class Candidate:
    """A fit's observations, and the rows that they come from."""

    rows: ScoredRows
    units: Units
    dropped: int

    @property
    def frame(self) -> pd.DataFrame:
        """The fitted rows."""
        return self.rows.table

    @property
    def encodings(self) -> dict[str, Encoding]:
        """Those of the responses that are scored."""
        every = self.rows.regressions.items()
        return {name: own.encoding for name, own in every if self.rows.scored in (None, name)}

    @property
    def encoding(self) -> Encoding:
        """The first of them."""
        return next(iter(self.encodings.values()))

    def outcomes(self, response: str) -> Observations:
        """One of several that are scored jointly, for each unit; all zero where it is lacking."""
        own = self.rows.responses[response].observations.take(self.units.rows)
        has = own.weights > 0
        return own._replace(y=own.y * has, censoring=own.censoring * has, end=own.end * has)

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that a score depends on, besides the outcome."""
        nodes: list[Node | None] = []
        for name, own in self.rows.regressions.items():
            plan = own.encoding.plan
            known = (plan.additions.get(call) for call in ("se", "trunc", "rate"))
            nodes += [*plan.expressions, *plan.factors, *known]
            nodes += [] if name in self.encodings else [plan.response]
        named = {name for node in nodes if node for name in node.columns}
        return [name for name in self.frame.columns if name in named]

    @property
    def numbers(self) -> Floats:
        """The outcomes, with ordered categories as the numbers that name them, if any do."""
        y = self.units.outcomes.y
        named = [read_number(label) for label in self.encoding.response.categories]
        return np.array(named, np.float64)[y.astype(np.intp)] if named and None not in named else y


def pair(one: Candidate, other: Candidate, *, onto_first: bool = False) -> Pairs:
    """Raises `Mismatch` unless both give probabilities, or densities, of the same observations.

    Pairs that are made `onto_first` also pair the other fits with each other, through the first.
    """
    both = _Matcher(one, other)
    for encodings, rows in both.responses():
        families = [own.family for own in encodings]
        if len(set(map(_has_masses, families, rows))) > 1 or (
            len({family.response == "continuous" for family in families}) > 1
        ):
            raise Mismatch(
                f"of the {families[0].name} and {families[1].name} families, one gives "
                "probabilities where the other gives densities. Compare their errors with "
                "pw.cross_validate."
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
        ("censoring", _numbered(one.units.outcomes.end, other.units.outcomes.end)),
    ):
        if not both.agree(outcomes := _crossed(outcomes, values)):
            raise Mismatch(f"their rows differ in {field}. {_SAME_LEFT}")
    for kinds, is_sure in both.identities(outcomes, onto_first):
        if both.agree(kinds):
            return both.matched(kinds)._replace(is_sure=is_sure)
    raise Mismatch(
        "they were fitted to different rows, or to rows that neither their index nor the columns "
        f"that both use can pair. Keep the table's index when you sort it. {_SAME_ROWS}"
    )


def _has_masses(family: Family, rows: Observations) -> bool:
    """Whether a family with a density gives any of these values a probability instead."""
    if family.response != "continuous" or not family.hurdle:
        return False
    return bool((~family.hurdle.crossed(rows) & (rows.censoring == 0) & (rows.weights > 0)).any())


def lined_up(pairs: Sequence[Pairs]) -> tuple[list[Ints], Floats]:
    """From pairs with one first fit: the units of it and of each other fit, and their counts."""
    orders = [np.argsort(own.first, kind="stable") for own in pairs]
    places, counts = _side_by_side(orders, [own.counts for own in pairs])
    others = (own.second[at] for own, at in zip(pairs, places, strict=True))
    return [pairs[0].first[places[0]], *others], counts


def _side_by_side(orders: Sequence[Ints], counts: Sequence[Floats]) -> tuple[list[Ints], Floats]:
    """Lay each list's observations out in its order, and cut wherever any list's entry ends."""
    ends = [np.cumsum(own[order]) for own, order in zip(counts, orders, strict=True)]
    cuts = np.unique(np.concatenate(ends))
    places = [order[own.searchsorted(cuts)] for order, own in zip(orders, ends, strict=True)]
    return places, np.diff(cuts, prepend=0)


class _Matcher:
    """Kinds are codes for the first fit's units and then the second's, equal where those are."""

    def __init__(self, one: Candidate, other: Candidate) -> None:
        self.one, self.other, self.size = one, other, one.units.rows.size

    def responses(self) -> list[tuple[list[Encoding], list[Observations]]]:
        """Each that is scored, as the two fits have it."""
        both = self.one, self.other
        if not any(own.rows.is_joint for own in both):
            return [([own.encoding for own in both], [own.units.outcomes for own in both])]
        if self.one.encodings.keys() != self.other.encodings.keys():
            first, second = (joined(own.encodings) for own in both)
            raise Mismatch(f"one models {first}, and the other {second}. Choose one, as response=.")
        return [
            ([own.encodings[name] for own in both], [own.outcomes(name) for own in both])
            for name in self.one.encodings
        ]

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
        if one.rows.is_joint:
            plain = np.zeros_like(plain)
            for _, rows in self.responses():
                for field in "y", "weights", "censoring", "end":
                    plain = _crossed(plain, _numbered(*(getattr(own, field) for own in rows)))
        elif one.encoding.family.response != "continuous":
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

    def identities(self, outcomes: Ints, onto_first: bool) -> Iterator[tuple[Ints, bool]]:
        """Ways to tell observations apart, the surest first, and whether each can be trusted."""
        one, other = self.one, self.other
        shared = self._columns([name for name in one.predictors if name in other.predictors])
        if not self.agree(_crossed(outcomes, shared)):  # a column was recoded between the fits
            shared = np.zeros_like(shared)
        held = _crossed(outcomes, shared)
        # Among rows that one of the fits cannot tell apart, any pairing gives the same figures.
        matters = self._varies(one, held[: self.size]) | onto_first
        if not (matters & self._varies(other, held[self.size :])).any():
            yield held, True
        # Equal outcomes in equal places vouch for the order, unless sorting put them there.
        is_vouched = not _is_sorted(one.units.outcomes.y, shared[: self.size], one.units.rows)
        first, second = one.frame.index, other.frame.index
        if first.is_unique and second.is_unique:
            places = first.to_flat_index().get_indexer(second.to_flat_index())
            labelled = _crossed(held, np.append(one.units.rows, places[other.units.rows]) + 1)
            yield labelled, is_vouched or not (_counts_rows(first) and _counts_rows(second))
        if not one.dropped == other.dropped > 0 or first.equals(second):
            yield _crossed(held, np.append(one.units.rows, other.units.rows)), is_vouched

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
        places, counts = _side_by_side(orders, [self.one.units.counts, self.other.units.counts])
        return Pairs(places[0], places[1], counts)


def _counts_rows(index: pd.Index) -> bool:
    """Whether it may be no more than the rows' places, as after `reset_index`."""
    return index.name is None and index.dtype.kind in "iu" and index.is_monotonic_increasing


def _is_sorted(y: Floats, strata: Ints, rows: Ints) -> bool:
    """Whether, within strata, y rises or falls a quarter as often as in a random order, or less."""
    order = np.argsort(strata, kind="stable")
    y, strata, rows = y[order], strata[order], rows[order]
    steps = np.diff(y)[(np.diff(strata) == 0) & (np.diff(rows) != 0)]
    kinds = _crossed(strata, pd.factorize(y)[0])
    unlike = 1 - np.bincount(kinds)[kinds] / np.bincount(strata)[strata]
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= unlike.sum() / 8)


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
