"""Draw a picture of a saved fit, or of a table.

kinds:
  of a fit      fitted, fitted-groups, smooth, group-effects, covariance, trace,
                autocorrelation, predictive-check, residuals, calibration
  of any fits   forest, densities
  of a table    pairs, correlations, paths
For means, contrasts and slopes, give those commands --plot.

examples:
  poolwise plot fitted fit.nc --x week --by arm --no-points --output lines.pdf
  poolwise plot forest crude.nc adjusted.nc --ratios --output effects.png
"""

import inspect
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

import poolwise as pw
from poolwise.cli import options, paths
from poolwise.cli.fits import load_fits
from poolwise.runtime.errors import InputError, joined, one_of

USAGE = "KIND FIT... --output FILE"
_ONE = {
    "x": "the column along the axis",
    "y": "for paths, the column up the side",
    "by": "a column whose values get a colour each",
    "factor": "the grouping factor",
    "groups": "for calibration: fitted (default), new, typical or average",
    "per": "the grouping factor whose levels count once each, or row",
    "show": "for residuals, one panel: spread or mean",
}
_SEVERAL = ("parameters", "effects", "levels", "terms", "columns")
_OTHERS = "at", "data", "response", "parameter", "ratios", "prior", "points", "bands"
_OFFERED = (*_ONE, *_SEVERAL, *_OTHERS, "centre", "level")


def describe(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", metavar="KIND", help="one of those below")
    add("sources", nargs="+", metavar="FIT", help="a saved fit, or for some kinds a table")
    add("--output", required=True, metavar="FILE", help="the picture: .png, .pdf or .svg")
    for name, about in _ONE.items():
        add(f"--{name}", metavar="NAME", help=about)
    for name in _SEVERAL:
        add(f"--{name}", nargs="+", metavar="NAME", help=f"the {name} to show")
    add("--at", action="append", metavar="COLUMN=VALUE", help="hold a column there; may repeat")
    add("--data", metavar="FILE", help="a table to use in place of the fitted rows")
    options.add_target(parser)
    add("--ratios", action="store_const", const=True, help="draw odds or rate ratios")
    add("--prior", action="store_const", const=True, help="simulate from the priors alone")
    add("--no-points", dest="points", action="store_const", const=False, help="leave them out")
    add("--no-bands", dest="bands", action="store_const", const=False, help="leave them out")
    add("--mean-band", dest="bands", action="store_const", const="mean", help="keep only that one")
    options.add_centre(parser)
    options.add_level(parser, default=None)
    options.add_reader_options(parser)


def _flag(name: str) -> str:
    return f"--no-{name}" if name in ("points", "bands") else f"--{name}"


def _asked(arguments: Namespace, takes: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """The options that were given, which must be those of this kind of plot."""
    asked = options.given(arguments, *_OFFERED)
    own = [name for name in list(takes)[1:] if name in _OFFERED]
    for name in (name for name in asked if name not in own):
        offer = joined(map(_flag, own))
        raise InputError(f"A {arguments.kind} plot takes no {_flag(name)}. It takes {offer}.")
    if lacking := [x for x in own if takes[x].default is takes[x].empty and x not in asked]:
        raise InputError(f"A {arguments.kind} plot needs {joined(map(_flag, lacking))}.")
    if "at" in asked:
        asked["at"] = options.settings(arguments.at)
    if "data" in asked:
        asked["data"] = paths.read_data(arguments, (), others=True)
    return asked


def run(arguments: Namespace) -> bool:
    sources, output = arguments.sources, arguments.output
    inputs = [*sources, *options.given(arguments, "data").values()]
    paths.check_outputs(map(paths.table_path, inputs), {"--output": output})
    paths.check_endings(picture=output)
    plots = {name.replace("_", "-"): getattr(pw.plot, name) for name in pw.plot.__all__}
    takes = {kind: inspect.signature(draw).parameters for kind, draw in plots.items()}
    firsts = {kind: next(iter(own)) for kind, own in takes.items()}
    kinds = [kind for kind, first in firsts.items() if first in ("fit", "fits", "data")]
    kind = one_of("kind of plot", arguments.kind.replace("_", "-"), kinds)
    if len(sources) > 1 and firsts[kind] != "fits":
        raise InputError(f"A {kind} plot is of one file. Only forest and densities take several.")
    asked, fits = _asked(arguments, takes[kind]), {}
    if firsts[kind] == "data":
        arguments.data = sources[0]
        source: Any = paths.read_data(arguments, (), others=True)
    else:
        fits = load_fits(sources)
        source = fits if len(fits) > 1 else fits[""]
    paths.write_picture(plots[kind](source, **asked), output)
    return all(fit.converged for fit in fits.values())
