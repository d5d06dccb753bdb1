"""Responses to a dose or a concentration: Michaelis-Menten, and the sigmoid Emax curve."""

import numpy as np

from poolwise.model.curves.curve import Hint, NamedCurve, Outline, log
from poolwise.model.expressions.graph import Expression, apply
from poolwise.model.links import IDENTITY, LOG
from poolwise.runtime.arrays import Floats


def _half(own: Outline, level: float) -> Hint:
    least = np.min(own.x[own.x > 0], initial=own.width)
    return Hint.about(max(own.reaching(level), least / 2))


def _michaelis_menten_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    return Hint.about(own.peak), _half(own, own.peak / 2)


def _emax(
    x: Expression, base: Expression, effect: Expression, half: Expression, hill: Expression
) -> Expression:
    return base + effect * apply("inv_logit", hill * (log(x) - log(half)))


def _emax_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    base, effect = Hint(own.y[0], own.height), Hint(own.y[-1] - own.y[0], own.height)
    return base, effect, _half(own, base.value + effect.value / 2), Hint(1.5, 0.6)


_MICHAELIS_MENTEN = NamedCurve(
    ("x",),
    {"top": IDENTITY, "half": LOG},
    lambda x, top, half: top * x / (half + x),
    _michaelis_menten_hints,
    "top * x / (half + x)",
)
CURVES = {
    "michaelis_menten": _MICHAELIS_MENTEN,
    "emax": NamedCurve(
        ("x",),
        {"base": IDENTITY, "effect": IDENTITY, "half": LOG, "hill": LOG},
        _emax,
        _emax_hints,
        "base + effect * x^hill / (half^hill + x^hill)",
        "hill is positive",
    ),
    "SSmicmen": _MICHAELIS_MENTEN._replace(
        parameters=dict.fromkeys(("Vm", "K"), IDENTITY), written="Vm * x / (K + x)"
    ),
}
