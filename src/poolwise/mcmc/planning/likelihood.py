"""The likelihood of the rows, packed for the kernels, and as warm-up evaluates it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.composite import composite, evaluate_all
from poolwise.mcmc.kernels.state import NONE, JointResiduals, Likelihood, ResponseRows, Source
from poolwise.mcmc.planning.allocation import new_chunk
from poolwise.mcmc.planning.data import Data
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Values, at_rows, kernel_address
from poolwise.model.information import expected_information
from poolwise.model.links import Link
from poolwise.model.response import Response, scalar_values
from poolwise.runtime.arrays import Floats


class Tangent(NamedTuple):
    """Times each row's weight."""

    density: Floats  # (row,)
    score: Floats  # (predictor, row)
    weight: Floats  # the same; zero for the predictor of a family's parameter


@functools.cache
def _link_address(link: Link) -> int:
    return address_of_callback(link.kernel, np.zeros(1))


class RowLikelihood:
    """`packed` is for compiled code. Nothing is compiled if the surrogate is exact."""

    def __init__(self, data: Data) -> None:
        self._data, self._layout = data, data.layout
        self._is_weighted = bool(np.any(data.weights != 1))
        self._is_composite = len(data.responses) > 1 or _varies(data.responses[0])
        responses = tuple(self._responses()) if data.rows_read else ()
        plain = Likelihood(responses, tuple(self._joint()), data.weights, self._is_weighted, 0)
        self.packed = packed(plain)
        if self._is_composite and data.rows_read:
            self._chunk = packed(new_chunk(data))
            examples = self.packed, self._chunk, np.zeros(1), 0, 0, True
            self.packed = packed(
                plain._replace(composite=address_of_callback(composite, *examples))
            )

    def _responses(self) -> Iterator[ResponseRows]:
        first = 0
        for response in self._data.responses:
            family, varies, sources, start = response.family, _varies(response), [], first
            for own, argument in zip(family.parameters, response.arguments.values(), strict=True):
                if argument.predictor is None:
                    sources.append(Source(NONE, 0, first, len(argument.scalars) > 1))
                    first += max(len(argument.scalars), 1)
                else:
                    sources.append(Source(argument.predictor, _link_address(own.link), NONE, False))
            pooled = None if self._is_weighted or self._is_composite else family.pooled
            address = kernel_address(pooled or family.kernel_for(response.rows), by_row=varies)
            yield ResponseRows(
                *response.rows, response.predictor, address, varies, start, tuple(sources)
            )

    def _joint(self) -> Iterator[JointResiduals]:
        if own := [self._data.responses[place] for place in self._layout.model.correlated]:
            sigmas = (x.arguments["sigma"].predictor for x in own)
            yield JointResiduals(
                means=np.array([x.predictor for x in own], np.int64),
                sigmas=np.array([NONE if x is None else x for x in sigmas], np.int64),
                present=self._data.present.ravel(),
                gaps=self._data.gaps.astype(np.uint32).ravel(),
            )

    def at(self, eta: Floats, hypers: Floats) -> Tangent:
        """For linear predictors (predictor, row)."""
        values, out = self._layout.values_at(hypers), np.empty((1 + 2 * len(eta), eta.shape[1]))
        if self._is_composite:
            evaluate_all(self.packed, self._chunk, values, eta, out)
        else:
            response = self._data.responses[0]
            response.family.kernel_for(response.rows)(response.rows, 0, eta[0], values, out)
        out *= self._data.weights
        return Tangent(out[DENSITY], out[SCORE::2], out[WEIGHT::2])

    def information(self, eta: Floats, hypers: Floats, weight: Floats) -> Floats:
        """(predictor, predictor, row): the kernels' weights, completed by Fisher's information."""
        whole = np.zeros((len(eta), *eta.shape))
        whole[range(len(eta)), range(len(eta))] = weight
        for response in (own for own in self._data.responses if len(own.predictors) > 1):
            at = response.predictors
            found = expected_information(response, eta, self._scalars(response, hypers))
            found *= self._data.weights * response.rows.weights
            # The kernel's own weight is nearer the curvature at the observed response.
            stretch = np.sqrt(weight[at[0]] / (found[0, 0] + 1e-300))
            found[0], found[:, 0] = found[0] * stretch, found[:, 0] * stretch
            found[0, 0] = weight[at[0]]
            whole[np.ix_(at, at)] = found
        for joint in self._joint():
            correlations, roots = (
                self._layout.residual_correlations(hypers),
                np.sqrt(weight[joint.means]),
            )
            both = self._data.present[:, :, None] & self._data.present[:, None]
            inverses = np.linalg.inv(np.where(both, correlations, np.eye(len(roots))))
            whole[np.ix_(joint.means, joint.means)] = (
                inverses[joint.gaps].T * roots * roots[:, None]
            )
            for mean, sigma in zip(joint.means, joint.sigmas, strict=True):
                if sigma != NONE:  # their true information is zero, and noise could spoil the whole
                    whole[mean, sigma] = whole[sigma, mean] = 0
        return whole

    def _scalars(self, response: Response, hypers: Floats) -> Values:
        values = dict(zip(self._layout.values, self._layout.values_at(hypers), strict=True))
        scalars = scalar_values(response.arguments, lambda own: np.array([values[x] for x in own]))
        return at_rows(scalars, response.rows.stratum)


def _varies(response: Response) -> bool:
    return any(x.predictor is not None or len(x.scalars) > 1 for x in response.arguments.values())
