"""The table of families. Each file gives one record per link, its default link first."""

from poolwise.model.families import binomial, gaussian, poisson
from poolwise.model.family import Family
from poolwise.runtime.errors import one_of

FAMILIES: tuple[Family, ...] = (*gaussian.FAMILIES, *binomial.FAMILIES, *poisson.FAMILIES)


def find_family(name: str, link: str | None = None) -> Family:
    """The family of that name, with the given link or its default."""
    one_of("family", name, dict.fromkeys(family.name for family in FAMILIES))
    by_link = {family.link.name: family for family in FAMILIES if family.name == name}
    if link is None:
        return next(iter(by_link.values()))
    return by_link[one_of(f"link for the {name} family:", link, by_link)]
