import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.mcmc.planning import layout

VISITS = 5


def trial(patients):
    """Correlated visits, with dropout."""
    rng, week = np.random.default_rng(1), np.arange(VISITS)
    covariance = 0.7 ** np.abs(week[:, None] - week) * np.outer(1 + week / 5, 1 + week / 5) + 0.3
    y = rng.multivariate_normal(week / 10, covariance, patients).ravel()
    rows = pd.DataFrame({"id": np.arange(patients).repeat(VISITS), "y": y})
    rows["week"] = np.tile(week, patients)
    return rows[rows.week <= rng.geometric(0.1, patients).repeat(VISITS)]


def crossed_slopes():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(rng.normal(0.5, 1, (300, 4)), columns=list("abcd"))
    rows = rows.assign(g=np.arange(300) % 20, h=np.arange(300) // 20)
    slopes = rng.normal(0, 0.5, (20, 4))[rows.g]
    return rows.assign(y=rng.normal((slopes * rows[list("abcd")]).sum(axis=1) + rows.h % 3))


@pytest.mark.parametrize(
    ("formula", "data", "priors"),
    [
        ("y ~ week + (0 + C(week) | id)", trial(40), None),
        ("y ~ week + (0 + C(week) | id)", trial(40).query("week < 2"), None),
        ("y ~ a + (a + b + c + d | g) + (1 | h)", crossed_slopes(), {"cor": "lkj(2)"}),
    ],
)
def test_hamiltonian_steps_and_slices_find_one_posterior(formula, data, priors, monkeypatch):
    hamiltonian = pw.fit(formula, data, priors=priors, seed=1)
    monkeypatch.setattr(layout.Layout, "large_covariances", [])
    sliced = pw.fit(formula, data, priors=priors, seed=1)
    assert not np.array_equal(hamiltonian.draws("sigma")[:, :10], sliced.draws("sigma")[:, :10])
    ours, theirs = hamiltonian.summary(), sliced.summary()
    assert ((ours["mean"] - theirs["mean"]).abs() < 4 * np.hypot(ours.mcse, theirs.mcse)).all()
    np.testing.assert_allclose(ours.sd, theirs.sd, rtol=0.12)


def test_an_uncentred_sd_near_zero_is_visited_in_its_share():
    """Its density is flat there, as the likelihood is even in it and the prior is smooth."""
    priors = {"cor": "lkj(2)"}
    fit = pw.fit("y ~ a + (a + b + c + d | g)", crossed_slopes(), priors=priors, draws=4000, seed=1)
    nearest, further = np.histogram(fit.draws("sd(Intercept|g)"), [0, 0.025, 0.05])[0]
    assert nearest == pytest.approx(further, rel=0.25)


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y0 ~ 1 + (0 + C(k %% 31) | g)", "gaussian", "31 effects that vary by g .* is 30"),
        ("(y0 > 0) ~ 1 + (0 + C(k %% 17) | g)", "bernoulli", "17 effects that vary by g .* is 16"),
        ("C(k %% 18) ~ 1 + (1 | g)", "categorical", "17 effects that vary by g .* is 16"),
        (f"mvbind({', '.join(f'y{k}' for k in range(17))}) ~ 1", "gaussian", "17 responses"),
    ],
)
def test_a_correlation_matrix_past_its_limit_is_refused(formula, family, said):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(1000, 17))).add_prefix("y")
    with pytest.raises(pw.InputError, match=said):
        pw.fit(formula, data.assign(k=range(1000), g=data.index // 200), family)
