"""What a question is about: which response, which of its parameters, and on which scale.

Whatever has no meaning for a model is refused here.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from poolwise.formula import Encoding
from poolwise.formula.shapes import asked_of_curve
from poolwise.formula.syntax.plan import Plan
from poolwise.model.links import IDENTITY, LOG, LOGIT, Link
from poolwise.model.names import MU
from poolwise.model.targets import NONZERO, Target, find_target
from poolwise.posterior.fit import Fit
from poolwise.posterior.regression import Regression
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.answers.ratios import Ratios, ratios_of
from poolwise.workflow.results import check_fit

_CHANCES = {"hu": "a zero (hu)", "zi": "an extra zero (zi)"}


@dataclass(frozen=True)
class Estimand:
    """The expected response, a parameter of its family, or the linear predictor of either."""

    fit: Fit
    regression: Regression
    parameter: str | None  # as prediction takes it
    on_link: bool

    @classmethod
    def of(
        cls,
        fit: Fit,
        response: str | None = None,
        parameter: str | None = None,
        scale: str = "response",
    ) -> Self:
        """From a user's options."""
        regression = check_fit(fit).regression(response)
        family = regression.encoding.family
        parameter = regression.encoding.parameter_name(parameter)
        regression.encoding.target(parameter)
        on_link = one_of("scale", scale, ("response", "link")) == "link"
        if on_link and parameter in (None, NONZERO):
            parameter = None if family.categories else MU
        if on_link and parameter not in (None, *regression.parts):
            raise InputError(
                f"{parameter} has no formula, so it has no linear predictor. Use the response's "
                f"scale, or fit one, as in '{parameter} ~ x'."
            )
        return cls(fit, regression, parameter, on_link)

    @property
    def encoding(self) -> Encoding:
        """That of its response."""
        return self.regression.encoding

    def rows(self, *, replaceable: bool = False) -> pd.DataFrame:
        """The fitted rows that have its response."""
        self.fit.own_rows(replaceable=replaceable)
        assert self.regression.data is not None
        return self.regression.data

    @cached_property
    def target(self) -> Target:
        """What a prediction's mean is of."""
        return self.encoding.target(self.parameter)

    @property
    def part(self) -> str:
        """The formula that it belongs to."""
        return MU if self.parameter in (None, NONZERO) else str(self.parameter)

    @property
    def link(self) -> Link:
        """That formula's."""
        return self.target.links[self.part]

    @property
    def is_by_category(self) -> bool:
        """Whether the response has a linear predictor for each category but its baseline."""
        return self.encoding.family.response == "categorical"

    @property
    def own_parts(self) -> list[str]:
        """`part`, or the formula of each category."""
        return [MU, *self.encoding.plan.parameters] if self.is_by_category else [self.part]

    @cached_property
    def is_shaped(self) -> bool:
        """Whether a curve, mo() or mi() lies between it and the linear predictors."""
        own = self.encoding.plan.parts.get(self.part)
        if own is None:
            return asked_of_curve(self.encoding.plan, self.parameter) is not None
        return bool(own.arithmetic or own.uncertain)

    @cached_property
    def is_linear(self) -> bool:
        """Whether it is the linear predictors of `own_parts` themselves."""
        is_own = self.parameter in self.regression.parts and self.link == IDENTITY
        return (self.on_link or self.target.is_eta or is_own) and not self.is_shaped

    @property
    def is_centred(self) -> bool:
        """Whether it is on a link's scale on which group effects average to zero."""
        return self.on_link and not self.is_shaped

    @property
    def varies_through_curve(self) -> bool:
        """Whether group effects reach it through the parameters of a curve."""
        plan = self.plan("fitted")
        parts = (
            plan.parts.get(name) for name in plan.reads([self.part]) & {*plan.curve_parameters}
        )
        return any(not group.is_trend for own in parts if own for group in own.groups)

    @property
    def is_exponential(self) -> bool:
        """Whether it is exp of one linear predictor, times what no formula changes."""
        if (
            self.on_link
            or self.is_shaped
            or self.target.links.keys() & self.regression.parts != {self.part}
        ):
            return False
        return self.target.is_exponential or (self.parameter == self.part and self.link == LOG)

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels of its values in one row, if it has several."""
        if self.parameter is not None or not self.encoding.family.categories:
            return ()
        labels = self.encoding.response.categories
        return labels if not self.on_link else labels[1:] if self.is_by_category else ()

    def plan(self, groups: str) -> Plan:
        """The terms that it depends on, for a choice of groups."""
        is_centred = self.is_centred and groups == "average"
        return self.encoding.mean_plan("typical" if is_centred else groups, self.parameter)

    @property
    def factors(self) -> list[str]:
        """The grouping factors whose effects reach it."""
        groups = self.plan("fitted").every_group
        return list(dict.fromkeys(group.name for group in groups if not group.is_trend))

    @property
    def _owner(self) -> str:
        name = self.regression.response
        if self.part in self.encoding.definitions:
            return self.part
        return name if self.part == MU else f"{self.part} of {name}"

    def name(self, mean: str) -> str:
        """Given that of the predicted mean."""
        if not self.on_link:
            chance = _CHANCES.get(self.part)
            return f"probability of {chance} in {self.regression.response}" if chance else mean
        if self.is_by_category:
            return f"log-odds of each category against {self.encoding.response.categories[0]}"
        scale = "log-odds" if self.link == LOGIT else self.link.name
        return f"linear predictor of {self._owner} ({scale} scale)"

    @property
    def remarks(self) -> list[str]:
        """What a linear predictor leaves out."""
        family = self.encoding.family
        if not self.on_link or self.part != MU or family.categories:
            return []
        shares = [x for x, link in find_target(family).links.items() if x != MU and link == LOGIT]
        text = f"This leaves out {' and '.join(shares)}. The overall mean is on scale='response'."
        return [text] if shares else []

    @property
    def ratios(self) -> Ratios:
        """What a ratio of two of its averages is."""
        if not self.on_link or self.link == IDENTITY:
            return ratios_of(self.encoding) if self.part == MU else Ratios()
        if self.part == MU and "disc" in self.regression.parts:
            return Ratios(
                refusal="With a formula for disc, the odds are not proportional, so there is no "
                "single odds ratio. Use a difference, or scale='response'."
            )
        called = self.encoding.family.ratio if self.part == MU else None
        if called := called or {LOG: "ratio", LOGIT: "odds ratio"}.get(self.link):
            against = (
                f"categories of {self._owner}, against {self.encoding.response.categories[0]}"
                if self.is_by_category
                else ""
            )
            return Ratios(math.e, against or f"model of {self._owner}", called=called)
        return Ratios(
            refusal=f"A difference on the {self.link.name} scale is no ratio of anything. "
            "Use a difference, or scale='response'."
        )

    def check_shares(self, *, between_groups: bool) -> None:
        """Refuse a share of variance that does not exist: an ICC, or else R-squared."""
        family = self.encoding.family
        if not between_groups:
            if self.is_by_category:
                raise InputError(
                    "Categories with no order have no variance to explain, so there is no "
                    "R-squared. pw.loo and pw.evaluate score the predictions."
                )
            return
        if self.varies_through_curve or asked_of_curve(self.encoding.plan, self.parameter):
            raise InputError(
                "Groups that differ in a curve's parameters differ more at some places along it "
                "than at others, so there is no single intraclass correlation. The summary has "
                "each parameter's sd between groups, and pw.r_squared what the groups explain."
            )
        if self.part != MU and self.link != LOGIT:
            raise InputError(
                f"{self.part} is never observed, so it has no variance within groups, and no "
                "intraclass correlation. Its sd between groups is in the summary."
            )
        plan = self.encoding.plan.parts.get(self.part)
        if plan is None or all(group.process for group in plan.groups):
            raise InputError(
                f"An intraclass correlation needs a group term, such as (1 | group), in the "
                f"formula of {self._owner}."
            )
        if self.link.name == "cauchit" and family.response != "continuous":
            raise InputError(
                "The cauchit link's latent outcome has no variance to take a share of."
            )
        if self.regression.total_covariances:
            raise InputError(
                "This model cannot tell sigma from the spread between groups, so it has no single "
                "intraclass correlation. fit.total_covariance() gives the correlation of each pair."
            )
