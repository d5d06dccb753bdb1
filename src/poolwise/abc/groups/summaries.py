"""Summaries of one group's responses, learned from its simulations.

A view is a transform of the responses, such as their logarithm. Regressing it on the parameters
shows along which directions the rows move, and how they scatter. Each view then offers a few small
blocks of summaries, and `selection` keeps the blocks that prove informative.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from poolwise.abc.groups.hierarchy import Group
from poolwise.abc.groups.polynomials import SIMULATIONS_PER_TERM, monomials, term_count
from poolwise.model.links import LOGIT
from poolwise.runtime.arrays import Floats

SummaryBlock = tuple[str, str]  # a view's name, and the kind of summary
Transform = Callable[[Floats], Floats]

COMPRESSED = "compressed"
MISFIT = "misfit"
ROW_MISFIT = "row misfit"
_STEP = "above "
_MOST_STEPS = 6
_MOST_CORRELATED_ROWS = 400
_MOST_PAIRED_ROWS = 60
_NOISE_MARGIN = 1.15


def _are_whole(responses: Floats) -> bool:
    return bool(np.all(responses[:1000] == np.round(responses[:1000])))


def _transform(name: str, observed: Floats, responses: Floats) -> Transform:
    if name.startswith(_STEP):
        cut = float(name.removeprefix(_STEP))
        return lambda y: (y > cut).astype(np.float64)
    if name == "log":
        smallest = observed[observed > 0].min(initial=observed.max() or 1)
        shift = 0.5 if _are_whole(responses) else 1e-6 * abs(smallest)
        return lambda y: np.log(np.maximum(y, 0) + shift)
    if name == "logit":
        return lambda y: LOGIT.forward(y.clip(1e-12, 1 - 1e-12))
    if name == COMPRESSED:
        # Straight among typical simulations and logarithmic beyond them, whatever the tails.
        some = np.sort(responses[:1000], axis=0)
        lower, centre, upper = some[np.array([1, 2, 3]) * len(some) // 4]
        gaps = np.abs(some - centre)
        smallest = np.where(gaps > 0, gaps, np.inf).min(axis=0)
        scale = np.maximum(upper - lower, np.where(smallest < np.inf, smallest, 1))
        return lambda y: np.arcsinh((y - centre) / scale)
    return lambda y: y


def _directions(slopes: Floats, simulations: int, known: Floats, most: int) -> Floats:
    """The directions in `slopes` (row, term), beyond the `known` ones, that stand out of noise."""
    slopes = slopes - known @ (known.T @ slopes)
    vectors, sizes, _ = np.linalg.svd(slopes, full_matrices=False)
    noise = np.sqrt(slopes.shape).sum() / np.sqrt(simulations)
    return np.asarray(vectors[:, : min(most, np.count_nonzero(sizes > _NOISE_MARGIN * noise))])


def _span(columns: Floats) -> Floats:
    """Orthonormal columns with the same span."""
    lengths = np.linalg.norm(columns, axis=0)
    vectors, sizes, _ = np.linalg.svd(columns / np.where(lengths, lengths, 1), full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-7])


def _regress(values: Floats, basis: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's mean, its slopes (row, term) on an orthonormal basis, and 1 / its residual sd."""
    mean = values.mean(axis=0)
    centred = values - mean
    slopes = (basis @ centred).T / len(values)
    total = np.einsum("ij,ij->j", centred, centred) / len(values)
    residual = np.maximum(total - (slopes**2).sum(axis=1), 1e-10 * total)
    return mean, slopes, np.where(total > 1e-24 * mean**2, 1 / np.sqrt(residual), 0)


def _decorrelation(residuals: Floats) -> Floats | None:
    """A matrix that whitens standardised residuals, if their correlations stand out of noise."""
    count, rows = residuals.shape
    if not 1 < rows <= min(_MOST_CORRELATED_ROWS, count / 10):
        return None
    correlation = residuals.T @ residuals / count
    np.fill_diagonal(correlation, 0)
    squares = residuals**2
    noise = ((squares.sum(axis=1) ** 2).sum() - np.vdot(squares, squares)) / count**2
    signal = (correlation**2).sum()
    if not signal > (2 + 20 / rows**2) * abs(noise):
        return None
    sizes, vectors = np.linalg.eigh(np.eye(rows) + (1 - noise / signal) * correlation)
    return np.asarray(vectors / np.sqrt(np.maximum(sizes, 1e-8)) @ vectors.T)


class _View:
    """One transform of the responses, with what regression on the parameters says about it."""

    def __init__(
        self, name: str, group: Group, responses: Floats, basis: Floats, linear: int
    ) -> None:
        self._transform = _transform(name, group.observed, responses)
        self._basis, self._linear = basis, linear
        values = self._transform(responses)
        self._mean, slopes, self._scale = _regress(values, basis)
        slopes, values = slopes * self._scale[:, None], (values - self._mean) * self._scale
        self._whitening = None
        if group.design is None:
            few = slice(0, 2000 + 20 * values.shape[1])
            if _decorrelation(values[few] - basis[:, few].T @ slopes.T) is not None:
                self._whitening = _decorrelation(values - basis.T @ slopes.T)
            if self._whitening is not None:
                slopes, values = self._whitening @ slopes, values @ self._whitening
            self.slopes = _directions(slopes[:, :linear], len(values), slopes[:, :0], linear)
        else:
            # Rows move along the design, each weighted by some smooth function of its noise.
            scale = self._scale[:, None]
            scaled = _span(group.design.T * (scale > 0))
            self.design = _span(scaled / np.where(scale, scale, np.inf))
            span = _span(np.hstack([self.design, scaled, scaled * scale]))
            along = span.T @ slopes[:, :linear]
            self.slopes = span @ _directions(along, len(values), along[:, :0], linear)
        self.bends = _directions(slopes[:, linear:], len(values), self.slopes, 4)
        self.learned_from, self._effects = values, slopes

    def whiten(self, responses: Floats) -> Floats:
        """Responses (simulation, row), scaled so that their noise is white."""
        values = self._transform(responses) - self._mean
        values *= self._scale
        return values if self._whitening is None else values @ self._whitening

    def residuals(self, values: Floats) -> Floats:
        """What each simulation's own best fit leaves."""
        directions = np.hstack([self.slopes, self.bends])
        return values - (values @ directions) @ directions.T

    @cached_property
    def spreads(self) -> Floats:
        """Weights (row, summary) for squares, where the parameters alter some rows' more."""
        _, slopes, scale = _regress(self.learned_from**2, self._basis[: self._linear])
        alike = 1 / np.where(scale > 0, scale, np.inf)[:, None]
        alike /= np.linalg.norm(alike) or 1
        found = _directions(slopes * scale[:, None], len(self.learned_from), alike, 3)
        return np.asarray(found * scale[:, None])

    @cached_property
    def forms(self) -> Floats:
        """Matrices (form, row, row) along which the parameters move the rows' covariance."""
        residuals = self.learned_from - self._basis.T @ self._effects.T
        count, rows = residuals.shape
        if rows > _MOST_PAIRED_ROWS:
            return np.zeros((0, rows, rows))
        moves = np.array([(residuals.T * term) @ residuals for term in self._basis[: self._linear]])
        alike = np.eye(rows).reshape(-1, 1) / np.sqrt(rows)
        found = _directions(moves.reshape(len(moves), -1).T / count, count, alike, 3)
        return found.T.reshape(-1, rows, rows)


def _row_sums(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


def _log_scatter(view: _View, values: Floats) -> Floats:
    residuals = view.residuals(values)
    squares = _row_sums(residuals, residuals)
    return np.log(squares + 1e-3)


def _fits_and_scatter(view: _View, values: Floats) -> Floats:
    fits = values @ np.hstack([view.slopes, view.bends])
    return np.hstack([fits, np.maximum(_row_sums(values, values) - _row_sums(fits, fits), 0)])


def _lagged(view: _View, values: Floats) -> Floats:
    residuals = view.residuals(values)
    return _row_sums(residuals[:, 1:], residuals[:, :-1])


def _covariances(view: _View, values: Floats) -> Floats:
    """The score of a normal distribution for what moves its covariance, wherever its mean is."""
    turned = values @ view.forms
    squares = np.einsum("fnr,nr->nf", turned, values)
    return np.hstack([squares, *(turned @ view.slopes[:, :2])])


_KINDS: dict[str, Callable[[_View, Floats], Floats]] = {
    "slopes": lambda view, values: values @ view.slopes,
    "design": lambda view, values: values @ view.design,
    "squares": lambda view, values: _row_sums(values, values),
    MISFIT: _fits_and_scatter,
    "spreads": lambda view, values: values**2 @ view.spreads,
    "log scatter": _log_scatter,
    "lagged": _lagged,
    "covariances": _covariances,
}


def candidate_blocks(
    observed: Floats, simulated: Sequence[Floats], design: bool
) -> list[SummaryBlock]:
    """The blocks worth trying, given the whole response and some groups' simulations."""
    values = np.unique(observed)
    low = min(values[0], *(responses.min() for responses in simulated))
    high = max(values[-1], *(responses.max() for responses in simulated))
    whole = all(map(_are_whole, simulated))
    binary = whole and high - low <= 1
    share = low >= 0 and high <= 1
    suited = {COMPRESSED: not share, "log": low >= 0, "logit": share}
    views = ["plain", *(view for view in suited if suited[view] and not binary)]
    # A squared distance can come close to a discrete likelihood, but its errors would add up.
    unsuited = [MISFIT] * whole + (["lagged", "covariances"] if design else ["design"])
    blocks = [(view, kind) for view in views for kind in _KINDS if kind not in unsuited]
    # Categories, and counts or amounts that pile up at zero or at a limit of detection.
    piled = values[0] == 0 or sum(np.count_nonzero(own == values[0]) for own in simulated) > 1
    cuts = values[:-1][:_MOST_STEPS] if whole else values[: int(piled)]
    steps = [] if binary else [f"{_STEP}{float(cut)!r}" for cut in cuts]
    blocks += [(step, "slopes") for step in steps]
    return blocks + [(step, "design") for step in steps[:1] if design]


def _orthonormal_terms(parameters: Floats) -> Floats:
    """Linear terms, then quadratic ones if simulations allow: (term, simulation), mean square 1."""
    dimension, count = parameters.shape
    terms = monomials(
        parameters, 2 if count >= SIMULATIONS_PER_TERM * term_count(dimension, 2) else 1
    )
    factor = np.linalg.cholesky(terms @ terms.T / count)
    return np.asarray(np.linalg.inv(factor)[1:] @ terms)


class Summaries:
    """Maps responses (simulation, row) to summaries (simulation, summary)."""

    def __init__(
        self, blocks: Iterable[SummaryBlock], group: Group, parameters: Floats, responses: Floats
    ) -> None:
        """Learn from standardised `parameters` (parameter, simulation) and their responses.

        Row misfits come last among the `blocks`.
        """
        blocks = list(blocks)
        self._blocks = [block for block in blocks if block[1] != ROW_MISFIT]
        self._row_views = [
            _transform(view, group.observed, responses)
            for view, kind in blocks
            if kind == ROW_MISFIT
        ]
        self.design = group.design
        basis = _orthonormal_terms(parameters)
        self._views = {
            name: _View(name, group, responses, basis, len(parameters))
            for name in dict.fromkeys(name for name, _ in self._blocks)
        }
        parts = self._blocks_of(lambda view: view.learned_from)
        self.learned_from = np.hstack(parts + self._rows_of(responses))
        self.observed = self(group.observed[None])[0]
        self._group, self._parameters = group, parameters
        # For each summary, the position of its block; and the summaries of each misfit block.
        self.owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        self.misfits = {
            index: np.flatnonzero(self.owners == index)
            for index, (_, kind) in enumerate(self._blocks)
            if kind == MISFIT
        }
        # The others each multiply a polynomial.
        self.factors = np.flatnonzero(~np.isin(self.owners, list(self.misfits)))
        # Whole rows follow the summaries proper, once for each row misfit.
        self.rows = np.arange(self.owners.size, self.observed.size).reshape(-1, responses.shape[1])

    def gradient_error(self) -> Floats:
        """A sample of the error that noise in learned directions puts in the data's score.

        It is what half the simulations make of the part of the data that the directions leave out.
        """
        if self.design is not None or self._row_views:
            return np.zeros(len(self._parameters))
        signed = self._parameters * np.resize([1, -1], self._parameters.shape[1])
        errors = [
            signed @ (view.learned_from @ view.residuals(view.whiten(self._group.observed)))
            for view in self._views.values()
        ]
        return np.asarray(np.mean(errors, axis=0) / signed.shape[1])

    def _rows_of(self, responses: Floats) -> list[Floats]:
        return [transform(responses) for transform in self._row_views]

    def _blocks_of(self, values_of: Callable[[_View], Floats]) -> list[Floats]:
        values = {name: values_of(view) for name, view in self._views.items()}
        return [_KINDS[kind](self._views[name], values[name]) for name, kind in self._blocks]

    def __call__(self, responses: Floats) -> Floats:
        parts = self._blocks_of(lambda view: view.whiten(responses))
        return np.hstack(parts + self._rows_of(responses))
