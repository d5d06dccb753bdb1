"""Fit a formula to a table.

examples:
  poolwise fit weight_gain "gain ~ week + (week | woman)" --save fit.nc
  poolwise fit trial.csv "cured ~ arm + (1 | site)" --family bernoulli \\
      --prior "coef=cauchy(0, 2.5)" --seed 1 --json
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import fit_text
from poolwise.runtime.errors import InputError

USAGE = 'DATA "FORMULA"'


def describe(parser: ArgumentParser) -> None:
    options.add_result_options(parser)
    add = parser.add_argument
    add("--save", metavar="FILE", help="keep the fit, for the other commands and for ArviZ")
    add("--no-data", action="store_true", help="leave the table's rows out of the saved fit")
    options.add_model_options(parser)
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    outputs = {"--save": arguments.save}
    paths.check_outputs([paths.table_path(arguments.data)], outputs)
    displaced = any(map(paths.is_standard_output, outputs.values()))
    if displaced and arguments.json:
        raise InputError("--json needs the standard output to itself. Write files elsewhere.")
    if arguments.no_data and arguments.save is None:
        raise InputError("--no-data says what --save leaves out. Give --save too.")
    model = options.model_options(arguments)

    from poolwise.formula import columns_named

    data = paths.read_data(arguments, columns_named(arguments.formula, arguments.sigma))
    fit = pw.fit(arguments.formula, data, **model)
    level = arguments.level
    result = fit.to_json(level=level) if arguments.json else fit_text(fit, level)
    try:  # neither a closed pipe nor a full disk may cost the other its results
        (console.tell if displaced else console.show)(result)
    finally:
        if arguments.save is not None:
            console.tell(fit.save(arguments.save, data=not arguments.no_data))
    return fit.converged
