"""The table of families. Each file gives a record for each kernel, its default link first."""

import functools
from collections.abc import Iterable
from dataclasses import replace

from poolwise.model.families import (
    asymmetric_laplace,
    beta,
    beta_binomial,
    binomial,
    categorical,
    exgaussian,
    gamma,
    gaussian,
    hurdle,
    lognormal,
    negative_binomial,
    ordinal,
    poisson,
    shifted_lognormal,
    skew_normal,
    student_t,
    weibull,
    zero_inflated,
)
from poolwise.model.family import Family
from poolwise.model.variants import relinked, truncated, with_intervals, with_rate
from poolwise.runtime.errors import InputError, one_of

FAMILIES: tuple[Family, ...] = (
    *gaussian.FAMILIES,
    *binomial.FAMILIES,
    *poisson.FAMILIES,
    *negative_binomial.FAMILIES,
    *student_t.FAMILIES,
    *lognormal.FAMILIES,
    *skew_normal.FAMILIES,
    *exgaussian.FAMILIES,
    *asymmetric_laplace.FAMILIES,
    *shifted_lognormal.FAMILIES,
    *gamma.FAMILIES,
    *weibull.FAMILIES,
    *beta.FAMILIES,
    *beta_binomial.FAMILIES,
    *ordinal.FAMILIES,
    *categorical.FAMILIES,
    *zero_inflated.FAMILIES,
    *hurdle.FAMILIES,
)
_IN_BRMS = {
    "student": "student_t",
    "Gamma": "gamma",
    "Beta": "beta",
    "cumulative": "ordinal",
    "asym_laplace": "asymmetric_laplace",
    **{f"{x}negbinomial": f"{x}negative_binomial" for x in ("", "hurdle_", "zero_inflated_")},
}
# Other programs' names, which are too unlike ours to be found by their spelling.
_KNOWN_AS = {
    "normal": "gaussian",
    "t": "student_t",
    **dict.fromkeys(("logistic", "logit", "probit", "binary"), "bernoulli"),
    "polr": "ordinal",
    **dict.fromkeys(("multinomial", "multinom", "nominal"), "categorical"),
    **dict.fromkeys(("nb", "negbin", "nbinom2"), "negative_binomial"),
    "zip": "zero_inflated_poisson",
    "zinb": "zero_inflated_negative_binomial",
}


def find_family(
    name: str,
    link: str | None = None,
    categories: int = 0,
    formulas: Iterable[str] = (),
    wrappers: frozenset[str] = frozenset(),
) -> Family:
    """The family of that name, with the given link or its default.

    `formulas` names the parameters that have one. `wrappers` says which of "rate", "cens",
    "interval" and "trunc" the left-hand side has.
    """
    name = _IN_BRMS.get(str(name), name)
    if meant := _KNOWN_AS.get(str(name).casefold()):
        raise InputError(f"Unknown family {name!r}. Did you mean {meant!r}?")
    one_of("family", name, dict.fromkeys(family.name for family in FAMILIES))
    records = [family for family in FAMILIES if family.name == name]
    links = dict.fromkeys(own.name for own in (*(x.link for x in records), *records[0].links))
    link = one_of(
        f"link for the {name} family:", next(iter(links)) if link is None else link, links
    )
    family = _variant(next((x for x in records if x.link.name == link), records[0]), link, wrappers)
    family = family.with_formulas(formulas)
    return family.with_categories(categories) if categories else family


@functools.cache
def _variant(family: Family, link: str, wrappers: frozenset[str]) -> Family:
    if "cens" in wrappers and family.counts_trials:  # which ties the trials together
        family = replace(family, wrappers=frozenset({"cens"}))
    if "rate" in wrappers and family.takes("rate"):
        family = with_rate(family)
    if link != family.link.name:
        family = relinked(family, next(own for own in family.links if own.name == link))
    if wrappers & {"interval", "trunc"} and family.takes("trunc"):
        return truncated(family) if "trunc" in wrappers else with_intervals(family)
    return family


def with_wrappers(family: Family, wrappers: frozenset[str]) -> Family:
    """The same family and link, for another left-hand side."""
    names = [own.name for own in family.parameters]
    return find_family(family.name, family.link.name, family.categories, names, wrappers)
