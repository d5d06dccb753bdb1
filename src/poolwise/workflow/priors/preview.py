"""The default priors of a model that has not been fitted."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors, shrunk_predictors, with_quantile


def default(
    formula: Any,
    data: Any,
    family: Any = None,
    link: Any = None,
    priors: Mapping[str, Any] | None = None,
    *,
    quantile: float | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each parameter, under the name that `priors=` takes. The arguments are `fit`'s.

    A fit widens a default that its data overwhelm, so `fit.priors` has the last word.
    """
    options |= {"family": family, "link": link, "shrunk": shrunk_predictors(priors)}
    built = build_model(formula, data, **options)
    with built.naming_rows(data):
        assigned = assign_priors(built.model, with_quantile(built.model, priors, quantile))
    rows = {name: (own.stated, own.centred) for name, own in assigned.items()}
    index = pd.Index(rows, name="parameter")
    return pd.DataFrame(rows.values(), index, ["prior", "centred"])
