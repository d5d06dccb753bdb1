"""What the checks' results have in common: the fit that they ask for, and how they print."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from poolwise.formula.syntax.plan import members
from poolwise.model.draws import Draws
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section, as_html, as_text
from poolwise.posterior.regression import Regression
from poolwise.runtime.errors import InputError


class Printed(ABC):
    """A result that says what it means, in a terminal, a notebook or a report."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """Its tables and sentences."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What it prints, at full precision, as a dict that is valid JSON."""

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        return as_html(self.sections())


def check_fit(fit: object, name: str = "The first argument") -> Fit:
    """Refuse anything but a fit."""
    if not isinstance(fit, Fit):
        raise InputError(f"{name} must be a fit, as pw.fit returns, not a {type(fit).__name__}.")
    return fit


def regressions_to_score(fit: Fit) -> Mapping[str, Regression]:
    """Refuses a fit of a simulator, whose rows have no likelihood to score."""
    if not check_fit(fit).regressions:
        raise InputError(
            "This needs a likelihood, and a model that can only be simulated has none. "
            "Use pw.predictive_check, or predict rows that were held out."
        )
    return fit.regressions


def check_single(fit: Fit) -> Fit:
    """Refuse a combined fit: its draws come from several tables, and it holds only the first."""
    if fit.imputations:
        raise InputError("This fit pools several imputations. Run this on each of the single fits.")
    return fit


def one_response(fit: Fit, response: str | None) -> Fit:
    """The fit as if it had no other response, nor any row that lacks this one."""
    if response is None and len(fit.regressions) < 2:
        return fit
    view = copy(fit)
    view.model = fit.regression(response)
    return view


def draws_of_own_rows(fit: Fit) -> Draws:
    """The draws that were fitted to the rows that a fit holds: of a combined one, the first's."""
    draws, count = fit.posterior, fit.imputations
    if not count:
        return draws
    groups = tuple(
        replace(term, values=term.values[:, : term.values.shape[1] // count])
        for term in draws.groups
    )
    return replace(draws, values=draws.values[:, : draws.values.shape[1] // count], groups=groups)


def with_effects_kept(fit: Fit) -> Fit:
    """The fit as if it had only the draws for which it kept the effects."""
    view, draws = copy(fit), fit.posterior
    view.posterior = replace(draws, values=draws.values[:, :: draws.stride], stride=1)
    return view


def convergence_caveat(fit: Fit, name: str = "The fit") -> list[str]:
    """A sentence, if the fit has not converged."""
    return [] if fit.converged else [f"{name} has not converged, so do not rely on these figures."]


def imputation_caveat(fit: Fit) -> list[str]:
    """A sentence about the rows that a combined fit holds."""
    text = "The rows averaged over are those of the first imputed table; the draws are of all fits."
    return [text] if fit.imputations else []


def partitions(fit: Fit) -> list[str]:
    """The grouping factors that put each row in one group."""
    terms = (x for own in fit.regressions.values() for x in own.encoding.plan.every_group)
    shared = {term.name for term in terms if len(members(term.factor[0])) > 1}
    return [name for name in fit.groups if name not in shared]
