"""The rows that a check simulates: those that the fitted rows stand for."""

from dataclasses import dataclass

import numpy as np

from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import Purpose, stream

_MOST_COPIES = 100_000  # unless the table itself is longer


@dataclass(frozen=True)
class CheckedRows:
    """Each is simulated once. A row with a whole weight is so many of them."""

    rows: Ints  # which fitted row each one is
    weights: Floats
    trials: Floats
    notes: tuple[str, ...] = ()

    @property
    def sizes(self) -> Floats:
        """How many observations each one holds."""
        return self.weights * self.trials


def units_of(fit: Fit, seed: int) -> CheckedRows:
    """Rows that hold no observation are left out."""
    frame = fit.own_rows()
    if not fit.regressions:
        return CheckedRows(np.arange(len(frame)), np.ones(len(frame)), np.ones(len(frame)))
    encoding = fit.regression().encoding
    seen = encoding.encode(frame, response=True, groups=False, withhold=False).rows
    weights, most = seen.weights * (seen.trials > 0), max(len(frame), _MOST_COPIES)
    if (weights != weights.round()).any():
        rows = np.flatnonzero(weights)
        note = "Each row is simulated once, and counts with its weight."
        return CheckedRows(rows, weights[rows], seen.trials[rows], (note,))
    total, notes = weights.sum(), []
    if total > most:
        # Without replacement, or the sample would vary more than its replicates.
        rng = stream(seed, Purpose.CHECKED_ROWS)
        picked = rng.choice(int(min(total, 2**62)), most, replace=False)
        rows = weights.cumsum().searchsorted(np.sort(picked) * max(total / 2**62, 1), "right")
        notes = [
            f"This uses a random {most:,} of the {total:,.0f} rows that the weights stand for."
        ]
    else:
        rows = np.arange(len(frame)).repeat(weights.astype(np.intp))
        if weights.max() > 1:
            notes = [f"The weights stand for {total:,.0f} rows, and each is simulated."]
    return CheckedRows(rows, np.ones(rows.size), seen.trials[rows], tuple(notes))
