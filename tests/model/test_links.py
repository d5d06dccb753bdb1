"""Links that a family's kernel was not written for."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

from poolwise.model.families import FAMILIES, find_family
from poolwise.model.family import DENSITY, SCORE, WEIGHT
from poolwise.model.observations import RIGHT, Observations
from poolwise.model.targets import find_target
from poolwise.posterior.prediction.joint_averaging import average
from support.distributions import REFERENCES, case
from support.likelihoods import by_name

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "1/mu^2": lambda eta: 1 / np.sqrt(eta),
    "sqrt": np.square,
    "softplus": lambda eta: np.log1p(np.exp(eta)),
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "cauchit": stats.cauchy.cdf,
}
OWN_SCALE = {"identity": lambda mean: mean, "log": np.log, "logit": special.logit}
# Every link of one family of each kind, and one link of every other family.
WHOLE = ("gaussian", "poisson", "gamma", "beta", "binomial")
CASES = dict.fromkeys(
    (family.name, link.name)
    for family in FAMILIES
    for link in (family.links if family.name in WHOLE else family.links[-1:])
    if find_family(family.name, link.name).unlinked
)


@pytest.mark.parametrize(("name", "link"), CASES)
def test_the_likelihood_is_the_familys_at_the_mean_that_the_link_gives(name, link):
    reference, size = REFERENCES[name], 600
    family, own = by_name(find_family(name, link), reference.own[0])
    assert pickle.loads(pickle.dumps(family)) is family
    eta = family.link.forward(np.linspace(0.05, 0.95, size))
    np.testing.assert_allclose(MEANS[link](eta), np.linspace(0.05, 0.95, size))
    rows = Observations.of(np.zeros(size), trials=reference.trials)
    rows = rows._replace(y=family.draw(np.random.default_rng(0), eta, own, rows))
    assert np.isfinite(family.evaluate(family.start(rows), own, rows)).all()
    below, out, above = (family.evaluate(eta + h, own, rows) for h in (-1e-6, 0, 1e-6))
    slopes = (above[DENSITY] - below[DENSITY]) / 2e-6
    np.testing.assert_allclose(out[SCORE], slopes, rtol=1e-5, atol=1e-6)
    assert np.all(out[WEIGHT] >= 0)
    for at in (0, 300, 599):
        moved = OWN_SCALE[family.unlinked.link.name](MEANS[link](eta[at]))
        scipy = reference.scipy(case(family.unlinked, moved, np.array(reference.own[0], float)))
        density = (scipy.logpdf if family.response == "continuous" else scipy.logpmf)(rows.y[at])
        assert out[DENSITY, at] + family.constant(rows)[at] == pytest.approx(density)
        assert family.mean(eta, own, rows)[at] == pytest.approx(scipy.mean())


@pytest.mark.parametrize(
    ("name", "link", "eta"),
    [
        ("poisson", "identity", -0.1),
        ("gamma", "inverse", -1),
        ("gamma", "1/mu^2", -1),
        ("gaussian", "inverse", 0),
        ("binomial", "log", 0.1),
        ("binomial", "identity", 1.1),
    ],
)
def test_an_impossible_mean_has_no_likelihood(name, link, eta):
    family, own = by_name(find_family(name, link), REFERENCES[name].own[0])
    rows, etas = Observations.of([1.0]), np.array([eta], float)
    assert family.evaluate(etas, own, rows)[:, 0].tolist() == [-np.inf, 0, 0]
    assert not np.isfinite(family.mean(etas, own, rows)).any()
    assert not np.isfinite(family.draw(np.random.default_rng(0), etas, own, rows)).any()


@pytest.mark.parametrize("link", ["probit", "cloglog", "cauchit"])
def test_a_chance_near_one_keeps_its_digits(link):
    latent = {"probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}[link]
    eta = np.array([-60.0, 6.0, 60.0])
    rows = Observations.of([0, 0, 0], trials=1, censoring=[RIGHT, 0, 0])
    found = find_family("binomial", link).evaluate(eta, {}, rows)[DENSITY]
    np.testing.assert_allclose(found, [latent.logcdf(-60), *latent.logsf(eta[1:])], rtol=1e-11)


@pytest.mark.parametrize(
    ("name", "link"), [("poisson", "sqrt"), ("poisson", "softplus"), ("beta", "cauchit")]
)
@pytest.mark.parametrize("sd", [0.2, 3.0])
def test_the_average_over_groups_is_the_integral(name, link, sd):
    family, own = by_name(find_family(name, link), REFERENCES[name].own[0])
    centre, rows = 0.7, Observations.of([0.0])
    found = average(
        find_target(family),
        lambda predictors, _: family.mean(predictors["mu"], own, rows),
        {"mu": np.full((1, 1), centre)},
        {("mu", "mu"): np.full((1, 1), sd**2)},
    )
    expected = integrate.quad(lambda z: MEANS[link](centre + sd * z) * stats.norm.pdf(z), -9, 9)[0]
    assert found[0, 0] == pytest.approx(expected, rel=2e-4)
