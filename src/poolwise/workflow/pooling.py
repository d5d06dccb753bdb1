"""One regression three ways: for all rows together, for each group alone, and in between."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, find_column, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Built, build_model, columns_named
from poolwise.formula.statements import read_statements
from poolwise.formula.syntax.mentions import dot_columns
from poolwise.formula.syntax.nodes import SMOOTHS, column_node
from poolwise.formula.syntax.parser import parse
from poolwise.formula.syntax.planning import make_plan
from poolwise.posterior.estimates import describe, describe_levels
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import estimate_section, plain, rounded, verdict_section
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, fraction, listing
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.classical.regressions import (
    LEAST_SQUARES,
    ClassicalFit,
    ClassicalFits,
    fit_separately,
    fit_together,
)
from poolwise.workflow.fit import fit
from poolwise.workflow.results import Printed
from poolwise.workflow.scoring.loo import Loo, score_units, sum_error
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import Units

WAYS = ("pooled", "unpooled", "partial")
_SHOWN_GROUPS = 5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Pooling(Printed):
    """The same rows and terms with complete pooling, none, and as much as the data call for."""

    formula: str
    by: str
    pooled: ClassicalFit
    unpooled: ClassicalFits
    partial: Fit
    level: float
    # (2, unit): each observation's log density when it is left out, pooled and unpooled
    classical_scores: Floats = field(repr=False)
    # Coefficient by group effect: how much of each deviation adds to each coefficient
    mixing: pd.DataFrame = field(repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each group and coefficient, with the three estimates side by side."""
        own, levels = self.unpooled.coefficients, self.unpooled.groups.index
        names = self.unpooled.estimates.columns
        columns = {
            "level": levels.repeat(len(names)),
            "effect": np.tile(names, len(levels)),
            "rows": self.unpooled.groups["rows"].to_numpy().repeat(len(names)),
            "pooled": np.tile(self.pooled.coefficients["estimate"], len(levels)),
            "unpooled": own["estimate"].to_numpy(),
            **{f"unpooled_{name}": own[name].to_numpy() for name in ("se", "lower", "upper")},
        }
        partial = list(_group_coefficients(self.partial, self.by, self.mixing, self.level))
        for suffix in "", "_sd", "_lower", "_upper":
            each = [np.broadcast_to(found[suffix], len(levels)) for found in partial]
            columns[f"partial{suffix}"] = np.column_stack(each).ravel()
        columns["problem"] = self.unpooled.groups["problem"].to_numpy().repeat(len(names))
        return pd.DataFrame(columns)

    def estimates(self, way: str) -> pd.DataFrame:
        """Group by coefficient, for one of the three ways."""
        like = self.unpooled.estimates
        values = self.table[way].to_numpy(np.float64).reshape(like.shape)
        return pd.DataFrame(values, like.index, like.columns)

    @cached_property
    def _scored(self) -> tuple[Units, Loo, Floats]:
        """What is left out, and the partial fit's scores: as a result, and by unit."""
        rows = ScoredRows.of(self.partial)
        units = rows.units()
        loo, scores = score_units(self.partial, rows, units, None)
        return units, loo, scores.elpd

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Each way's summed log density of the same rows, each left out in turn; best first."""
        (pooled, unpooled), (units, _, partial) = self.classical_scores, self._scored
        known = ~np.isnan(pooled)
        unpooled = np.where(np.isnan(unpooled), pooled, unpooled)
        scores = np.array([pooled, unpooled, partial])[:, known]
        counts, worth = units.counts[known], units.worth[known]
        sums = scores @ (counts * worth)
        gaps = scores - scores[sums.argmax()]
        columns = {
            "elpd": sums,
            "difference": sums - sums.max(),
            "difference_se": [sum_error(x, counts, worth) if x.size else np.nan for x in gaps],
            "rows": int(counts.sum()),
        }
        table = pd.DataFrame(columns, pd.Index(WAYS, name="pooling"))
        return table.sort_values("elpd", ascending=False, kind="stable")

    @property
    def best(self) -> str | None:
        """Which way predicts held-out rows best; None if the scores cannot tell."""
        first, is_flattered = str(self.held_out.index[0]), self._scored[1].unreliable > 0
        is_known = self.held_out["rows"].any() and not (first == "partial" and is_flattered)
        return first if is_known else None

    def sections(self) -> list[Section]:
        """The three fits, the first groups side by side, and the held-out comparison."""
        summary, count = self.partial.summary(), len(self.unpooled.groups)
        about = [("Formula", self.formula), ("Groups", f"{self.by} ({count:,})")]
        return [
            Section("Three ways to pool", about),
            *self.pooled.sections(),
            *self.unpooled.sections(),
            estimate_section(f"Partial: {self.partial.formula}", summary),
            self._side_by_side(),
            self._comparison(),
            verdict_section(self.partial.verdict),
        ]

    def _side_by_side(self) -> Section:
        estimates, rows = self.unpooled.estimates, []
        for row in self.table.head(_SHOWN_GROUPS * estimates.shape[1]).to_dict("records"):
            cells = (rounded(row[way], row["partial_sd"]) or row["problem"] for way in WAYS)
            rows.append([f"{self.by} {row['level']}: {row['effect']}", f"{row['rows']:,}", *cells])
        hidden = len(estimates) - _SHOWN_GROUPS
        rest = [f"The other {hidden:,} groups are in .table."] if hidden > 0 else []
        return Section("Side by side", rows, ["", "rows", *WAYS], rest)

    def _comparison(self) -> Section:
        title = "Predicting rows that are left out"
        if not self.held_out["rows"].any():
            return Section(title, sentences=["The pooled fit predicts no row that is left out."])
        rows = [
            [str(way), f"{elpd:.1f}", f"{gap:.1f}", f"{se:.1f}"]
            for way, elpd, gap, se, _ in self.held_out.itertuples()
        ]
        return Section(title, rows, ["", "elpd", "difference", "se"], self._reading())

    def _reading(self) -> list[str]:
        table, (pooled, unpooled) = self.held_out, np.isnan(self.classical_scores)
        clear = -table["difference"].iloc[1] > 2 * table["difference_se"].iloc[1]
        doubt = "" if clear else f", but within two standard errors of the {table.index[1]} one"
        units, loo, _ = self._scored
        best = f"The {self.best} fit predicts best{doubt}." if self.best else "There is no ranking."
        sentences = [
            f"{best} elpd adds up the log density of "
            f"{table['rows'].iloc[0]:,} rows, each predicted from all the others; higher is better."
        ]
        if borrowed := int(units.counts[unpooled & ~pooled].sum()):
            sentences.append(
                f"For {borrowed:,} of them the group's other rows give no prediction, so the "
                "unpooled fit borrows the pooled one."
            )
        if self.pooled.method != LEAST_SQUARES:
            sentences.append("The pooled and unpooled scores are normal approximations.")
        if loo.unreliable:
            sentences.append(
                f"In {loo.unreliable:,} rows the Pareto k is high, which tends to flatter "
                "the partial fit's score. pw.cross_validate scores it by real refits."
            )
        return sentences

    def to_json(self) -> dict[str, Any]:
        """The three fits, the whole table and the comparison, as a dict that is valid JSON."""
        table = self.table.astype(object).where(self.table.notna(), None)
        return {
            "formula": self.formula,
            "by": self.by,
            "converged": self.partial.converged,
            "pooled": self.pooled.to_json(),
            "unpooled": self.unpooled.to_json(),
            "partial": self.partial.to_json(level=self.level),
            "best": self.best,
            "held_out": plain(self.held_out.to_dict("index")),
            "table": table.to_dict("records"),
        }


@one_blas_thread()
def pooling(
    formula: str,
    data: Any,
    by: str,
    *,
    family: str | None = None,
    link: str | None = None,
    priors: Mapping[str, Any] | None = None,
    level: float = 0.95,
    **options: Any,
) -> Pooling:
    """Fit a formula to all rows, to each group of `by` alone, and with partial pooling.

    In the partial fit every coefficient varies between groups, with correlations, unless the
    formula has group terms for `by` of its own. `priors` and the other options of `pw.fit`, such as
    `seed`, belong to that fit.
    """
    frame, level = as_frame(data), fraction("level", level)
    if options.get("sigma") is not None:
        raise InputError("pooling takes no sigma formula. Use pw.fit for that.")
    _check_classical(formula, frame, family, link)
    written = _partial_formula(formula, frame, by)
    built = build_model(written, frame, family=family, link=link)
    model, term = built.model, built.model.latents[0]
    _check_estimable(built)
    partial = fit(written, frame, family, link, priors, **options)
    dropped = built.report.rows_given - built.report.rows_used
    pooled, pooled_scores = fit_together(model, level, dropped)
    # Fitted beside so many free coefficients, a spread would be far too small, or even zero.
    given = np.median(partial.posterior.columns(model.responses[0].scalars), axis=0)
    groups = Labels(model.codes(0), term.levels)
    unpooled, unpooled_scores = fit_separately(model, groups, term.factor, level, given)
    return Pooling(
        formula=formula,
        by=term.factor,
        pooled=pooled,
        unpooled=unpooled,
        partial=partial,
        level=level,
        classical_scores=np.array([pooled_scores, unpooled_scores]),
        mixing=_mixing(built),
    )


def _check_classical(
    formula: str, frame: pd.DataFrame, family: str | None, link: str | None
) -> None:
    first, *others = read_statements(formula, frame.columns.tolist(), family, link).responses
    if others or first.parameters or first.family.response == "categorical":
        raise InputError(
            "pooling fits each group alone, and one group's rows seldom determine more than one "
            "linear predictor, as several formulas or a categorical response have. Pool one "
            "formula at a time, or rank fits with and without group terms by pw.compare."
        )
    if first.definitions or any(x.head == "mo" for x in parse(first.formula).walk()):
        raise InputError(
            "pooling's classical fits are linear, so it takes no curve, mo() or mi(). For each "
            "group's own curve, use pw.curve_parameters with by=."
        )
    if first.family.name == "asymmetric_laplace":
        raise InputError(
            "pooling takes standard errors from the likelihood's curvature, and that of a quantile "
            "has only corners. Rank fits with and without group terms by pw.compare."
        )


def _mixing(built: Built) -> pd.DataFrame:
    """The group terms' columns as sums of the fixed ones, which `(0 + arm | g)` codes otherwise."""
    names, encoded = built.model.coefficient_names, built.encoding.encode(built.frame)
    effects = [name for term in built.model.latents for name in term.effects]
    fixed, sizes = encoded.fixed, np.linalg.norm(encoded.fixed, axis=1)
    mixing = np.zeros((len(names), len(effects)))
    columns = np.vstack([term.columns for term in encoded.groups])
    for own, column in zip(mixing.T, columns, strict=True):
        own[:] = (fixed == column).all(axis=1)
        if not own.any():
            parts = np.linalg.lstsq(fixed.T / sizes, column)[0]
            noise = 1e-8 * np.linalg.norm(column)
            if np.linalg.norm(parts / sizes @ fixed - column) < noise:
                own[:] = parts / sizes * (np.abs(parts) > noise)
    return pd.DataFrame(mixing, list(names), effects)


def _group_coefficients(
    fit: Fit, by: str, mixing: pd.DataFrame, level: float
) -> Iterator[dict[str, Floats]]:
    """Each coefficient in every group. An ordinal model's intercept is a deviation alone."""
    draws = fit.posterior
    for name, row in mixing.to_dict("index").items():
        shared = fit.draws(str(name)) if name in draws.names else np.zeros(draws.values.shape[:2])
        if multiples := {str(effect): x for effect, x in row.items() if x}:
            yield describe_levels(draws, by, multiples, shared, level)
        else:
            found = describe(shared[..., None], level)
            yield {"": found["mean"]} | {f"_{key}": own for key, own in found.items()}


def _partial_formula(formula: str, frame: pd.DataFrame, by: str) -> str:
    column, every = find_column(frame, by), frame.columns.tolist()
    named = {every[at]: x for x in columns_named(formula) for at in matching_columns(every, x)}
    dot = dot_columns(formula, [x for x in every if x != column])
    plan, name = make_plan(formula, dot=dot), named.get(column, str(column))
    if any(node.head in SMOOTHS for node in plan.variables):
        raise InputError("A spline needs a prior, so no group can fit one alone. Use poly(x, 3).")
    if any(name in node.columns for node in plan.fixed.variables):
        raise InputError(f"{name!r} defines the groups, so leave it out of the formula's terms.")
    for call in plan.in_time:
        raise InputError(
            f"pooling fits each group alone to independent rows, which {call.text} does not "
            "allow. Leave it out, or use pw.fit."
        )
    if any(group.is_related for group in plan.groups):
        raise InputError("pooling compares independent groups, not related ones. Use pw.fit.")
    if others := [group.name for group in plan.groups if group.name != name]:
        raise InputError(
            f"pooling compares the groups of {name!r} alone, and the formula also has "
            f"{listing(others)}. Remove those group terms, or use pw.fit."
        )
    if plan.groups or plan.response is None:
        return formula
    terms = [":".join(node.quoted for node in term) for term in plan.fixed.terms]
    effects = " + ".join(terms if plan.fixed.intercept else ["0", *terms]) or "1"
    if dot:
        right = " + ".join([effects, *(call.text for call in plan.offsets)])
        formula = f"{parse(formula).operands[0].quoted} ~ {right}"
    return f"{formula} + ({effects} | {column_node(name).text})"


def _check_estimable(built: Built) -> None:
    model = built.model
    term, codes, names = model.latents[0], model.codes(0), model.coefficient_names
    if not names:
        raise InputError("The formula has no coefficient to compare. For means alone, write y ~ 1.")
    first = np.unique(codes, return_index=True)[1][codes]
    columns = built.encoding.encode(built.frame, groups=False).fixed
    level = [name for name, x in zip(names, columns, strict=True) if np.array_equal(x, x[first])]
    if level[1:] and len(term.levels) < model.size:
        raise InputError(
            f"{listing(level[1:])} never changes within a group of {term.factor}, so no group can "
            "estimate it alone. Leave it out here, and use pw.fit for the whole model."
        )
