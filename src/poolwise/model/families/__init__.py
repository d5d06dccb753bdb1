"""The table of families. Each file gives one record per link, its default link first."""

from poolwise.model.families import (
    beta,
    binomial,
    gamma,
    gaussian,
    lognormal,
    negative_binomial,
    ordinal,
    poisson,
    student_t,
    zero_inflated,
)
from poolwise.model.family import Family
from poolwise.runtime.errors import one_of

FAMILIES: tuple[Family, ...] = (
    *gaussian.FAMILIES,
    *binomial.FAMILIES,
    *poisson.FAMILIES,
    *negative_binomial.FAMILIES,
    *student_t.FAMILIES,
    *lognormal.FAMILIES,
    *gamma.FAMILIES,
    *beta.FAMILIES,
    *ordinal.FAMILIES,
    *zero_inflated.FAMILIES,
)


def find_family(name: str, link: str | None = None) -> Family:
    """The family of that name, with the given link or its default."""
    one_of("family", name, dict.fromkeys(family.name for family in FAMILIES))
    by_link = {family.link.name: family for family in FAMILIES if family.name == name}
    if link is None:
        return next(iter(by_link.values()))
    return by_link[one_of(f"link for the {name} family:", link, by_link)]
