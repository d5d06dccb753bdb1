import numpy as np
import pandas as pd

from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.likelihood import RowLikelihood
from support.layouts import layout_of


def test_a_softmax_has_the_scores_and_information_of_its_density():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.choice(list("abcde"), 700), "x": rng.normal(size=700)})
    likelihood = RowLikelihood(Data(layout_of("y ~ x", data, family="categorical")))
    eta, hypers = rng.normal(0, 2, (4, 700)), np.zeros(0)
    here = likelihood.at(eta, hypers)
    information = likelihood.information(eta, hypers, here.weight)
    for k, step in enumerate(1e-5 * np.eye(4)[..., None]):
        above, below = likelihood.at(eta + step, hypers), likelihood.at(eta - step, hypers)
        np.testing.assert_allclose(here.score[k], (above.density - below.density) / 2e-5, atol=1e-8)
        np.testing.assert_allclose(information[k], (below.score - above.score) / 2e-5, atol=1e-8)
