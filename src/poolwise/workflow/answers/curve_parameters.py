"""A curve's parameters on their natural scale, and whatever follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.data.columns import as_list
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import InputError
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.grid import column_named
from poolwise.workflow.answers.questions import means
from poolwise.workflow.results import check_fit


def curve_parameters(
    fit: Fit,
    parameters: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    **options: Any,
) -> Answer:
    """The parameters of a curve, for a typical group or for each group.

    Args:
        fit: A fit of a non-linear formula.
        parameters: Names, or arithmetic of them, which a dict labels:
            {"half-life": "log(2) * V / CL"}. None means all that have a formula.
        by: Columns. A grouping factor gives each group's own values.
        options: Those of `pw.means`, such as `at` and `level`.
    """
    encoding = check_fit(fit).regression(options.get("response")).encoding
    if not encoding.plan.curve_parameters:
        raise InputError("This needs a non-linear formula, such as y ~ logistic(x).")
    if not isinstance(parameters, Mapping):
        parameters = {x: x for x in as_list(parameters) or encoding.plan.curve_parameters}
    is_by_group = any(column_named(encoding, name) in encoding.grouping for name in as_list(by))
    options = {"groups": "fitted" if is_by_group else "typical"} | options
    each = [means(fit, by=by, parameter=own, **options) for own in parameters.values()]
    if len(each) == 1:
        return replace(each[0], quantity=f"value of {next(iter(parameters))}")
    draws = np.stack([own.draws for own in each], axis=-1)
    return replace(
        each[0],
        quantity="value",
        axes=each[0].axes | {"parameter": list(parameters)},
        computed=draws.reshape(len(draws), -1),
        remarks=tuple(dict.fromkeys(note for own in each for note in own.notes)),
        behind=None,
        leeway=None,
        for_fitted_groups=None,
    )
