"""The comparison with the peers as one picture."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmarks.cases import CASES
from benchmarks.report import TITLES, Standing, figure
from benchmarks.results import Results, finished, median_rate

_OURS = "#0b5cad"
_PEER_STYLES = [("#d55e00", "s"), ("#8a6bbe", "D"), ("#009e73", "^"), ("#e69f00", "v")]
_PEER_STYLES += [("#666666", "P")]


def draw_chart(results: Results, path: Path) -> None:
    """A row for each case, smallest first, with every program that finished on one log axis."""
    standings = [(case, Standing.on(case, results)) for case in CASES]
    standings = [(case, standing) for case, standing in standings if finished(standing.ours)]
    standings.sort(key=lambda pair: pair[1].ours[0].rows)
    picture = Figure(figsize=(8.5, 1.3 + 0.33 * len(standings)), layout="constrained")
    axes = picture.subplots()
    places = range(len(standings))

    ours = [median_rate(standing.ours) for _, standing in standings]
    axes.scatter(ours, places, 60, _OURS, label="poolwise", zorder=3)
    for title, (colour, marker) in zip(TITLES, _PEER_STYLES, strict=True):
        rates = [median_rate(standing.peers[title]) or math.nan for _, standing in standings]
        if not all(map(math.isnan, rates)):
            axes.scatter(rates, places, 28, colour, marker=marker, label=title, zorder=2)
    for place, (_, standing) in enumerate(standings):
        if best := median_rate(standing.peers[standing.best]):
            axes.hlines(place, best, ours[place], _OURS, alpha=0.25, linewidth=3, zorder=1)
            label = f"{figure(standing.ratio())}\N{MULTIPLICATION SIGN}"
            offset = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(label, (ours[place], place), color=_OURS, fontsize=9, **offset)

    axes.set(xscale="log", xlabel="Effective samples per second at the worst parameter, one core")
    axes.set_yticks(places, [f"{case} ({s.ours[0].rows:,} rows)" for case, s in standings])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: figure(value)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(right=4 * max(ours, default=1))
    axes.invert_yaxis()
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    picture.legend(loc="outside upper right", ncols=6, frameon=False, handletextpad=0.1)
    picture.savefig(path, dpi=150)
