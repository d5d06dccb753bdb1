"""Messages that the library wrote for Python, with options as the command line spells them."""

import re

_VALUE = r"""(?:"[^"]*"|'[^']*'|[\w.]*\w)"""
_BOTH_WAYS = re.compile(rf"\b\w+=(?:{_VALUE})? \((--[a-z-]+(?: {_VALUE})?)\)")
_OPTIONS = (
    "family|link|sigma|quantile|groups|kind|method|draws|chains|simulations|seed|threads|level|by"
)
# Users' own text is quoted in messages, and is matched first so that it stays as it is.
_KEYWORD = re.compile(
    rf"""(?<!\w)'[^']*'|(?<![\w(])(?<!, )({_OPTIONS})=({_VALUE})?"""
    rf"""|(?<=, )(family|groups|sigma)=({_VALUE})"""
)
_SUBJECT = re.compile(rf"^({_OPTIONS}|header_line)(?= must be| belongs to)")
_AT = re.compile(r"\bat=\{'([^']*)': \[([^],]*), ([^],]*)\]\}")
_PHRASES = {
    "saved with data=False": "saved with --no-data",
    "make the column a pd.Categorical": "name the column in --labels",
    "`draws`": "--draws",
    "`simulations`": "--simulations",
    "probability(above=2)": "--above 2",
    "use pw.fit": "use poolwise fit",
    "Use pw.fit": "Use poolwise fit",
    "An exact fit takes draws and threads": "An exact fit takes --draws and --threads",
}


def for_command_line(message: str) -> str:
    """`family='poisson'` becomes `--family poisson`, and so on."""
    message = _BOTH_WAYS.sub(r"\1", message)
    message = _AT.sub(r"--at \1=\2,\3", message)
    message = _KEYWORD.sub(_as_option, message)
    message = _SUBJECT.sub(lambda found: "--" + found[1].replace("_", "-"), message)
    for python, shell in _PHRASES.items():
        message = message.replace(python, shell)
    return message


def _as_option(found: re.Match[str]) -> str:
    name, value = found[1] or found[3], found[2] or found[4] or ""
    if name is None:
        return found[0]
    bare = value.strip("'\"")
    return f"--{name} {bare if bare.isidentifier() else value}".rstrip()
