"""A drug's concentration in one compartment, after one dose that is absorbed at first order."""

import math

import numpy as np

from poolwise.model.curves.curve import Hint, NamedCurve, Outline, exp
from poolwise.model.expressions.graph import ZERO, Expression, apply
from poolwise.model.links import IDENTITY, LOG
from poolwise.runtime.arrays import Floats

_CONVENTION = "absorption is faster than elimination"


def _concentration(
    time: Expression, dose: Expression, ka: Expression, volume: Expression, clearance: Expression
) -> Expression:
    """The difference of two exponentials over that of their rates, with nothing left to cancel."""
    ke, since = clearance / volume, apply("where", apply("less", ZERO, time), time, ZERO)
    absorbs_faster = apply("less", ke, ka)
    slow, fast = apply("where", absorbs_faster, ke, ka), apply("where", absorbs_faster, ka, ke)
    return dose * since * ka / volume * exp(-slow * since) * apply("exprel", (slow - fast) * since)


def _hints(y: Floats, time: Floats, dose: Floats) -> tuple[Hint, ...]:
    """From the height and time of the peak, and the fall after it."""
    dosed = (dose > 0) & (time > 0)
    own = Outline.of(time[dosed], y[dosed] / dose[dosed])
    peak, left = own.x[np.abs(own.y).argmax()], np.clip(own.y[-1] / own.peak, 0.01, 0.7)
    ke = min(-math.log(left) / (own.x[-1] - peak or peak), 1 / peak)
    volume = math.exp(-ke * peak) / abs(own.peak)
    return Hint.about(3 / peak), Hint.about(volume), Hint.about(ke * volume)


def _r_hints(y: Floats, dose: Floats, time: Floats) -> tuple[Hint, ...]:
    ka, volume, clearance = (math.log(own.value) for own in _hints(y, time, dose))
    return Hint(clearance - volume, 1), Hint(ka, 1), Hint(clearance, 1)


CURVES = {
    "one_compartment": NamedCurve(
        ("time", "dose"),
        dict.fromkeys(("ka", "V", "CL"), LOG),
        _concentration,
        _hints,
        "dose * ka / (V * ka - CL) * (exp(-CL / V * time) - exp(-ka * time))",
        _CONVENTION,
    ),
    "SSfol": NamedCurve(
        ("Dose", "input"),
        dict.fromkeys(("lKe", "lKa", "lCl"), IDENTITY),
        lambda dose, time, ke, ka, cl: _concentration(time, dose, exp(ka), exp(cl - ke), exp(cl)),
        _r_hints,
        "one compartment with first-order absorption, in the logs of ke, ka and the clearance",
        _CONVENTION,
    ),
}
