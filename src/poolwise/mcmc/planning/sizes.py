"""The largest correlation matrices that the sampler takes."""

from poolwise.mcmc.planning.layout import Layout
from poolwise.runtime.errors import InputError

# Their rows. With slice steps, time grows as about the sixth power of those.
_MOST_SLICED, _MOST_HAMILTONIAN = 16, 30


def check_sizes(layout: Layout) -> None:
    """Refuse one that would take hours to converge."""
    large = {own.first for own in layout.large_covariances}
    for own in layout.components:
        most = _MOST_HAMILTONIAN if own.first in large else _MOST_SLICED
        if own.size > most:
            raise InputError(
                f"{own.size} effects that vary by {own.latent.factor} would be correlated, "
                f"counting every formula and category, and the limit for this model is {most}. "
                "Write the term with || to make them independent. "
                f"Only a plain Gaussian or lognormal model takes {_MOST_HAMILTONIAN}: one with no "
                "censoring, se(), ar() or formula for sigma, and no horseshoe, bounded or constant "
                "prior."
            )
    if len(layout.model.correlated) > _MOST_SLICED:
        raise InputError(
            f"The residuals of {len(layout.model.correlated)} responses would be correlated, and "
            f"the limit is {_MOST_SLICED}. Add set_rescor(FALSE), or fit fewer at a time."
        )
