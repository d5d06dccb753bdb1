"""Fits to draw, made once, and ways to read a figure or a page back."""

import base64
import functools
import html
import io
import re
import warnings

import numpy as np
from matplotlib.text import Text

import poolwise as pw
from support.trials import responses

AWKWARD = ["$\\x$", "<script>alert(1)</script>", "_hidden"]


def quick_fit(formula, data, family=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pw.FitWarning)
        return pw.fit(formula, data, family, **{"draws": 100, "seed": 1, **options})


@functools.cache
def weight_fit():
    return pw.fit("gain ~ week + (week | woman)", pw.datasets.load("weight_gain"), seed=1)


@functools.cache
def family_fit(response, family):
    return quick_fit(f"{response} ~ x + (1 | g)", responses(1, groups=3, each=40), family)


@functools.cache
def awkward_fit():
    """Every name and label is one that a plot or a page might act on."""
    rng = np.random.default_rng(1)
    data = {name: rng.choice(AWKWARD, 90) for name in ("_arm", "<b>site")}
    data |= {name: rng.normal(size=90) for name in ("$\\y$", "$\\dose$")}
    return quick_fit("`$\\y$` ~ `$\\dose$` * `_arm` + (1 | `<b>site`)", data)


def words(figure):
    """All of a figure's text. Rendering it also shows that it can be saved."""
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def band_limits(band):
    """The x, lower and upper edges of a filled band."""
    points = band.get_paths()[0].vertices
    x = np.unique(points[:, 0])
    heights = [points[points[:, 0] == at, 1] for at in x]
    return x, np.array([own.min() for own in heights]), np.array([own.max() for own in heights])


def page_text(page):
    """What a reader sees of some HTML."""
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def page_images(page):
    """Each embedded picture's source, by its description."""
    found = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)" alt="Plot: ([^"]*)"', page)
    return {html.unescape(name): base64.b64decode(source).decode() for source, name in found}
