"""A paragraph for a paper's methods section. Every statement is read from the fit."""

from collections.abc import Iterator

import numpy as np

from poolwise import __version__
from poolwise.display.canvas import percent
from poolwise.display.formulas import formula_of, formulas_of
from poolwise.display.reporting.terms import definition_sentences, term_sentences
from poolwise.display.selection import CENTRES
from poolwise.formula import Encoding
from poolwise.model.family import Family
from poolwise.model.parameters import SPREADS
from poolwise.model.priors import Constant, Horseshoe
from poolwise.posterior.estimates import INTERVALS
from poolwise.posterior.events import event_text
from poolwise.posterior.fit import Fit
from poolwise.posterior.printing import counted
from poolwise.runtime.errors import fraction, joined, one_of
from poolwise.workflow.answers.reference import plural
from poolwise.workflow.results import check_fit

_MOST_PRIORS = 12
_DEFAULTS = "We used weakly informative default priors, scaled to the data"
_SPELLINGS = {
    **{name: name.capitalize() for name in ("bernoulli", "poisson", "weibull", "laplace")},
    "exgaussian": "ex-Gaussian",
    "gaussian": "Gaussian",
    "student_t": "Student-t",
    "lognormal": "log-normal",
    "ordinal": "cumulative ordinal",
    "zero_one_inflated": "zero-one-inflated",
    "zero_inflated": "zero-inflated",
    "beta_binomial": "beta-binomial",
    "skew_normal": "skew-normal",
    "_": " ",
}
_PARAMETERS = {
    "sigma": "residual scale",
    "zi": "probability of an extra zero",
    "hu": "probability of a zero",
    "zoi": "probability of a 0 or a 1",
    "coi": "probability of a 1, given a 0 or a 1,",
    "nu": "degrees of freedom",
    "disc": "discrimination",
    **{name: f"{name} parameter" for name in ("shape", "skew", "shift", "tail")},
}
_ADDITIONS = {
    "se": "Each row's standard error ({}) was taken as known.",
    "weights": "Each row's log-likelihood was multiplied by its weight ({}).",
    "cens": "Censored rows ({}) contributed the probability of lying where they are known to.",
    "trunc": "The response's distribution was truncated to the bounds in the formula.",
    "rate": "Counts were modelled as rates for each unit of exposure ({}).",
}


def family_name(family: Family) -> str:
    """As a paper writes it."""
    name = family.name
    for ours, theirs in _SPELLINGS.items():
        name = name.replace(ours, theirs)
    return name


def _model(fit: Fit) -> Iterator[str]:
    kind = "multilevel regression" if fit.groups else "regression"
    if is_joint := len(fit.regressions) > 1:
        yield f"We fitted a Bayesian multivariate {kind} of {fit.model.response}."
    for name, regression in fit.regressions.items():
        encoding, family = regression.encoding, regression.encoding.family
        opening = f"We modelled {name}" if is_joint else f"We fitted a Bayesian {kind}"
        dot = f", where the dot stands for {' + '.join(encoding.dot)}" if encoding.dot else ""
        yield (
            f"{opening} ({family_name(family)} family, {family.link.name} link) with the formula "
            f"{encoding.formula}{dot}."
        )
        yield from _response(encoding)
        quantile = regression.scalars(fit.posterior).get("quantile")
        if quantile is not None and not np.ptp(quantile):
            yield f"The formula gave the {quantile.flat[0]:g} quantile of {name}."
        links = {own.name: own.link.name for own in family.parameters}
        for part, text in encoding.parameters.items():
            meaning = _PARAMETERS.get(part, "parameter")
            yield f"Its {meaning} had the formula {part} {text} ({links[part]} link)."
        yield from definition_sentences(encoding)
        yield from term_sentences(encoding.plan)
    yield from _correlations(fit)
    if fit.total_covariance_draws is not None:
        yield "Group and residual variances are not separately identified; we report their totals."


def _correlations(fit: Fit) -> Iterator[str]:
    """Those that join formulas."""
    formulas = formulas_of(fit)
    for term in fit.posterior.groups:
        owners = {formula_of(formulas, effect).prefix for effect in term.effects}
        if len(owners) > 1:
            effects = joined(term.effects)
            yield f"Across levels of {term.factor}, the effects {effects} were correlated."
    if correlated := max((own.correlated for own in fit.regressions.values()), key=len):
        yield f"The residuals of {joined(correlated)} were correlated."


def _response(encoding: Encoding) -> Iterator[str]:
    plan, response = encoding.plan, encoding.response
    if response.success is not None:
        yield f"The event was that {event_text(encoding)}."
    elif encoding.family.response == "categorical":
        baseline, *others = response.categories
        yield f"The odds of {joined(others)} were each modelled against {baseline}."
    elif response.categories:
        yield f"The categories were ordered {' < '.join(response.categories)}."
    if plan.strata:
        strata = joined(name for node in plan.strata for name in node.columns)
        yield f"The residual scale (sigma) was estimated separately for each level of {strata}."
    for addition, call in plan.additions.items():
        if addition in _ADDITIONS:
            yield _ADDITIONS[addition].format(", ".join(node.text for node in call.operands))


def _rows(fit: Fit) -> Iterator[str]:
    about = fit.model.describe()
    plans = (own.encoding.plan for own in fit.regressions.values())
    related = {term.name for plan in plans for term in plan.every_group if term.is_related}
    groups = [
        f"{count:,} {plural(name)}" + " (counting any without rows)" * (name in related)
        for name, count in fit.groups.items()
    ]
    used = f"The analysis used {counted(about.rows, 'row')}"
    used += f" from {joined(groups)}" if groups else ""
    if about.dropped:
        causes = ", ".join(f"{name}: {count:,}" for name, count in about.dropped_by_column.items())
        used += f", after dropping {about.dropped:,} with missing values"
        used += f" ({causes})" if causes else ""
    yield used + "."
    counts = {name: own.report.rows_used for name, own in fit.regressions.items()}
    if any(count < about.rows for count in counts.values()):
        each = joined(f"{count:,} for {name}" for name, count in counts.items())
        yield f"A row that lacked one response counted for the others, which gave {each}."
    if about.baselines:
        levels = joined(f"{level} for {name}" for name, level in about.baselines.items())
        yield f"The reference level{'s were' if len(about.baselines) > 1 else ' was'} {levels}."


def _priors(fit: Fit) -> Iterator[str]:
    sharing: dict[tuple[str, bool], list[str]] = {}
    for name, own in fit.priors.items():
        if not isinstance(own.prior, Constant):
            sharing.setdefault((own.stated, own.default), []).append(name)
        elif name != "quantile":  # which is told with the formula
            yield f"We fixed {name} at {own.prior.value:g}."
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
    if shoes := {own.prior for own in fit.priors.values() if isinstance(own.prior, Horseshoe)}:
        columns = ", on the coefficients of standardised predictors" if Horseshoe() in shoes else ""
        yield (
            "The horseshoe was the regularised one of Piironen and Vehtari (2017), with "
            f"half-Cauchy local scales{columns}."
        )
    if bounds := fit.model.describe().details.get("Cut off"):
        yield f"Priors were truncated as follows: {bounds}."
    if any(own.centred for own in fit.priors.values()):
        yield "Defaults that depend on the predictors' origin applied with the predictors centred."
    if any(own.joint_sd for own in fit.priors.values()):
        yield "A factor's contrasts, or strongly correlated predictors, shared a joint default."
    if fit.priors.keys() & fit.posterior.parameters.named(*SPREADS):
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
    has_ratios = centre == "mean" and fit.model.describe().every_ratio
    geometric = " (geometric means for ratios)" if has_ratios else ""
    sentences = [
        *(_model(fit) if fit.regressions else simulated),
        *_rows(fit),
        *_priors(fit),
        *(_simulation(fit) if fit.settings.method == "abc" else _sampler(fit)),
        "" if fit.converged else "The computation did not pass its convergence checks.",
        f"We report posterior {centre}s{geometric} with {intervals} intervals.",
    ]
    return " ".join(filter(None, sentences))
