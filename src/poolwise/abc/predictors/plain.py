"""The predictor of a fit whose simulator makes the whole data set at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from poolwise.abc.declarations import effect_name
from poolwise.abc.options import Branch
from poolwise.abc.plain.joint_prior import by_name
from poolwise.abc.plain.problem import simulate_data
from poolwise.abc.predictors.predictive import SimulatedPredictive, SimulatorModel
from poolwise.abc.priors import cut_off_text
from poolwise.data.frames import as_frame
from poolwise.model.draws import Draws
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.prediction.predictive import Request
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream


@dataclass(frozen=True, kw_only=True, eq=False)
class PlainPredictor(SimulatorModel):
    """Its table has a row for each observed value, in C order."""

    kind: ClassVar[str] = "plain simulator"
    response: ClassVar[str] = "observed"

    sizes: Mapping[str, int | None]
    shape: Sequence[int]
    populations: Mapping[str, Mapping[str, Any]]  # the fields of each `Population`

    def describe(self) -> Description:
        """What was fitted."""
        populations = "; ".join(
            f"{effect_name(name, own['scale'])} ~ normal({own['mean']}, {own['sd']})"
            for name, own in self.populations.items()
        )
        details = {"Populations": populations, "Cut off": cut_off_text(self.cut_offs)}
        title = "Approximate Bayesian computation"
        return Description(title=title, rows=int(np.prod(self.shape)), details=details)

    def observed(self) -> Floats:
        """Each observed value."""
        assert self.data is not None
        return self.data[self.response].to_numpy(np.float64)

    def predictive(self, draws: Draws, data: Any, request: Request) -> SimulatedPredictive:
        """Draws of the whole data set."""
        request, frame = self.limited(request), as_frame(data)
        size = int(np.prod(self.shape))
        if len(frame) != size:
            raise InputError(
                f"This simulator takes no table: it makes its {size:,} values all at once. Predict "
                "without new data."
            )

        shown = np.arange(size)
        if request.response and self.data is not None:
            shown = shown[~np.isnan(self.observed())]

        def simulate(_: int, chosen: Ints, repeat: int) -> Floats:
            named = by_name(self.sizes, draws.values[0, chosen].T)
            rng = stream(request.seed, Branch.NOISE, repeat)
            values = simulate_data(self.simulator, named, tuple(self.shape), rng)
            return values.reshape(-1, size)[:, shown]

        chosen = request.chosen(draws.values.shape[1])
        return SimulatedPredictive(
            request=request,
            index=frame.index,
            positions=shown,
            draw_count=chosen.size,
            edges=np.array([0, shown.size]),
            chosen=chosen,
            simulate=simulate,
            inputs=lambda _, chosen: draws.values[0, chosen].T,
        )
