"""Where each of a model's parameters sits in the sampler's vectors, and how it is reported."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.model import names
from poolwise.model.covariance import named_spreads
from poolwise.model.model import GroupTerm, Model
from poolwise.runtime.arrays import Floats

_FEW_GROUPS = 100


@dataclass(frozen=True)
class Bundle:
    """Effects that share one covariance matrix: a `|` term, or one effect of a `||` term."""

    term: GroupTerm
    term_index: int
    effects: slice  # of the term's
    first: int  # coefficient
    first_hyper: int
    first_slot: int

    @property
    def size(self) -> int:
        """The number of effects."""
        return int(self.effects.stop - self.effects.start)

    @property
    def levels(self) -> int:
        """The number of groups."""
        return len(self.term.levels)

    @property
    def coefficients(self) -> range:
        """Its part of the coefficients."""
        return range(self.first, self.first + self.size * self.levels)

    @property
    def hypers(self) -> range:
        """Its sds, then its angles."""
        return range(self.first_hyper, self.first_hyper + self.size * (self.size + 1) // 2)

    @property
    def basis(self) -> Floats:
        """Reported effects = basis @ sampled effects."""
        return np.ascontiguousarray(self.term.design.basis[self.effects, self.effects])


def covariance_root(hypers: Floats, size: int) -> Floats:
    """Lower Cholesky factors (..., size, size) from sds and angles (..., hyper)."""
    root = np.zeros((*hypers.shape[:-1], size, size))
    for row in range(size):
        first = size + row * (row - 1) // 2
        angles = hypers[..., first : first + row]
        lengths = np.concatenate([hypers[..., row, None], np.sin(angles)], -1).cumprod(-1)
        root[..., row, : row + 1] = lengths
        root[..., row, :row] *= np.cos(angles)
    return root


def sds_and_angles(root: Floats) -> Floats:
    """The inverse of `covariance_root`, for one matrix."""
    remaining = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    rows, columns = np.tril_indices(len(root), -1)
    angles = np.arctan2(remaining[rows, columns + 1], root[rows, columns])
    return np.concatenate([remaining[:, 0], angles])


class Layout:
    """Hypers run: each bundle's, each spline's sd, the gaps between thresholds, then the rest."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.fixed = len(model.fixed.names)
        self.bundles: list[Bundle] = []
        first, hyper, slot = self.fixed, 0, 1
        for index, term in enumerate(model.groups):
            count = len(term.design.names)
            size = count if term.correlated else 1
            for effect in range(0, count, size):
                bundle = Bundle(term, index, slice(effect, effect + size), first, hyper, slot)
                self.bundles.append(bundle)
                first, hyper, slot = bundle.coefficients.stop, bundle.hypers.stop, slot + size**2
        self.coefficients, self.slots = first, slot
        self.smooth_hypers = range(hyper, hyper + len(model.smooths))
        self.gap_hypers = _after(self.smooth_hypers, max(model.categories - 2, 0))
        self.own_hypers = _after(self.gap_hypers, len(model.family.parameters))
        self.sigma_hypers = _after(self.own_hypers, len(model.sigma_names))
        self.hypers = self.sigma_hypers.stop
        self.family_hypers = range(self.gap_hypers.start, self.hypers)

    @cached_property
    def is_angle(self) -> np.ndarray:
        """A mask over the hypers."""
        mask = np.zeros(self.hypers, bool)
        for bundle in self.bundles:
            mask[bundle.hypers[bundle.size :]] = True
        return mask

    @cached_property
    def is_spread(self) -> np.ndarray:
        """A mask over the hypers: the sds of group effects and of splines."""
        return np.asarray(~self.is_angle & (np.arange(self.hypers) < self.smooth_hypers.stop))

    @cached_property
    def sigma_scales_surrogate(self) -> bool:
        """Whether each row's variance is a multiple of its sigma^2."""
        return bool(self.model.sigma_names) and not self.model.rows.se.any()

    @cached_property
    def surrogate_is_exact(self) -> bool:
        """Whether the likelihood is the surrogate itself, so that sampling never reads the rows."""
        model = self.model
        scaled_or_known = self.sigma_scales_surrogate or not model.sigma_names
        return model.family.is_normal and scaled_or_known and not model.rows.censoring.any()

    @property
    def strata(self) -> int:
        """The number of parts of the surrogate that are scaled apart."""
        return len(self.sigma_hypers) if self.sigma_scales_surrogate else 1

    @cached_property
    def overlaps(self) -> dict[int, Floats]:
        """By first coefficient: the covariance that a bundle could add to imitate a sigma of one.

        With one row for each group and effect, as in `(0 + C(week) | patient)`, the data fix only
        S + sigma^2 overlap. The bundle's hypers then describe that total, which removes the ridge.
        But it makes a funnel of an sd near zero, which is the worse of the two in a small sample.
        """
        if not self.sigma_scales_surrogate or self.strata > 1:
            return {}
        for bundle in self.bundles:
            occasions = self.model.occasions(bundle.term)
            if occasions is not None and not _may_vanish(self.model, bundle.term):
                inverse = np.linalg.inv(bundle.term.design.columns[:, occasions])
                return {bundle.first: np.asarray(inverse.T @ inverse)}
        return {}

    def covariance(self, bundle: Bundle, hypers: Floats) -> Floats:
        """A bundle's covariance (..., effect, effect), from all hypers (..., hyper)."""
        root = covariance_root(hypers[..., bundle.hypers], bundle.size)
        covariance = root @ root.swapaxes(-1, -2)
        if bundle.first in self.overlaps:
            sigma = hypers[..., self.sigma_hypers.start, None, None]
            covariance -= sigma**2 * self.overlaps[bundle.first]
        return np.asarray(covariance)

    @cached_property
    def category_counts(self) -> Floats:
        """An ordinal response's counts, kept off zero."""
        rows = self.model.rows
        counts = np.bincount(rows.y.astype(np.intp), rows.weights, self.model.categories)
        return np.asarray(counts + 0.5)

    @cached_property
    def family_map(self) -> Floats:
        """The family's parameters from its hypers.

        Thresholds add up their gaps from the point that the data pin down best, which leaves the
        gaps nearly independent of the internal intercept.
        """
        count = len(self.model.family_parameter_names)
        if not self.model.categories:
            return np.asarray(np.eye(count))
        sums = np.tri(count, count - 1, -1)
        beside = self.category_counts[1:] + self.category_counts[:-1]
        return np.asarray(sums - beside @ sums / beside.sum())

    def report(self, trace: Floats) -> dict[str, Floats]:
        """Each population-level parameter's draws, from a trace (..., beta and then hypers)."""
        model, hypers = self.model, trace[..., self.fixed :]
        beta = np.einsum("...j,ij->i...", trace[..., : self.fixed], model.fixed.basis)
        reported = dict(zip(model.fixed.names, beta, strict=True))
        for bundle in self.bundles:
            reported.update(self._report_spread(bundle, hypers))
        for smooth, hyper in zip(model.smooths, self.smooth_hypers, strict=True):
            reported[names.smoothness(smooth.name)] = hypers[..., hyper]
        family = np.einsum("...j,ij->i...", hypers[..., self.family_hypers], self.family_map)
        if model.categories:
            family -= reported.pop(names.INTERCEPT)
        reported.update(zip(model.family_parameter_names, family, strict=True))
        return reported

    def _report_spread(self, bundle: Bundle, hypers: Floats) -> dict[str, Floats]:
        term = bundle.term
        if bundle.size == 1:
            return {term.sd_names[bundle.effects.start]: hypers[..., bundle.first_hyper]}
        covariance = bundle.basis @ self.covariance(bundle, hypers) @ bundle.basis.T
        return named_spreads(covariance, term.design.names, term.factor)


def _may_vanish(model: Model, term: GroupTerm) -> bool:
    """Whether the groups are few, and their rows not clearly correlated."""
    if len(term.levels) > _FEW_GROUPS:
        return False
    y, design = model.family.start(model.rows) - model.offset, model.fixed.columns.T
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    sums, sizes = np.bincount(term.codes, residuals), np.bincount(term.codes)
    squares, pairs = residuals @ residuals, sizes @ (sizes - 1)
    # The correlation within groups, against 2 / sqrt(groups)
    return bool((sums @ sums - squares) * y.size * np.sqrt(sizes.size) <= 2 * squares * pairs)


def _after(earlier: range, count: int) -> range:
    return range(earlier.stop, earlier.stop + count)
