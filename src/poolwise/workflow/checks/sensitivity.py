"""Whether the choice of prior matters, by power-scaling."""

from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics.power_scaling import THRESHOLD, power_scale
from poolwise.model.draws import Draws
from poolwise.model.frames import log_prior
from poolwise.model.model import Model
from poolwise.model.parameters import Parameters, Role
from poolwise.model.response import Response
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.printing import plain
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.refit import model_of
from poolwise.workflow.results import (
    Printed,
    check_fit,
    check_single,
    convergence_caveat,
)
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.series import chained

_LEAST_DRAWS = 100
_FINE, _CONFLICT, _WEAK = "", "prior and data compete", "the data say little"
_READINGS = {
    _CONFLICT: "For {}, both the priors and the data pull on the estimate, and they may conflict. "
    "Check that the priors say what you believe, and report the fit under another choice too.",
    _WEAK: "For {}, the data say little, so the estimate rests on the priors. Report it as such.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Printed):
    """How far each estimate moves when the priors, or the data, are given more weight."""

    # By parameter: prior and likelihood (sensitivities), prior_shift (of the mean, in posterior
    # sds, for each doubling of the priors' power), and diagnosis (empty if there is no concern).
    table: pd.DataFrame
    notes: tuple[str, ...]
    unidentified: tuple[str, ...] = ()  # parameters for which the table has the totals instead

    @property
    def sensitive(self) -> list[str]:
        """The parameters for which the priors matter."""
        return list(self.table.index[self.table["diagnosis"] != _FINE])

    @property
    def verdict(self) -> str:
        """Whether the choice of prior matters, in words."""
        shifts = self.table["prior_shift"].abs()
        most = (
            f"Doubling the priors' weight would move {shifts.idxmax()!r} the most, by about "
            f"{shifts.max():.2g} of its posterior sd."
        )
        if self.unidentified:
            most += (
                " The total sds and correlations are scored in place of sigma and the group term's "
                "own, which the data cannot tell apart: only the priors divide the total."
            )
        if not self.sensitive:
            which = "every estimate scored" if self.unidentified else "every estimate"
            return f"The choice of prior hardly matters here: the data decide {which}. {most}"
        count = f"{len(self.sensitive):,} of {len(self.table):,}"
        return f"The choice of prior matters for {count} parameters. {most}"

    def sections(self) -> list[Section]:
        rows = [
            [str(name), f"{prior:.3f}", f"{likelihood:.3f}", f"{shift:+z.2f}", diagnosis]
            for name, prior, likelihood, shift, diagnosis in self.table.itertuples()
        ]
        readings = [
            text.format(listing(own))
            for diagnosis, text in _READINGS.items()
            if len(own := self.table.index[self.table["diagnosis"] == diagnosis])
        ]
        method = (
            "The first two columns say how much a posterior changes when the priors, or the "
            f"likelihood, are raised to a power; from {THRESHOLD} up, it is sensitive. This tries "
            "stronger and weaker forms of these priors, not priors of a quite different kind."
        )
        sentences = [self.verdict, *readings, method, *self.notes]
        headings = ["", "prior", "likelihood", "prior_shift", ""]
        return [Section("Sensitivity to the priors", rows, headings, sentences)]

    def to_json(self) -> dict[str, Any]:
        told = "verdict", "sensitive", "unidentified", "notes"
        content = {name: getattr(self, name) for name in told}
        return dict(plain(content | {"parameters": self.table.to_dict("index")}))


@one_blas_thread()
def sensitivity(fit: Fit, *, threads: int | None = None) -> Sensitivity:
    """Find out, without refitting, which estimates depend on the priors.

    The priors that a printed fit lists are scaled. The distribution of the groups is part of the
    model, and is not.
    """
    rows, draws = ScoredRows.of(check_single(check_fit(fit)), threads=threads), fit.posterior
    if rows.lead.draw_count < _LEAST_DRAWS:
        raise InputError(
            f"Power-scaling needs at least {_LEAST_DRAWS} draws, and this fit has "
            f"{rows.lead.draw_count}. Fit again with more."
        )
    model, scored = model_of(fit), draws
    unidentified = _unidentified(fit, model)
    shown = [name for name in draws.parameters.shown if name not in unidentified]
    if fit.total_covariance_draws is not None:
        shown += fit.total_covariance_draws.names
        values = np.concatenate([draws.values, fit.total_covariance_draws.values], axis=-1)
        scored = Draws(
            Parameters([*draws.parameters, *fit.total_covariance_draws.parameters]), values
        )
    varies = np.ptp(scored.columns(shown), axis=0) > 0  # a constant has no posterior to move
    if not (shown := list(compress(shown, varies))):
        raise InputError("Every parameter is held constant, so no estimate depends on a prior.")
    prior = power_scale(scored.columns(shown).T, log_prior(model, fit.priors, draws))
    kept = scored.columns(shown, draws.paired_stride)
    joint = chained(rows)
    totals = rows.map(lambda span: joint.log_likelihood(span).sum(axis=1), "Scoring")
    likelihood = power_scale(kept.T, np.sum([*totals, *_measured(model, rows)], axis=0))
    concern = np.where(likelihood.distance >= THRESHOLD, _CONFLICT, _WEAK)
    columns = {
        "prior": prior.distance,
        "likelihood": likelihood.distance,
        "prior_shift": prior.shift,
        "diagnosis": np.where(prior.distance < THRESHOLD, _FINE, concern),
    }
    table = pd.DataFrame(columns, index=pd.Index(shown, name="parameter"))
    return Sensitivity(table, tuple(convergence_caveat(fit)), unidentified)


def _measured(model: Model, rows: ScoredRows) -> list[Floats]:
    """The log-likelihood of the mi() predictors' own values, in parts that add up."""

    def total(own: Response, host: RegressionPredictive, span: slice) -> Floats:
        eta = host.shaped(host.linear(span), span)[own.name]
        sigma = {"sigma": rows.draws.columns(own.scalars, rows.stride)[rows.chosen]}
        values = weighted_log_likelihood(own.family, eta, sigma, own.rows.take(span))
        return np.asarray(values.sum(axis=1))

    pairs = product((own for own in model.responses if own.is_imputed), rows.responses.values())
    each = (partial(total, own, host) for own, host in pairs if own.name in host.further)
    return [part for function in each for part in rows.lead.map(function, "Scoring")]


def _unidentified(fit: Fit, model: Model) -> tuple[str, ...]:
    """The sigmas, and the spreads of each term that has a total covariance."""
    totals = (own for x in fit.regressions.values() for own in x.total_covariances)
    latents = [model.latents[own.term] for own in totals]
    spreads = [row.name for latent in latents for row in latent.parameters]
    return (*spreads, *model.parameters.named(Role.SIGMA)) if latents else ()
