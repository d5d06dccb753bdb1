"""Headed sections of sentences and tables, laid out as text or as HTML."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

_WIDTH = 100
_STYLE = (
    "<style>.poolwise h4{margin:1em 0 .3em}.poolwise p{margin:.3em 0;max-width:50em}"
    ".poolwise table{border-collapse:collapse;margin:0;font-variant-numeric:tabular-nums}"
    ".poolwise td,.poolwise th{padding:.15em .7em;vertical-align:top}"
    ".poolwise thead th{border-bottom:1px solid #8888}"
    ".poolwise .scroll{max-height:32em;overflow:auto}</style>"
)


@dataclass(frozen=True)
class Section:
    """A table, then sentences. Everything is plain text, escaped only when it is laid out."""

    title: str
    rows: Sequence[Sequence[str]] = ()
    # With headings, all columns but the first hold numbers. Without, the last holds running text.
    headings: Sequence[str] = ()
    sentences: Sequence[str] = ()


def printable(text: str) -> str:
    """Show a control character in a label as its escape, so that no terminal obeys it."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _wrap(text: str, opening: str) -> list[str]:
    if len(opening) + len(text) <= _WIDTH:
        return [opening + text]
    return textwrap.wrap(
        text,
        max(_WIDTH, len(opening) + 40),
        initial_indent=opening,
        subsequent_indent=" " * len(opening),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _text_lines(section: Section) -> list[str]:
    table = [section.headings, *section.rows] if section.headings else section.rows
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [printable(section.title)]
    for row in rows:
        if section.headings:
            numbers = map(str.rjust, row[1:], widths[1:])
            lines.append("  ".join(["", row[0].ljust(widths[0]), *numbers]).rstrip())
        else:
            lines += _wrap(row[-1], "  ".join(["", *map(str.ljust, row[:-1], widths), ""]))
    for sentence in section.sentences:
        lines += _wrap(printable(sentence), "  ")
    return lines


def as_text(sections: Sequence[Section]) -> str:
    """For a terminal."""
    return "\n\n".join("\n".join(_text_lines(section)) for section in sections)


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{html.escape(printable(text))}</{tag}>"


def _html_table(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ["left", *["right" if section.headings else "left"] * (len(cells) - 1)]
        styles = (f' style="text-align:{side}"' for side in sides)
        return f"<tr>{''.join(map(_element, [tag] * len(cells), cells, styles))}</tr>"

    head = f"<thead>{row(section.headings, 'th')}</thead>" if section.headings else ""
    body = "".join(row(cells, "td") for cells in section.rows)
    return f'<div class="scroll"><table>{head}<tbody>{body}</tbody></table></div>'


def as_html(sections: Sequence[Section]) -> str:
    """For a notebook. The classes keep MathJax away from labels with dollar signs."""
    parts = [_STYLE]
    for section in sections:
        parts.append(_element("h4", section.title))
        if section.rows:
            parts.append(_html_table(section))
        parts += [_element("p", sentence) for sentence in section.sentences]
    return f'<div class="poolwise tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
