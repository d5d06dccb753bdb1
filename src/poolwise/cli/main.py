"""The `poolwise` command: run one subcommand, and turn how it ends into an exit status."""

import gc
import sys
import warnings
from collections.abc import Sequence

from poolwise.cli import console
from poolwise.cli.interrupts import end_on_signals
from poolwise.cli.parser import make_parser
from poolwise.cli.spelling import for_command_line
from poolwise.runtime.errors import FitWarning, InputError

DONE, BAD_INPUT, NOT_CONVERGED, CLOSED_PIPE = 0, 2, 3, 141

_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> int:
    """Run the process's arguments. This sets up the process itself, which `run` leaves alone."""
    # Imports make some 300,000 objects and no garbage; looking through them is wasted time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    console.prepare_streams()
    end_on_signals()
    status = run(sys.argv[1:])
    gc.freeze()  # and so is looking again on the way out
    return status


def run(words: Sequence[str]) -> int:
    """Carry out a command line, and return its exit status."""
    try:
        return _carry_out(words)
    except BrokenPipeError:
        return CLOSED_PIPE
    except InputError as error:
        console.tell(f"poolwise: error: {for_command_line(str(error))}")
    except MemoryError:
        console.tell("poolwise: error: There is not enough memory. Use fewer rows or draws.")
    return BAD_INPUT


def _carry_out(words: Sequence[str]) -> int:
    with console.writing():
        try:
            arguments = make_parser().parse_args(words or ["--help"])
        except SystemExit:  # help or the version was printed
            return DONE
    with warnings.catch_warnings():
        warnings.simplefilter("always", FitWarning)
        warnings.showwarning = console.show_warning
        return DONE if arguments.command(arguments) else NOT_CONVERGED
