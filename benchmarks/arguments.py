"""The command line of the benchmarks that have named cases of adjustable size."""

import argparse
from collections.abc import Collection


def cases_and_scale(description: str, cases: Collection[str]) -> tuple[list[str], float]:
    """The cases that are named, or all, and the share of their full sizes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    asked = parser.parse_args()
    if unknown := set(asked.cases) - set(cases):
        parser.error(f"no such case: {', '.join(unknown)}")
    return asked.cases or list(cases), asked.scale
