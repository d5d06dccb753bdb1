"""What the group terms add to the linear predictor, for fitted groups and for new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels, matching_columns
from poolwise.model.draws import Draws, GroupDraws
from poolwise.model.parameters import Role
from poolwise.model.structures.time import WALKS, moments_of
from poolwise.posterior.population import label_key, lower_roots, stratified_normals
from poolwise.posterior.prediction.bridges import Autoregression, Bridge, Walk
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import Product, transpose_levels
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.seeds import Purpose, stream

_LEAST_SHARE = 1e-13  # of a sum's terms that may be left of it: three digits then remain


class Loaded(NamedTuple):
    """A run of one latent's effects, in some rows."""

    term: GroupDraws
    columns: Floats  # (effect, row)
    first: int = 0  # where the run begins among the latent's effects
    member: int = 0  # which of a row's levels, if it has several

    @property
    def effects(self) -> slice:
        """The run."""
        return slice(self.first, self.first + len(self.columns))


def _check_digits(loaded: Loaded, matrices: Floats) -> None:
    """Far from a slope's origin, z' Sigma z is the difference of vast terms, and is lost."""
    term, columns, own = loaded.term, loaded.columns, loaded.effects
    some = matrices[:: 1 + len(matrices) // 20, own, own]
    rows = columns[:, :: 1 + columns.shape[1] // 20]
    left = ((some @ rows) * rows).sum()
    whole = ((np.abs(some) @ np.abs(rows)) * np.abs(rows)).sum()
    if left < _LEAST_SHARE * whole:
        raise InputError(
            f"{listing(term.effects[own][1:])} lies too far from zero, for its spread, to say how "
            f"the groups of {term.factor} vary beyond the fitted ones. Subtract a value near its "
            "mean, or put it in scale(), and fit again."
        )


@dataclass(frozen=True)
class GroupProducts:
    """Makes each term's products for one request."""

    draws: Draws
    request: Request
    stride: int
    chosen: Ints  # among the draws at that stride

    def _covariances(self, loaded: Loaded) -> Floats:
        matrices = self.draws.covariance(loaded.term.factor, loaded.term.effects, self.stride)
        _check_digits(loaded, matrices)
        return matrices

    def effects(self, loaded: Loaded, labels: Labels, fitted: int = 0) -> Product:
        """The first `fitted` levels are the term's own; `labels.levels` names those after them.

        A new level's draws depend on the seed, the latent and its label, and on nothing else. So
        all the predictors that share the latent meet the same new group. New moments in time are
        drawn together, given the fitted ones.
        """
        term = loaded.term
        chains, draws = np.divmod(self.chosen.astype(np.uint64), term.values.shape[1])
        path = Purpose.NEW_GROUPS, _key(term)
        bridge = None
        if labels.levels and term.process:
            bridge, places = self._shared_bridge(term, labels.levels, fitted)
        elif labels.levels:
            # Beside fitted levels, a new one is one level and not a typical row's mix of them.
            roots = lower_roots(self._covariances(loaded) / (term.variance if fitted else 1))
            normals = stratified_normals(stream(self.request.seed, *path), len(roots))
            roots = np.ascontiguousarray(roots[self.chosen, loaded.effects].transpose(1, 2, 0))

        def fill(levels: Ints, out: Floats) -> None:
            known = int(np.searchsorted(levels, fitted))
            if known:
                own = levels[:known].astype(np.uint64)
                transpose_levels(term.values, chains, draws, own, loaded.first, out)
            if bridge and known < levels.size:
                out[known:, 0] = bridge.draw(places[levels[known:] - fitted])
                return
            for level, row in zip(levels[known:].tolist(), out[known:], strict=True):
                rng = stream(self.request.seed, *path, label_key(labels.levels[level - fitted]))
                noise = np.array([rng.permutation(normals)[self.chosen] for _ in term.effects])
                np.einsum("abd,bd->ad", roots, noise, out=row)

        size, threads = self.chosen.size, self.request.threads
        return Product.by_level(loaded.columns, labels.codes, fill, size, threads)

    def _shared_bridge(
        self, term: GroupDraws, new: Sequence[str], fitted: int
    ) -> tuple[Bridge, Ints]:
        """That of an earlier request, if they share one, and the new levels' places in it."""
        shared, key = self.request.bridges, (_key(term), fitted)
        shared = {} if shared is None else shared
        if key not in shared:
            shared[key] = self.bridge(term, new, fitted), {x: at for at, x in enumerate(new)}
        bridge, places = shared[key]
        return bridge, np.array([places[level] for level in new])

    def bridge(self, term: GroupDraws, new: Sequence[str], fitted: int) -> Bridge:
        """A process at some new levels, given its first `fitted`."""
        every, kept = moments_of([*term.levels[:fitted], *new]), term.values.shape[1]
        known, wanted = every.take(slice(fitted)), every.take(slice(fitted, None))
        noise = partial(stream, self.request.seed, Purpose.NEW_GROUPS, _key(term))
        rows = (
            self.draws.parameters.find(x, term.factor, *term.effects)
            for x in (Role.SD, Role.STRUCTURE)
        )
        sd, *ar = self.draws.columns([x.name for x in rows if x], self.stride)[self.chosen].T

        def values(levels: Ints) -> Floats:
            chains, draws = np.divmod(self.chosen, kept)
            return np.asarray(term.values[chains, draws, 0, levels[:, None]])

        if term.process in WALKS:
            return Walk(WALKS[term.process], known, values, wanted, sd, noise)
        return Autoregression(known, values, wanted, ar[0], sd, noise)

    def bridged(self, loaded: Loaded, labels: Labels) -> tuple[Product, Product]:
        """A process's mean and variance at the moments that are new, and zero at fitted ones."""
        fitted = len(loaded.term.levels)
        bridge = self.bridge(loaded.term, labels.levels, fitted)
        columns, codes = loaded.columns * (labels.codes >= fitted), (labels.codes - fitted).clip(0)

        def moment(at: int) -> Product:
            def fill(levels: Ints, out: Floats) -> None:
                out[:, 0] = bridge.given(levels)[at]

            size, threads = self.chosen.size, self.request.threads
            return Product.by_level(columns ** (1 + at), codes, fill, size, threads)

        return moment(0), moment(1)

    def any_group(self, loaded: Loaded, positions: Ints) -> Product:
        """Each row of the table has a new group of its own."""
        roots = lower_roots(self._covariances(loaded))[:, loaded.effects]
        return self.by_row(roots, loaded.columns, positions, Purpose.ANY_GROUP, _key(loaded.term))

    def by_row(self, roots: Floats, columns: Floats, positions: Ints, *path: int) -> Product:
        """Columns times roots (draw, effect, normal) times normals that are each row's own."""
        own = np.ascontiguousarray(roots[self.chosen].transpose(1, 2, 0))

        def fill(rows: Ints, out: Floats) -> None:
            for row, values in zip(rows.tolist(), out, strict=True):
                noise = stream(self.request.seed, *path, row).standard_normal(own.shape[1:])
                np.einsum("abd,bd->ad", own, noise, out=values)

        return Product(np.require(columns, np.float64, ["C", "W"]), positions, fill)

    def variance(self, loaded: Loaded) -> Product:
        """z' Sigma z, for each row's columns z."""
        columns, own = loaded.columns, loaded.effects
        matrices = self._covariances(loaded)[self.chosen, own, own]
        a, b = np.nonzero(np.triu(matrices.any(axis=0)))
        return Product.shared(columns[a] * columns[b], matrices[:, a, b] * np.where(a == b, 1, 2))

    def covariances(
        self, terms: Mapping[str, list[Loaded]]
    ) -> dict[tuple[str, str], list[Product]]:
        """For each pair of predictors, in their order, that these terms make vary together."""
        found: dict[tuple[str, str], list[Product]] = {}
        for a, b in combinations_with_replacement(terms, 2):
            for one, other in product(terms[a], terms[b]):
                if one.term is other.term and one.member == other.member:
                    own = self.variance(one) if a == b else self._covariance(one, other)
                    found.setdefault((a, b), []).append(own)
        return found

    def _covariance(self, one: Loaded, other: Loaded) -> Product:
        matrices = self._covariances(one)[self.chosen, one.effects, other.effects]
        a, b = np.nonzero(matrices.any(axis=0))
        return Product.shared(one.columns[a] * other.columns[b], matrices[:, a, b])


def _key(term: GroupDraws) -> int:
    return label_key(f"{term.effects[0]}|{term.factor}")


def given_labels(frame: pd.DataFrame, columns: Sequence[str], positions: Ints) -> Labels:
    """Rows share a new group where they agree in whichever of a factor's columns they have."""
    codes, labels = np.zeros(positions.size, np.intp), [""]
    present = (matching_columns(frame.columns.tolist(), name) for name in columns)
    for count, places in enumerate(filter(None, present)):
        part = as_labels(frame.iloc[:, places[0]], sort=False)
        texts, joint = ("", *part.levels), ":" if count else ""
        pairs, codes = np.unique(codes * len(texts) + part.codes[positions] + 1, False, True)
        labels = [
            labels[pair // len(texts)] + joint + texts[pair % len(texts)] for pair in pairs.tolist()
        ]
    return Labels(codes, tuple(labels))
