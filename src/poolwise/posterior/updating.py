"""The arguments that fit a model again, with some of them changed."""

import re
from collections.abc import Mapping
from typing import Any

from poolwise.model.families import find_family
from poolwise.posterior.record import FitRecord
from poolwise.runtime.errors import InputError

_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_DOT = re.compile(rf"{_QUOTED}|(?<![\w.])(\.)(?![\w.])")
_TILDE = re.compile(rf"{_QUOTED}|(~)")


def updated_arguments(
    fit: FitRecord, formula: Any, data: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """A link and a quantile belong to their family, and the size of a run to its method."""
    if fit.formula is None:
        raise InputError("Only a fit of a formula can be updated. Call the simulator's fit again.")
    kept = dict(vars(fit.settings)) | ({"tables": fit.tables} if fit.tables else {})
    for option in "family", "link":  # so that one which all responses share outlives any of them
        if isinstance(kept[option], Mapping) and len(shared := set(kept[option].values())) == 1:
            kept[option] = shared.pop()
    family = options.get("family", kept["family"])
    family = find_family(family).name if isinstance(family, str) else family
    quantile = {name: own for name, own in kept["priors"].items() if name == "quantile"}
    if family != kept["family"]:
        kept |= {
            "link": None,
            "priors": {x: own for x, own in kept["priors"].items() if x not in quantile},
        }
    elif "priors" in options and isinstance(options["priors"], Mapping | None):
        options = options | {"priors": quantile | dict(options["priors"] or {})}
    if options.get("method", kept["method"]) != kept["method"]:
        kept = {x: own for x, own in kept.items() if x not in ("chains", "draws", "simulations")}
    if formula is not None:
        kept["formula"] = _with_dots(formula, fit.formula) if isinstance(formula, str) else formula
    return kept | options | {"data": fit.own_rows(replaceable=True) if data is None else data}


def _sides(formula: str) -> list[str]:
    cuts = [found.start() for found in _TILDE.finditer(formula) if found[1]]
    return [formula[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, None], strict=True)]


def _with_dots(new: str, old: str) -> str:
    """As in R, a dot stands for that side of the old formula."""
    ours, theirs = _sides(new), _sides(old)
    if ours[0] and not any(found[1] for found in _DOT.finditer(new)):
        return new
    if len(ours) != 2 or len(theirs) != 2:
        raise InputError("A dot stands for a side of one formula. Write several out in full.")

    def filled(side: str, was: str) -> str:
        if re.match(r"\.\s*($|[+-])", side):
            return was + filled(side[1:], was)
        return _DOT.sub(lambda found: f"({was})" if found[1] else found[0], side)

    return f"{filled(ours[0] or '.', theirs[0])} ~ {filled(ours[1], theirs[1])}"
