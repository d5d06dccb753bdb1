"""Reading DATA with the files of --table, and which of them each --missing code is for."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

import pandas as pd

import poolwise as pw
from poolwise.cli import options, paths
from poolwise.data.columns import read_number
from poolwise.data.tables import without_codes
from poolwise.formula.syntax.mentions import trees_named
from poolwise.runtime.errors import InputError, listing


def read_with_side_tables(
    arguments: Namespace, files: Mapping[str, str], columns: Sequence[str], *, others: bool
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame | str]]:
    """A bare code is for every file, and NAME=CODE for a side table or a column of DATA."""
    codes = options.reader_options(arguments)["missing"]
    bare = codes.get(None, [])
    # A pedigree's 0 is a code, but DATA's may well be a measurement.
    zeros = tuple(code for code in bare if files and read_number(code) == 0)
    own = {name: x for name, x in codes.items() if name not in files or name in columns}
    own[None] = [code for code in bare if code not in zeros]
    data = paths.read_data(arguments, columns, others=others, missing=own)
    if zeros and (
        hit := [x for x in data if without_codes(data[x], zeros).count() < data[x].count()]
    ):
        raise InputError(
            f"--missing 0 would also blank the data's zeros in {listing(hit)}. Say where 0 means "
            f"missing: --missing {next(iter(files))}=0 for that table, or --missing {hit[0]}=0 "
            "for that column."
        )
    trees = trees_named(arguments.formula)
    return data, {
        name: paths.read_tree(path)
        if name in trees
        else pw.read_table(path, missing=bare + codes.get(name, []), encoding=arguments.encoding)
        for name, path in files.items()
    }
