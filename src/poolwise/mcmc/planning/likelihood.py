"""The likelihood of the rows, packed for the kernels, and as warm-up evaluates it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.composite import composite, evaluate_all
from poolwise.mcmc.kernels.rows import (
    JointResiduals,
    Likelihood,
    ResponseRows,
    SerialResiduals,
    Source,
)
from poolwise.mcmc.kernels.state import NONE
from poolwise.mcmc.kernels.tape import run_tape
from poolwise.mcmc.planning.allocation import new_chunk
from poolwise.mcmc.planning.data import Data
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Values, at_rows, kernel_address
from poolwise.model.information import expected_information
from poolwise.model.links import Link
from poolwise.model.response import Response, scalar_values
from poolwise.model.series import correlations, signs
from poolwise.runtime.arrays import Floats, finite_or_zero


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
        lone, *others = *data.responses, *data.lagged
        self._is_composite = bool(others or lone.shaping) or _varies(lone)
        # Whether compiled code knows only the sum of the rows' densities.
        self.is_pooled = bool(lone.family.pooled) and not (self._is_weighted or self._is_composite)
        responses = tuple(self._responses()) if data.rows_read else ()
        joint, serial = tuple(self._joint()), tuple(self._serial()) if data.rows_read else ()
        plain = Likelihood(responses, joint, serial, data.tape, data.weights, self._is_weighted, 0)
        if self._is_composite and data.rows_read:
            self._chunk = packed(new_chunk(data))
            place = self._chunk, np.zeros(1), 0, 0
            plain = plain._replace(
                composite=address_of_callback(composite, packed(plain), *place, True)
            )
            if data.shapings:
                address = address_of_callback(run_tape, packed(data.tape), 0, *place)
                plain = plain._replace(tape=data.tape._replace(kernel=address))
        self.packed = packed(plain)

    def _responses(self) -> Iterator[ResponseRows]:
        data, lagging = self._data, [lag.response for lag in self._layout.lags]
        every, starts = [*data.responses, *data.lagged], [0]
        kept = [*self._layout.model.correlated, *lagging, *range(len(data.responses), len(every))]
        for place, response in enumerate(every):
            is_lagged = place >= len(data.responses)
            start = first = starts[lagging[place - len(data.responses)] if is_lagged else place]
            family, varies, sources = response.family, _varies(response), []
            for own, argument in zip(family.parameters, response.arguments.values(), strict=True):
                if argument.predictor is None:
                    sources.append(Source(NONE, 0, first, len(argument.scalars) > 1))
                    first += max(len(argument.scalars), 1)
                else:
                    sources.append(Source(argument.predictor, _link_address(own.link), NONE, False))
            starts.append(first)
            assert not family.information or all(own.is_mean for own in family.parameters)
            pooled = family.pooled if self.is_pooled else None
            yield ResponseRows(
                *response.rows,
                predictor=response.predictor,
                kernel=kernel_address(pooled or family.kernel_for(response.rows), by_row=varies),
                by_row=varies,
                further_scores=len(sources) if family.information else 0,
                first_value=start,
                sources=tuple(sources),
                residuals=kept.index(place) if place in kept else NONE,
                is_lagged=is_lagged,
            )

    def _serial(self) -> Iterator[SerialResiduals]:
        responses = self._data.responses
        for before, lag in enumerate(self._layout.lags, len(responses)):
            value = self._layout.values.index(responses[lag.response].ar_name)
            yield SerialResiduals(lag.response, before, value, lag.steps, signs(lag.steps))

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
        """(predictor, predictor, row): the kernels' weights, completed by Fisher's information.

        Through expressions it is Gauss-Newton's J' W J.
        """
        if not self._data.shapings:
            return self._of_families(eta, hypers, weight)
        scalars, shaped = self._layout.scalars_at(hypers), eta.copy()
        slopes = np.zeros((len(eta), *eta.shape)) + np.eye(len(eta))[..., None]
        for shaping in self._data.shapings:
            for place, values in shaping.shape(eta, scalars).items():
                shaped[place] = values
            for places, values in shaping.slopes(eta, scalars).items():
                slopes[places] = values
        whole = finite_or_zero(self._of_families(shaped, hypers, weight))
        return np.asarray(
            np.einsum("ijr,ikr->jkr", slopes, np.einsum("ilr,lkr->ikr", whole, slopes))
        )

    def _of_families(self, eta: Floats, hypers: Floats, weight: Floats) -> Floats:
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
            matrix, roots = self._layout.residual_correlations(hypers), np.sqrt(weight[joint.means])
            both = self._data.present[:, :, None] & self._data.present[:, None]
            inverses = np.linalg.inv(np.where(both, matrix, np.eye(len(roots))))
            whole[np.ix_(joint.means, joint.means)] = (
                inverses[joint.gaps].T * roots * roots[:, None]
            )
            for mean, sigma in zip(joint.means, joint.sigmas, strict=True):
                if sigma != NONE:  # their true information is zero, and noise could spoil the whole
                    whole[mean, sigma] = whole[sigma, mean] = 0
        for lag, before in zip(self._layout.lags, self._data.lagged, strict=True):
            now = self._data.responses[lag.response]
            c = correlations(self._layout.scalars_at(hypers)[now.ar_name], lag.steps)
            means = [now.predictor, before.predictor]
            roots = np.sqrt(weight[means] / (1 - c * c)) * [np.ones(c.size), -c]
            whole[means], whole[:, means] = 0, 0
            whole[np.ix_(means, means)] = roots * roots[:, None]
        return whole

    def _scalars(self, response: Response, hypers: Floats) -> Values:
        values = self._layout.scalars_at(hypers)
        scalars = scalar_values(response.arguments, lambda own: np.array([values[x] for x in own]))
        return at_rows(scalars, response.rows.stratum)


def _varies(response: Response) -> bool:
    return any(x.predictor is not None or len(x.scalars) > 1 for x in response.arguments.values())
