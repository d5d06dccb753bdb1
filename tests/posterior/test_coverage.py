import numpy as np
import pandas as pd
import pytest

import poolwise as pw


@pytest.mark.parametrize("known", [True, False])
def test_outcome_intervals_cover_as_often_as_they_say(known):
    """A held-out row in each of 4,000 groups. Few rows each leave the effects uncertain."""
    rng, groups = np.random.default_rng(1), 4000
    effects = rng.multivariate_normal([0, 0], [[4, -1], [-1, 1]], 2 * groups)

    def rows(g):
        x = rng.normal(1, 1, g.size)
        y = 3 + effects[g, 0] + (0.5 + effects[g, 1]) * x + rng.normal(size=g.size)
        return pd.DataFrame({"g": g, "x": x, "y": y})

    fit = pw.fit("y ~ x + (x | g)", rows(np.arange(groups).repeat(3)), seed=1)
    held_out = rows(np.arange(groups) + (0 if known else groups))
    found = fit.predict(held_out, kind="outcome")
    assert (found["new_group"] != known).all()
    covered = held_out["y"].between(found["lower"], found["upper"]).mean()
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / groups)
