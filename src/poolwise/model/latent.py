"""Effects that vary between the levels of a factor, and are normal given their covariance."""

from dataclasses import dataclass
from functools import cached_property

from poolwise.model.covariance import covariance_parameters
from poolwise.model.parameters import Parameter
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Latent:
    """One `(x | g)` or `(x || g)`. Any number of linear predictors may load on it."""

    factor: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    correlated: bool
    # Unit upper triangular: reported effects = basis @ centred effects. Independent effects are
    # never centred, which would change the model.
    basis: Floats
    spreads: Floats  # a typical size of what each centred effect multiplies

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Its sds, and then any correlations."""
        return covariance_parameters(self.factor, self.effects, self.correlated)

    @property
    def sd_names(self) -> list[str]:
        """One for each effect."""
        return [row.name for row in self.parameters[: len(self.effects)]]

    @property
    def cor_names(self) -> list[str]:
        """One for each pair of correlated effects, in the order of `np.triu_indices`."""
        return [row.name for row in self.parameters[len(self.effects) :]]
