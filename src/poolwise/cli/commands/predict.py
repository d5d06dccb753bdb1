"""Predict a table's rows from a saved fit, as CSV.

Each row comes out in its place: its own cells, then mean, median, lower and upper.

examples:
  poolwise predict fit.nc new.csv --output predictions.csv
  poolwise predict fit.nc new.csv --kind outcome --groups new
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING

from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit

if TYPE_CHECKING:
    import pandas as pd

    from poolwise import Fit
    from poolwise.formula import InputColumn

USAGE = "FIT NEW_DATA"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    add = parser.add_argument
    add("data", metavar="NEW_DATA", help="a file, or the name of a bundled data set")
    options.add_csv_output(parser)
    options.add_target(parser)
    options.add_level(parser)
    add("--kind", metavar="NAME", help="mean (default), or outcome for a new observation")
    add("--groups", metavar="NAME", help="fitted (default), new, typical or average")
    add("--seed", type=options.count, metavar="N", help="for noise and new groups")
    options.add_threads(add)
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    output = paths.csv_output(arguments, [arguments.fit, paths.table_path(arguments.data)])
    fit = load_fit(arguments.fit)
    predictors = _predictors(fit, arguments.response)
    needed = () if arguments.parameter else _always_read(fit, arguments.response) or fit.groups
    data = paths.read_data(arguments, needed, others=True)
    asked = options.given(arguments, "kind", "groups", "level", "seed", "threads")
    predictions = fit.predict(data, **asked, **options.given(arguments, "response", "parameter"))
    if empty := int(predictions.iloc[:, 0].isna().sum()):
        console.show_warning(f"{empty:,} of {len(data):,} rows lack a value or an estimate.")
    table = _beside(
        data, predictions, [x for x, own in predictors.items() if own.kind == "numeric"]
    )
    if arguments.json:
        about = {"quantity": predictions.attrs["quantity"], "level": arguments.level}
        console.show({**about, "converged": fit.converged, "predictions": console.records(table)})
    else:
        paths.write_csv(table, output)
    return fit.converged


def _predictors(fit: "Fit", response: str | None) -> Mapping[str, "InputColumn"]:
    return fit.regression(response).encoding.predictors if fit.regressions else {}


def _always_read(fit: "Fit", response: str | None) -> list[str]:
    """A column that only fills gaps is not needed by rows that have none."""
    if not fit.regressions or not (plan := fit.regression(response).encoding.plan).imputed:
        return list(_predictors(fit, response))
    return [name for node in plan.without_gap_models.expressions for name in node.columns]


def _beside(
    data: "pd.DataFrame", predictions: "pd.DataFrame", amounts: list[str]
) -> "pd.DataFrame":
    """The rows' own columns, then the predictions' in one level. No two share a name."""
    from poolwise.data.spellings import as_written

    names = [
        name if isinstance(name, str) else f"{name[0]}[{name[1]}]".removesuffix("[]")
        for name in predictions.columns.to_flat_index()
    ]
    taken, renamed = {*names, *data.columns}, {}
    for name in data.columns.intersection(names):
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] += " (input)"
        taken.add(renamed[name])
    own = as_written(data, data.columns.difference(amounts))  # any other may be an id
    for column, values in own.select_dtypes(float).items():  # a gap must not turn id 7 into 7.0
        if (values.isna() | ((values % 1 == 0) & (values.abs() < 2**53))).all():
            own = own.astype({column: "Int64"})
    return own.rename(columns=renamed).join(predictions.set_axis(names, axis=1))
