"""Words that plots, tables and the report share."""

from collections.abc import Collection

from poolwise.data.columns import label_of
from poolwise.display.rows import curved_link
from poolwise.posterior.fit import Fit
from poolwise.workflow.answers.answer import Answer


def answer_title(answer: Answer, without: Collection[str | None] | None = None) -> str:
    """The quantity and its settings, which take in any lone label that is not among `without`."""
    lone = {x: own[0] for x, own in answer.axes.items() if without is not None and x not in without}
    settings = ", ".join(f"{name} = {label_of(value)}" for name, value in answer.at.items())
    title = answer.quantity[0].upper() + answer.quantity[1:]
    title += f" ({', '.join(map(label_of, lone.values()))})" if lone else ""
    return f"{title}, at {settings}" if settings else title


def scales_sentence(fit: Fit) -> str:
    """Which scale the coefficients are on, unless it is the response's own."""
    return f"Coefficients are on the {link} scale." if (link := curved_link(fit)) else ""
