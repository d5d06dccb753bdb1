"""The results as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks import startup
from benchmarks.brms_cases import BRMS_CASES
from benchmarks.cases import CASES, FAMILY_CASES, SCALE_CASES
from benchmarks.programs import PEERS
from benchmarks.results import ROUGH, Results, Run, finished, median_rate, median_seconds

TITLES = list(dict.fromkeys(peer.title for peer in PEERS.values()))
_LEGEND = f"""\
Each peer shows its best set-up. `~`: from an effective size under {ROUGH}, so rough.
`<`: too slow for the time limit, and this is the most that such a run could have given.
`-`: not run, or cannot fit the model. `!`: poolwise said that it had not converged."""


@dataclass(frozen=True)
class Standing:
    """poolwise and its peers on one case."""

    ours: list[Run]
    peers: dict[str, list[Run]]  # by title, the runs of its best set-up

    @classmethod
    def on(cls, case: str, results: Results) -> "Standing":
        """Choose each peer's best set-up; if none finished, the one that might be the best."""
        setups = {title: [] for title in TITLES}
        for name, peer in PEERS.items():
            setups[peer.title].append(results.of(case, name))
        best = {
            t: max(runs, key=lambda r: (median_rate(r), _most(r))) for t, runs in setups.items()
        }
        return cls(results.of(case, "poolwise"), best)

    @property
    def best(self) -> str:
        """The fastest peer that finished."""
        return max(self.peers, key=lambda title: median_rate(self.peers[title]))

    def ratio(self, bounds: bool = False) -> float:
        """Our rate over the best peer's, or NaN. With `bounds`, unfinished peers get their most."""
        theirs = max(map(_most if bounds else median_rate, self.peers.values()))
        return median_rate(self.ours) / theirs if theirs and finished(self.ours) else math.nan


def _most(runs: list[Run]) -> float:
    return median_rate(runs) or min((run.rate() for run in runs if run.rate()), default=0.0)


def figure(value: float) -> str:
    """A number to three significant digits."""
    if math.isnan(value):
        return "-"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _flag(runs: list[Run]) -> str:
    return "" if all(run.converged and run.status == "done" for run in runs) else " !"


def _trouble(runs: list[Run]) -> str:
    words = {"time": "out of time", "memory": "out of memory", "failed": "failed"}
    return words[runs[0].status] if runs else "-"


def _rate(runs: list[Run], building: bool = True) -> str:
    if done := finished(runs):
        rough = statistics.median(run.ess for run in done) < ROUGH
        return "~" * rough + figure(median_rate(runs, building))
    return f"< {figure(_most(runs))}" if _most(runs) else _trouble(runs)


def _seconds(runs: list[Run]) -> str:
    return figure(median_seconds(runs)) + _flag(runs) if finished(runs) else _trouble(runs)


def _ratio(standing: Standing) -> str:
    ratio, least = standing.ratio(), standing.ratio(bounds=True)
    if math.isnan(ratio):
        return "-" if math.isnan(least) else f"> {figure(least)}"
    return figure(ratio) + (f" (> {figure(least)})" if least < ratio else "")


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    return "\n\n".join([f"## {title}", "\n".join(lines), *notes]) if len(lines) > 2 else ""


def _overall(ratios: Sequence[float]) -> str:
    return (
        f"Over {len(ratios)} cases, the ratio's geometric mean is "
        f"**{figure(statistics.geometric_mean(ratios))}** and its least value is "
        f"**{figure(min(ratios))}**."
    )


def _both(ratios: Sequence[float]) -> str:
    return f"{figure(statistics.geometric_mean(ratios))} and {figure(min(ratios))}"


def _peers(results: Results) -> str:
    rows, ratios, least, strict = [], [], [], []
    for case in CASES:
        standing = Standing.on(case, results)
        runs = [run for runs in [standing.ours, *standing.peers.values()] for run in runs]
        if not runs:
            continue
        setups = [results.of(case, name) for name, peer in PEERS.items() if peer.title == "Bambi"]
        alone = max(setups, key=lambda runs: median_rate(runs, building=False))
        rates = [_rate(runs) for runs in standing.peers.values()]
        rates.insert(1, _rate(finished(alone), building=False))
        ours = _rate(standing.ours) + _flag(standing.ours)
        rows.append([case, f"{runs[0].rows:,}", ours, *rates, _ratio(standing)])
        if not math.isnan(bounded := standing.ratio(bounds=True)):
            least.append(bounded)
            ratios.append(bounded if math.isnan(standing.ratio()) else standing.ratio())
            of_nutpie = median_rate(alone, building=False)
            strict.append(min(ratios[-1], median_rate(standing.ours) / (of_nutpie or 1e-300)))
    header = ["Case", "Rows", "poolwise", TITLES[0], "nutpie alone", *TITLES[1:], "Ratio to best"]
    notes = [_LEGEND]
    if ratios:
        notes.append(
            f"{_overall(ratios)} With nutpie timed on sampling alone, they are {_both(strict)}. "
            f"Crediting every unfinished peer with its bound, they are {_both(least)}."
        )
    differences = {peer.title: peer.note for peer in PEERS.values() if peer.note}
    notes.append("\n".join(f"- {title}: {note}." for title, note in differences.items()))
    return _table("Effective samples per second, on one core", header, rows, *notes)


def _times(results: Results) -> str:
    rows = []
    for case in CASES:
        one, two, lme4 = (results.of(case, p) for p in ("poolwise", "poolwise_two_cores", "lme4"))
        if two or lme4:
            gains = [figure(median_seconds(runs) / median_seconds(two)) for runs in (lme4, one)]
            times = [_seconds(runs) for runs in (lme4, two, one)]
            rows.append([case, f"{(two or lme4)[0].rows:,}", *times, *gains])
    header = ["Case", "Rows", "lme4", "poolwise, two cores", "poolwise, one core"]
    header += ["lme4 / two cores", "One core / two"]
    return _table("Seconds to a point estimate, and to a converged posterior", header, rows)


def _families(results: Results) -> str:
    rows = []
    for name, case in FAMILY_CASES.items():
        standing = Standing.on(name, results)
        if standing.ours or standing.peers["Bambi"]:
            rates = [_rate(standing.ours) + _flag(standing.ours), _rate(standing.peers["Bambi"])]
            rows.append([name, *rates, _ratio(standing), case.note])
    header = ["Case", "poolwise", "Bambi", "Ratio", "In Bambi"]
    return _table("Families and terms: effective samples per second, on one core", header, rows)


def _brms(results: Results) -> str:
    rows, ratios = [], []
    for case in BRMS_CASES:
        ours, theirs = results.of(case, "poolwise"), results.of(case, "brms")
        if finished(ours) and finished(theirs):
            ratios.append(median_rate(ours) / median_rate(theirs))
            rates = [_rate(ours) + _flag(ours), _rate(theirs), figure(ratios[-1])]
            rows.append([case, f"{ours[0].rows:,}", *rates])
    header = ["Case", "Rows", "poolwise", "brms", "Ratio"]
    title = "Beside brms: effective samples per second, on one core"
    return _table(title, header, rows, _overall(ratios)) if ratios else ""


def _startup(results: Results) -> str:
    rows = []
    for step in (startup.FIRST, startup.LATER, startup.HELP):
        ours, theirs = results.of(step, "poolwise"), results.of(step, "bambi")
        if ours or theirs:
            share = figure(median_seconds(ours) / median_seconds(theirs))
            rows.append([step, _seconds(ours), _seconds(theirs), share])
    header = ["Process", "poolwise", "Bambi", "poolwise / Bambi"]
    return _table("Seconds for a whole process, on weight_gain", header, rows)


def _scale(results: Results) -> str:
    rows = [
        [case, f"{runs[0].rows:,}", _seconds(runs), figure(max(run.gigabytes for run in runs))]
        for case in SCALE_CASES
        if (runs := results.of(case, "poolwise_two_cores"))
    ]
    return _table("Large data, on two cores", ["Case", "Rows", "Seconds", "Peak GB"], rows)


def _agreement(results: Results) -> str:
    rows = []
    for case in CASES:
        standing = Standing.on(case, results)
        for estimate in finished(results.of(case, "lme4"))[:1]:
            fits = [finished(runs) for runs in [standing.ours, *standing.peers.values()]]
            rows.append([case, *(f"{f[0].distance(estimate):.1f}" if f else "-" for f in fits)])
    title = "Largest distance from lme4's estimates, in posterior sds"
    return _table(title, ["Case", "poolwise", *TITLES], rows)


def _setting(results: Results) -> str:
    runs = results.all()
    versions = {f"{name} {number}" for run in runs for name, number in run.versions.items()}
    lines = [
        f"- Hardware: {'; '.join(sorted({run.machine for run in runs}))}.",
        f"- Versions: {', '.join(sorted(versions, key=str.lower))}.",
    ]
    if by_cpu := sum(run.clock == "cpu" for run in runs):
        lines.append(f"- {by_cpu} of {len(runs)} runs were timed in processor seconds.")
    return "## Setting\n\n" + "\n".join(lines)


def markdown(results: Results) -> str:
    """Every table for which there are results."""
    parts = (_peers, _times, _families, _brms, _startup, _scale, _agreement, _setting)
    return "\n\n".join(filter(None, (part(results) for part in parts)))
