"""The table of parameters for a file of format 1, which has only their names.

The spellings are those of that format, whatever parameters are called now.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

Row = dict[str, Any]


def parameter_table(header: Mapping[str, Any]) -> list[Row]:
    """The header's `parameters`, as format 2 has them."""
    rows = list(_of_groups(header))
    if header["predictor"]["kind"] == "formula":
        rows += _of_regression(header, {row["name"] for row in rows})
    known = {row["name"]: row for row in rows}
    return [known.get(name, {"name": name}) for name in header["parameters"]]


def _row(name: str, role: str, owner: str, *of: str, **support: float) -> Row:
    return {"name": name, "role": role, "owner": owner, "of": of, **support}


def _of_groups(header: Mapping[str, Any]) -> Iterator[Row]:
    for term in header["groups"]:
        factor = term["factor"]
        for effect in term["effects"]:
            yield _row(f"sd({effect}|{factor})", "sd", factor, effect, low=0)
        for a, b in combinations(term["effects"], 2):
            yield _row(f"cor({a},{b}|{factor})", "correlation", factor, a, b, low=-1, high=1)


def _of_regression(header: Mapping[str, Any], of_groups: set[str]) -> Iterator[Row]:
    content = header["predictor"]["content"]
    coefficients, of_family = content["coefficients"], content["family_parameters"]
    for name in coefficients:
        role = "intercept" if name == "Intercept" else "coefficient"
        yield _row(name, "basis" if name in header["hidden"] else role, "", name)
    for name in set(header["parameters"]).difference(coefficients, of_family, of_groups):
        yield _row(name, "smoothness", "", name.removeprefix("sd(").removesuffix(")"), low=0)
    response = content["encoding"]["response"]["name"]
    sigmas = [name for name in of_family if name.startswith("sigma")]
    for name in of_family:
        if name.startswith("threshold"):
            yield _row(name, "threshold", response, name)
        elif name in sigmas:
            stratum = [str(sigmas.index(name))] if len(sigmas) > 1 else []
            yield _row(name, "sigma", response, "sigma", *stratum, low=0)
        elif name == "zi":
            yield _row(name, "family", response, name, low=0, high=1)
        else:
            yield _row(name, "family", response, name, low=0)
