"""A finished table, and the formats that it is written in. Every cell is plain text."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from poolwise.data.writing import write_table
from poolwise.display.tabulating.latex import in_latex
from poolwise.posterior.page import Section, as_text, printable
from poolwise.runtime.errors import one_of
from poolwise.runtime.files import FilePath, replacing

_SUFFIXES = (".md", ".tex", ".html", ".csv", ".txt")

# Brackets are escaped only where they would make a link: to some readers \[ opens mathematics.
_MARKDOWN = re.compile(r"[\\`*<>|~$&^@]|\](?=[(\[{])|(?<![^\W_])_|_(?![^\W_])|(?<=-)-")
# Word keeps the styles that stand on the elements themselves.
_RULES = "border-collapse: collapse; border-top: 1.5pt solid; border-bottom: 1.5pt solid;"
_PADDING = "padding: 2pt 8pt;"


def format_of(path: FilePath) -> str:
    """The ending of a table's file, which must be a known one."""
    return one_of("ending for a table's file", Path(path).suffix.lower(), _SUFFIXES)


def _in_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Rounded estimates, and a note that says what they are."""

    frame: pd.DataFrame  # of text; its index labels the rows
    note: str

    def _cells(self, escape: Callable[[str], str] = str) -> tuple[list[list[str]], list[str]]:
        flat = self.frame.reset_index(allow_duplicates=True)
        headings = [*(name or "" for name in self.frame.index.names), *self.frame.columns]
        first, *rows = (
            [escape(printable(str(cell))) for cell in row] for row in [headings, *flat.to_numpy()]
        )
        return rows, first

    def _laid_out(self, form: str, escape: Callable[[str], str] = str) -> str:
        sides = ["left"] * self.frame.index.nlevels + ["right"] * self.frame.shape[1]
        return tabulate(*self._cells(escape), form, colalign=sides, disable_numparse=True)

    def to_markdown(self) -> str:
        """A pipe table, as GitHub, Quarto and Pandoc read it."""
        return f"{self._laid_out('pipe', _in_markdown)}\n\n{_in_markdown(printable(self.note))}\n"

    def to_latex(self) -> str:
        """A tabular with the rules of the booktabs package, and the note below it."""
        lines = self._laid_out("latex_raw", in_latex).split("\n")
        rules = iter([r"\toprule", r"\midrule", r"\bottomrule"])
        body = "\n".join(next(rules) if line == r"\hline" else line for line in lines)
        return f"{body}\n\n{{\\footnotesize {in_latex(printable(self.note))}\\par}}\n"

    def to_html(self) -> str:
        """A table to copy from a browser into Word."""
        body = self._laid_out("html").replace("<table>", f'<table style="{_RULES}">')
        for tag, look in ("th", f"{_PADDING} border-bottom: 0.75pt solid;"), ("td", _PADDING):
            body = body.replace(f"<{tag}>", f'<{tag} style="text-align: left;">')
            body = body.replace(f'<{tag} style="', f'<{tag} style="{look} ')
        note = f'<p style="font-size: smaller;">{html.escape(printable(self.note))}</p>'
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n{note}\n</div>\n'

    def save(self, path: FilePath) -> Path:
        """Write the format that the name ends with: .md, .tex, .html, .csv or .txt."""
        suffix = format_of(path)
        if suffix == ".csv":
            write_table(self.frame, path)
            return Path(path)
        forms: dict[str, Callable[[], str]] = {
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: f'<!doctype html>\n<meta charset="utf-8">\n{self.to_html()}',
            ".txt": lambda: f"{self}\n",
        }
        with replacing(path) as partial:
            partial.write_text(forms[suffix](), encoding="utf-8")
        return Path(path)

    def __repr__(self) -> str:
        return self._laid_out("simple") + "\n" + as_text([Section("", sentences=[self.note])])

    def _repr_html_(self) -> str:
        return self.to_html()
