"""Fisher's information between a response's linear predictors, for any family.

It only steers proposals, so it may be rough: it is the curvature by finite differences, averaged
over responses that the family itself simulates. No family needs to know its second derivatives.
"""

from itertools import combinations

import numpy as np

from poolwise.model.family import DENSITY, SCORE, WEIGHT, Values, at_rows
from poolwise.model.observations import OBSERVED
from poolwise.model.response import Response
from poolwise.runtime.arrays import Floats, Ints

_STEP = 0.02
_SIMULATED = 20_000  # rows at a time
_LEAST_REPEATS, _MOST_REPEATS = 16, 128
_LEAST_EIGENVALUE = 0.03  # of a row's correlations


def expected_information(response: Response, eta: Floats, scalars: Values) -> Floats:
    """(predictor, predictor, row) for `response.predictors`, positive semi-definite in each row."""
    if (family := response.family).information is not None:
        mean, *further = eta[response.predictors]
        names = (own.name for own in family.parameters)
        return family.information(mean, dict(zip(names, further, strict=True)))
    size, rng = eta.shape[1], np.random.default_rng(0)
    repeats = int(np.clip(_SIMULATED // size, _LEAST_REPEATS, _MOST_REPEATS))
    parts = []
    for rows in np.array_split(np.arange(size), -(-size * repeats // _SIMULATED)):
        curvature = _curvature(response, eta[:, rows], scalars, rows, repeats, rng)
        curvature = curvature.reshape(*curvature.shape[:2], repeats, -1)
        sound = np.isfinite(curvature).all(axis=(0, 1))
        curvature[..., ~sound] = 0
        parts.append(curvature.sum(axis=2) / np.maximum(sound.sum(axis=0), 1))
    return _positive(np.concatenate(parts, axis=2))


def _curvature(
    response: Response,
    eta: Floats,
    scalars: Values,
    rows: Ints,
    repeats: int,
    rng: np.random.Generator,
) -> Floats:
    """(predictor, predictor, row) for simulated copies of these rows, end to end."""
    family, copies = response.family, np.tile(rows, repeats)
    known, mean = response.rows.take(copies), np.tile(eta[response.predictor], repeats)
    predicted = [own for own in family.parameters if own.name not in scalars]

    def moved(j: int, step: float) -> Values:
        own = predicted[j - 1]
        return {own.name: np.tile(own.link.inverse(eta[response.predictors[j]] + step), repeats)}

    usual, count = at_rows(scalars, copies), 1 + len(predicted)
    for j in range(1, count):
        usual |= moved(j, 0.0)

    def at(changes: Values) -> Floats:
        return family.evaluate(mean, {**usual, **changes}, known)

    drawn = family.draw(rng, mean, {own.name: usual[own.name] for own in family.parameters}, known)
    known = known._replace(y=np.where(known.censoring == OBSERVED, drawn, known.y))
    curvature, here, above = np.empty((count, count, copies.size)), at({}), {}
    raised = {j: moved(j, _STEP) for j in range(1, count)}
    curvature[0, 0] = here[WEIGHT]
    for j in range(1, count):
        up, down = at(raised[j]), at(moved(j, -_STEP))
        above[j] = up[DENSITY]
        curvature[j, j] = (2 * here[DENSITY] - up[DENSITY] - down[DENSITY]) / _STEP**2
        curvature[0, j] = curvature[j, 0] = (down[SCORE] - up[SCORE]) / (2 * _STEP)
    for j, k in combinations(range(1, count), 2):
        both = at({**raised[j], **raised[k]})[DENSITY]
        curvature[j, k] = curvature[k, j] = (above[j] + above[k] - both - here[DENSITY]) / _STEP**2
    return curvature


def _positive(matrices: Floats) -> Floats:
    """Shrink the correlations of matrices (i, j, row) until noise no longer spoils them."""
    sizes, unit = np.sqrt(np.abs(np.einsum("iir->ir", matrices)) + 1e-300), np.eye(len(matrices))
    off = (matrices / sizes / sizes[:, None]).clip(-1, 1) * (1 - unit[..., None])
    doubtful = np.abs(off).sum(axis=0).max(axis=0) > 1 - _LEAST_EIGENVALUE  # by Gershgorin's bound
    least = np.linalg.eigvalsh(off.T[doubtful])[:, 0]
    off[..., doubtful] *= np.minimum(1, (1 - _LEAST_EIGENVALUE) / np.maximum(-least, 1e-300))
    return np.asarray((off + unit[..., None]) * sizes * sizes[:, None])
