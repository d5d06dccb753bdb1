"""One posterior from fits of the same model to multiply imputed data."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.diagnostics.convergence import Convergence, diagnose
from poolwise.mcmc.running.collection import EFFECT_BYTES
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.posterior.fit import Fit
from poolwise.posterior.multivariate import Multivariate
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.workflow.imputation.restating import restated, shared_estimability
from poolwise.workflow.refit import on_basis_of
from poolwise.workflow.results import check_fit


def combine(fits: Iterable[Fit]) -> Fit:
    """Pool equally many draws of each fit, as one chain. Convergence is judged within each fit.

    Coefficients refer to the transforms as the first fit learnt them.
    """
    if not isinstance(fits, Iterable):
        raise InputError("combine takes a list of fits, one for each imputed table.")
    fits = [check_fit(fit, f"Item {number}") for number, fit in enumerate(fits, 1)]
    if len(fits) < 2:
        raise InputError("combine needs at least two fits, one for each imputed table.")
    fits = [on_basis_of(fit, fits[0]) for fit in fits]
    first, parts = fits[0], []
    wanted = _identity(first)
    for number, fit in enumerate(fits, 1):
        if fit.imputations:
            raise InputError(f"Fit {number} is itself combined. Pass all the single fits at once.")
        if differing := [name for name, own in _identity(fit).items() if own != wanted[name]]:
            raise InputError(
                f"Fit {number} differs from the first in its {differing[0]}, so they are not fits "
                "of one model to imputed copies of one table."
            )
        parts.append(restated(fit, first, f"Fit {number}"))
    note = (
        f"This pools {len(fits)} fits to imputed data. Its rows, its default priors and what its "
        "transforms learnt are those of the first."
    )
    regressions: dict[str, Regression] = {}
    for name, own in first.regressions.items():
        report = replace(own.report, notes=(*own.report.notes, *([] if regressions else [note])))
        shared = shared_estimability([fit.regression(name) for fit in fits])
        encoding = replace(own.encoding, estimability=shared)
        regressions[name] = replace(own, encoding=encoding, report=report)
    model = first.model
    return Fit(
        draws=_pooled(parts),
        verdict=_verdict(fits),
        model=replace(model, regressions=regressions)
        if isinstance(model, Multivariate)
        else regressions[model.response],
        priors=first.priors,
        settings=first.settings,
        tables=first.tables,
    )


def _identity(fit: Fit) -> dict[str, Any]:
    each = list(fit.regressions.values()) or [fit.regression()]
    encodings = [own.encoding for own in each]
    return {
        "formula": [own.plan for own in encodings],
        "family": [(own.family.name, own.family.link.name) for own in encodings],
        "side tables": [own.learnt.get("tables") for own in encodings],
        "priors": fit.settings.priors,
        "method": fit.settings.method,
        "number of rows": [own.report.rows_used for own in each],
        "parameters": fit.posterior.names,
        "factors' baselines": [own.report.baselines for own in each],
        "categories": [own.response.categories for own in encodings if own.family.probabilities],
        "groups": [(term.factor, term.levels) for term in fit.posterior.groups],
    }


def _verdict(fits: Sequence[Fit]) -> Verdict:
    failed = {number: fit.verdict for number, fit in enumerate(fits, 1) if not fit.converged}
    statement = f"Converged: each of the {len(fits)} fits did, judged by its own chains."
    if failed:
        statement = f"Not converged in {len(failed)} of the {len(fits)} fits: do not rely on it."
    problems = (" ".join([f"Fit {n}:", x.statement, *x.problems]) for n, x in failed.items())
    decided = (fit.verdict.facts.get("decided_by_priors", ()) for fit in fits)
    return Verdict(
        not failed,
        f"{statement} R-hat and the effective draws are the worst in any one fit.",
        tuple(problems),
        {
            "imputations": len(fits),
            "seeds": [fit.seed for fit in fits],
            "decided_by_priors": list(dict.fromkeys(name for own in decided for name in own)),
        },
    )


def _pooled(parts: Sequence[Draws]) -> Draws:
    """Each kept draw of the group effects heads a run of `stride` population-level draws."""
    length = min(part.values[..., 0].size for part in parts)
    effects = sum(term.mean.size for term in parts[0].groups)
    needed = math.ceil(8 * effects * length * len(parts) / EFFECT_BYTES)
    stride = min(max(needed, *(part.stride for part in parts)), length)
    values, places = [], []
    for part in parts:
        chains, draws, _ = part.values.shape
        kept = math.ceil(draws / part.stride)
        chain, place = np.divmod(
            np.arange(length // stride) * chains * kept // (length // stride), kept
        )
        runs = (chain * draws + place * part.stride)[:, None] + np.arange(stride)
        values.append(part.values.reshape(chains * draws, -1).take(runs.ravel(), 0, mode="wrap"))
        places.append((chain, place))
    terms = zip(*(part.groups for part in parts), strict=True)
    return replace(
        parts[0],
        values=np.concatenate(values)[None],
        groups=tuple(_pooled_term(own, places) for own in terms),
        stride=stride,
        convergence=_worst(parts),
        standard=(),  # each fit's gaps are its own
    )


def _pooled_term(terms: Sequence[GroupDraws], places: Sequence[tuple[Ints, Ints]]) -> GroupDraws:
    means = np.array([term.mean for term in terms])
    variance = np.mean([term.sd**2 for term in terms], axis=0) + means.var(axis=0)
    values = np.concatenate([term.values[own] for term, own in zip(terms, places, strict=True)])
    return replace(terms[0], values=values[None], mean=means.mean(axis=0), sd=np.sqrt(variance))


def _worst(parts: Sequence[Draws]) -> Convergence:
    found = [part.convergence or diagnose(part.values) for part in parts]

    def each(name: str) -> Floats:
        return np.array([getattr(own, name) for own in found])

    # The fits' means differ by their own Monte Carlo error, and by that of the imputations.
    between = np.var([part.values.mean(axis=(0, 1)) for part in parts], axis=0, ddof=1)
    return Convergence(
        r_hat=each("r_hat").max(axis=0),
        ess_bulk=each("ess_bulk").min(axis=0),
        ess_tail=each("ess_tail").min(axis=0),
        mcse=np.sqrt(np.maximum(between, (each("mcse") ** 2).mean(axis=0)) / len(parts)),
    )
