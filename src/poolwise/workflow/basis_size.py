"""The size of each Gaussian process's Fourier series, chosen to suit draws of its parameters.

Two things can fall short. The gap between the ends of the data, round the back of the period, must
be several length-scales long. And the waves that are left out must have little variance beside
that which the data leave uncertain.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from poolwise.formula import Built, Encoding
from poolwise.formula.evaluation.bases.kind import Learnt
from poolwise.formula.evaluation.bases.process import PROCESS, spectrum
from poolwise.formula.evaluation.smooths import fitted_copies
from poolwise.formula.evaluation.variables import MOST_CELLS
from poolwise.formula.syntax.nodes import Node
from poolwise.mcmc.sampler import sample
from poolwise.model import names
from poolwise.model.assignment import assign_priors
from poolwise.model.defaults import default_length
from poolwise.model.draws import Draws
from poolwise.model.length_scan import log_evidence
from poolwise.model.parameters import Role
from poolwise.model.predictor import Design, LinearPredictor, Smooth
from poolwise.posterior.settings import Settings
from poolwise.runtime.arrays import Floats
from poolwise.workflow.rebuilding import rebuilt
from poolwise.workflow.working_responses import of_means, of_other_parameters

Rebuild = Callable[[Sequence[Encoding]], Built]
# A response's place, one of its gp() terms, what that learnt, and where its copies enter.
_Term = tuple[int, Node, Learnt, list[tuple[LinearPredictor, Smooth]]]
_Series = Mapping[tuple[int, Node], Learnt]  # by response and term
_Reading = tuple[float, list[float]]  # a log posterior, and its length-scales in widths of the data

_LONG = 0.8  # the quantile of a length-scale that the gap allows for
# A gap in length-scales, and the variance left out as a share of the curve's posterior variance.
# The least that will do widens an interval by 6%. Of the aims, the best that is cheap is taken.
_LEAST = 2.0, 0.12
_AIMS = (6.0, 0.01), (6.0, 0.05), (4.0, 0.03), (3.0, 0.05), (2.5, 0.08)
_PRIOR_UNCERTAINTY = 0.05  # in place of that variance, for a process of variance 1 and no data
_SCANNED_WAVES, _SCANNED_CELLS, _SCANNED_LENGTHS = 200.0, 2e7, 14
_SCANNED_COLUMNS = 600  # on a surface
_FEW_WAVES = 2.5  # across an axis that is not being scanned
_RESOLVED = 3.0  # a length-scale times the highest frequency
_CHEAP_COLUMNS, _CHEAP_EXCESS = 160, 1.25
_MOST_COLUMNS, _MOST_TRIALS, _MOST_ROWS, _MOST_DRAWS = 700, 5, 5_000, 200


def _is_given(node: Node) -> bool:
    """Whether the formula sets a series's size."""
    return bool(node.options.keys() & {"k", "c"})


class _Curve(NamedTuple):
    """What one copy of a process needs."""

    lengths: Floats  # (axis, draw)
    variances: Floats
    uncertainty: float


class _Process(NamedTuple):
    """A term, which may have a copy for each level and in each of a response's formulas."""

    response: int
    node: Node
    learnt: Learnt
    curves: list[_Curve]

    @property
    def longest(self) -> Floats:
        """A long length-scale for each axis, in widths of the data."""
        each = [np.quantile(own.lengths, _LONG, axis=1) for own in self.curves]
        return np.asarray(np.max(each, axis=0) / self.learnt["width"])

    def left_out(self, learnt: Learnt) -> float:
        """The variance that a series lacks, as a share of the uncertainty, at worst."""
        series, worst = spectrum(self.node, learnt), 0.0
        for lengths, variances, uncertainty in self.curves:
            repeats = np.arange(-12, 13)[:, None, None] * series.periods[:, None] / lengths
            whole = np.exp(-0.5 * repeats**2).sum(axis=0).prod(axis=0)
            lacking = 1 - series.shares(lengths).sum(axis=0) / whole
            worst = max(worst, float(np.mean(variances * lacking)) / uncertainty)
        return worst

    @property
    def is_enough(self) -> bool:
        """Whether the present series can be trusted."""
        gaps = (np.array(self.learnt["period"]) - 1) / self.longest
        return bool(gaps.min() > _LEAST[0]) and self.left_out(self.learnt) < _LEAST[1]

    def size(self, learnt: Learnt) -> int:
        """The number of columns in a series."""
        return len(spectrum(self.node, learnt).frequencies)

    def planned(self, rows: int) -> Learnt:
        """The series to use next."""
        most = min(_MOST_COLUMNS, MOST_CELLS // (4 * rows * len(self.curves)))
        frugal = self._meeting(*_AIMS[-1], most)
        cheap = min(max(_CHEAP_COLUMNS, _CHEAP_EXCESS * self.size(frugal)), most)
        for gap, share in _AIMS[:-1]:
            if self.left_out(series := self._meeting(gap, share, cheap)) <= share:
                return series
        is_larger = self.size(frugal) > self.size(self.learnt)
        return self.learnt if is_larger and self.is_enough else frugal

    def _meeting(self, gap: float, share: float, most: float) -> Learnt:
        """The smallest series that meets an aim, or else the largest that is allowed."""
        period = 1 + np.maximum(gap * self.longest, 0.1)
        shortest = np.min([np.median(own.lengths, axis=1) for own in self.curves], axis=0)
        harmonic = period * self.learnt["width"] / shortest

        def scaled(factor: float) -> Learnt:
            highest = np.maximum(factor * harmonic, 1.5)
            return self.learnt | {"period": period.tolist(), "harmonic": highest.tolist()}

        def is_last(step: int) -> bool:
            is_full = self.size(scaled(factors[step + 1])) > most
            return is_full or self.left_out(scaled(factors[step])) <= share

        ladder = np.geomspace(1 / harmonic.max(), 2, 65)
        factors = ladder[ladder**harmonic.size * harmonic.prod() < most].tolist() or [0.0]
        return scaled(factors[bisect_left(range(len(factors) - 1), True, key=is_last)])


def _uncertainty(design: Design, smooth: Smooth, draws: Draws) -> float:
    """The posterior variance of a curve about its own level, on average over the rows."""
    columns = design.columns[list(smooth.columns), :: 1 + design.columns.shape[1] // _MOST_ROWS]
    gram = columns @ columns.T
    level = gram[0, 0] or 1.0  # the first column is the constant
    covariance = np.cov(draws.columns([design.names[at] for at in smooth.columns]).T)
    return float(np.vdot(covariance, gram - np.outer(gram[0], gram[0]) / level) / level)


def _curve(design: Design, smooth: Smooth, draws: Draws, is_prior: bool) -> _Curve:
    values = draws.columns([smooth.sd_name, *smooth.length_names])
    sds, *lengths = values[:: 1 + len(values) // _MOST_DRAWS].T
    if is_prior:
        return _Curve(np.array(lengths), np.ones(sds.size), _PRIOR_UNCERTAINTY)
    uncertainty = max(_uncertainty(design, smooth, draws), 1e-6 * float(np.mean(sds**2)))
    return _Curve(np.array(lengths), sds**2, uncertainty)


def _terms(built: Built) -> Iterator[_Term]:
    for at, response in enumerate(built.model.responses):
        encoding = built.responses[at].encoding
        places = {response.predictor, *(own.predictor for own in response.arguments.values())}
        predictors = [own for place, own in enumerate(built.model.predictors) if place in places]
        for node in (node for node in encoding.plan.variables if node.head == PROCESS.function):
            copies = fitted_copies(node, encoding.learnt)
            smooths = [
                (predictor, smooth)
                for predictor in predictors
                for smooth in predictor.smooths
                if any(smooth.name == names.prefixed(predictor.name, x.name) for x in copies)
            ]
            yield at, node, copies[0].learnt, smooths


def _processes(built: Built, draws: Draws, is_prior: bool = False) -> Iterator[_Process]:
    for at, node, learnt, smooths in _terms(built):
        yield _Process(at, node, learnt, [_curve(x.fixed, y, draws, is_prior) for x, y in smooths])


def _with_series(built: Built, series: _Series, rebuild: Rebuild) -> Built:
    """The account of the rows is still that of the table as it was given."""
    if not series:
        return built
    like = [own.encoding for own in built.responses]
    for (response, node), learnt in series.items():
        facts = like[response].learnt
        changed = {PROCESS.topic: facts[PROCESS.topic] | {node.key: learnt}}
        like[response] = replace(like[response], learnt=facts | changed)
    new = rebuild(like)
    pairs = zip(built.responses, new.responses, strict=True)
    responses = tuple(old._replace(encoding=own.encoding) for old, own in pairs)
    return replace(built, model=new.model, responses=responses)


def _resized(built: Built, processes: Sequence[_Process], rebuild: Rebuild) -> Built:
    free = (own for own in processes if not _is_given(own.node))
    series = {(own.response, own.node): own.planned(built.model.size) for own in free}
    return _with_series(built, series, rebuild)


def _probes(node: Node, learnt: Learnt, columns: float) -> list[Learnt]:
    """Series of about so many columns that are finer than this, along each axis and along all."""
    widths = np.array(learnt["width"])
    if widths.size == 1:
        each = [np.array([min(_SCANNED_WAVES, columns / 2)])]
    else:
        area, is_shared = min(_SCANNED_COLUMNS, columns) / np.pi, node.flag("iso")
        long = np.array([area / _FEW_WAVES, _FEW_WAVES])
        shape = widths if is_shared else np.ones(2)
        each = [shape * np.sqrt(area / shape.prod()), *([] if is_shared else [long, long[::-1]])]
    finer = (own for own in each if (own > learnt["harmonic"]).any())
    return [learnt | {"harmonic": own.tolist()} for own in finer]


def _likeliest(probe: Built, term: _Term, working: Mapping[int, Floats]) -> list[_Reading]:
    """For each copy of the term, of the length-scales between the probe's finest and long ones."""
    at, node, learnt, smooths = term
    series, widths = spectrum(node, learnt), np.array(learnt["width"])
    finest = _resolved(learnt) * widths
    if len(set(series.axes)) == 1:
        finest[:] = finest.max()
    lengths = np.geomspace(finest, series.widths / 2, _SCANNED_LENGTHS, axis=1)
    free = dict(zip(series.axes, zip(series.widths, lengths, strict=True), strict=True)).values()
    prior = sum(default_length(width).log_density(own) + np.log(own) for width, own in free)
    found, weights = [], probe.model.responses[at].rows.weights
    for predictor, smooth in smooths:
        for own in (y for x, y in working.items() if probe.model.predictors[x] is predictor):
            heights = prior + log_evidence(own, weights, predictor, smooth, lengths)
            found.append((float(heights.max()), (lengths[:, heights.argmax()] / widths).tolist()))
    return found


def _scanned(built: Built, working: Mapping[int, Floats], rebuild: Rebuild) -> _Series:
    """Finer series, where a curve's likeliest length-scales need one. See `working_responses`."""
    series = {}
    for place, (at, node, learnt, smooths) in enumerate(_terms(built)):
        has_rows = (built.model.predictors[x] is y for x in working for y, _ in smooths)
        if _is_given(node) or not any(has_rows):
            continue
        each = []
        for fine in _probes(node, learnt, _SCANNED_CELLS / (built.model.size * len(smooths))):
            probe = _with_series(built, {(at, node): fine}, rebuild)
            each.append(_likeliest(probe, list(_terms(probe))[place], working))
        best = [max(readings)[1] for readings in zip(*each, strict=True)]
        if best and ((lengths := np.min(best, axis=0)) < _resolved(learnt)).any():
            gap = _AIMS[0 if lengths.size == 1 else -1][0]
            period = 1 + np.maximum(gap * lengths, 0.1)
            harmonic = 1.5 * _RESOLVED * period / (2 * np.pi * lengths)
            if lengths.size > 1:
                harmonic *= min(np.sqrt(_SCANNED_COLUMNS / (np.pi * harmonic.prod())), 1 / 1.5)
            series[at, node] = learnt | {"period": period.tolist(), "harmonic": harmonic.tolist()}
    return series


def _resolved(learnt: Learnt) -> Floats:
    """The shortest length-scale that a series can follow along each axis, in widths of the data."""
    return np.asarray(_RESOLVED * np.divide(learnt["period"], learnt["harmonic"]) / (2 * np.pi))


def sized_for_prior(built: Built, draws: Draws, rebuild: Rebuild) -> Built:
    """With series that suit the length-scales in some draws from the priors."""
    return _resized(built, list(_processes(built, draws, is_prior=True)), rebuild)


def sized_for_data(built: Built, settings: Settings, threads: int | None) -> Built:
    """With series that short trial runs find large enough, and a note on any that is not."""
    if settings.method != "exact" or not built.model.parameters.named(Role.LENGTH_SCALE):
        return built
    rebuild = partial(rebuilt, settings, built.frame)
    built = _with_series(built, _scanned(built, of_means(built), rebuild), rebuild)
    has_others = len(built.model.predictors) > len(built.model.responses)
    for trial in range(_MOST_TRIALS):
        priors = assign_priors(built.model, settings.priors)
        # Always the same run, so that no setting of the user's changes the model.
        draws, _ = sample(built.model, priors, chains=2, draws=100, seed=0, threads=threads)
        others = of_other_parameters(built, draws) if has_others and not trial else {}
        if finer := _scanned(built, others, rebuild):
            built = _with_series(built, finer, rebuild)
            continue
        processes = list(_processes(built, draws))
        built = _resized(built, processes, rebuild)
        short = [own for own in processes if not own.is_enough]
        if all(_is_given(own.node) or own.size(own.learnt) > 0.85 * _MOST_COLUMNS for own in short):
            break
    responses = list(built.responses)
    for own in short:
        remedy = "Leave out k and c." if _is_given(own.node) else "Try s() or t2(), with a large k."
        note = f"The basis of {own.node.text} is too small for its length-scale. {remedy}"
        report = responses[own.response].report
        report = replace(report, notes=(*report.notes, note))
        responses[own.response] = responses[own.response]._replace(report=report)
    return replace(built, responses=tuple(responses))
