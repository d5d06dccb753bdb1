"""Where the data fix only the sum of a latent's covariance and the residual variance."""

import numpy as np

from poolwise.model.model import Model
from poolwise.runtime.arrays import Ints


def occasions(model: Model, place: int) -> Ints | None:
    """One row for each occasion, such as each visit, if a latent cannot be told from sigma.

    That is so when it has a correlated effect for each occasion, and no group repeats one.
    """
    latent, response = model.latents[place], model.responses[0]
    size, is_lone = len(latent.effects), len(model.predictors) == 1
    if not (is_lone and response.sigmas and latent.cor_names and latent.is_plain):
        return None
    if model.size > size * len(latent.levels):
        return None
    columns = model.columns(place) / latent.spreads[:, None]
    occasion = np.zeros(model.size, np.intp)
    for values in (*columns.round(9), response.rows.stratum):
        distinct, value = np.unique(values, return_inverse=True)
        _, examples, occasion = np.unique(occasion * distinct.size + value, True, True)
        if examples.size > size:
            return None
    codes = model.codes(place).astype(np.intp)
    repeats = np.bincount(codes * size + occasion).max()
    return (
        examples if repeats == 1 and np.linalg.matrix_rank(columns[:, examples]) == size else None
    )
