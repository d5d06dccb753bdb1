"""What it takes to fit the same model again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from poolwise.model.priors import as_prior


def one_or_each(by_response: Mapping[str, str]) -> str | Mapping[str, str] | None:
    """An option as `fit` takes it: by response only if there are several."""
    return by_response if len(by_response) > 1 else next(iter(by_response.values()), None)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of a fit, each named as `fit` takes it: `fit(data=rows, **vars(settings))`."""

    seed: int
    formula: str | None = None  # a simulator has none
    family: str | Mapping[str, str] | None = None  # by response, if there are several
    link: str | Mapping[str, str] | None = None
    sigma: Any = None
    priors: Mapping[str, Any] | None = field(default_factory=dict)  # the user's own, kept as text
    chains: int = 4
    draws: int | None = None
    method: str = "exact"
    simulations: int | None = None

    def __post_init__(self) -> None:
        texts = {name: str(as_prior(prior)) for name, prior in (self.priors or {}).items()}
        object.__setattr__(self, "priors", texts)
