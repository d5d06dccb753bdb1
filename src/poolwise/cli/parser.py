"""The grammar of the command line.

A command is a module with `USAGE`, `describe(parser)`, and `run(arguments)`, which says whether its
fits have converged. Its docstring is its help. None imports NumPy, pandas or Numba until it runs.
"""

import argparse
import re
from typing import Any, NoReturn

import poolwise
from poolwise.cli.commands import (
    check,
    compare,
    contrast,
    curve,
    effects,
    fit,
    hypothesis,
    imputed,
    means,
    methods,
    plot,
    pooling,
    predict,
    report,
    slope,
    summary,
    table,
)
from poolwise.runtime.errors import InputError, suggestion

COMMANDS = (
    *(fit, summary, check, compare),
    *(means, contrast, slope, hypothesis, curve, imputed, effects, predict),
    *(table, plot, methods, report, pooling),
)

_EPILOGUE = """\
try:
  poolwise fit weight_gain "gain ~ week + (week | woman)"
  poolwise fit --help

exit status: 0 done, 2 bad input, 3 not converged, 130 interrupted"""


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28)


class _ArgumentParser(argparse.ArgumentParser):
    """Refuses bad usage as the library refuses bad input: briefly, with the nearest right word."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=_HelpFormatter, allow_abbrev=False, **options)

    def parse_known_args(self, *words: Any, **options: Any) -> Any:
        arguments, unknown = super().parse_known_args(*words, **options)
        flags = [word.partition("=")[0] for word in unknown if word.startswith("--")]
        if flags:
            known = re.findall(r"(?m)^ +(?:-h, )?(--[a-z-]+)", self.format_help())
            raise InputError(f"Unknown option {flags[0]!r}. {suggestion(flags[0], known)}")
        if unknown:
            self.error(f"{unknown[0]!r} is one argument too many. Put quotes round any with spaces")
        return arguments, unknown

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def make_parser() -> argparse.ArgumentParser:
    """Every command, with its arguments."""
    parser = _ArgumentParser(
        prog="poolwise", description="Bayesian regression on grouped data.", epilog=_EPILOGUE
    )
    parser.add_argument("--version", action="version", version=f"poolwise {poolwise.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        purpose, _, example = (module.__doc__ or "").partition("\n\n")
        own = commands.add_parser(
            name,
            help=purpose,
            usage=f"%(prog)s {module.USAGE} [options]",
            description=purpose,
            epilog=example,
        )
        module.describe(own)
        own.set_defaults(command=module.run)
    return parser
