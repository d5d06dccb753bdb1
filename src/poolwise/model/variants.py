"""A family's record with another link, an exposure or limits, made from the one in the table."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from poolwise.model import truncation
from poolwise.model.conversions import through_link
from poolwise.model.exposure import with_exposure
from poolwise.model.family import UNCENSORED, Family, Kernel, Values
from poolwise.model.intervals import draw_between
from poolwise.model.limits import with_limits
from poolwise.model.links import LOG, Link
from poolwise.model.observations import Observations
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Floats

Moment = Callable[[Floats, Values, Observations], Floats]


def _restated(
    family: Family,
    wrap: Callable[[Kernel], Kernel],
    restate: Callable[[Floats, Values, Observations], tuple[Floats, Values]],
    to_eta: Callable[[Floats, Observations], Floats],
) -> Family:
    """The family seen through a change of eta and its parameters, which `to_eta` undoes for starts.

    Where `restate` gives an eta of NaN, so is everything that follows from it.
    """

    def through(function: Moment) -> Moment:
        def at(eta: Floats, own: Values, rows: Observations) -> Floats:
            eta, own = restate(eta, own, rows)
            if not (lost := np.isnan(eta)).any():
                return function(eta, own, rows)
            return np.where(lost, np.nan, function(np.where(lost, 0.0, eta), own, rows))

        return at

    def draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
        return through(lambda *restated: family.draw(rng, *restated))(eta, own, rows)

    def rivals(rows: Observations, offset: Floats, *columns: Floats) -> Iterable[Start]:
        found = family.rival_starts(rows, 0 * offset, *columns) if family.rival_starts else ()
        return [start._replace(eta=to_eta(start.eta, rows)) for start in found]

    kernel, hurdle = wrap(family.kernel), family.hurdle
    if family.kernel in UNCENSORED:
        UNCENSORED[kernel] = wrap(UNCENSORED[family.kernel])
    return replace(
        family,
        kernel=kernel,
        mean=through(family.mean),
        variance=through(family.variance),
        draw=draw,
        start=lambda rows: to_eta(family.start(rows), rows),
        rival_starts=rivals if family.rival_starts else None,
        hurdle=hurdle and hurdle._replace(mean=through(hurdle.mean)),
        is_normal=False,
        pooled=None,
    )


def relinked(family: Family, link: Link) -> Family:
    """With a link that its kernel was not written for."""

    def restate(eta: Floats, own: Values, _: Observations) -> tuple[Floats, Values]:
        with np.errstate(all="ignore"):
            return family.link.forward(link.inverse(eta)), own

    def to_eta(start: Floats, _: Observations) -> Floats:
        with np.errstate(all="ignore"):
            return _pulled_in(link, family.link.inverse(start))

    found = _restated(family, lambda x: through_link(x, link, family.link), restate, to_eta)
    kind = "risk" if family.counts_trials else "mean"
    ratio = f"{kind} ratio{(family.ratio or '').partition('ratio')[2]}" if link is LOG else None
    return replace(found, link=link, unlinked=family, ratio=ratio)


def _pulled_in(link: Link, means: Floats) -> Floats:
    """The link of each mean. One that it cannot give is moved to among those that it can."""
    eta = link.forward(means)
    is_given = np.isfinite(eta)
    if is_given.all():
        return eta
    given = means[is_given] if is_given.any() else np.array([0.5])
    low, high = np.quantile(given, [0.1, 0.9], method="nearest")
    return np.where(is_given, eta, link.forward(np.where(means > high, high, low)))


def with_rate(family: Family) -> Family:
    """With eta as the log of the mean for each unit of `exposure`."""

    def restate(eta: Floats, own: Values, rows: Observations) -> tuple[Floats, Values]:
        scaled = {name: x * rows.exposure if name == "shape" else x for name, x in own.items()}
        return eta + np.log(rows.exposure), scaled

    names = tuple(own.name for own in family.parameters)
    found = _restated(
        family,
        lambda kernel: with_exposure(kernel, names),
        restate,
        lambda start, rows: start - np.log(rows.exposure),
    )
    return replace(found, wrappers=family.wrappers | {"rate"})


def with_intervals(family: Family) -> Family:
    """With a kernel that reads INTERVAL, and the bounds."""
    if family.wrappers & {"interval", "trunc"}:
        return family
    wrappers = family.wrappers | {"interval"}
    return replace(family, kernel=with_limits(family.kernel), pooled=None, wrappers=wrappers)


def truncated(family: Family) -> Family:
    """With the moments and draws of a response that lies within each row's bounds."""
    whole = with_intervals(family)

    def draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
        return draw_between(whole, rng, eta, own, rows)

    return replace(
        whole,
        mean=lambda eta, own, rows: truncation.moments(whole, eta, own, rows)[0],
        variance=lambda eta, own, rows: truncation.moments(whole, eta, own, rows)[1],
        draw=draw,
        is_normal=False,
        follows_link=False,
        hurdle=None,  # its two parts are no longer what its parameters say
        wrappers=family.wrappers | {"trunc"},
    )
