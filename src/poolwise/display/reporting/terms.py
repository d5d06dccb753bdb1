"""What a methods paragraph says of each special kind of term. A new kind adds one record."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from poolwise.formula import Encoding
from poolwise.formula.evaluation.smooths import curve_kind
from poolwise.formula.syntax.nodes import SMOOTHS, Node
from poolwise.formula.syntax.plan import Plan, members, plain_name
from poolwise.formula.syntax.time_terms import process_of
from poolwise.model.curves import CURVES
from poolwise.model.curves.errors import FITTED
from poolwise.posterior.time_meanings import within_series
from poolwise.runtime.errors import joined


class Wording(NamedTuple):
    """A sentence, and the calls that get it. In it, {term} is the call and {x} its first column."""

    functions: tuple[str, ...]
    sentence: str
    applies: Callable[[Node], bool] = lambda _: True
    detail: Callable[[Node], str] = lambda _: ""  # gives {detail}


def _has(option: str) -> Callable[[Node], bool]:
    return lambda call: option in call.options


def _is_intrinsic(call: Node) -> bool:
    return call.options.get("type") == "icar"


def _shares(call: Node) -> str:
    columns = members(call)
    weights = [own.text for own in call.operands[len(columns) :]]
    shares = f"in proportion to {joined(weights)}" if weights else "in equal shares"
    return f"{joined(map(plain_name, columns))}, {shares}"


_WORDINGS = (
    Wording(
        SMOOTHS,
        "The term {term} was {detail}; its smoothness was estimated.",
        detail=lambda call: curve_kind(call).description,
    ),
    Wording(
        SMOOTHS,
        "It was in interaction with {detail}.",
        _has("by"),
        lambda call: plain_name(call.operands[-1]),
    ),
    Wording(("ns",), "The term {term} was a natural cubic spline with no penalty."),
    Wording(("bs",), "The term {term} was a B-spline with no penalty."),
    Wording(
        ("poly",), "The term {term} used orthogonal polynomials.", lambda call: not call.flag("raw")
    ),
    Wording(
        ("impute",), "Missing values of {x} were filled with the median of its measured values."
    ),
    Wording(
        ("mo",),
        "The effect of {x} was monotonic: its coefficient was the average step between adjacent "
        "levels, and each step's share of the whole was estimated.",
    ),
    Wording(
        ("gr",),
        "The effects of {x} were correlated by the additive relationships in a pedigree, "
        "allowing for inbreeding.",
        _has("pedigree"),
    ),
    Wording(
        ("gr",),
        "The effects of {x} followed Brownian motion along a phylogenetic tree, scaled to a "
        "depth of 1.",
        _has("tree"),
    ),
    Wording(
        ("gr",), "The effects of {x} had a covariance proportional to a known matrix.", _has("cov")
    ),
    Wording(
        ("car",),
        "The effects of {x} followed the BYM2 model: a scaled intrinsic conditional "
        "autoregression between neighbours plus an independent part, with the spatial share of "
        "the variance as a parameter.",
        lambda call: not _is_intrinsic(call),
    ),
    Wording(
        ("car",),
        "The effects of {x} followed a scaled intrinsic conditional autoregression between "
        "neighbours, summing to zero.",
        _is_intrinsic,
    ),
    Wording(
        ("mm",),
        "In a multiple-membership term, each row mixed the effects of its {detail}.",
        detail=_shares,
    ),
    Wording(
        ("ar",),
        "The term {term} was a latent stationary first-order autoregression in {x}{detail}.",
        detail=within_series,
    ),
    Wording(
        ("rw",),
        "The trend in {x} was a {detail} random walk, whose step size was estimated.",
        detail=lambda call: "second-order" if process_of(call) == "rw2" else "first-order",
    ),
)


def definition_sentences(encoding: Encoding) -> Iterator[str]:
    """For a response's curves, their parameters, and its predictors with gaps."""
    plan = encoding.plan
    for call in dict.fromkeys(x for node in plan.curves for x in node.walk() if x.head in CURVES):
        curve = CURVES[call.head]
        places = zip((*curve.inputs, *curve.parameters), call.operands, strict=True)
        meanings = [f"{name} = {node.text}" for name, node in places if name != node.text]
        where = f", with {joined(meanings)}" if meanings and FITTED not in curve.inputs else ""
        yield f"The function {call.head}() stood for {curve.written}{where}."
    if texts := [encoding.definitions[name].text for name in plan.curve_parameters]:
        yield f"The model was non-linear, and its parameters had the formulas {'; '.join(texts)}."
    for name, own in plan.imputed.items():
        text, family = encoding.definitions[name]
        errors = " and its errors of known size" * bool(own.additions["mi"].operands)
        yield (
            f"Any missing values of {name}{errors} were modelled jointly with the response, by a "
            f"{'log-normal' if family == 'lognormal' else 'Gaussian'} regression with the formula "
            f"{text}, taking them as missing at random."
        )


def term_sentences(plan: Plan) -> Iterator[str]:
    """For all of a response's formulas, in the order of their terms."""
    if (call := plan.series) is not None:
        yield (
            "The residuals followed a stationary first-order autoregression in "
            f"{plain_name(call.operands[0])}{within_series(call)}, so their correlation fell off "
            "exponentially with the time between them."
        )
    for call in dict.fromkeys([*plan.expressions, *plan.factors]):
        for own in _WORDINGS:
            if call.head in own.functions and own.applies(call):
                x = plain_name(call.operands[0])
                yield own.sentence.format(term=call.text, x=x, detail=own.detail(call))
