"""Effects that vary between the levels of a factor, and are normal given their covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

from poolwise.model import names
from poolwise.model.covariance import covariance_parameters
from poolwise.model.parameters import Parameter, Role
from poolwise.model.structures.structure import Structure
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
    structure: Structure | None = None  # None if the levels are independent
    members: int = 1  # how many levels a row may belong to
    variance: float = 1.0  # of a typical row's effects, against the covariance that the sds give
    process: str = ""  # one of `structures.time.PROCESSES`, if its levels are moments, not groups
    is_standard: bool = False  # its sd is 1, and is no parameter. Such latents come last

    @property
    def is_plain(self) -> bool:
        """Whether each row has one level, which is independent of the others."""
        return self.structure is None and self.members == 1

    @property
    def nodes(self) -> int:
        """Its levels, and any hidden ones of its structure."""
        return (
            len(self.levels) if self.structure is None else int(self.structure.precision.shape[0])
        )

    @cached_property
    def structure_parameter(self) -> Parameter | None:
        """That of its structure, if there is one."""
        if self.structure is None or self.structure.dependence is None:
            return None
        own = self.structure.dependence.parameter
        name = f"{own.name}({self.effects[0]}|{self.factor})"
        name = self.effects[0] if self.process else name
        return Parameter(name, Role.STRUCTURE, self.factor, self.effects[:1], own.low, own.high)

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Its sds, and then any correlations."""
        rows = covariance_parameters(self.factor, self.effects, self.correlated)
        return [replace(x, name=names.smoothness(x.of[0])) for x in rows] if self.process else rows

    @property
    def sd_names(self) -> list[str]:
        """One for each effect."""
        return [row.name for row in self.parameters[: len(self.effects)]]

    @property
    def cor_names(self) -> list[str]:
        """One for each pair of correlated effects, in the order of `np.triu_indices`."""
        return [row.name for row in self.parameters[len(self.effects) :]]
