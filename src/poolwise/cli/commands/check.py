"""Compare the data with data simulated from a saved fit.

example:
  poolwise check fit.nc --by week --loo --sensitivity
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import poolwise as pw
from poolwise.cli import console, options, paths
from poolwise.cli.fits import add_saved_fit, load_fit
from poolwise.runtime.errors import InputError

if TYPE_CHECKING:
    from poolwise.workflow.results import Printed

USAGE = "FIT"


def describe(parser: ArgumentParser) -> None:
    add_saved_fit(parser)
    add = parser.add_argument
    add("--by", action="append", metavar="COLUMN", help="compare the residuals along it")
    add("--data", metavar="FILE", help="the fitted table, if the model does not use that column")
    add("--prior", action="store_true", help="simulate from the priors alone")
    options.add_target(parser, parameter=False)
    add("--loo", action="store_true", help="add the leave-one-out score")
    add("--leave-out", metavar="GROUP", help="for --loo, leave out whole groups")
    add("--refits", type=int, metavar="N", help="for --loo, the most refits")
    add("--sensitivity", action="store_true", help="add how far the priors sway the estimates")
    add("--seed", type=options.count, metavar="N", help="for the simulations (default: the fit's)")
    options.add_json(parser)
    options.add_threads(add)
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    scoring = options.given(arguments, "leave_out", "refits")
    if scoring and not arguments.loo:
        raise InputError("--leave-out and --refits go with --loo. Give that too.")
    paths.check_outputs([arguments.fit, *options.given(arguments, "data").values()])
    fit, threads = load_fit(arguments.fit), arguments.threads
    asked = options.given(arguments, "by", "prior", "seed", "threads")
    if arguments.data is not None:
        asked["data"] = paths.read_data(arguments, arguments.by or (), others=True)
    check = pw.predictive_check(fit, **asked, **options.given(arguments, "response"))
    further: dict[str, Printed] = {}
    if arguments.loo:
        further["loo"] = pw.loo(fit, threads=threads, **scoring)
    if arguments.sensitivity:
        further["sensitivity"] = pw.sensitivity(fit, threads=threads)
    if arguments.json:
        parts = {name: result.to_json() for name, result in further.items()}
        console.show({**check.to_json(), **parts, "converged": fit.converged})
    else:
        results = [check, *further.values()]
        console.show(console.text_of([x for result in results for x in result.sections()]))
    return fit.converged
