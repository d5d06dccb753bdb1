"""Statements about parameters, and how probable they are."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from poolwise.data.columns import as_list
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.operations import LOGICAL
from poolwise.formula.syntax.nodes import NEGATE, PLAIN_NAME, Node, compound
from poolwise.formula.syntax.parser import parse
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import chance_text
from poolwise.runtime.arrays import Floats, finite_or_zero
from poolwise.runtime.errors import InputError, whole_number
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.bayes_factors import BayesFactor, savage_dickey
from poolwise.workflow.results import check_fit, convergence_caveat

_SIDED = ("<", "<=", ">", ">=", "==")
_NOISY = 0.025  # a Bayes factor's relative Monte Carlo error


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Hypotheses(Answer):
    """An answer with a row for each statement: its left side less its right."""

    p_true: Floats  # NaN for an equation, or a bare expression
    factors: tuple[BayesFactor | None, ...]  # for the equations

    @cached_property
    def table(self) -> pd.DataFrame:
        """With `p_true`, and the Bayes factors for (`bf01`) and against (`bf10`) an equation."""
        table = super().table.assign(p_true=self.p_true)
        if not any(self.factors):
            return table
        logs, errors = np.array([own or (math.nan, math.nan) for own in self.factors]).T
        with np.errstate(over="ignore"):
            return table.assign(bf01=np.exp(logs), bf10=np.exp(-logs), bf_error=errors)

    def contrast(self, *_: Any, **__: Any) -> NoReturn:
        """Statements are not the levels of a column."""
        raise InputError("To compare two expressions, put them in one hypothesis: 'a > b'.")

    def sections(self, above: float | None = None) -> list[Section]:
        """The estimates, and then the evidence for each statement."""
        sentences = []
        for text, row in self.table.iterrows():
            if not math.isnan(row["p_true"]):
                sentences.append(f"The probability that {text} is {chance_text(row['p_true'])}.")
            elif not math.isnan(row.get("bf01", math.nan)):
                side = "for" if row["bf01"] >= 1 else "against"
                sentences.append(
                    f"The Bayes factor {side} {text} is {max(row['bf01'], row['bf10']):.3g}, "
                    f"with a Monte Carlo error of {row['bf_error']:.1%}."
                )
        title = "Hypotheses: the left side less the right"
        return [
            Section(
                title,
                *self._cells(self.null if above is None else above),
                [*sentences, *self.notes],
            )
        ]


@one_blas_thread()
def hypothesis(
    fit: Fit,
    statements: str | Sequence[str],
    *,
    level: float = 0.95,
    interval: str = "central",
    rope: Rope = None,
    draws: int | None = None,
    threads: int | None = None,
) -> Hypotheses:
    """The posterior of expressions of parameters, such as "`arm[Drug]` + 12 * week < 0".

    An equation also gets a Savage-Dickey Bayes factor, which needs priors of your own on the
    parameters that it names. That samples the model again, with `draws` in each chain if given.
    """
    texts = as_list(statements)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError('A hypothesis is text, such as "week > 0", or a list of such texts.')
    draws = None if draws is None else whole_number("draws", draws, 100)
    nodes = [_read(text, check_fit(fit)) for text in texts]
    values = _paired_draws(fit, [name for node in nodes for name in node.columns])
    computed, p_true = [], []
    factors: list[BayesFactor | None] = []
    for text, node in zip(texts, nodes, strict=True):
        gap = _gap(node)
        computed.append(own := _evaluate(gap, values))
        if not np.isfinite(own).all():
            raise InputError(f"{text!r} is not a finite number in some of the draws.")
        is_event = node.head in LOGICAL and node.head != "=="
        p_true.append(_evaluate(node, values).mean() if is_event else math.nan)
        if node.head == "==":
            factors.append(savage_dickey(fit, *_linear_form(gap, values), draws, threads))
        else:
            factors.append(None)
    remarks = convergence_caveat(fit)
    if any(own and own.error > _NOISY for own in factors):
        remarks.append("For a more precise Bayes factor, give draws, such as draws=20_000.")
    return Hypotheses(
        quantity="left side less the right",
        axes={"hypothesis": texts},
        computed=np.column_stack(computed),
        averaged_over="",
        null=0.0,
        level=level,
        interval=interval,
        rope=rope,
        remarks=tuple(remarks),
        p_true=np.array(p_true),
        factors=tuple(factors),
    )


def _read(text: str, fit: Fit) -> Node:
    """In a formula's arithmetic. A summary's names need no backticks, and "=" compares."""
    odd = sorted((x for x in fit.posterior.names if not PLAIN_NAME.fullmatch(x)), key=len)
    names = "|".join(map(re.escape, reversed(odd))) or "(?!)"
    pattern = rf"`[^`]*`|(?<![\w.])({names})(?!\w)|((?<![<>=!])=(?!=))"
    quoted = re.sub(pattern, lambda x: f"`{x[1]}`" if x[1] else "==" if x[2] else x[0], text)
    try:
        node = parse(f"~{quoted}").operands[0]
    except InputError as error:
        raise InputError(f"Cannot read the hypothesis {text!r}. {error}") from None
    if not node.columns:
        raise InputError(f"The hypothesis {text!r} names no parameter.")
    if any(
        own.head in ("==", "!=") and (own is not node or own.head == "!=") for own in node.walk()
    ):
        raise InputError(
            f"In {text!r}: a parameter equals no value exactly. Test one equation alone."
        )
    if node.head in _SIDED and any(own.head in _SIDED for own in node.operands):
        raise InputError(f"In {text!r}, join two comparisons with &, as in 'a > 0 & a < 1'.")
    return node


def _gap(node: Node) -> Node:
    if node.head not in _SIDED:
        return node
    left, right = node.operands
    return compound("+", node.text, left, compound(NEGATE, right.text, right))


def _paired_draws(fit: Fit, names: Sequence[str]) -> dict[str, Floats]:
    """Only those that kept the group effects, if one is named."""
    found = {name: fit.draws(name) for name in names}
    for name in (name for name, own in found.items() if own.ndim > 2):
        raise InputError(f"{name!r} has a value for each group. Name one: `{name}[level]`.")
    kept, stride = min(own.shape[1] for own in found.values()), fit.posterior.stride
    return {x: own[:, :: stride if own.shape[1] > kept else 1].ravel() for x, own in found.items()}


def _evaluate(node: Node, values: Mapping[str, Floats]) -> Floats:
    with np.errstate(all="ignore"):
        return Table(pd.DataFrame(values), Memory()).numbers(node)


def _linear_form(node: Node, values: Mapping[str, Floats]) -> tuple[dict[str, float], float]:
    """The weights of the parameters, and the value of their sum at which the node is zero."""
    names = node.columns
    corners = dict(zip(names, np.eye(len(names) + 1)[1:], strict=True))
    origin, *ends = finite_or_zero(_evaluate(node, corners))
    weights = {name: float(end - origin) for name, end in zip(names, ends, strict=True)}
    own = _evaluate(node, values)
    line = origin + sum(weight * values[name] for name, weight in weights.items())
    if not np.abs(line - own).max() <= 1e-6 * own.std():
        raise InputError(
            f"A Bayes factor for {node.text} would depend on how the equation is written. Write it "
            "as a weighted sum of parameters: a = b for a / b = 1, or a = 0 for exp(a) = 1."
        )
    return {name: weight for name, weight in weights.items() if weight}, -float(origin)
