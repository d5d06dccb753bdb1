"""Words that plots, tables and the report share."""

from collections.abc import Collection

from poolwise.data.columns import label_of
from poolwise.display.formulas import formulas_of
from poolwise.display.rows import link_scale
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import joined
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
    links = {own.prefix or own.encoding.response.name: own.link for own in formulas_of(fit)}
    if len(set(links.values())) > 1:
        each = joined(f"{link.name} for {name}" for name, link in links.items())
        return f"Each formula's coefficients are on the scale of its link: {each}."
    return f"Coefficients are{scale}." if (scale := link_scale(fit).lstrip(",")) else ""
