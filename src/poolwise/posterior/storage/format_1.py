"""The one migration from format 1. Nothing else in storage knows that format.

A formula keeps the meaning that it had, because what it `learnt` has no "rules" entry.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from poolwise.formula import Encoding
from poolwise.formula.design.estimability import Estimability, Relation, cause_of
from poolwise.formula.design.matrix import fill, lay_out
from poolwise.formula.evaluation.variables import Factor
from poolwise.model.covariance import covariance_parameters
from poolwise.model.names import INTERCEPT, MU, smoothness
from poolwise.model.parameters import Parameter, Role
from poolwise.model.response import Argument, family_parameters
from poolwise.posterior.storage.layout import OWN, ROWS, Reader
from poolwise.posterior.storage.stored_table import pack_rows, unpack_column
from poolwise.runtime.errors import InputError

_CONSTANT, _WIDE = "Dropped as constant: ", "There are more coefficients"


def upgraded(old: Mapping[str, Any], read: Reader) -> tuple[dict[str, Any], Reader]:
    """The header and the arrays, as format 2 has them."""
    header: dict[str, Any] = {**old, "rows": None, "tables": {}}
    data, response = None, old["predictor"]
    if old["columns"] is not None:
        columns = {
            about["name"]: unpack_column(about, read(OWN, f"column_{place}"))
            for place, about in enumerate(old["columns"], 1)
        }
        data = pd.DataFrame(columns, read(OWN, "index"))
        header["rows"], rows = pack_rows(data, read(OWN, "position"))
    if response["kind"] == "formula":
        response = response | {"content": _regression(response["content"], data)}

    def read_upgraded(group: str, name: str) -> NDArray[Any]:
        return rows[name].values if group == ROWS else read(group, name)

    parameters = list(map(vars, _parameters(old, response)))
    return header | {"responses": [response], "parameters": parameters}, read_upgraded


def _parameters(old: Mapping[str, Any], response: Mapping[str, Any]) -> list[Parameter]:
    """The table, from the names that were all that this format had."""
    terms = (covariance_parameters(x["factor"], x["effects"], True) for x in old["groups"])
    known = [row for rows in terms for row in rows]
    if response["kind"] == "formula":
        content = response["content"]
        encoding, arguments = Encoding.from_json(content["encoding"]), content["arguments"]
        scalars = {name: Argument(tuple(own["scalars"])) for name, own in arguments.items()}
        known += family_parameters(encoding.response.name, encoding.family.parameters, scalars)
        for name in content["coefficients"]:
            role = Role.INTERCEPT if name == INTERCEPT else Role.COEFFICIENT
            known.append(
                Parameter(name, Role.BASIS if name in old["hidden"] else role, "", (name,))
            )
        curves = dict.fromkeys(name.rpartition("[")[0] for name in old["hidden"])
        known += [Parameter(smoothness(x), Role.SMOOTHNESS, "", (x,), low=0) for x in curves]
    by_name = {row.name: row for row in known}
    return [by_name.get(name, Parameter(name)) for name in old["parameters"]]


def _regression(old: Mapping[str, Any], data: pd.DataFrame | None) -> dict[str, Any]:
    """With what the rows, or else the notes, say is estimable, and what the weights add up to."""
    added = {"estimability": vars(Estimability()), "parameters": {}, "prefixes": {MU: ""}}
    encoding = Encoding.from_json(old["encoding"] | added)
    report, additions = dict(old["report"]), encoding.plan.additions
    notes = [note for note in report["notes"] if note.startswith(("Dropped", _WIDE))]
    found = Estimability(complete=not notes)
    with suppress(InputError):  # the file must open even if its rows are now read otherwise
        if notes or additions.keys() & {"weights", "trials"}:
            found = _from_notes(encoding, notes) if data is None else encoding.estimability_in(data)
        if "weights" in additions and data is not None and report.get("weighted_rows") is None:
            weights = encoding.encode(data, response=True, groups=False).rows.weights
            report["weighted_rows"] = float(weights.sum())
    arguments = {
        own.name: {"scalars": [x for x in old["family_parameters"] if _is_of(own.name, x)]}
        for own in encoding.family.parameters
    }
    stored = replace(encoding, estimability=found).to_json()
    terms = [(place, 0) for place in range(len(encoding.plan.groups))]
    parts = {MU: {"coefficients": old["coefficients"], "ratios": old["ratios"], "terms": terms}}
    changed = {"encoding": stored, "report": report, "arguments": arguments, "parts": parts}
    alone = {"correlated": [], "model_rows": report["rows_used"]}
    return {**old, **changed, **alone, "total_covariances": old["saturated"]}


def _is_of(parameter: str, name: str) -> bool:
    return name == parameter or name.startswith(f"{parameter}[")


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
