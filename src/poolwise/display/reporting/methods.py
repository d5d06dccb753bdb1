"""A paragraph for a paper's methods section. Every statement is read from the fit."""

from collections.abc import Iterator

import numpy as np

from poolwise import __version__
from poolwise.display.canvas import percent
from poolwise.display.selection import CENTRES
from poolwise.formula import Encoding
from poolwise.model.parameters import Role
from poolwise.posterior.estimates import INTERVALS
from poolwise.posterior.fit import Fit
from poolwise.posterior.printing import counted
from poolwise.runtime.errors import fraction, joined, one_of
from poolwise.workflow.results import check_fit

_MOST_PRIORS = 12
_DEFAULTS = "We used weakly informative default priors, scaled to the data"
_FAMILY_NAMES = {"gaussian": "Gaussian", "bernoulli": "Bernoulli", "poisson": "Poisson"}
_FAMILY_NAMES |= {"student_t": "Student-t", "lognormal": "log-normal"}
_FAMILY_NAMES |= {"ordinal": "cumulative ordinal", "zero_inflated_poisson": "zero-inflated Poisson"}
_FAMILY_NAMES |= {"zero_inflated_negative_binomial": "zero-inflated negative binomial"}
_ADDITIONS = {
    "se": "Each row's standard error ({}) was taken as known.",
    "weights": "Each row's log-likelihood was multiplied by its weight ({}).",
    "cens": "Censored rows ({}) contributed the probability of lying where they are known to.",
    "trunc": "The response's distribution was truncated to its bounds ({}).",
    "rate": "Counts were modelled as rates for each unit of exposure ({}).",
}


def _model(fit: Fit, encoding: Encoding) -> Iterator[str]:
    family, plan, response = encoding.family, encoding.plan, encoding.response
    name = _FAMILY_NAMES.get(family.name, family.name.replace("_", " "))
    kind = "multilevel regression" if fit.groups else "regression"
    dot = f", where the dot stands for {' + '.join(encoding.dot)}" if encoding.dot else ""
    yield (
        f"We fitted a Bayesian {kind} ({name} family, {family.link.name} link) with the formula "
        f"{encoding.formula}{dot}."
    )
    if response.success is not None:
        yield f"The event was that {response.name} is {response.success}."
    elif response.categories:
        yield f"The categories were ordered {' < '.join(response.categories)}."
    if plan.strata:
        strata = joined(name for node in plan.strata for name in node.columns)
        yield f"The residual scale (sigma) was estimated separately for each level of {strata}."
    for addition, call in plan.additions.items():
        if addition in _ADDITIONS:
            yield _ADDITIONS[addition].format(", ".join(node.text for node in call.operands))
    if smooths := [node.text for node in plan.variables if node.head == "s"]:
        yield f"Penalised natural cubic splines of estimated smoothness gave {joined(smooths)}."
    if fit.total_covariance_draws is not None:
        yield "Group and residual variances are not separately identified; we report their totals."


def _rows(fit: Fit) -> Iterator[str]:
    about = fit.model.describe()
    groups = [f"{counted(count, 'level')} of {name}" for name, count in fit.groups.items()]
    used = f"The analysis used {counted(about.rows, 'row')}"
    used += f" from {joined(groups)}" if groups else ""
    if about.dropped:
        causes = ", ".join(f"{name}: {count:,}" for name, count in about.dropped_by_column.items())
        used += f", after dropping {about.dropped:,} with missing values"
        used += f" ({causes})" if causes else ""
    yield used + "."
    if about.baselines:
        levels = joined(f"{level} for {name}" for name, level in about.baselines.items())
        yield f"The reference level{'s were' if len(about.baselines) > 1 else ' was'} {levels}."


def _priors(fit: Fit) -> Iterator[str]:
    sharing: dict[tuple[str, bool], list[str]] = {}
    for name, own in fit.priors.items():
        sharing.setdefault((own.stated, own.default), []).append(name)
    for default, opening in (False, "We set the priors"), (True, _DEFAULTS):
        told = [
            f"{text} for {joined(names, 3)}"
            for (text, is_default), names in sharing.items()
            if is_default == default
        ]
        if len(told) > _MOST_PRIORS:
            yield f"{opening}, as listed in the table of priors."
        elif told:
            yield f"{opening}: {'; '.join(told)}."
    if bounds := fit.model.describe().details.get("Cut off"):
        yield f"Priors were truncated as follows: {bounds}."
    if any(own.centred for own in fit.priors.values()):
        yield "Defaults that depend on the predictors' origin applied with the predictors centred."
    if any(own.joint_sd for own in fit.priors.values()):
        yield "A factor's contrasts had a joint default that does not depend on its baseline."
    if fit.priors.keys() & fit.posterior.parameters.named(Role.SD, Role.SMOOTHNESS, Role.SIGMA):
        yield "Priors on standard deviations were truncated at zero."


def _sampler(fit: Fit) -> Iterator[str]:
    chains, draws, _ = fit.posterior.values.shape
    warm_up = fit.verdict.facts.get("warm_up")
    yield (
        f"We sampled the posterior with poolwise {__version__}, by a blocked Markov chain Monte "
        "Carlo method that combines collapsed Gibbs, elliptical slice and split Hamiltonian "
        "updates as the model requires."
    )
    if imputations := fit.imputations:
        seeds = joined(map(str, fit.verdict.facts["seeds"]))
        yield (
            f"We fitted each of {imputations} imputed data sets (seeds {seeds}), pooled {draws:,} "
            "draws from them in equal shares, and judged convergence within each fit."
        )
    else:
        yield (
            f"We ran {counted(chains, 'chain')} with seed {fit.seed}, and kept "
            f"{counted(draws, 'draw')}{' from each' if chains > 1 else ''}"
            + (f" after {warm_up:,} warm-up iterations." if warm_up else ".")
        )
    table = fit.summary()[["r_hat", "ess_bulk", "ess_tail"]].to_numpy()
    if np.isfinite(table).all():
        bulk, tail = table[:, 1:].min(axis=0).astype(int)
        yield (
            "Over the population-level parameters, the largest rank-normalised R-hat was "
            f"{table[:, 0].max():.3f}, and the smallest bulk and tail effective sample sizes were "
            f"{bulk:,} and {tail:,}."
        )


def _simulation(fit: Fit) -> Iterator[str]:
    facts, draws = fit.verdict.facts, fit.posterior.values[..., 0].size
    yield (
        f"We approximated the posterior with poolwise {__version__} (seed {fit.seed}) by "
        "approximate Bayesian computation, which uses simulation in place of the likelihood."
    )
    joining = (
        ", learnt each group's likelihood from summaries of them, and joined the groups through "
        "their population distribution"
    )
    yield (
        f"It simulated {facts['simulations']:,} {'groups' if fit.groups else 'data sets'} in "
        f"{counted(facts['rounds'], 'round')}{joining if fit.groups else ''}, giving {draws:,} "
        f"draws with an effective size of {facts['effective_size']:,.0f}."
    )


def methods(
    fit: Fit, *, centre: str = "mean", level: float = 0.95, interval: str = "central"
) -> str:
    """A paragraph for a paper: the model, rows, priors, computation and diagnostics."""
    check_fit(fit)
    centre, share = one_of("centre", centre, CENTRES), percent(fraction("level", level))
    is_central = one_of("interval", interval, INTERVALS) == "central"
    intervals = f"central {share} credible" if is_central else f"{share} highest-density"
    simulated = [f"We fitted a Bayesian {'hierarchical ' if fit.groups else ''}simulation model."]
    sentences = [
        *(_model(fit, fit.regression().encoding) if fit.regressions else simulated),
        *_rows(fit),
        *_priors(fit),
        *(_simulation(fit) if fit.settings.method == "abc" else _sampler(fit)),
        "" if fit.converged else "The computation did not pass its convergence checks.",
        f"We report posterior {centre}s with {intervals} intervals.",
    ]
    return " ".join(filter(None, sentences))
