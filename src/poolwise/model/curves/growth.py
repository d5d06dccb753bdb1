"""Curves that level off: logistic, Gompertz and asymptotic."""

import math

from poolwise.model.curves.curve import Hint, NamedCurve, Outline, exp, log
from poolwise.model.expressions.graph import Expression, apply
from poolwise.model.links import IDENTITY, LOG
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_FURTHEST_START = 30  # from the rows, in units of one over the rate


def _logistic(x: Expression, top: Expression, middle: Expression, width: Expression) -> Expression:
    return top * apply("inv_logit", (x - middle) / width)


def _logistic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    width = own.direction * own.width / 6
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
    return Hint.about(own.peak), middle, Hint.about(4 * own.direction / own.width)


def _r_gompertz_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    top, middle, rate = _gompertz_hints(y, x)
    first = Hint.about(math.exp(min(rate.value * middle.value, 100)))
    return top, first, Hint(math.exp(-rate.value), rate.spread * math.exp(-rate.value))


def _asymptotic(x: Expression, start: Expression, end: Expression, rate: Expression) -> Expression:
    return end + (start - end) * exp(-rate * x)


def _rate_of_approach(own: Outline) -> float:
    return math.log(2) / (own.reaching((own.y[0] + own.y[-1]) / 2) - own.x[0] or own.width)


def _asymptotic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    own = Outline.of(x, y)
    if abs((rate := _rate_of_approach(own)) * own.x[0]) > _FURTHEST_START:
        raise InputError(
            "An asymptotic curve starts where its x is zero, which is too far from these rows for "
            f"that value to be estimated. Inside its brackets, subtract about {x.min():g} from x."
        )
    growth = math.exp(rate * own.x[0])  # from the first x back to zero
    start = Hint(own.y[-1] + (own.y[0] - own.y[-1]) * growth, own.height * max(growth, 1))
    return start, Hint(own.y[-1], own.height), Hint.about(rate)


def _offset_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    rate = _rate_of_approach(own := Outline.of(x, y))
    return Hint.about(own.y[-1]), Hint(math.log(rate), 1), Hint(x.min(), 1 / rate)


def _r_asymptotic_hints(y: Floats, x: Floats) -> tuple[Hint, ...]:
    start, end, rate = _asymptotic_hints(y, x)
    return end, start, Hint(math.log(rate.value), 1)


_LOGISTIC = NamedCurve(
    ("x",),
    dict.fromkeys(("top", "middle", "width"), IDENTITY),
    _logistic,
    _logistic_hints,
    "top / (1 + exp((middle - x) / width))",
)
_LOGISTIC4 = NamedCurve(
    ("x",),
    {"left": IDENTITY, "right": IDENTITY, "middle": IDENTITY, "width": LOG},
    _logistic4,
    _logistic4_hints,
    "left + (right - left) / (1 + exp((middle - x) / width))",
    "the width is positive",
)
CURVES = {
    "logistic": _LOGISTIC,
    "logistic4": _LOGISTIC4,
    "gompertz": NamedCurve(
        ("x",),
        dict.fromkeys(("top", "middle", "rate"), IDENTITY),
        _gompertz,
        _gompertz_hints,
        "top * exp(-exp(rate * (middle - x)))",
    ),
    "asymptotic": NamedCurve(
        ("x",),
        {"start": IDENTITY, "end": IDENTITY, "rate": LOG},
        _asymptotic,
        _asymptotic_hints,
        "end + (start - end) * exp(-rate * x)",
    ),
    "SSlogis": _LOGISTIC._replace(
        parameters=dict.fromkeys(("Asym", "xmid", "scal"), IDENTITY),
        written="Asym / (1 + exp((xmid - x) / scal))",
    ),
    "SSfpl": _LOGISTIC4._replace(
        parameters=dict.fromkeys(("A", "B", "xmid", "scal"), IDENTITY),
        written="A + (B - A) / (1 + exp((xmid - x) / scal))",
    ),
    "SSgompertz": NamedCurve(
        ("x",),
        dict.fromkeys(("Asym", "b2", "b3"), IDENTITY),
        lambda x, top, first, factor: top * exp(-first * exp(x * log(factor))),
        _r_gompertz_hints,
        "Asym * exp(-b2 * b3^x)",
    ),
    "SSasymp": NamedCurve(
        ("x",),
        dict.fromkeys(("Asym", "R0", "lrc"), IDENTITY),
        lambda x, end, start, log_rate: _asymptotic(x, start, end, exp(log_rate)),
        _r_asymptotic_hints,
        "Asym + (R0 - Asym) * exp(-exp(lrc) * x)",
    ),
    "SSasympOff": NamedCurve(
        ("x",),
        dict.fromkeys(("Asym", "lrc", "c0"), IDENTITY),
        lambda x, end, log_rate, origin: -end * apply("expm1", exp(log_rate) * (origin - x)),
        _offset_hints,
        "Asym * (1 - exp(-exp(lrc) * (x - c0)))",
    ),
}
