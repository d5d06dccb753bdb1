"""Giving a model's response its expressions, and all that those read besides its own parts."""

from dataclasses import replace

import numpy as np

from poolwise.formula.designed import Designed, Spread
from poolwise.formula.evaluation.reading import doubt_source
from poolwise.formula.shapes import Shapes, Slope
from poolwise.formula.syntax.nodes import compound
from poolwise.formula.syntax.plan import Plan
from poolwise.model import names
from poolwise.model.families import find_family
from poolwise.model.family import FamilyParameter
from poolwise.model.latent import Latent
from poolwise.model.links import LOG
from poolwise.model.model import Model
from poolwise.model.observations import Observations
from poolwise.model.parameters import Role
from poolwise.model.predictor import Design, LinearPredictor, Loading
from poolwise.model.priors import Dirichlet
from poolwise.model.response import Argument, Response
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError


def with_expressions(
    model: Model, place: int, designed: Designed, spread: Spread, parts: dict[str, int]
) -> Model:
    """`parts` has the place of each of the response's linear predictors."""
    shapes, places = Shapes(designed.plan, designed.reading, designed.prefixes), dict(parts)
    for name, rows in shapes.noises.items():
        places[name] = len(model.predictors)
        model = _with_noise(model, name, _only_own(rows, spread, model.size))
    for name, slope in shapes.slopes.items():
        places[name], host = -1 - len(model.slopes), parts[slope.part]
        own = _slope(model.predictors[host], designed, slope, spread)
        model = replace(model, slopes=(*model.slopes, (host, own)))
    shaping = replace(shapes.shaping, places=places).take(spread.sources)
    responses = list(model.responses)
    shares = {
        name: FamilyParameter("share", Dirichlet(1), 1 / (len(own) - at), high=1.0, role=Role.SHARE)
        for own in shaping.simplexes
        for at, name in enumerate(own)
    }
    responses[place] = replace(
        responses[place], shaping=shaping, extras={**responses[place].extras, **shares}
    )
    for name, plan in designed.plan.imputed.items():
        responses.append(_imputed(name, plan, parts[name], designed, spread, model.size))
    return replace(model, responses=tuple(responses))


def with_slopes_last(model: Model) -> Model:
    """Slopes are numbered backwards from -1 until it is known how many predictors there are."""
    count = len(model.predictors)
    places = {k: k if k >= 0 else count - 1 - k for k in range(-len(model.slopes), count)}
    return replace(model, responses=tuple(own.reading(places) for own in model.responses))


def _only_own(values: Floats, spread: Spread, size: int) -> Floats:
    """Zero in the model's rows that the response lacks."""
    found = np.zeros(size)
    found[spread.own] = values
    return found


def _with_noise(model: Model, name: str, rows: Floats) -> Model:
    levels, nothing = tuple(map(str, np.flatnonzero(rows).tolist())), np.zeros((0, 0))
    latent = Latent(name, levels, (name,), False, np.eye(1), np.ones(1), is_standard=True)
    loading = Loading(len(model.latents), 0, (np.cumsum(rows) - 1).clip(0).astype(np.intp), rows)
    design = Design((), np.zeros((0, model.size)), nothing, np.zeros(0))
    own = LinearPredictor(name, np.zeros(model.size), design, (loading,))
    return replace(model, predictors=(*model.predictors, own), latents=(*model.latents, latent))


def _slope(
    host: LinearPredictor, designed: Designed, slope: Slope, spread: Spread
) -> LinearPredictor:
    """Its columns are centred as its host's are, since they share their coefficients."""
    reading, each = designed.reading, []
    for laid in designed.designs[slope.part]:
        raw = slope.columns(
            [laid.layout[at] for at in laid.kept], reading.variables, reading.rows.size
        )
        each.append(spread.columns(laid.design.basis.T @ raw))
    fixed, effects = each[0], []
    for group, columns in zip(designed.plan.parts[slope.part].groups, each[1:], strict=True):
        several = reading.memberships.get(group.factor)
        effects += [
            x
            for share in (spread.columns(several.shares) if several else [1])
            for x in share * columns
        ]
    loadings = (
        replace(own, values=x) for own, x in zip(host.loadings, effects, strict=True) if x.any()
    )
    return LinearPredictor("", 0 * host.offset, replace(host.fixed, columns=fixed), tuple(loadings))


def _imputed(
    name: str, plan: Plan, predictor: int, designed: Designed, spread: Spread, size: int
) -> Response:
    """Its measured values. A gap has no weight."""
    assert plan.response is not None
    rows = designed.reading.rows
    family = find_family("lognormal" if plan.link == LOG else "gaussian")
    doubts = rows.numbers(doubt_source(plan))
    values = rows.table.numbers(compound("mi", f"mi({name})", plan.response))[rows.selection]
    if np.ptp(values[doubts >= 0]) == 0:
        raise InputError(f"Every measured {name} is {values[0]:g}, so its gaps cannot be modelled.")
    if plan.link == LOG and (low := values <= 0).any():
        where = rows.describe_first(plan.response, low)
        raise InputError(f"The lognormal family needs values above zero, unlike {where}.")
    weights = _only_own((doubts >= 0).astype(np.float64), spread, size)
    known = Observations.of(
        spread.columns(values), se=spread.columns(doubts.clip(0)), weights=weights
    )
    sigma = Argument((names.of_response("sigma", name),))
    return Response(name, family, known, predictor, {"sigma": sigma}, is_imputed=True)
