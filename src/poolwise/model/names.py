"""How parameters are named."""

import re

INTERCEPT = "Intercept"

PRIOR_CLASSES = ("coef", "sd", "cor", "threshold")
RESERVED = frozenset({INTERCEPT, "sigma", "nu", "shape", "zi", *PRIOR_CLASSES})
HORSESHOE_SCALES = ("global", "slab")

MU = "mu"  # the parameter that a response's own formula models: the inverse link of eta
BRMS_PARAMETERS = {"phi": "shape", "alpha": "skew", "ndt": "shift", "beta": "tail"}
# What may stand left of a "~" without being a column.
FAMILY_PARAMETERS = frozenset(
    {"sigma", "nu", "zi", "hu", "zoi", "coi", "disc", "quantile"}.union(*BRMS_PARAMETERS.items())
)
_BRMS_PARAMETER = re.compile(rf"(?:^|(?<=[(,]))({'|'.join(BRMS_PARAMETERS)})(?=[~(]|$)")


def respelt(key: str) -> str:
    """A name that has a family's parameter as brms spells it, as it is spelt here."""
    return _BRMS_PARAMETER.sub(lambda found: BRMS_PARAMETERS[found[0]], key)


def prefixed(predictor: str, name: str) -> str:
    """A coefficient, effect or spline of a linear predictor that may have no name."""
    return f"{predictor}~{name}" if predictor else name


def of_response(parameter: str, response: str) -> str:
    """A family's parameter. `response` is empty if the model has only one."""
    stem, bracket, index = parameter.partition("[")
    return f"{stem}({response}){bracket}{index}" if response else parameter


def category(response: str, label: str) -> str:
    """The linear predictor of one category against the baseline."""
    return f"{response}[{label}]"


def sd(effect: str, factor: str) -> str:
    """The spread of an effect between groups."""
    return f"sd({effect}|{factor})"


def cor(first: str, second: str, factor: str) -> str:
    """The correlation of two effects between groups."""
    return f"cor({first},{second}|{factor})"


def varying(effect: str, factor: str) -> str:
    """An effect that differs between groups."""
    return f"{effect}|{factor}"


def residual_cor(first: str, second: str) -> str:
    """The correlation of two responses' residuals."""
    return f"cor({first},{second})"


def deviation(effect: str, factor: str, level: str) -> str:
    """One group's deviation from the population's coefficient."""
    return f"{varying(effect, factor)}[{level}]"


def sigma(level: str | None = None) -> str:
    """The residual spread: of all rows, or of those at one level of a factor."""
    return "sigma" if level is None else f"sigma[{level}]"


def threshold(index: int) -> str:
    """The boundary above an ordinal model's category `index`, counted from 1."""
    return f"threshold[{index}]"


def smoothness(smooth: str) -> str:
    """The spread of a spline's penalised coefficients: near zero, the curve is a line."""
    return f"sd({smooth})"


def shrinkage(scale: str, predictor: str) -> str:
    """One of `HORSESHOE_SCALES`, for the coefficients of a linear predictor."""
    return f"{scale}({prefixed(predictor, 'coef')})"


def length_scale(process: str) -> str:
    """The distance at which a Gaussian process's correlation has fallen to exp(-1/2)."""
    return f"lscale({process})"


def share(term: str, step: int) -> str:
    """How much of a monotonic effect lies in one step, counted from 1."""
    return f"share({term})[{step}]"


def noise(predictor: str) -> str:
    """The standard normal that places an imputed value within what its model leaves open."""
    return f"noise({predictor})"
