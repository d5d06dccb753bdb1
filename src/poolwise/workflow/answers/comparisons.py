"""Planned comparisons, as weights on the values of one column."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.data.columns import label_of, read_number
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, joined, one_of
from poolwise.workflow.answers.grid import check_size, place_among

Compare = str | Mapping[str, Mapping[Any, float]]

PLANS = ("reference", "pairs", "successive", "trend")
_DEGREES = ("linear", "quadratic", "cubic")


@dataclass(frozen=True)
class Comparisons:
    """Weighted sums along one axis of an answer."""

    weights: dict[str, dict[int, float]]  # by label, and then by place on the axis; none is zero
    shape: tuple[int, ...]  # of the answer's axes
    axis: int
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, axes: Mapping[str, list[Any]], name: str, compare: Compare, reference: Any, sign: str
    ) -> "Comparisons":
        """`sign` joins the labels of a pair."""
        labels, shape = axes[name], tuple(map(len, axes.values()))
        notes: list[str] = []
        if reference is not None and compare != "reference":
            raise InputError(f"A reference for {name!r} goes only with compare='reference'.")
        if isinstance(compare, Mapping):
            weights = _own(name, labels, compare)
        elif len(labels) < 2:
            raise InputError(f"A contrast needs two values of {name!r}: at={{{name!r}: [a, b]}}.")
        elif one_of("choice of compare", compare, PLANS) == "trend":
            weights, notes = _trends(name, labels)
        else:
            base = 0 if reference is None else place_among(name, reference, labels)
            weights = {
                f"{label_of(labels[b])} {sign} {label_of(labels[a])}": {b: 1.0, a: -1.0}
                for a, b in _pairs(compare, len(labels), base)
            }
        check_size(math.prod(shape) // len(labels) * len(weights))
        return cls(weights, shape, list(axes).index(name), tuple(notes))

    @property
    def balanced(self) -> bool:
        """Whether each one's weights add up to zero."""
        each = (list(own.values()) for own in self.weights.values())
        return all(abs(sum(own)) <= 1e-9 * np.abs(own).sum() for own in each)

    def sums(self, values: Floats, *, power: int | None = None) -> Floats:
        """(anything, row of the answer) to (anything, row of the contrast).

        With `power`, each weight is replaced by that power of its size.
        """
        cube = np.moveaxis(values.reshape(len(values), *self.shape), self.axis + 1, 0)
        each = [
            sum(cube[at] * (w if power is None else abs(w) ** power) for at, w in own.items())
            for own in self.weights.values()
        ]
        return np.stack(each, self.axis + 1).reshape(len(values), -1)

    def matrix(self) -> Any:
        """The weights as a sparse (row of the contrast, row of the answer)."""
        own: Any = sparse.lil_array((len(self.weights), self.shape[self.axis]))
        for row, weights in enumerate(self.weights.values()):
            own[row, list(weights)] = list(weights.values())
        sides = self.shape[: self.axis], self.shape[self.axis + 1 :]
        before, after = (sparse.eye_array(math.prod(side)) for side in sides)
        return sparse.kron(sparse.kron(before, own, "csr"), after, "csr")


def _pairs(plan: str, count: int, base: int) -> list[tuple[int, int]]:
    if plan == "reference":
        return [(base, at) for at in range(count) if at != base]
    if plan == "successive":
        return list(pairwise(range(count)))
    check_size(math.comb(count, 2))
    return list(combinations(range(count), 2))


def _trends(name: str, labels: Sequence[Any]) -> tuple[dict[str, dict[int, float]], list[str]]:
    """The highest coefficient of the least-squares polynomial of each degree."""
    shown = [label_of(label) for label in labels]
    x, unit = np.array([read_number(label) for label in shown], np.float64), f"unit of {name}"
    if not np.isfinite(x).all() or np.unique(x).size < x.size:
        x, unit = np.arange(float(x.size)), f"step along {joined(shown, 5)}"
    weights, centred = {}, (x - x.mean()) / x.std()
    for degree, label in enumerate(_DEGREES[: x.size - 1], 1):
        own = np.linalg.pinv(np.vander(centred, degree + 1))[0]
        kept = np.flatnonzero(np.abs(own) > 1e-12 * np.abs(own).max())
        weights[label] = {int(at): float(own[at] / x.std() ** degree) for at in kept}
    note = f"A trend is the highest coefficient of a polynomial through the means, per {unit}."
    return weights, [note]


def _own(
    name: str, labels: Sequence[Any], compare: Mapping[str, Any]
) -> dict[str, dict[int, float]]:
    if not compare or not all(isinstance(own, Mapping) for own in compare.values()):
        raise InputError(
            "compare maps a name to the weight of each value, as in "
            "{'drugs - placebo': {'low': 0.5, 'high': 0.5, 'placebo': -1}}."
        )
    found = {}
    for label, own in compare.items():
        if not all(isinstance(w, numbers.Real) and math.isfinite(w) for w in own.values()):
            raise InputError(f"The weights of {label!r} must be finite numbers.")
        weights = {place_among(name, value, labels): float(w) for value, w in own.items()}
        if len(weights) < len(own):
            raise InputError(f"{label!r} gives one value of {name!r} two weights.")
        if not any(weights.values()):
            raise InputError(f"{label!r} has no weight other than zero.")
        found[str(label)] = {at: w for at, w in weights.items() if w}
    return found
