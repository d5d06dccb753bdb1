"""Learning one group's likelihood from a round's simulations."""

from collections.abc import Iterator

import numpy as np

from poolwise.abc.batches import join
from poolwise.abc.groups.failures import boundary_degree
from poolwise.abc.groups.joining import RoundEstimate
from poolwise.abc.groups.matching import Neighbourhood, log_likelihood, neighbourhood
from poolwise.abc.groups.runner import Attempts
from poolwise.abc.groups.selection import Basis, Pilot
from poolwise.abc.groups.sites import Fitted, Site, fit_polynomial, fit_site
from poolwise.abc.groups.summaries import Summaries
from poolwise.abc.verdict import overshoot
from poolwise.runtime.arrays import Floats

_MOST_ROW_CELLS = 1 << 24  # a row misfit keeps whole simulations, so memory limits their number
_LONGEST_STEP = 4.0  # of the search, in the proposal's sds


def _rough(near: Neighbourhood) -> tuple[Floats, Fitted]:
    """The normal posterior that linear regression gives, over the proposal, and its centre."""
    centre = near.centre / max(1, float(np.linalg.norm(near.centre)) / _LONGEST_STEP)
    sizes, vectors = np.linalg.eigh(near.root.T @ near.root)
    precision = vectors * np.maximum(1 - sizes, 0) @ vectors.T
    gradient = near.root.T @ centre

    def values_and_errors(x: Floats) -> Floats:
        values = gradient @ x - np.einsum("an,an->n", x, precision @ x) / 2
        return np.array([values, np.zeros_like(values)])

    return centre, fit_site(values_and_errors, 2, np.eye(len(centre)))


def _matched(
    near: Neighbourhood, summaries: Summaries, basis: Basis, focus: Floats
) -> tuple[Floats, Fitted]:
    """Accuracy matters round the posterior so far, which is the proposal's centre."""
    inverse = np.linalg.inv(near.root)
    origin = inverse @ near.centre[:, None]
    tilt = np.outer([0, 1], summaries.gradient_error() @ near.root)
    return np.zeros(len(focus)), fit_site(
        lambda x: log_likelihood(near, basis.degrees, x - origin) + tilt @ x,
        basis.site_degree(len(focus)),
        inverse @ focus,
    )


def learn(
    held: Pilot, rest: Iterator[Attempts], basis: Basis, estimate: RoundEstimate, index: int
) -> Site:
    """The likelihood of the group at `index`, which was simulated from the estimate's proposal."""
    summaries = Summaries(basis.blocks, held.group, held.parameters, held.responses)
    later, cells = [], summaries.learned_from.size
    for parameters, responses, _ in rest:
        if len(responses) and (not basis.by_row or cells < _MOST_ROW_CELLS):
            later.append((parameters, summaries(responses)))
            cells += later[-1][1].size
    parameters, values = join([(held.parameters, summaries.learned_from), *later])
    boundary = None if basis.rough else held.boundary
    near = neighbourhood(parameters, values, summaries, basis.share, boundary)
    proposal, dimension = estimate.proposal, len(parameters)
    root = proposal.root[index]
    expected = 1.2 * estimate.posterior_covariance[index] + 0.05 * proposal.covariance[index]
    focus = np.linalg.solve(root, np.linalg.cholesky(expected))
    centre, polynomial = _rough(near) if basis.rough else _matched(near, summaries, basis, focus)
    odds = fit_polynomial(
        lambda x: boundary.log_odds(near.root @ x) if boundary else 0 * x[0],
        dimension,
        boundary_degree(dimension),
    )
    place = proposal.mean[index] + root @ centre, np.linalg.inv(root @ near.root)
    pairs = (values, summaries.observed), (held.responses, held.group.observed)
    checks = near.effective_size, max(overshoot(*pair) for pair in pairs), held.abrupt
    return Site(*polynomial, *place, odds, *checks)
