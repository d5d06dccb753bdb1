"""Where a simulator's priors are truncated, as a fit saves and prints it."""

import math
from collections.abc import Container, Mapping, Sequence

from poolwise.abc.priors import Bounds, TruncatedPrior, truncated
from poolwise.model.priors import Prior

CutOffs = Mapping[str, Sequence[float | None]]


def cut_offs(parameters: Mapping[str, TruncatedPrior]) -> CutOffs:
    """Where priors are truncated, in a form that JSON can hold."""
    return {
        name: [float(end) if math.isfinite(end) else None for end in (own.low, own.high)]
        for name, own in parameters.items()
        if Bounds(own.low, own.high).sides
    }


def restored(prior: Prior, cut_off: Sequence[float | None] | None) -> TruncatedPrior:
    """The inverse of `cut_offs`, for one parameter."""
    low, high = cut_off or (None, None)
    return truncated(prior, -math.inf if low is None else low, math.inf if high is None else high)


def cut_off_text(ends: CutOffs, sds: Container[str] = ()) -> str:
    """For a printed fit, which says by itself that the `sds` are positive."""
    return "; ".join(
        f"{'' if low is None else f'{low:g} < '}{name}{'' if high is None else f' < {high:g}'}"
        for name, (low, high) in ends.items()
        if not (name in sds and (low, high) == (0, None))
    )
