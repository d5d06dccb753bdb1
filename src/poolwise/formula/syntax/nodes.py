"""A parsed formula, and the functions that it may call."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from poolwise.formula.evaluation.statistics import STATISTICS
from poolwise.model.curves.errors import FITTED
from poolwise.runtime.errors import InputError

NAME, CONSTANT, LIST, DOT, NEGATE = "<name>", "<constant>", "<list>", ".", "<negate>"
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# \w lacks the vowel signs of many scripts, so a name may go on with anything beyond ASCII.
PLAIN_NAME = re.compile(r"(?:[^\W\d]|\.(?=[^\W\d]|\.))(?:[\w.]|[^\0-\x7f\s])*")
TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


@dataclass(frozen=True)
class Node:
    """An expression. Two are equal if they mean the same, however they are spelt."""

    key: str
    head: str = field(compare=False)  # an operator, a function, or one of the kinds above
    text: str = field(compare=False)  # as it was written, with standard spacing
    operands: tuple["Node", ...] = field(default=(), compare=False)
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    value: Any = field(default=None, compare=False)  # a column's name, or a constant
    depth: int = field(default=0, compare=False)
    bracketed: bool = field(default=False, compare=False)

    @property
    def quoted(self) -> str:
        """Its text as part of a larger expression."""
        return f"({self.text})" if self.bracketed else self.text

    def walk(self) -> Iterator["Node"]:
        """Itself and everything inside it, from left to right."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        if self.head == NAME:
            return [self.value]
        return list(dict.fromkeys(node.value for node in self.walk() if node.head == NAME))

    def flag(self, option: str, default: bool = False) -> bool:
        """An option that is TRUE or FALSE."""
        value = self.options.get(option, default)
        if value in ("T", "F", "true", "false"):
            return value in ("T", "true")
        if not isinstance(value, bool):
            raise InputError(f"In {self.text}, {option} must be TRUE or FALSE.")
        return value

    def number(self, option: str, default: float) -> float:
        """An option that is a number."""
        value = self.options.get(option, default)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"In {self.text}, {option} must be a number.")
        return float(value)


def listed(value: object) -> tuple[Any, ...]:
    """An option that may be one value or several."""
    return value if isinstance(value, tuple) else (value,)


def column_node(name: str) -> Node:
    """A reference to a column."""
    plain = PLAIN_NAME.fullmatch(name) and name not in TRUTHS
    return Node(f"`{name}`", NAME, name if plain else f"`{name}`", value=name)


def compound(head: str, text: str, *operands: Node, **options: Any) -> Node:
    """An operator or a function, applied."""
    settings = [f"{option}={value!r}" for option, value in sorted(options.items())]
    key = f"{head}({','.join([*(operand.key for operand in operands), *settings])})"
    depth = 1 + max((operand.depth for operand in operands), default=0)
    return Node(key, head, text, operands, options, depth=depth)


class Signature(NamedTuple):
    """What a function takes: expressions, and then options, which are constants."""

    head: str
    operands: int = 1
    options: tuple[str, ...] = ()
    most: int = 0  # operands, if there may be more


ELEMENTWISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "expm1")},
    **{name: getattr(np, name) for name in ("sqrt", "abs", "sign", "floor", "sin", "cos", "tan")},
    "ceiling": np.ceil,
    "round": np.round,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "inv_logit": lambda x: 1 / (1 + np.exp(-x)),
}
ADDITIONS = ("trials", "se", "weights", "cens", "trunc", "rate")
# Functions whose expressions have names, as in brms, and may be left out. The option `given` lists
# those that a call has.
NAMED_OPERANDS = {"cens": ("x", "y2"), "trunc": ("lb", "ub")}
NO_LIMIT = ("Inf", "-Inf")
# Curves with a penalty. If one has the option `by`, its last operand is what that names.
SMOOTHS = ("s", "t2", "gp")
RELATED = ("gr", "car")  # they name a factor whose levels a side table relates
UNCERTAIN = ("mo", "mi")  # variables whose values are estimated
IN_TIME = ("ar", "rw")  # their operands are a time, and maybe the series that it is in

_FACTOR_OPTIONS = ("reference", "ordered", "match_case")
FUNCTIONS: dict[str, Signature] = {
    **{name: Signature(name) for name in (*ELEMENTWISE, *ADDITIONS)},
    **{name: Signature(name, 1, ("na.rm",)) for name in STATISTICS},
    **{name: Signature(name) for name in ("I", "offset", "center", "is_missing", "lower")},
    **{name: Signature(name) for name in UNCERTAIN},
    FITTED: Signature(FITTED, 0),
    **{name: Signature(name, 2) for name in ("pmin", "pmax", "cbind")},
    "log": Signature("log", 1, ("base",)),
    "round": Signature("round", 1, ("digits",)),
    "as.numeric": Signature("as.numeric"),
    "ifelse": Signature("ifelse", 3),
    "scale": Signature("scale", 1, ("center", "scale", "sd")),
    "impute": Signature("impute", 1, ("missing",)),
    "is_missing": Signature("is_missing", 1, ("missing",)),
    "poly": Signature("poly", 1, ("degree", "raw")),
    "ns": Signature("ns", 1, ("df", "knots", "intercept", "Boundary.knots")),
    "bs": Signature("bs", 1, ("df", "knots", "degree", "intercept", "Boundary.knots")),
    "s": Signature("s", 1, ("k", "bs", "period", "iso", "by"), most=2),
    "t2": Signature("t2", 2, ("k", "bs", "period", "by"), most=2),
    "gp": Signature("gp", 1, ("k", "c", "iso", "by"), most=2),
    "gr": Signature("gr", 1, ("pedigree", "tree", "cov")),
    "car": Signature("car", 1, ("neighbours", "type")),
    "ar": Signature("ar", 1, ("latent", "p", "cov"), most=2),
    "rw": Signature("rw", 1, ("order",)),
    "se": Signature("se", 1, ("sigma",)),
    "weights": Signature("weights", 1, ("scale",)),
    "C": Signature("C", 1, ("contrasts", "levels", *_FACTOR_OPTIONS)),
    "factor": Signature("C", 1, ("levels", "contrasts", *_FACTOR_OPTIONS)),
    "relevel": Signature("C", 1, ("reference",)),
    "ordered": Signature("C", 1, ("levels",)),
}
# What users of R, NumPy and patsy type for the same things.
SPELLINGS = {
    "as.factor": "factor",
    "as.character": "factor",
    "as.ordered": "ordered",
    "is.na": "is_missing",
    "tolower": "lower",
    "standardize": "scale",
    "centre": "center",
    "ceil": "ceiling",
    "arcsin": "asin",
    "arctan": "atan",
    "arcsinh": "asinh",
    "qlogis": "logit",
    "plogis": "inv_logit",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
}
# What to write in place of other programs' functions.
ELSEWHERE = {
    "cr": "For a curve, write s(x).",
    "cc": 'For a cycle, write s(x, bs="cc").',
    **dict.fromkeys(("te", "ti"), "For a surface, write t2(x, z)."),
    "Surv": 'For survival times, write time | cens(ifelse(event == 1, "none", "right")) ~.',
    "cut": "For bands, write I(x > 5) or ifelse(); for a curve, s(x).",
    **dict.fromkeys(("arma", "ma", "corAR1", "corCAR1"), "For AR(1), add ar(time, group)."),
    "me": "For error of known size, write mi(x), and add the formula x | mi(se) ~ 1.",
    "nlf": "Write the parameter's formula plainly: sigma ~ a + b * x; a ~ 1; b ~ 1.",
    "bf": "Give several formulas as a list, or join them with ';'.",
    "mvbind": "It goes first on a formula's left side: mvbind(a, b) ~ x.",
}
OPTION_SPELLINGS = {"ref": "reference", "base": "reference", "contr": "contrasts"}
