"""Files of format 1, which do not say what their fits can estimate."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from poolwise.formula import Encoding
from poolwise.formula.design.estimability import Estimability, Relation, cause_of
from poolwise.formula.design.matrix import fill, lay_out
from poolwise.formula.evaluation.variables import Factor
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError

_CONSTANT, _WIDE = "Dropped as constant: ", "There are more coefficients"


def formula_predictor(
    stored: Mapping[str, Any], data: pd.DataFrame | None, positions: Ints, simulator: Any
) -> Regression:
    """`Regression.from_json`, with what the rows, or else the notes, say is estimable."""
    whole = {**stored, "encoding": stored["encoding"] | {"estimability": vars(Estimability())}}
    regression = Regression.from_json(whole, data, positions, simulator)
    encoding = regression.encoding
    notes = [note for note in regression.report.notes if note.startswith(("Dropped", _WIDE))]
    if not (notes or encoding.plan.additions.keys() & {"weights", "trials"}):
        return regression
    found = Estimability(complete=not notes)
    with suppress(InputError):  # the file must open even if its rows are now read otherwise
        found = _from_notes(encoding, notes) if data is None else encoding.estimability_in(data)
    return replace(regression, encoding=replace(encoding, estimability=found))


def _from_notes(encoding: Encoding, notes: Sequence[str]) -> Estimability:
    """A constant column's relation follows from its value. A collinear one's is lost."""
    plan = replace(encoding.mean_plan("typical"), offsets=(), strata=())
    typical = {name: [own.typical] for name, own in encoding.predictors.items()}
    variables = encoding.read(pd.DataFrame(typical, index=[0]), plan, response=False).variables
    constants = "".join(note for note in notes if note.startswith(_CONSTANT))
    relations, complete = [], all(note.startswith((_CONSTANT, _WIDE)) for note in notes)
    for place, column in enumerate(lay_out(plan.fixed, variables)):
        if place in encoding.kept[0]:
            continue
        is_cell = any(isinstance(variables[node], Factor) for node in column.term)
        value = 0.0 if is_cell else float(fill([column], variables, 1)[0, 0])
        if repr(column.name) in constants and (plan.fixed.intercept or not value):
            parts = {place: 1.0} | ({0: -value} if value else {})
            cause, slack = cause_of([column], variables), 1e-13 * abs(value)
            relations.append(Relation(cause, [*parts], [*parts.values()], slack))
        else:
            complete = False
    wide = any(note.startswith(_WIDE) for note in notes)
    return Estimability((tuple(relations),), (), wide, complete)
