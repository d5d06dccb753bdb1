"""Labels that may mean the same: within one column, and between a fit and new rows."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, label_of, read_date
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, suggestion

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?\d+ [a-z]*seconds")
_UNSEEN = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_TRUTHS = {"true": "1", "false": "0"}


def lookalike_key(label: str) -> str:
    """Equal for labels that differ only in case or in spaces, seen or unseen."""
    label = label if label.isascii() else label.translate(_UNSEEN)
    return " ".join(label.casefold().split())


def lookalikes(levels: Sequence[str]) -> tuple[str, str] | None:
    """The first two levels, if any, that are probably one label typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels:
        if (first := seen.setdefault(lookalike_key(level), level)) != level:
            return first, level
    return None


def value_key(label: str) -> str:
    """Equal for the ways in which programs write one value: 7 and 7.0; TRUE and 1; an instant."""
    if label[4:5] == "-" and (days := read_date(label)) is not None:
        return f"day {days}"
    if _DURATION.fullmatch(label):
        with contextlib.suppress(ValueError, OverflowError):
            return str(pd.Timedelta(label))
    whole = "." in label and _WHOLE.fullmatch(label)
    return whole[1] if whole else _TRUTHS.get(label.casefold(), label)


def match_levels(labels: Labels, known: Sequence[str]) -> Labels:
    """The same rows, with the known levels first and in their order, and then any others."""
    if labels.levels == tuple(known):
        return labels
    place = dict(zip(known, range(len(known)), strict=True))
    unseen = [name for name in labels.levels if name not in place]
    by_value = {value_key(level): place[level] for level in reversed(known)} if unseen else {}
    others = [name for name in unseen if value_key(name) not in by_value]
    place |= {name: by_value[key] for name in unseen if (key := value_key(name)) in by_value}
    place |= {name: code for code, name in enumerate(others, len(known))}
    places = np.array([*map(place.__getitem__, labels.levels), -1])
    return Labels(places[labels.codes], (*known, *others))


def in_common(
    parts: Sequence[Labels], known: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Ints]]:
    """The known labels and then any others, and each part's codes among those."""
    codes = []
    for part in parts:
        own, known = match_levels(part, known)
        codes.append(own)
    return known, codes


def filled_from(labels: Labels, others: Labels) -> Labels:
    """With the others' label in each row that has none."""
    if (labels.codes >= 0).all():
        return labels
    codes, levels = match_levels(others, labels.levels)
    return Labels(np.where(labels.codes < 0, codes, labels.codes), levels)


def level_place(value: object, levels: Sequence[str], refusal: str) -> int:
    """Where a value is among the levels, however it is written. `refusal` opens the error."""
    label = label_of(value)
    place = int(match_levels(Labels.single(label), levels).codes[0])
    if not 0 <= place < len(levels):
        raise InputError(f"{refusal} {label!r}. {suggestion(label, levels[:500])}")
    return place


def crossed(parts: Sequence[Labels]) -> Labels:
    """The combinations that occur, named "A:a", of columns in which nothing is missing."""
    if len(parts) == 1:
        return parts[0]
    # Quotes keep ("a:b", "c") apart from ("a", "b:c").
    shown = [[repr(level) if ":" in level else level for level in part.levels] for part in parts]
    codes, names = parts[0].codes, shown[0]
    for part, own in zip(parts[1:], shown[1:], strict=True):
        size = max(len(own), 1)
        codes, pairs = pd.factorize(codes.astype(np.int64) * size + part.codes, sort=True)
        names = [f"{names[pair // size]}:{own[pair % size]}" for pair in pairs.tolist()]
    return Labels(codes, tuple(names))
