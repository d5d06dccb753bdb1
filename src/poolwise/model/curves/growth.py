"""Curves that level off: logistic, Gompertz and asymptotic."""

import math

from poolwise.model.curves.curve import Hint, NamedCurve, Outline, exp, log
from poolwise.model.expressions.graph import Expression, apply
from poolwise.model.links import IDENTITY, LOG
from poolwise.runtime.arrays import Floats


def _logistic(x: Expression, top: Expression, middle: Expression, width: Expression) -> Expression:
    return top * apply("inv_logit", (x - middle) / width)


def _logistic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    width = math.copysign(own.width / 6, abs(own.y[-1]) - abs(own.y[0]))
    return Hint.about(own.peak), Hint(own.reaching(own.peak / 2), own.width / 2), Hint.about(width)


def _logistic4(
    x: Expression, left: Expression, right: Expression, middle: Expression, width: Expression
) -> Expression:
    return left + _logistic(x, right - left, middle, width)


def _logistic4_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    left, right = (Hint(own.y[end], own.height) for end in (0, -1))
    middle = Hint(own.reaching((left.value + right.value) / 2), own.width / 2)
    return left, right, middle, Hint.about(own.width / 8)


def _gompertz(x: Expression, top: Expression, middle: Expression, rate: Expression) -> Expression:
    return top * exp(-exp(rate * (middle - x)))


def _gompertz_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    middle = Hint(own.reaching(own.peak / math.e), own.width / 2)
    return Hint.about(own.peak), middle, Hint.about(4 / own.width)


def _r_gompertz_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    top, middle, rate = _gompertz_hints(y, x)
    first = Hint.about(math.exp(min(rate.value * middle.value, 100)))
    return top, first, Hint(math.exp(-rate.value), rate.value * math.exp(-rate.value))


def _asymptotic(x: Expression, start: Expression, end: Expression, rate: Expression) -> Expression:
    return end + (start - end) * exp(-rate * x)


def _asymptotic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    halfway = own.reaching((own.y[0] + own.y[-1]) / 2) - own.x[0] or own.width
    start, end = (Hint(own.y[end], own.height) for end in (0, -1))
    return start, end, Hint.about(math.log(2) / halfway)


def _r_asymptotic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    start, end, rate = _asymptotic_hints(y, x)
    return end, start, Hint(math.log(rate.value), 1)


_LOGISTIC = NamedCurve(
    ("x",), dict.fromkeys(("top", "middle", "width"), IDENTITY), _logistic, _logistic_hints
)
_LOGISTIC4 = NamedCurve(
    ("x",),
    {"left": IDENTITY, "right": IDENTITY, "middle": IDENTITY, "width": LOG},
    _logistic4,
    _logistic4_hints,
    "the width is positive",
)
CURVES = {
    "logistic": _LOGISTIC,
    "logistic4": _LOGISTIC4,
    "gompertz": NamedCurve(
        ("x",), {"top": IDENTITY, "middle": IDENTITY, "rate": LOG}, _gompertz, _gompertz_hints
    ),
    "asymptotic": NamedCurve(
        ("x",), {"start": IDENTITY, "end": IDENTITY, "rate": LOG}, _asymptotic, _asymptotic_hints
    ),
    "SSlogis": _LOGISTIC._replace(parameters=dict.fromkeys(("Asym", "xmid", "scal"), IDENTITY)),
    "SSfpl": _LOGISTIC4._replace(parameters=dict.fromkeys(("A", "B", "xmid", "scal"), IDENTITY)),
    "SSgompertz": NamedCurve(
        ("x",),
        dict.fromkeys(("Asym", "b2", "b3"), IDENTITY),
        lambda x, top, first, factor: top * exp(-first * exp(x * log(factor))),
        _r_gompertz_hints,
    ),
    "SSasymp": NamedCurve(
        ("x",),
        dict.fromkeys(("Asym", "R0", "lrc"), IDENTITY),
        lambda x, end, start, log_rate: _asymptotic(x, start, end, exp(log_rate)),
        _r_asymptotic_hints,
    ),
}
