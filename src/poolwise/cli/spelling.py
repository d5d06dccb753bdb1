"""Messages that the library wrote for Python, with options as the command line spells them."""

import re

_VALUE = r"""(?:"[^"]*"|'[^']*'|[\w.]*\w)"""
_BOTH_WAYS = re.compile(rf"\b\w+=(?:{_VALUE})? \((--[a-z-]+(?: {_VALUE})?)\)")
_OPTIONS = (
    "quantile|per|response|parameters?|scale|compare|refits|data|within|weights|interval|centre|"
)
_OPTIONS += "family|link|sigma|groups|kind|method|draws|chains|simulations|seed|threads|level|by|"
_OPTIONS += "leave_out"
# Users' own text is quoted in messages, and is matched first so that it stays as it is.
_KEYWORD = re.compile(
    rf"""(?<!\w)'[^']*'|(?<![\w(])(?<!, )({_OPTIONS})=({_VALUE})?"""
    rf"""|(?<=, )(family|groups|sigma)=({_VALUE})"""
)
_SUBJECT = re.compile(rf"^({_OPTIONS}|header_line|at|reference)(?= must be| belongs to| gives)")
_AT = re.compile(r"\bat=\{'([^']*)': \[([^],]*), ([^],]*)\]\}")
_PRIOR = re.compile(r"\bpriors=\{'([^']*)': \.\.\.\}")
_COMMANDS = {"predictive_check": "check", "loo": "check --loo"}
_FUNCTION = re.compile(
    r"(?<!\w)'[^']*'|\b(?:pw|fit)\."
    r"(fit|means|contrast|slope|hypothesis|predict|predictive_check|loo|plot\.\w+)\b(?!\()"
)
_PHRASES = {
    "saved with data=False": "saved with --no-data",
    "make the column a pd.Categorical": "name the column in --labels",
    "`draws`": "--draws",
    "`simulations`": "--simulations",
    "probability(above=2)": "--above 2",
    "are in .table.": "are in --output and --json.",
    "ratios=True": "--ratios",
    "rope is the": "--rope is the",
    "such as (-0.1, 0.1)": "such as --rope -0.1 0.1",
    "values with at,": "values with --at,",
    "different ones in by.": "different ones in --by.",
    "as in {'age': 40}. For several, use by.": "as in --at age=40. For several, use --by.",
    "x, by and at must": "--x, --by and --at must",
    "by compares residuals": "--by compares residuals",
    "compare is one plan, or a list with one": "Give --compare once, or once",
    "An exact fit takes draws and threads": "An exact fit takes --draws and --threads",
}


def for_command_line(message: str) -> str:
    """`family='poisson'` becomes `--family poisson`, and so on."""
    for python, shell in _PHRASES.items():
        message = message.replace(python, shell)
    message = _BOTH_WAYS.sub(r"\1", message)
    message = _FUNCTION.sub(_as_command, message)
    message = _AT.sub(r"--at \1=\2,\3", message)
    message = _PRIOR.sub(r'--prior "\1=..."', message)
    message = _KEYWORD.sub(_as_option, message)
    return _SUBJECT.sub(lambda found: "--" + found[1].replace("_", "-"), message)


def _as_command(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    return f"poolwise {_COMMANDS.get(found[1], found[1]).replace('.', ' ').replace('_', '-')}"


def _as_option(found: re.Match[str]) -> str:
    name, value = found[1] or found[3], found[2] or found[4] or ""
    if name is None:
        return found[0]
    bare = value.strip("'\"")
    return f"--{name.replace('_', '-')} {bare if bare.isidentifier() else value}".rstrip()
