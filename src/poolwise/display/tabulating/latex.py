"""Plain text as LaTeX that pdfLaTeX sets with no further package."""

import re
import unicodedata

_SYMBOLS = {
    "\N{MINUS SIGN}": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    "√": r"\surd",
}
# Greek letters that look like Latin ones have no command.
_LOOKALIKES = {
    "Alpha": "A",
    "Beta": "B",
    "Epsilon": "E",
    "Zeta": "Z",
    "Eta": "H",
    "Iota": "I",
    "Kappa": "K",
    "Mu": "M",
    "Nu": "N",
    "Omicron": "O",
    "Rho": "P",
    "Tau": "T",
    "Chi": "X",
    "omicron": "o",
}


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    name = name.capitalize() if letter.isupper() else name
    return _LOOKALIKES.get(name, rf"\ensuremath{{\{name}}}")


_SMALL_GREEK = "".join(map(chr, range(0x3B1, 0x3CA)))
# In the default font a bare | is a dash; after \\, a [ or a * would be read as its option.
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {mark: rf"\ensuremath{{{command}}}" for mark, command in _SYMBOLS.items()}
    | {letter: _greek(letter) for letter in _SMALL_GREEK + _SMALL_GREEK.upper()}
)
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")
_LIGATURE = re.compile(r"([-',])(?=\1)")


def in_latex(text: str) -> str:
    """Nothing in it is a command, and a negative number has a true minus sign."""
    return _LIGATURE.sub(r"\1{}", _MINUS.sub("\N{MINUS SIGN}", text).translate(_ESCAPES))
