"""The table of families. Each file gives one record per link, its default link first."""

from collections.abc import Iterable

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
    name: str, link: str | None = None, categories: int = 0, formulas: Iterable[str] = ()
) -> Family:
    """The family of that name, with the given link or its default.

    `formulas` names the parameters that have one.
    """
    name = _IN_BRMS.get(str(name), name)
    if meant := _KNOWN_AS.get(str(name).casefold()):
        raise InputError(f"Unknown family {name!r}. Did you mean {meant!r}?")
    one_of("family", name, dict.fromkeys(family.name for family in FAMILIES))
    by_link = {family.link.name: family for family in FAMILIES if family.name == name}
    chosen = one_of(
        f"link for the {name} family:", next(iter(by_link)) if link is None else link, by_link
    )
    family = by_link[chosen].with_formulas(formulas)
    return family.with_categories(categories) if categories else family
