"""A response's expressions in some rows, and their averages over groups and over gaps.

Where they are linear in the predictors that vary, they are normal, as a plain model's eta is. Only
the predictors that they bend in need quadrature.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np

from poolwise.model.expressions.graph import (
    COLUMN,
    ONE,
    PREDICTOR,
    Expression,
    in_order,
    leaf,
    leaves,
)
from poolwise.model.expressions.operators import Evaluation, gradient
from poolwise.model.expressions.shaping import Shaping
from poolwise.model.family import Values
from poolwise.model.names import MU
from poolwise.posterior.prediction.integrals import NODES_IN_GAPS, NODES_IN_GROUPS, normal_rule
from poolwise.posterior.prediction.joint_averaging import Covariances, narrowed
from poolwise.posterior.prediction.products import Product
from poolwise.runtime.arrays import Floats, Ints

_EVERY = slice(None)
_evaluation = functools.lru_cache(maxsize=256)(Evaluation)


@dataclass(frozen=True)
class Expressions:
    """With all that they read besides linear predictors. Arrays broadcast to (draw, row)."""

    shaping: Shaping
    shared: Values  # scalars
    noises: Mapping[str, Product]  # standard normal, in rows with gaps

    def take(self, rows: Ints) -> Self:
        """Some of the rows."""
        noises = {name: own.take(rows) for name, own in self.noises.items()}
        return replace(self, shaping=self.shaping.take(rows), noises=noises)

    def gaps(self, span: slice) -> dict[str, Floats]:
        """For each noise that these rows have: 1 in the rows that have it."""
        each = ((name, own.columns[0, span]) for name, own in self.noises.items())
        return {name: rows for name, rows in each if rows.any()}

    def _result(self, name: str) -> Expression:
        return self.shaping.results.get(name, leaf(PREDICTOR, name))

    def _evaluate(
        self, results: Iterable[Expression], linear: Values, span: slice, draws: Ints | slice
    ) -> list[Floats]:
        def read(own: Expression) -> Floats | float:
            if own.head == PREDICTOR:
                return narrowed(linear[own.value]) if own.value in linear else 0.0
            if own.head == COLUMN:
                return narrowed(self.shaping.columns[own.value][None, span])
            return self.shared[own.value][draws]

        return _evaluation(tuple(results))(read)

    def shaped(self, linear: Values, span: slice, draws: Ints | slice = _EVERY) -> Values:
        """What the family reads in place of linear predictors. A noise that they lack is zero."""
        found = self._evaluate(self.shaping.results.values(), linear, span, draws)
        whole = (_like(linear[MU], own) for own in found)
        return {**linear, **dict(zip(self.shaping.results, whole, strict=True))}

    def covariances(
        self,
        names: Sequence[str],
        linear: Values,
        covariances: Covariances,
        span: slice,
        draws: Ints | slice = _EVERY,
    ) -> dict[tuple[str, str], Floats]:
        """Those of some results, from those of predictors in which they are linear."""
        varying, slopes = {name for pair in covariances for name in pair}, {}
        for name in names:
            own = {x: one for x, one in _slopes(self._result(name)).items() if x in varying}
            values = self._evaluate(own.values(), linear, span, draws)
            slopes[name] = dict(zip(own, values, strict=True))
        found: dict[tuple[str, str], Floats] = {}
        for a, b in combinations_with_replacement(names, 2):
            for x, y in product(slopes[a], slopes[b]):
                if (between := _between(covariances, x, y)) is not None:
                    found[a, b] = slopes[a][x] * slopes[b][y] * between + found.get((a, b), 0.0)
        return {(a, b): own.clip(0) if a == b else own for (a, b), own in found.items()}

    def are_linear(self, varying: Iterable[str]) -> bool:
        """Whether all the results are, in these predictors and the noises together."""
        return not _bent(tuple(self.shaping.results.values()), (*varying, *self.noises))

    def gap_spread(self, linear: Values, span: slice, draws: Ints | slice) -> Floats | None:
        """The sd that gaps give to eta, if they leave it normal and reach nothing else."""
        gaps = self.gaps(span)
        others = (own for name, own in self.shaping.results.items() if name != MU)
        if gaps.keys() & leaves(others, PREDICTOR) or not _is_linear([self._result(MU)], gaps):
            return None
        found = self.covariances([MU], linear, {(x, x): gaps[x] for x in gaps}, span, draws)
        return np.sqrt(found[MU, MU]) if found else None

    def average(
        self,
        function: Callable[[Values, Covariances], Floats],
        names: Sequence[str],
        centres: Values,
        covariances: Covariances,
        span: slice,
        *,
        is_straight: bool,
    ) -> Floats:
        """`function` gives an average over the named results, from their means and covariances.

        If it `is_straight`, it is linear in them, and needs no covariances.
        """
        results, gaps = [self._result(name) for name in names], self.gaps(span)
        every = {pair: narrowed(own) for pair, own in covariances.items()}
        every |= {(name, name): own[None] for name, own in gaps.items()}
        read = dict.fromkeys([*names, *leaves(results, PREDICTOR)])
        bent = _bent(tuple(results), tuple(x for x in read if (x, x) in every))
        loadings, left = _given(bent, {x: own for x, own in every.items() if read.keys() >= {*x}})
        narrow = {name: narrowed(own) for name, own in centres.items() if name in read}

        def at(node: Floats) -> Floats:
            moved = dict(narrow)
            for normal, loading in zip(node, loadings, strict=True):
                moved |= {x: moved.get(x, 0.0) + normal * own for x, own in loading.items()}
            means = (_like(centres[MU], x) for x in self._evaluate(results, moved, span, _EVERY))
            spreads = {} if is_straight else self.covariances(names, moved, left, span)
            whole = {pair: _like(centres[MU], own) for pair, own in spreads.items()}
            return function(dict(zip(names, means, strict=True)), whole)

        if not bent:
            return at(np.zeros(0))
        points = (NODES_IN_GAPS if gaps.keys() >= {*bent} else NODES_IN_GROUPS).get(len(bent))
        nodes, weights = normal_rule(len(bent), points)
        with np.errstate(all="ignore"):
            return np.asarray(sum(w * at(node) for node, w in zip(nodes, weights, strict=True)))


def _like(model: Floats, values: Floats) -> Floats:
    return (
        values
        if np.shape(values) == model.shape
        else np.add(values, np.zeros_like(model), order="F")
    )


def _between(covariances: Covariances, a: str, b: str) -> Floats | None:
    return covariances.get((a, b), covariances.get((b, a)))


def _given(names: Sequence[str], covariances: Covariances) -> tuple[list[Values], Covariances]:
    """A Cholesky factor's columns for these predictors, and the others' covariances given them."""
    left, loadings = dict(covariances), list[Values]()
    for name in names:
        sd = np.sqrt(left[name, name].clip(0))
        pairs = [pair for pair in left if name in pair]
        own = {x if y == name else y: left.pop((x, y)) / np.where(sd, sd, np.inf) for x, y in pairs}
        for a, b in combinations_with_replacement([x for x in own if x != name], 2):
            pair = (b, a) if (b, a) in left else (a, b)
            left[pair] = left.get(pair, 0.0) - own[a] * own[b]
        loadings.append(own)
    return loadings, left


@functools.lru_cache(maxsize=64)
def _slopes(result: Expression) -> dict[str, Expression]:
    return gradient({result: ONE})


@functools.lru_cache(maxsize=64)
def _bent(results: tuple[Expression, ...], varying: tuple[str, ...]) -> tuple[str, ...]:
    """Predictors that, once given, leave the results linear in the rest."""
    straight: list[str] = []
    for name in varying:
        straight += [name] * _is_linear(results, [*straight, name])
    return tuple(name for name in varying if name not in straight)


def _is_linear(results: Sequence[Expression], predictors: Collection[str]) -> bool:
    degrees: dict[Expression, int] = {}  # any above 1 stands for all that is not linear
    for own in in_order(results):
        each = [degrees[operand] for operand in own.operands]
        if not any(each):
            degrees[own] = own.head == PREDICTOR and own.value in predictors
        elif own.head in ("multiply", "chain") or (own.head == "divide" and not each[1]):
            degrees[own] = sum(each)
        elif own.head in ("add", "subtract", "negate") or (own.head == "where" and not each[0]):
            degrees[own] = max(each)
        else:
            degrees[own] = 2
    return all(degrees[own] < 2 for own in results)
