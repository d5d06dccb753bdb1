"""Predict a table's rows from a saved fit, as CSV.

Each row comes out in its place: its own cells, then mean, median, lower and upper.

examples:
  poolwise predict fit.nc new.csv --output predictions.csv
  poolwise predict fit.nc new.csv --kind outcome --groups new
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit
from poolwise.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from poolwise import Fit
    from poolwise.formula import InputColumn

USAGE = "FIT NEW_DATA"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    add = parser.add_argument
    add("data", metavar="NEW_DATA", help="a file, or the name of a bundled data set")
    add("--output", metavar="FILE", help="write the CSV here (default: the standard output)")
    options.add_json(parser)
    options.add_level(parser)
    add("--kind", metavar="NAME", help="mean (default), or outcome for a new observation")
    add("--groups", metavar="NAME", help="fitted (default), new, typical or average")
    add("--seed", type=options.count, metavar="N", help="for noise and new groups")
    options.add_threads(add)
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    output = None if arguments.output == "-" else arguments.output
    paths.check_outputs([arguments.fit, paths.table_path(arguments.data)], {"--output": output})
    if arguments.json and output is not None:
        raise InputError("--output writes CSV, and --json prints JSON. Choose one.")
    fit = load_fit(arguments.fit)
    predictors = _predictors(fit)
    data = paths.read_data(arguments, predictors or fit.groups, others=True)
    asked = options.given(arguments, "kind", "groups", "level", "seed", "threads")
    predictions = fit.predict(data, **asked)
    if empty := int(predictions.iloc[:, 0].isna().sum()):
        console.show_warning(f"{empty:,} of {len(data):,} rows lack a value or an estimate.")
    table = _beside(
        data, predictions, [x for x, own in predictors.items() if own.kind == "numeric"]
    )
    if arguments.json:
        about = {"quantity": predictions.attrs["quantity"], "level": arguments.level}
        console.show({**about, "converged": fit.converged, "predictions": _records(table)})
    else:
        paths.write_csv(table, output)
    return fit.converged


def _predictors(fit: "Fit") -> Mapping[str, "InputColumn"]:
    return fit.regression().encoding.predictors if fit.regressions else {}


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


def _records(table: "pd.DataFrame") -> list[Any]:
    from poolwise.posterior.printing import plain

    return list(plain(table.astype(object).where(table.notna(), None).to_dict("records")))
