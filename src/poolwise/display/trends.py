"""A fit's random walks, and its latent ar() terms of one series, as curves to draw."""

from typing import NamedTuple

from poolwise.display import marks
from poolwise.display.formulas import formulas_of
from poolwise.formula.syntax.nodes import NAME, Node
from poolwise.formula.syntax.plan import GroupPlan
from poolwise.formula.syntax.time_terms import series_parts
from poolwise.model.draws import Draws, GroupDraws
from poolwise.model.names import prefixed
from poolwise.model.structures.time import AUTOREGRESSION, moments_of
from poolwise.posterior.fit import Fit
from poolwise.posterior.time_meanings import is_dated
from poolwise.runtime.arrays import Floats

_MOST_TIMES = 1_000


class Trend(NamedTuple):
    """One process of one formula."""

    draws: Draws
    walk: GroupDraws
    time: Node
    is_dated: bool
    prefix: str  # of its parameters' names

    def heights(self) -> tuple[Floats, Floats]:
        """Ascending times, and (draw, time). A second-order walk has the slope that it leaves."""
        moments = moments_of(self.walk.levels)
        shown = moments.order[marks.evenly(moments.times.size, _MOST_TIMES)]
        times, heights = moments.times[shown], self.walk.values[:, :, 0, shown]
        heights = heights.reshape(-1, times.size)
        column = self.time.value if self.time.head == NAME else f"I({self.time.text})"
        slope = prefixed(self.prefix, column)
        if self.walk.process == "rw2" and slope in self.draws.names:
            centred = times - moments.times.mean()
            heights = heights + self.draws.columns([slope], self.draws.stride) * centred
        if self.walk.process == AUTOREGRESSION:  # a walk averages zero already
            heights = heights - heights.mean(axis=1, keepdims=True)
        return times, heights


def trends_of(
    fit: Fit, response: str | None = None, parameter: str | None = None
) -> dict[str, Trend]:
    """By name."""
    walks, found = {term.effects[0]: term for term in fit.posterior.groups}, {}
    for own in formulas_of(fit, response, parameter):
        for group in (group for group in own.plan.groups if _is_one_path(group)):
            name, (call,) = prefixed(own.prefix, group.name), group.factor
            time = call.operands[0], is_dated(own.encoding, call)
            effect = name if group.is_trend else prefixed(own.prefix, AUTOREGRESSION)
            found[name] = Trend(fit.posterior, walks[effect], *time, own.prefix)
    return found


def _is_one_path(group: GroupPlan) -> bool:
    return bool(group.process) and not series_parts(group.factor[0])
