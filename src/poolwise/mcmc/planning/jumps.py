"""Which groups can take long steps, each by itself."""

import numpy as np

from poolwise.mcmc.kernels.state import Jumps, PriorTables
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.likelihood import RowLikelihood


def plan_jumps(data: Data, priors: PriorTables, likelihood: RowLikelihood) -> list[Jumps]:
    """For each covariance whose levels are independent given all else."""
    layout = data.layout
    if layout.surrogate_is_exact or likelihood.is_pooled:  # an effect then has one mode anyway
        return []
    return [
        Jumps(covariance, codes[0][data.order].astype(np.uint32), 0)
        for own, covariance in zip(layout.components, priors.covariances, strict=True)
        if own.latent.is_plain and len(codes := layout.codes(own.place)) == 1
    ]
