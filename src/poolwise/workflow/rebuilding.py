"""A model made again from a fit's settings and encodings."""

from collections.abc import Sequence

import pandas as pd

from poolwise.formula import Built, Encoding, build_model
from poolwise.posterior.settings import Settings
from poolwise.runtime.errors import InputError


def rebuilt(
    given: Settings, rows: pd.DataFrame, like: Sequence[Encoding], *, relearn: bool = False
) -> Built:
    """With `relearn`, the rows are others, and transforms are learnt from them."""
    if given.formula is None:
        raise InputError("This needs a model made from a formula, not from a simulator.")
    return build_model(
        given.formula,
        rows,
        family=given.family,
        link=given.link,
        sigma=given.sigma,
        like=like,
        relearn=relearn,
    )
