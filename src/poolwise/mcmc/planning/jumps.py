"""Which groups can take long steps, each by itself."""

import numpy as np

from poolwise.mcmc.kernels.state import Jumps
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.likelihood import RowLikelihood


def plan_jumps(data: Data, likelihood: RowLikelihood) -> list[Jumps]:
    """For each grouping term whose levels are independent given all else, and may have modes."""
    layout, found = data.layout, []
    may_have_modes = data.has_curve or any(own.family.rival_starts for own in data.responses)
    if likelihood.is_pooled or not may_have_modes:
        return []
    for place, latent in enumerate(layout.model.latents):
        if latent.is_plain and len(codes := layout.codes(place)) == 1:
            each = [(x, k) for x in layout.components if x.place == place for k in range(x.size)]
            firsts = np.array([x.first + k * x.levels for x, k in each], np.uint32)
            slots = np.array([x.first_slot + k * (x.size + 1) for x, k in each], np.uint32)
            by_row = codes[0][data.order].astype(np.uint32)
            found.append(Jumps(firsts, slots, latent.nodes, by_row, 0))
    return found
