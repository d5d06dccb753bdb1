"""Integrating over the effects of groups, and of moments in time, that a fit has not seen."""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from poolwise.data.columns import Labels
from poolwise.jit.compile import kernel
from poolwise.jit.vectormath import exp, log
from poolwise.model.family import WEIGHT, medians
from poolwise.model.names import MU
from poolwise.posterior.population import stratified_normals
from poolwise.posterior.prediction.group_products import GroupProducts, Loaded
from poolwise.posterior.prediction.products import Product, Sum, sum_of
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Bools, Floats, finite_or_zero
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows, Term


def _is_new(rows: ScoredRows, term: Term) -> Bools:
    """Whether a row's effects are independent of the fitted ones. A new moment's are not."""
    if rows.draws.groups[term.latent].process and (term.codes >= 0).any():
        return np.zeros(term.codes.size, np.bool_)
    if rows.lead.request.groups != "fitted":
        return np.full(term.codes.size, rows.lead.request.groups != "typical")
    return term.codes >= len(rows.draws.groups[term.latent].levels)


def _unknown(rows: ScoredRows, terms: list[Term], key: Key) -> list[Loaded]:
    """A predictor's effects that are averaged over."""
    found = []
    for x in terms:
        if x.predictor == key and (new := _is_new(rows, x)).any():
            own = rows.draws.groups[x.latent]
            # A named level is one level, and not a typical row's mix of them.
            scale = own.variance**-0.5 if rows.lead.request.groups == "fitted" else 1.0
            found.append(Loaded(own, x.columns * (new * scale), x.first, x.member))
    return found


def _maker(rows: ScoredRows) -> GroupProducts:
    return GroupProducts(rows.draws, rows.lead.request, rows.stride, rows.chosen)


def averaged_over_new(rows: ScoredRows, terms: list[Term]) -> ScoredRows:
    """The same rows, with covariances of the predictors in place of new groups' drawn effects."""

    def averaged(name: str, own: RegressionPredictive) -> RegressionPredictive:
        known, drawn = {}, {}
        for part, whole in {MU: Sum(own.offset, own.products), **own.further}.items():
            fixed, *products = whole.products
            news = [_is_new(rows, x) for x in terms if x.predictor == (name, part)]
            pairs = list(zip(products, news, strict=True))
            kept = [replace(x, columns=x.columns * ~new) for x, new in pairs]
            known[part] = Sum(whole.offset, [fixed, *kept])
            drawn[part] = [replace(x, columns=x.columns * new) for x, new in pairs if new.any()]
        covariances = _maker(rows).covariances({x: _unknown(rows, terms, (name, x)) for x in known})
        return replace(
            own,
            products=known.pop(MU).products,
            further=known,
            variances=covariances.pop((MU, MU), []),
            covariances=covariances,
            any_group=drawn if own.further else {},
        )

    return replace(rows, responses={x: averaged(x, own) for x, own in rows.responses.items()})


def _at_expected_moments(
    rows: ScoredRows, terms: list[Term]
) -> tuple[ScoredRows, dict[Key, list[Product]]]:
    """With the mean of each process in place of its draws at new moments; and its variance."""
    responses, variances = dict(rows.responses), dict[Key, list[Product]]()
    for name, part in rows.keys:
        own = responses[name]
        whole = own.sums[part]
        products = list(whole.products)
        for place, term in enumerate((x for x in terms if x.predictor == (name, part)), 1):
            if (process := rows.draws.groups[term.latent]).process and term.new_levels:
                loaded, labels = Loaded(process, term.columns), Labels(term.codes, term.new_levels)
                mean, variance = _maker(rows).bridged(loaded, labels)
                drawn, is_fitted = products[place], term.codes < len(process.levels)
                products[place] = replace(drawn, columns=drawn.columns * is_fitted)
                products.append(mean)
                variances.setdefault((name, part), []).append(variance)
        if part == MU:
            responses[name] = replace(own, products=products)
        else:
            further = {**own.further, part: Sum(whole.offset, products)}
            responses[name] = replace(own, further=further)
    return replace(rows, responses=responses), variances


def log_scores(rows: ScoredRows) -> Floats:
    """The log of each row's likelihood, averaged over draws, new groups and new moments.

    Their effects are drawn for one predictor after another, the means last.
    """
    lead, terms = rows.lead, rows.terms() if rows.draws.groups else []
    rows, bridged = _at_expected_moments(rows, terms)
    ordered = sorted(rows.keys, key=lambda key: key[1] == MU)
    unknown = {x: own for x in ordered if (own := _unknown(rows, terms, x)) or x in bridged}
    covariances = _maker(rows).covariances({str(key): own for key, own in unknown.items()})
    for key, variances in bridged.items():
        covariances.setdefault((str(key), str(key)), []).extend(variances)
    rng, noise = stream(lead.request.seed, Purpose.SCORED_EFFECTS), {}
    for place, key in enumerate(unknown):
        normals, aims = np.empty(lead.draw_count), np.arange(lead.draw_count) % 2 == 1
        for half in normals[::2], normals[1::2]:
            half[:] = stratified_normals(rng, half.size)
        order = rng.permutation(aims.size) if place else np.arange(aims.size)
        noise[key] = normals[order], aims[order]

    def score(span: slice) -> Floats:
        etas, zero, ratios = rows.predictors(span), np.zeros_like(lead.offset[span]), []
        left = {
            (a, b): sum_of(covariances.get((str(a), str(b)), []), span, zero, lead.draw_count)
            for a, b in combinations_with_replacement(unknown, 2)
        }
        for place, key in enumerate(unknown):
            later = list(unknown)[place + 1 :]
            variance = np.maximum(left[key, key], 0, out=left[key, key])
            slopes = {x: left[key, x] / np.where(variance > 0, variance, np.inf) for x in later}
            before = etas[key].copy() if later else etas[key]
            _propose(etas[key].T, variance.T, *_aim(rows, key, etas, span), *noise[key])
            ratios.append(variance)
            for a in later:
                etas[a] += slopes[a] * (etas[key] - before)
            for a, b in combinations_with_replacement(later, 2):
                left[a, b] -= slopes[a] * left[key, b]
        values = np.fmax(sum(ratios, rows.log_likelihood_at(etas, span)), -np.inf)
        peak = finite_or_zero(values.max(axis=0))
        with np.errstate(divide="ignore"):
            return np.asarray(peak + np.log(np.exp(values - peak).mean(axis=0)))

    return np.concatenate(rows.map(score, "Scoring"))


def _aim(rows: ScoredRows, key: Key, etas: dict[Key, Floats], span: slice) -> tuple[Floats, Floats]:
    """Where each row's response would put a predictor, and how firmly. Only a mean is aimed."""
    own = rows.responses[key[0]]
    known = own.observations.take(span)
    if key[1] != MU:
        return np.zeros(known.y.size), np.zeros(known.y.size)
    peaks = np.array(own.family.start(known), np.float64)
    out = own.family.evaluate(peaks, medians(rows.parameters(key[0], etas, span)), known)
    return peaks, np.nan_to_num(out[WEIGHT], posinf=0) * known.weights


@kernel
def _propose(
    eta: Floats, variance: Floats, peaks: Floats, curvatures: Floats, normals: Floats, aims: Bools
) -> None:
    """Add an effect to each eta, (row, draw), and turn its variance into its log importance ratio.

    Effects drawn from the population alone seldom reach an unusual group, or hit a narrow
    likelihood. So half of the draws aim where the row's own response would put its group.
    """
    aimed = normals.size // 2 / normals.size
    for i in range(eta.shape[0]):
        values, ratios, peak, curvature = eta[i], variance[i], peaks[i], curvatures[i]
        for d in range(normals.size):
            sd, root = math.sqrt(ratios[d]), math.sqrt(1 + curvature * ratios[d])
            centre = curvature * sd * (peak - values[d]) / (root * root)
            z = centre + normals[d] / root if aims[d] else normals[d]
            values[d] += sd * z
            # The aimed density is root e^gain times the population's.
            gain = 0.5 * (z * z - ((z - centre) * root) ** 2)
            lesser = exp(-math.fabs(gain))
            plain, drawn, shift = (lesser, 1.0, gain) if gain > 0 else (1.0, lesser, 0.0)
            ratios[d] = -shift - log((1 - aimed) * plain + aimed * root * drawn)
