"""What a report is made of: chapters of sections and pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from poolwise.display.canvas import SETTINGS_LOCK
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.runtime.errors import InputError
from poolwise.workflow.results import one_response

# The browser sets the text, so that it is sharp at any size and in any script.
_SAVING: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "poolwise",
    "svg.image_inline": True,
}


def _settle_layout(figure: Figure) -> None:
    """To save a figure that has a layout engine, Matplotlib would draw it all twice."""
    if engine := figure.get_layout_engine():
        FigureCanvasSVG(figure)  # which measures the text
        engine.execute(figure)
        figure.set_layout_engine(None)


@dataclass(frozen=True)
class Illustration:
    """A plot, and how to read it."""

    title: str
    caption: str
    source: str  # a data address, so that the page needs no other file

    @classmethod
    def of(cls, title: str, figure: Figure, caption: str) -> "Illustration":
        """Render a figure."""
        image = io.BytesIO()
        with SETTINGS_LOCK, mpl.rc_context(_SAVING), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            _settle_layout(figure)
            figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        encoded = base64.b64encode(image.getvalue()).decode()
        return cls(title, caption, f"data:image/svg+xml;base64,{encoded}")


Block = Section | Illustration


@dataclass(frozen=True)
class Finding:
    """One line of the verdict."""

    passed: bool | None  # None: it is only for the reader's information
    headline: str
    sentences: Sequence[str] = ()
    remedies: Sequence[tuple[str, str]] = ()  # what to write, and what it does


Evidence = Iterator[Finding | Block]
Part = Callable[[Fit], Iterable[Finding | Block]]


def from_rows(fit: Fit, title: str, part: Part) -> Evidence:
    """What needs the fit's rows. What cannot be computed leaves its reason in its place."""
    try:
        yield from () if fit.model.data is None else part(fit)
    except InputError as refusal:
        yield Section(title, sentences=[f"This is left out. {refusal}"])


def for_each_response(fit: Fit, title: str, part: Part) -> Evidence:
    """The same for one response at a time. Where there are several, the headings say which."""
    if len(fit.regressions) < 2:
        yield from from_rows(fit, title, part)
        return
    for name in fit.regressions:
        for block in from_rows(one_response(fit, name), title, part):
            if isinstance(block, Finding):
                yield replace(block, headline=f"{block.headline}, for {name}")
            else:
                is_named = block.title.startswith(f"{name} ") or f" of {name} " in block.title
                yield block if is_named else replace(block, title=f"{block.title}, for {name}")
