"""Fit a formula to a table.

examples:
  poolwise fit weight_gain "gain ~ week + (week | woman)" --save fit.nc
  poolwise fit trial.csv "cured ~ arm + (1 | site)" --family bernoulli \\
      --prior "coef=cauchy(0, 2.5)" --seed 1 --json
  poolwise fit birds.csv "bold ~ food + (1 | p | bird); bred ~ food + (1 | p | bird)" \\
      --family bold=gaussian --family bred=bernoulli
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import fit_text, write_report
from poolwise.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from poolwise import Fit

USAGE = 'DATA "FORMULA"'
_NEEDS = {"no_data": "save"} | dict.fromkeys(("holdout_by", "holdout_future", "cutoff"), "holdout")


def describe(parser: ArgumentParser) -> None:
    options.add_json(parser)
    options.add_level(parser)
    add = parser.add_argument
    add("--save", metavar="FILE", help="keep the fit, for the other commands and for ArviZ")
    add("--no-data", action="store_true", help="leave the table's rows out of the saved fit")
    add("--report", metavar="FILE", help="write an HTML page with pictures and checks")
    options.add_model_options(parser)
    add(
        "--table",
        action="append",
        metavar="NAME=FILE",
        help="a pedigree, Newick tree, matrix or neighbours that the formula names",
    )
    add = parser.add_argument_group("scoring on rows that are not fitted").add_argument
    add(
        "--holdout",
        type=options.proportion,
        nargs="?",
        const=0.25,
        metavar="SHARE",
        help="the share to leave out at random (default: 0.25)",
    )
    add("--holdout-by", metavar="COLUMN", help="leave out whole groups of this column")
    add("--holdout-future", metavar="COLUMN", help="leave out the latest times of this column")
    add("--cutoff", type=options.proportion, metavar="P", help="for classes (default: 0.5)")
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    for option, needed in _NEEDS.items():
        if getattr(arguments, option) and getattr(arguments, needed) is None:
            raise InputError(f"--{option.replace('_', '-')} goes with --{needed}. Give that too.")
    outputs = {"--save": arguments.save, "--report": arguments.report}
    beside = options.assignments("--table", arguments.table, example="neighbours=borders.csv")
    paths.check_outputs([paths.table_path(arguments.data), *beside.values()], outputs)
    show, model = paths.printer(outputs, json=arguments.json), options.model_options(arguments)

    from poolwise.cli.side_tables import read_with_side_tables
    from poolwise.formula.syntax.mentions import columns_named, has_dot, may_be_parameters

    doubtful = may_be_parameters(arguments.formula)
    columns = [x for x in columns_named(arguments.formula, arguments.sigma) if x not in doubtful]
    columns += options.given(arguments, "holdout_by", "holdout_future").values()
    # Only the table can say whether a further formula's left side is a column.
    others = has_dot(arguments.formula) or arguments.formula.count("~") > 1 or bool(doubtful)
    data, tables = read_with_side_tables(arguments, beside, columns, others=others)
    test = None
    if arguments.holdout is not None:
        how = {"by": arguments.holdout_by, "formula": arguments.formula, "seed": arguments.seed}
        data, test = pw.split(data, arguments.holdout, future=arguments.holdout_future, **how)
        model["seed"] = data.attrs["seed"]  # so that the one that is printed repeats both
    fit = pw.fit(arguments.formula, data, tables=tables, **model)
    try:
        show(_result(fit, test, arguments))
    finally:  # a closed pipe must not cost the fit
        if arguments.save is not None:
            console.tell(fit.save(arguments.save, data=not arguments.no_data))
        if arguments.report is not None:
            write_report(fit, arguments.report)
    return fit.converged


def _result(fit: "Fit", test: "pd.DataFrame | None", arguments: Namespace) -> str | dict[str, Any]:
    level = arguments.level
    if test is None:
        return fit.to_json(level=level) if arguments.json else fit_text(fit, level)
    scores = pw.evaluate(fit, test, **options.given(arguments, "cutoff", "level", "threads"))
    if arguments.json:
        return {**fit.to_json(level=level), "holdout": scores.to_json()}
    return f"{fit_text(fit, level)}\n\n{scores}"
