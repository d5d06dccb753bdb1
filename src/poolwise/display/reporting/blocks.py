"""What a report is made of: chapters of sections and pictures."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from poolwise.display.canvas import SETTINGS_LOCK
from poolwise.posterior.page import Section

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
