"""The arguments that fit a model again, with some of them changed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from poolwise.data.columns import matching_columns
from poolwise.formula.syntax.mentions import columns_named, may_be_parameters
from poolwise.formula.syntax.revision import revised
from poolwise.model.families import find_family
from poolwise.posterior.record import FitRecord
from poolwise.runtime.errors import InputError, listing


def updated_arguments(
    fit: FitRecord, formula: Any, data: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """A link and a quantile belong to their family, and the size of a run to its method."""
    if fit.formula is None:
        raise InputError("Only a fit of a formula can be updated. Call the simulator's fit again.")
    kept: dict[str, Any] = dict(vars(fit.settings)) | ({"tables": fit.tables} if fit.tables else {})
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
        kept["formula"] = revised(fit.formula, formula) if isinstance(formula, str) else formula
    kept |= options
    return kept | {"data": _own_rows(fit, kept["formula"], kept["sigma"]) if data is None else data}


def _own_rows(fit: FitRecord, formula: Any, sigma: str | None) -> pd.DataFrame:
    rows = fit.own_rows(replaceable=True)
    kept = rows.columns.tolist()
    named = (x for x in columns_named(formula, sigma) if x not in may_be_parameters(formula))
    if absent := [x for x in named if not matching_columns(kept, x)]:
        raise InputError(
            f"A fit keeps only the columns that it used, so it has no column {listing(absent)}. "
            "Pass your table again, as data=."
        )
    return rows
