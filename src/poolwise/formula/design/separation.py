"""Whether the predictors separate the outcomes, so that the likelihood has no peak."""

from collections.abc import Iterator

import numpy as np

from poolwise.model.model import Model
from poolwise.model.observations import LEFT, OBSERVED, RIGHT
from poolwise.model.predictor import LinearPredictor
from poolwise.model.response import Response
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import listing

_STEPS = 30
_SAMPLE = 1_000
_MOST_WORK = 3e8  # rows times columns squared, in one step
_ENDS = {"zi": (0,), "hu": (0,), "zoi": (0, 1)}  # the values whose chance a parameter raises


def separation_notes(model: Model, response: Response) -> Iterator[str]:
    """Sentences for the printed fit, where the data put no bound on some coefficient."""
    rows, family = response.rows, response.family
    counted, mean = (rows.weights > 0) & (rows.trials > 0), model.predictors[response.predictor]
    notes = []
    if family.response == "categorical":  # one category against all the others
        for category, place in enumerate([response.predictor, *response.predictors]):
            events = np.where(rows.y == category, 1.0, -1.0)
            alike = f"No row is in category {category + 1} of {response.name}"
            notes.append(_note(model.predictors[place], events, counted, alike))
    elif (pulls := _pulls(response)).any():
        censored = family.response == "continuous"
        alike = "is censored on the same side" if censored else "has the same outcome"
        bearing = counted & (family.weights_on_eta(rows) > 0)
        notes.append(_note(mean, pulls, bearing, f"Every row {alike}", censored))
    for name, ends in _ENDS.items():
        if name in response.arguments and (at := response.arguments[name].predictor) is not None:
            events = np.where(np.isin(rows.y, ends), 1.0, -1.0)
            alike = f"All rows or none are {' or '.join(map(str, ends))}"
            notes.append(_note(model.predictors[at], events, counted, alike))
    return filter(None, notes)


def _pulls(response: Response) -> Floats:
    """1 for a row that is fitted ever better as eta grows, -1 as it falls, and otherwise 0."""
    rows, family = response.rows, response.family
    pulls: Floats = (rows.censoring == RIGHT).astype(np.float64) - (rows.censoring == LEFT)
    if family.response != "continuous":
        least = np.maximum(rows.lower + 1, family.hurdle.least if family.hurdle else 0)
        top = rows.upper
        if family.response == "ordered":
            top = np.minimum(top, family.categories - 1)
        elif family.counts_trials:
            top = np.minimum(top, rows.trials)
        ends = (rows.y == top).astype(np.float64) - (rows.y == least)
        pulls = np.where(rows.censoring == OBSERVED, ends, pulls)
    if family.unlinked is None:
        return pulls
    # Another link may run the other way, or reach the mean's limit at a finite eta.
    link, own = family.link, family.unlinked.link
    with np.errstate(all="ignore"):
        pulls *= np.sign(np.diff(link.forward(np.array([0.4, 0.6]))))
        far = link.inverse(1e3 * pulls)
        return np.where(~np.isnan(own.forward(far)) & (link.forward(far) * pulls > 0), pulls, 0.0)


def _escape(columns: Floats, pulls: Floats) -> Floats | None:
    """A direction in which no row's fit worsens, if there is one.

    Newton's steps for a logistic regression settle on such a direction. A step that moves every
    row by less than 1 leaves residuals of the right signs that balance, which proves there is none.
    """
    eta = np.zeros(pulls.size)
    ridge = 1e-13 * pulls.size * np.eye(len(columns))
    for _ in range(_STEPS):
        lean = np.tanh(eta / 2)
        curvature = (columns * (1 - lean * lean)) @ columns.T + ridge
        direction = 2 * np.linalg.solve(curvature, columns @ (pulls - lean))
        change = direction @ columns
        largest = np.abs(change).max()
        if not largest > 0.5:
            return None
        if np.where(pulls == 0, np.abs(change), -pulls * change).max() < 1e-7 * largest:
            return np.asarray(direction)
        eta += change
    return None


def _note(
    predictor: LinearPredictor, pulls: Floats, counted: Bools, alike: str, censored: bool = False
) -> str | None:
    """`alike` says what it means that every row pulls the same way."""
    free = predictor.unpenalised
    if not free or not pulls.any():
        return None
    columns, spreads = predictor.fixed.columns[:free], predictor.fixed.spreads[:free, None]
    # Outcomes that overlap in a sample with every column in play overlap in the whole.
    stride = max(pulls.size // max(_SAMPLE, 20 * free), 1)
    while True:
        if pulls.size / stride * free**2 > _MOST_WORK:
            return None
        taken = np.flatnonzero(counted[::stride]) * stride
        sample = columns[:, taken] / spreads
        direction = _escape(sample, pulls[taken]) if taken.size else None
        if stride == 1:
            break
        if direction is None and np.linalg.matrix_rank(sample @ sample.T, hermitian=True) == free:
            return None
        stride = max(stride // 8, 1)
    if direction is None:
        return None
    if abs(pulls[counted].mean()) == 1:
        return f"{alike}, so the prior is doing the work."
    for places in predictor.fixed.shared_priors:  # their centred columns are mixtures
        sizes = predictor.fixed.spreads[places]
        mixing = predictor.fixed.basis[np.ix_(places, places)]
        direction[places] = mixing @ (direction[places] / sizes) * sizes
    moving = np.abs(direction) > 1e-3 * np.abs(direction).max()
    names = [name for name, moves in zip(predictor.fixed.names, moving, strict=False) if moves]
    names = names[1:] if predictor.fixed.has_intercept and moving[0] and len(names) > 1 else names
    found = "only censored rows bear on" if censored else "some outcomes are predicted perfectly by"
    return (
        f"Separation: {found} {listing(names)}. The data set no "
        "limit on the size of that effect, so the prior is doing the work."
    )
