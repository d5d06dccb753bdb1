"""Set pooled, unpooled and partially pooled estimates side by side.

example:
  poolwise pooling weight_gain "gain ~ week" --by woman --output estimates.csv
"""

from argparse import ArgumentParser, Namespace

import poolwise as pw
from poolwise.cli import console, options, paths

USAGE = 'DATA "FORMULA" --by GROUP'


def describe(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", required=True, metavar="GROUP", help="the column that names the groups")
    add("--output", metavar="FILE", help="write every group's estimates here, as CSV")
    options.add_json(parser)
    options.add_level(parser)
    options.add_model_options(parser, sigma=False)
    options.add_reader_options(parser)


def run(arguments: Namespace) -> bool:
    outputs = {"--output": arguments.output}
    paths.check_outputs([paths.table_path(arguments.data)], outputs)
    show, model = paths.printer(outputs, json=arguments.json), options.model_options(arguments)

    from poolwise.formula.syntax.mentions import columns_named, has_dot

    columns = [*columns_named(arguments.formula), arguments.by]
    data = paths.read_data(arguments, columns, others=has_dot(arguments.formula))
    result = pw.pooling(arguments.formula, data, arguments.by, level=arguments.level, **model)
    try:
        show(result.to_json() if arguments.json else console.text_of(result.sections()))
    finally:
        if arguments.output is not None:
            paths.write_csv(result.table, arguments.output)
    return result.partial.converged
