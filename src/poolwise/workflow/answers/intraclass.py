"""The intraclass correlation: each grouping factor's share of the variance, on the link's scale."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels
from poolwise.formula import Encoded
from poolwise.model.families import with_wrappers
from poolwise.model.family import Family, Values, at_rows
from poolwise.model.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.model.structures.time import WALKS
from poolwise.model.targets import find_target
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.group_products import GroupProducts, Loaded
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import sum_of
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, joined
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.estimand import Estimand
from poolwise.workflow.answers.grid import make_grid, mean_columns, read_settings
from poolwise.workflow.answers.leeway import Leeway
from poolwise.workflow.answers.variance import row_shares
from poolwise.workflow.results import convergence_caveat, imputation_caveat, with_effects_kept

_LATENT = {
    LOGIT: (math.pi**2 / 3, "pi^2/3"),
    PROBIT: (1.0, "1"),
    CLOGLOG: (math.pi**2 / 6, "pi^2/6"),
}


def icc(
    fit: Fit,
    *,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
    parameter: str | None = None,
    level: float = 0.95,
    interval: str = "central",
    rope: Rope = None,
) -> Answer:
    """Each grouping factor's share of the variance that the fixed terms leave.

    With slopes, a factor's variance differs between rows, and its mean over them is used. `at` sets
    columns to other values first, as in {"week": [0, 12]}. `parameter` may be a chance, as "hu" is.
    """
    estimand = Estimand.of(fit, response, parameter)
    estimand.check_shares(between_groups=True)
    if fit.posterior.has_trend or estimand.is_shaped:
        estimand = Estimand.of(with_effects_kept(fit), response, parameter)
    encoding, rows = estimand.encoding, estimand.rows()
    grid = make_grid(encoding, rows, [], read_settings(encoding, at))
    if grouping := [name for name in grid.columns if name not in mean_columns(encoding)]:
        raise InputError(f"at sets predictors, and {grouping[0]!r} defines groups.")
    draws, leeways = [], []
    for cell in grid.cells():
        frame = grid.apply(rows, cell)
        encoded = encoding.encode(frame, response=True, groups=False, withhold=False)
        for part in estimand.own_parts:
            between = _between_groups(estimand, encoded, part)
            between |= _with_estimated_slopes(estimand, frame, part)
            total = np.asarray(sum(between.values()))
            within, meaning = _within_groups(estimand, frame, encoded, total)
            shares = {x: own for x, own in between.items() if x in encoding.group_columns}
            shares |= {"all groups": np.sum([*shares.values()], 0)} if len(shares) > 1 else {}
            draws += [share / (total + within) for share in shares.values()]
            leeways += _leeway(estimand, encoded)
    labels = {encoding.response.name: list(encoding.response.categories[1:])}
    sentences = [f"Each is the variance between groups, over that of all groups plus {meaning}."]
    return Answer(
        quantity="intraclass correlation" + ("" if estimand.part == MU else f" of {estimand.part}"),
        axes=grid.axes | (labels if estimand.is_by_category else {}) | {"factor": list(shares)},
        computed=np.column_stack(draws),
        leeway=Leeway.joined(leeways, len(shares)) if leeways else None,
        averaged_over=" ".join([*sentences, *_conditions(estimand), *imputation_caveat(fit)]),
        at=grid.at,
        level=level,
        interval=interval,
        rope=rope,
        remarks=tuple(convergence_caveat(fit)),
    )


def _conditions(estimand: Estimand) -> list[str]:
    encoding, found = estimand.encoding, []
    if any(group.effects.terms for group in encoding.plan.parts[estimand.part].groups):
        found.append("With slopes the variance differs between rows, and its mean is used.")
    for group in (own for own in encoding.plan.parts[estimand.part].groups if own.process):
        told = "is a trend, and is not counted" if group.is_trend else "adds to the total variance"
        found.append(f"{group.name} {told}.")
    if estimand.is_by_category:
        found.append(f"Each category is set against {encoding.response.categories[0]}.")
    links = find_target(_unbounded(estimand)).links
    if estimand.part == MU and (shares := [x for x in links if x != MU and links[x] == LOGIT]):
        found.append(f"How groups differ in {joined(shares)} is not counted.")
    if "trunc" in encoding.family.wrappers:
        found.append("This is before truncation.")
    return found


def _unbounded(estimand: Estimand) -> Family:
    return with_wrappers(estimand.encoding.family, frozenset())


def _is_latent(estimand: Estimand) -> bool:
    is_binary = estimand.part != MU or estimand.encoding.family.response != "continuous"
    return is_binary and estimand.link in _LATENT


def _leeway(estimand: Estimand, encoded: Encoded) -> list[Leeway]:
    """The fixed terms matter only where the residual variance depends on the average row."""
    if (gaps := encoded.gaps) is None:
        return []
    shares, plan = row_shares(encoded.rows), estimand.encoding.plan
    first = plan.first_design(estimand.part)
    is_own = (gaps.designs >= first) & (
        gaps.designs <= first + len(plan.parts[estimand.part].groups)
    )
    fixed = Leeway.of_sum(gaps, shares, "difference").broken[:, 0]
    fixed &= not (estimand.encoding.family.is_location or _is_latent(estimand))
    broken = np.where(gaps.designs == first, fixed, gaps.broken @ shares)
    broken = (broken * (is_own | (estimand.part == MU and not estimand.is_by_category)))[:, None]
    return [Leeway(gaps.causes, broken, np.zeros_like(broken), None)]


def _between_groups(estimand: Estimand, encoded: Encoded, part: str) -> dict[str, Floats]:
    """The mean over rows of z' Sigma z, for each factor and any latent ar()."""
    shares, draws = row_shares(encoded.rows), estimand.fit.posterior
    found: dict[str, Floats] = {}
    terms = estimand.regression.parts[part].terms
    for (place, first), rows in zip(terms, encoded.parts[part].groups, strict=True):
        term, products = draws.groups[place], (rows.columns * shares) @ rows.columns.T
        if term.process in WALKS:
            continue
        effects = term.effects[first : first + len(rows.columns)]
        own = np.tensordot(draws.covariance(term.factor, effects), products)
        found[term.factor] = own + found.get(term.factor, 0.0)
    return found


def _with_estimated_slopes(estimand: Estimand, frame: pd.DataFrame, part: str) -> dict[str, Floats]:
    """The same for the factors with a slope for mo() or mi(), whose z differs between draws."""
    plan, found = estimand.encoding.plan.parts[part], {}
    for group in (x for x in plan.groups if set(x.effects.variables) & set(plan.uncertain)):
        request = Request(
            seed=estimand.fit.seed, integrated=(group.name,), response=True, withhold=False
        )
        rows = estimand.regression.predictive(estimand.fit.posterior, frame, request)

        def variance(span: slice, rows: RegressionPredictive = rows) -> Floats:
            assert rows.expressions is not None
            own = rows.expressions.covariances([part], rows.drawn(span), rows.spreads(span), span)
            return own.get((part, part), np.zeros(1))

        found[group.name] = _mean_over_rows(rows, variance)
    return found


def _mean_over_rows(rows: RegressionPredictive, function: Callable[[slice], Floats]) -> Floats:
    shares = row_shares(rows.observations)
    totals = rows.map(lambda span: (function(span) * shares[span]).sum(axis=-1), "Averaging")
    return np.asarray(sum(totals))


def _within_groups(
    estimand: Estimand, frame: pd.DataFrame, encoded: Encoded, between: Floats
) -> tuple[Floats | float, str]:
    """The variance of an observation on the scale of eta, and how that is defined."""
    family, link = _unbounded(estimand), estimand.link
    if _is_latent(estimand):
        variance, text = _LATENT[link]
        text = f"{text}, that of one outcome on the latent {link.name} scale"
        if "disc" not in encoded.parts:
            return variance, text
        return variance * _mean_noise(estimand, frame), f"{text}, times the mean of 1 / disc^2"
    if family.is_location:
        included = ", known errors included" if encoded.rows.se.any() else ""
        text = (
            f"the residual variance{included}" if link == IDENTITY else "sigma^2, on the log scale"
        )
        return _mean_noise(estimand, frame), text
    eta, parameters = _average_row(estimand, frame, encoded, between)
    one = Observations.of([0.0])
    noise = family.variance(eta, parameters, one)[:, 0]
    low, mean, high = (family.mean(eta + x, parameters, one)[:, 0] for x in (-1e-6, 0, 1e-6))
    if find_target(family).is_exponential:
        text = "log(1 + variance / mean^2), that of an average row on the log scale"
        return np.log1p(noise / mean**2), text
    text = f"that of an average row on the {link.name} scale, by the delta method"
    return noise / ((high - low) / 2e-6) ** 2, text


def _average_row(
    estimand: Estimand, frame: pd.DataFrame, encoded: Encoded, between: Floats
) -> tuple[Floats, Values]:
    """Its eta and parameters, (draw, 1)."""
    regression, draws = estimand.regression, estimand.fit.posterior
    shares, centres = row_shares(encoded.rows), {}
    for name, part in encoded.parts.items():
        named = regression.parts[name].coefficients
        fixed = part.fixed[len(part.fixed) - len(named) :] @ shares
        centre = draws.columns(named) @ fixed + part.offset @ shares
        centres[name] = sum(_mean_trends(estimand, encoded, name), centre)[:, None]
    if encoded.shaping:
        request = Request(seed=estimand.fit.seed, groups="typical", response=True, withhold=False)
        rows = regression.predictive(draws, frame, request)
        for name in encoded.shaping.results:
            centres[name] = _mean_over_rows(rows, partial(rows.linear_mean, part=name))[:, None]
    if estimand.link == LOG:
        centres[MU] += between[:, None] / 2 + shares @ np.log(encoded.rows.exposure)
    strata = np.bincount(encoded.rows.stratum, shares)
    parameters = {
        name: own if own.shape[1] == 1 else own[:, : strata.size] @ strata[:, None]
        for name, own in regression.scalars(draws).items()
    }
    for own in regression.encoding.family.parameters:
        if own.name in centres:
            parameters[own.name] = own.link.inverse(centres[own.name])
    return centres[MU], {x.name: parameters[x.name] for x in regression.encoding.family.parameters}


def _mean_trends(estimand: Estimand, encoded: Encoded, part: str) -> Iterator[Floats]:
    """Each random walk's average over the rows, for each draw."""
    draws, terms = estimand.fit.posterior, estimand.regression.parts[part].terms
    every = np.arange(draws.values[..., 0].size)
    maker = GroupProducts(draws, Request(seed=estimand.fit.seed), 1, every)
    for (place, _), rows in zip(terms, encoded.parts[part].groups, strict=True):
        if rows.codes is not None and (term := draws.groups[place]).process in WALKS:
            codes, places = np.unique(rows.codes, return_inverse=True)
            loaded = Loaded(term, np.bincount(places, row_shares(encoded.rows))[None].astype(float))
            product = maker.effects(loaded, Labels(codes, rows.new_levels), len(term.levels))
            yield sum_of([product], slice(None), np.zeros(codes.size), every.size).sum(axis=1)


def _mean_noise(estimand: Estimand, frame: pd.DataFrame) -> Floats:
    """The residual variance on the scale of eta, averaged over rows and over all groups."""
    family = _unbounded(estimand)
    request = Request(seed=estimand.fit.seed, groups="average", response=True, withhold=False)
    every = estimand.regression.predictive(estimand.fit.posterior, frame, request)
    # Only the parameters matter, so rows that differ in eta alone are alike.
    spreads = {pair: own for pair, own in every.covariances.items() if MU not in pair}
    flat = replace(every, offset=0 * every.offset, products=[], variances=[], covariances=spreads)
    results = every.expressions.shaping.results if every.expressions else {}
    shaped = [own.name for own in family.parameters if own.name in results]
    rows, places = (every, np.arange(every.positions.size)) if shaped else flat.distinct()
    assert isinstance(rows, RegressionPredictive)
    shares = np.bincount(places, row_shares(every.observations))

    def total(span: slice) -> Floats:
        seen = rows.observations.take(span)
        values = dict(at_rows(rows.scalars, seen.stratum))
        for own in (own for own in family.parameters if own.name in rows.further):
            centre = rows.further[own.name].at(span, rows.draw_count)
            # exp(m + v) is the root mean square of a lognormal, and exp(m - v) that of 1 / it.
            sign = 1 if own.is_measured else -1 if own.sets_unit else 0
            spread = rows.covariance(span, own.name, own.name)
            values[own.name] = own.link.inverse(centre + (0 if spread is None else sign * spread))
        values |= {name: rows.parameters(span)[name] for name in shaped}  # each in some group
        zero = np.zeros((rows.draw_count, seen.y.size))
        if family.categories:
            return np.asarray(values["disc"] ** -2 @ shares[span])
        is_logged = family.link != IDENTITY
        noise = values["sigma"] ** 2 if is_logged else family.variance(zero, values, seen)
        return np.asarray((noise + zero) @ shares[span])

    return np.asarray(sum(rows.map(total, "Averaging")))
