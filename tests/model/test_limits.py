"""Intervals and truncation, round every family that has tails."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import poolwise as pw
from poolwise.model.families import FAMILIES, find_family
from poolwise.model.family import DENSITY, SCORE, WEIGHT
from poolwise.model.observations import INTERVAL, LEFT, OBSERVED, RIGHT, Observations
from support.distributions import REFERENCES, case, mp
from support.likelihoods import by_name

TRUNCATED = frozenset({"trunc"})
NAMES = list(dict.fromkeys(family.name for family in FAMILIES if family.takes("trunc")))
# Each takes its own way to the moments, or has something odd at the end of its support.
SOME = ["gaussian", "student_t", "lognormal", "gamma", "beta", "weibull", "hurdle_gamma"]
SOME += ["poisson", "negative_binomial", "binomial", "zero_inflated_poisson"]
INF = np.inf


class Truncated:
    """A family with ordinary parameters, and four rising values that its response can have."""

    def __init__(self, name):
        self.reference = REFERENCES[name]
        self.own = self.reference.own[0]
        self.family, self.named = by_name(find_family(name, wrappers=TRUNCATED), self.own)
        self.is_count = self.family.response == "count"
        # Both tails at a value include an atom at zero, which swamps a far smaller probability.
        self.highest_eta = 1.5 if name.startswith(("zero", "hurdle")) else INF
        self.values = [1, 3, 4, 8] if self.is_count else [0.55, 0.7, 0.8, 0.95]

    def rows(self, size, y=np.nan, **known):
        return Observations.of(np.full(size, y), trials=self.reference.trials, **known)

    def scipy(self, eta):
        return self.reference.scipy(case(self.family, eta, np.array(self.own, float)))

    def at(self, eta, y):
        return case(self.family, eta, [mp.mpf(x) for x in self.own], mp.mpf(y))

    def mass(self, eta, low, high):
        def tail(y, side):
            is_end = np.isinf(y)
            return int(side * y < 0) if is_end else self.reference.tail(self.at(eta, y), side)

        if tail(low, 1) < 0.5:
            return tail(low, 1) - tail(high, 1)
        return tail(high, -1) - tail(low, -1)


@pytest.mark.parametrize(
    "name", [x if x in SOME else pytest.param(x, marks=pytest.mark.long) for x in NAMES]
)
def test_every_mix_of_limits_agrees_with_fifty_digits_far_into_both_tails(name):
    own, step = Truncated(name), mp.mpf(10) ** -12
    lower, y, end, upper = own.values
    etas = np.array([-12.0, 0.6, min(5.0, own.highest_eta)])
    for bounds in [(lower, upper), (lower, INF), (-INF, upper), (-INF, INF)]:
        covered = {LEFT: (bounds[0], y), RIGHT: (y, bounds[1]), INTERVAL: (y, end)}
        for side in (OBSERVED, LEFT, RIGHT, INTERVAL):

            def exact(eta, side=side, covered=covered, bounds=bounds):
                seen = own.mass(eta, *covered[side]) if side else None
                return mp.log(
                    (seen or own.reference.density(own.at(eta, y))) / own.mass(eta, *bounds)
                )

            rows = own.rows(3, y, censoring=side, end=end, lower=bounds[0], upper=bounds[1])
            out = own.family.evaluate(etas, own.named, rows)
            above, below = (np.array([exact(eta + h) for eta in etas]) for h in (step, -step))
            density, score = above.astype(float), ((above - below) / (2 * step)).astype(float)
            found = out[DENSITY] + own.family.constant(rows)
            np.testing.assert_allclose(found, density, rtol=1e-9, atol=1e-8)
            np.testing.assert_allclose(out[SCORE], score, rtol=1e-6, atol=1e-6)
            assert np.all((out[WEIGHT] > 0) & np.isfinite(out[WEIGHT]))


def test_a_normal_is_right_hundreds_of_sds_from_its_bounds():
    family = find_family("gaussian", wrappers=TRUNCATED)
    eta, own = np.array([-300.0, -40, 40, 300]), {"sigma": np.ones(1)}
    rows = Observations.of([0.001, 0.01, 0.99, 0.999], lower=0, upper=1)
    expected = stats.truncnorm(-eta, 1 - eta, eta)
    found = family.evaluate(eta, own, rows)[DENSITY]
    np.testing.assert_allclose(found, expected.logpdf(rows.y), rtol=1e-9)
    np.testing.assert_allclose(family.mean(eta, own, rows), expected.mean(), rtol=1e-5)


def test_rows_get_their_own_limits_and_parameters_in_a_long_run():
    rng, size = np.random.default_rng(0), 700
    eta, sigma, y = rng.normal(size=size), rng.uniform(0.5, 2, size), rng.normal(size=size)
    lower = np.where(rng.random(size) < 0.5, y - rng.random(size), -INF)
    upper = np.where(rng.random(size) < 0.5, y + 1 + rng.random(size), INF)
    sides = rng.choice([OBSERVED, INTERVAL], size)
    rows = Observations.of(y, censoring=sides, end=y + 1, lower=lower, upper=upper)
    found = find_family("gaussian", wrappers=TRUNCATED).evaluate(eta, {"sigma": sigma}, rows)
    within = stats.truncnorm((lower - eta) / sigma, (upper - eta) / sigma, eta, sigma)
    expected = np.where(sides, within.cdf(y + 1) - within.cdf(y), within.pdf(y))
    np.testing.assert_allclose(np.exp(found[DENSITY]), expected, rtol=1e-8)


def moments_of(own, eta, lower, upper):
    scipy = own.scipy(eta)
    if own.is_count:
        counts = np.arange(max(lower + 1, 0), min(upper, 900) + 1)
        sums = [scipy.pmf(counts) @ counts**k for k in range(3)]
    else:
        is_signed = scipy.cdf(-1) > 0
        low, high = max(lower, -INF if is_signed else 0), 1 if "beta" in own.family.name else INF
        atom = scipy.cdf(0) if lower < 0 and not is_signed else 0
        sums = [
            integrate.quad(lambda y, k=k: y**k * scipy.pdf(y), low, min(upper, high), epsabs=0)[0]
            + atom * (k == 0)
            for k in range(3)
        ]
    return sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]) ** 2


@pytest.mark.parametrize("name", SOME)
def test_moments_and_draws_are_those_within_the_bounds_even_with_little_mass_there(name):
    own, size, rng = Truncated(name), 4000, np.random.default_rng(1)
    lower, _, _, upper = own.values
    for eta, bounds in [
        (0.6, (lower, upper)),
        (0.6, (lower, INF)),
        (0.6, (-INF, upper)),
        (-2.5, (lower, INF)),
        (4.0, (-INF, upper)),
        (min(4.0, own.highest_eta), (lower, upper)),
    ]:
        mean, variance = moments_of(own, eta, *bounds)
        etas, rows = np.full(size, eta), own.rows(size, lower=bounds[0], upper=bounds[1])
        one = etas[:1], own.named, rows.take(slice(1))
        assert own.family.mean(*one) == pytest.approx(mean, abs=1e-4 * np.sqrt(variance))
        assert own.family.variance(*one) == pytest.approx(variance, rel=1e-3)
        drawn = own.family.draw(rng, etas, own.named, rows)
        assert np.all((drawn > bounds[0]) & (drawn <= bounds[1]))
        for y in np.quantile(drawn, [0.1, 0.5, 0.9], method="nearest"):
            share = float(own.mass(eta, bounds[0], y) / own.mass(eta, *bounds)) if y else None
            if share is not None:
                assert abs((drawn <= y).mean() - share) <= 4 * np.sqrt(share * (1 - share) / size)


def test_counts_too_many_to_sum_are_integrated():
    family = find_family("zero_inflated_poisson", wrappers=TRUNCATED)
    rows, own = Observations.of([np.nan], lower=4990), {"zi": np.array([0.3])}
    whole, eta = stats.poisson(5000), np.log([5000.0])
    mean = whole.expect(lb=4991, ub=6000, conditional=True, maxcount=5000)
    assert family.mean(eta, own, rows) == pytest.approx(mean, abs=0.01)


def test_an_open_tail_of_a_student_t_may_have_no_mean():
    family = find_family("student_t", wrappers=TRUNCATED)
    own = {"sigma": np.ones(1), "nu": np.array([0.9, 1.5, 0.9])}
    rows = Observations.of(np.zeros(3), lower=0, upper=[INF, INF, 2])
    mean, variance = (f(np.zeros(3), own, rows) for f in (family.mean, family.variance))
    assert np.isnan(mean[0])
    assert variance[1] == INF
    assert mean[2] == pytest.approx(stats.t(0.9).expect(lb=0, ub=2, conditional=True))


def test_an_exposure_multiplies_the_mean_and_the_shape():
    family = find_family("negative_binomial", "sqrt", wrappers=frozenset({"rate", "trunc"}))
    assert pickle.loads(pickle.dumps(family)) is family
    t, eta, own = np.linspace(0.2, 9, 300), np.full(300, 1.5), {"shape": np.array([2.0])}
    rows = Observations.of(np.arange(300) % 7 + 1, exposure=t, lower=0)
    whole = stats.nbinom(2 * t, 2 / (2 + 1.5**2))
    found = family.evaluate(eta, own, rows)[DENSITY] + family.constant(rows)
    np.testing.assert_allclose(found, whole.logpmf(rows.y) - whole.logsf(0))
    np.testing.assert_allclose(family.mean(eta, own, rows), whole.mean() / whole.sf(0))


def test_default_priors_keep_their_scale_when_most_values_are_censored():
    y = stats.norm(5, 2).ppf((np.arange(400) + 0.5) / 400)
    rows = pd.DataFrame({"y": y.clip(max=2.5), "known": np.where(y > 2.5, "right", "none")})
    stated = pw.priors.default("y | cens(known) ~ 1", rows).prior["sigma"]
    assert float(stated.rstrip(")").split(",")[-1]) == pytest.approx(2, rel=0.05)


def test_a_value_that_is_rounded_to_the_limit_of_truncation_is_no_misfit():
    y = stats.truncnorm(-0.5, np.inf, 11, 2).ppf((np.arange(100) + 0.5) / 100).round(1)
    fit = pw.fit("y | trunc(lb=10) ~ 1", {"y": y}, seed=1)
    assert y.min() == 10
    assert "trunc()" not in str(pw.predictive_check(fit, seed=1))
