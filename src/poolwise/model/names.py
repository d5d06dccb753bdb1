"""How parameters are named."""

INTERCEPT = "Intercept"

PRIOR_CLASSES = ("coef", "sd", "cor", "threshold")
RESERVED = frozenset({INTERCEPT, "sigma", "nu", "shape", "zi", *PRIOR_CLASSES})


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
