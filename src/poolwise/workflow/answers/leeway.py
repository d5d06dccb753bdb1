"""How far an answer would move with the coefficients that the data leave free."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.formula.design.estimability import Gaps
from poolwise.runtime.arrays import Bools, Floats
from poolwise.workflow.answers.comparisons import Comparisons

STEP = 1e-5  # of a slope's central difference, in sds of the column
_ROUNDING = 1e-12  # of a weighted mean, relative to its terms


@dataclass(frozen=True)
class Leeway:
    """A row of an answer is estimable if all its values are zero. Arrays are (relation, row)."""

    causes: Sequence[str]
    values: Floats
    limits: Floats  # a value within these counts as zero
    cancels: str | None  # the kind of contrast in which equal values cancel

    @property
    def broken(self) -> Bools:
        """Which values are not zero."""
        return np.asarray(np.abs(self.values) > self.limits)

    @classmethod
    def of_sum(cls, gaps: Gaps, weights: Floats, cancels: str | None) -> "Leeway":
        """For a weighted sum over rows, in which a slope's weights add up to zero.

        Under the identity link, the rows' gaps may offset each other. Under a curved one they may
        not, so their spread counts too.
        """
        sizes = np.abs(weights)
        reach = abs(weights.sum()) + STEP * sizes.sum()
        values = gaps.values @ weights
        limits = (gaps.rounding + _ROUNDING * np.abs(gaps.values)) @ sizes + reach * gaps.slacks
        if cancels == "difference":
            return cls(gaps.causes, values[:, None], limits[:, None], cancels)
        shares, centre = sizes / sizes.sum(), values[:, None] * (weights >= 0).all()
        spread = np.sqrt((gaps.values - centre) ** 2 @ shares)
        noise = (gaps.rounding + _ROUNDING * np.abs(gaps.values)).max(axis=1) + 2 * gaps.slacks
        both = np.append(values, spread)[:, None], np.append(limits, noise)[:, None]
        return cls([*gaps.causes] * 2, *both, cancels)

    @classmethod
    def joined(cls, parts: Sequence["Leeway"], repeats: int) -> "Leeway":
        """Side by side, with each one repeated for the response's categories."""
        values = np.hstack([part.values for part in parts]).repeat(repeats, axis=1)
        limits = np.hstack([part.limits for part in parts]).repeat(repeats, axis=1)
        return cls(parts[0].causes, values, limits, parts[0].cancels)

    def plus(self, added: "Leeway", taken: "Leeway") -> "Leeway":
        """That of a sum and a difference, under the identity link."""
        values = self.values + added.values - taken.values
        return Leeway(self.causes, values, self.limits + added.limits + taken.limits, self.cancels)

    def contrast(self, plan: Comparisons, kind: str) -> "Leeway":
        """Where nothing cancels, both sides must be estimable."""
        if kind == self.cancels:
            values, limits = plan.sums(self.values), plan.sums(self.limits, power=1)
            return Leeway(self.causes, values, limits, kind)
        values = plan.sums(self.broken.astype(np.float64), power=0)
        return Leeway(self.causes, values, np.zeros_like(values), None)
