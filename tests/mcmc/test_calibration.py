from dataclasses import dataclass, replace

import numpy as np
import pytest

from poolwise.model.observations import INTERVAL, LEFT, RIGHT
from poolwise.model.priors import Gamma
from support.calibration import Scenario, miscalibrated
from support.hard_cases import crossing
from support.series import series_rows
from support.side_tables import BORDERS, PEDIGREE, TREE


def design(**levels):
    data = crossing(**levels)
    rng = np.random.default_rng(3)
    data["x"] = rng.normal(0.7, 1, len(data))  # off centre, so that a hidden centring would show
    data["z"] = rng.normal(-0.4, 1, len(data))
    data["y"] = np.arange(len(data)) % 2
    data["positive"] = rng.uniform(0.2, 0.8, len(data))
    data["grade"] = np.arange(len(data)) % 4 + 1
    data["n"] = 5
    data["censoring"] = "none"
    return data


NESTED, GROUPED = design(a=4, b=3, repeat=3), design(g=6, repeat=6)
# Large enough that the two factors are separate blocks.
CROSSED = design(a=30, b=24).sample(frac=0.6, random_state=0)
BASE = {"Intercept": "normal(0.3, 0.7)", "coef": "normal(0, 0.5)", "sd": "gamma(2, 4)"}
SIGMA = {**BASE, "sigma": "gamma(4, 6)"}
SLOPES = {"cor": "lkj(1.5)"}


def grouped(left, priors, observe=Scenario.observe, **options):
    return Scenario(f"{left} ~ x + (1 | g)", GROUPED, priors, options, observe)


def censored_outside(low, high):
    def observe(rows, y):
        censoring = (LEFT * (y <= low) + RIGHT * (y > high)).astype(np.int8)
        return rows._replace(y=np.clip(y, low, high), censoring=censoring)

    return observe


def in_three_classes(rows, y):
    """Counts are at most 1, exact, or above 4."""
    return censored_outside(1.5, 4)(rows, y)._replace(y=np.clip(y, 1, 4))


def in_bands(rows, y):
    """Values between the bounds are known only to lie above a multiple of 0.5, by at most that."""
    low = np.ceil(2 * y) / 2 - 0.5
    return rows._replace(y=low, end=low + 0.5, censoring=np.full(y.size, INTERVAL, np.int8))


def tallied(rows, y):
    """Each pair of like rows becomes a success and a failure, weighted by how often each came."""
    successes = y[::2] + y[1::2]
    return rows._replace(weights=np.column_stack([2 - successes, successes]).ravel())


STRUCTURES = {
    "nested gaussian": Scenario("z ~ x + (1 | a/b)", NESTED, SIGMA),
    "nested poisson": Scenario("y ~ x + (1 | a/b)", NESTED, BASE, {"family": "poisson"}),
    "crossed gaussian": Scenario("z ~ x + (1 | a) + (1 | b)", CROSSED, SIGMA),
    "crossed bernoulli": Scenario(
        "y ~ x + (1 | a) + (1 | b)", CROSSED, BASE, {"family": "bernoulli"}
    ),
    "three correlated effects gaussian": Scenario(
        "positive ~ x + z + (x + z | g)", GROUPED, SIGMA | SLOPES
    ),
    "correlated slope binomial": Scenario(
        "y | trials(n) ~ x + (x | g)", GROUPED, BASE | SLOPES, {"family": "binomial"}
    ),
    "mixture and variance priors": Scenario(
        "positive ~ x + z + (x || g)",
        GROUPED,
        {
            "Intercept": "cauchy(0, 1)",
            "x": "laplace(0.2, 0.1)",
            "z": "student_t(3, 0, 0.1)",
            "sd^2": "inv_gamma(3, 1)",
            "sigma": "uniform(0.5, 2)",
        },
    ),
}

ORDINAL = {"threshold": "normal(0, 1.5)", "coef": BASE["coef"], "sd": BASE["sd"]}
SHAPE, ZI = {"shape": "gamma(4, 1)"}, {"zi": "beta(2, 5)"}
PRECISE, HU = {"shape": "gamma(20, 1)"}, {"hu": "beta(2, 5)"}
FAMILIES_AND_TERMS = {
    "probit": grouped("y", BASE, family="bernoulli", link="probit"),
    "cloglog": grouped("y", BASE, family="bernoulli", link="cloglog"),
    "negative binomial": grouped("y", BASE | SHAPE, family="negative_binomial"),
    "student t": grouped("z", SIGMA | {"nu": "gamma(4, 0.7)"}, family="student_t"),
    "lognormal": grouped("positive", SIGMA, family="lognormal"),
    "gamma": grouped("positive", BASE | SHAPE, family="gamma"),
    "beta": grouped("positive", BASE | PRECISE, family="beta"),
    "ordinal logit": grouped("grade", ORDINAL, family="ordinal"),
    "ordinal probit": grouped("grade", ORDINAL, family="ordinal", link="probit"),
    "zero-inflated poisson": grouped("y", BASE | ZI, family="zero_inflated_poisson"),
    "zero-inflated negative binomial": grouped(
        "y", BASE | SHAPE | ZI, family="zero_inflated_negative_binomial"
    ),
    "zero-inflated binomial": grouped("y | trials(n)", BASE | ZI, family="zero_inflated_binomial"),
    "zero-inflated beta": grouped("positive", BASE | PRECISE | ZI, family="zero_inflated_beta"),
    "zero-one-inflated beta": grouped(
        "positive",
        BASE | PRECISE | {"zoi": "beta(2, 5)", "coi": "beta(2, 2)"},
        family="zero_one_inflated_beta",
    ),
    "hurdle poisson": grouped("y", BASE | HU, family="hurdle_poisson"),
    "hurdle negative binomial": grouped("y", BASE | SHAPE | HU, family="hurdle_negative_binomial"),
    "hurdle gamma": grouped("positive", BASE | SHAPE | HU, family="hurdle_gamma"),
    "hurdle lognormal": grouped("positive", SIGMA | HU, family="hurdle_lognormal"),
    "beta-binomial": grouped("y | trials(n)", BASE | SHAPE, family="beta_binomial"),
    "skew normal": grouped("z", SIGMA | {"skew": "normal(1, 3)"}, family="skew_normal"),
    "shifted lognormal": grouped(
        "positive", SIGMA | {"shift": "gamma(3, 3)"}, family="shifted_lognormal"
    ),
    "exgaussian": grouped("z", SIGMA | {"tail": "gamma(3, 3)"}, family="exgaussian"),
    "asymmetric laplace": grouped(
        "z", SIGMA | {"quantile": "constant(0.8)"}, family="asymmetric_laplace"
    ),
    "weibull": grouped("positive", BASE | {"shape": "gamma(8, 4)"}, family="weibull"),
    "censored exponential": grouped(
        "positive | cens(censoring)", BASE, censored_outside(0.2, 3), family="exponential"
    ),
    "censored hurdle negative binomial": grouped(
        "y | cens(censoring)",
        BASE | SHAPE | HU,
        in_three_classes,
        family="hurdle_negbinomial",
    ),
    "ordinal with disc": Scenario(
        "grade ~ x + (1 | g); disc ~ 0 + z",
        GROUPED,
        ORDINAL | {"disc~z": "normal(0, 0.4)"},
        {"family": "ordinal"},
    ),
    "categorical": Scenario(
        "kind ~ x + (1 | g)",
        GROUPED.assign(kind=np.resize(list("abc"), len(GROUPED))),
        {f"kind[{k}]~Intercept": BASE["Intercept"] for k in "bc"}
        | {"coef": BASE["coef"], "sd": BASE["sd"], **SLOPES},
        {"family": "categorical"},
    ),
    "known errors": grouped("z | se(positive)", BASE),
    "known errors and sigma": grouped("z | se(positive, sigma=TRUE)", SIGMA),
    "censored gaussian": grouped("z | cens(censoring)", SIGMA, censored_outside(-0.2, 1.5)),
    "censored lognormal": grouped(
        "positive | cens(censoring)", SIGMA, censored_outside(0, 3), family="lognormal"
    ),
    "censored student t": grouped(
        "z | cens(censoring)",
        SIGMA | {"nu": "gamma(4, 0.7)"},
        censored_outside(-1, 1.5),
        family="student_t",
    ),
    "censored gamma": grouped(
        "positive | cens(censoring)", BASE | SHAPE, censored_outside(0.4, 3), family="gamma"
    ),
    "weights": Scenario(
        "y | weights(n) ~ x + (1 | g)",
        GROUPED.assign(x=GROUPED.x.to_numpy()[::2].repeat(2)),
        BASE,
        {"family": "bernoulli"},
        tallied,
    ),
    "spline": Scenario("z ~ s(x, k=6) + (1 | g)", GROUPED, SIGMA),
    "sigma by level": grouped("z", SIGMA, sigma="~ C(y)"),
    "large covariance": Scenario(
        "positive ~ x + (x * z + y | g)", design(g=8, repeat=7), SIGMA | SLOPES
    ),
    "unstructured covariance": Scenario(
        "z ~ x + (0 + C(week) | g)", design(g=12, week=3), SIGMA | SLOPES
    ),
}
COLLINEAR = GROUPED.assign(z=GROUPED.x + 0.1 * GROUPED.z)
PRIORS = {
    "default gaussian": Scenario("positive ~ x + z + C(grade) + (x | g)", COLLINEAR, {}),
    "default spline": Scenario("z ~ s(x, k=5) + (1 | g)", GROUPED, {}),
    "default bernoulli": grouped("y", {}, family="bernoulli"),
    "default ordinal": grouped("grade", {}, family="ordinal"),
    "bounded gaussian": grouped(
        "z", SIGMA | {"x": "uniform(0, 0.3)", "Intercept": "lognormal(0, 1)"}
    ),
    "bounded poisson": grouped("y", BASE | {"x": "half_normal(-0.2, 0.5)"}, family="poisson"),
    "constants": grouped(
        "z", SIGMA | {"nu": "constant(4)", "x": "constant(1)"}, family="student_t"
    ),
}
# Narrow enough that no true mean is impossible.
POSITIVE = {"Intercept": "normal(6, 0.5)", "coef": "normal(0, 0.3)", "sd": "gamma(4, 12)"}
LINKS_AND_LIMITS = {
    "log-link gaussian": grouped("positive", SIGMA, link="log"),
    "identity-link poisson": grouped("y", POSITIVE, family="poisson", link="identity"),
    "inverse-link gamma": grouped("positive", POSITIVE | SHAPE, family="gamma", link="inverse"),
    "cauchit": grouped("y", BASE, family="bernoulli", link="cauchit"),
    "rate": grouped("y | rate(grade)", BASE | SHAPE, family="negative_binomial", link="softplus"),
    "truncated gaussian": grouped("positive | trunc(lb=0, ub=2)", SIGMA),
    "truncated counts": grouped("grade | trunc(lb=1)", BASE | SHAPE, family="negative_binomial"),
    "truncated intervals": grouped("positive | cens(censoring, n) + trunc(lb=0)", SIGMA, in_bands),
    "censored poisson": grouped(
        "y | cens(censoring)", BASE, censored_outside(1, 3), family="poisson"
    ),
    "censored binomial": grouped(
        "y | trials(n) + cens(censoring)", BASE, censored_outside(1, 3), family="binomial"
    ),
    "censored beta": grouped(
        "positive | cens(censoring)",
        BASE | {"shape": "gamma(20, 1)"},
        censored_outside(0.3, 0.7),
        family="beta",
    ),
}
LENGTH = "lognormal(0, 0.4)"
CURVES = {
    "curve by a factor": Scenario("positive ~ C(y) + s(x, by=C(y), k=5)", GROUPED, SIGMA),
    "curve by a number": Scenario("y ~ s(x, by=z, k=5)", GROUPED, BASE, {"family": "poisson"}),
    "cyclic curve": Scenario('y ~ z + s(x, bs="cc", k=6)', GROUPED, BASE, {"family": "bernoulli"}),
    "thin plate": Scenario("positive ~ s(x, z, k=10)", GROUPED, SIGMA),
    "tensor product": Scenario("positive ~ t2(x, z, k=4)", GROUPED, SIGMA),
    "fixed splines": Scenario("positive ~ ns(x, 3) + bs(z, 4)", GROUPED, {}),
    "default process": Scenario("z ~ gp(x, k=12) + (1 | g)", GROUPED, {}),
    "process of two variables": Scenario(
        "y ~ positive + gp(x, z, k=5)",
        GROUPED,
        BASE | {"lscale(gp(x,z)[x])": LENGTH, "lscale(gp(x,z)[z])": LENGTH},
        {"family": "poisson"},
    ),
}
SEVERAL = {
    "mean and spread that share groups": Scenario(
        "z ~ x + (1 | p | g); sigma ~ x + (1 | p | g)",
        GROUPED,
        BASE
        | SLOPES
        | {"sigma~Intercept": "normal(0, 0.3)", "sigma~x": "normal(0, 0.2)"}
        # The default's tail gives groups whose noise is lost in the rounding of their mean.
        | {"sigma~sd": BASE["sd"]},
    ),
    "zeros with a formula": Scenario(
        "y ~ x + (1 | g); zi ~ z",
        GROUPED,
        BASE | {"zi~Intercept": "normal(-1, 0.7)"},
        {"family": "zero_inflated_poisson"},
    ),
}


def related(term, family, priors):
    tables = {"kin": PEDIGREE, "tree": TREE, "borders": BORDERS}
    left, rows = "z" if family == "gaussian" else "y", design(g=8, repeat=4)
    rows = rows.assign(g=np.resize(list("abcdefgh"), 32), other=np.resize(list("hgfab"), 32))
    return Scenario(f"{left} ~ x + {term}", rows, priors, {"family": family, "tables": tables})


RELATED = {
    "pedigree": related("(x | gr(g, pedigree=kin)) + (1 | g)", "gaussian", SIGMA | SLOPES),
    "tree": related("(1 | gr(g, tree=tree))", "poisson", BASE),
    "icar": related("car(borders, g, type='icar')", "gaussian", SIGMA),
    "bym2": related("car(borders, g)", "poisson", BASE),
    "memberships": related("(1 | mm(g, other, weights=cbind(positive, n)))", "bernoulli", BASE),
}
TIMED = series_rows(5, 7).assign(z=lambda rows: rows.y, y=lambda rows: rows.h)
IN_TIME = {
    "autocorrelated residuals": Scenario("z ~ x + (1 | g) + ar(t, g)", TIMED, SIGMA),
    "latent autoregression": Scenario("y ~ x + ar(t, g)", TIMED, BASE, {"family": "poisson"}),
    "random walk": Scenario("y ~ x + rw(t)", TIMED, BASE, {"family": "poisson"}),
    "smooth random walk": Scenario("z ~ x + (1 | g) + rw(t, order=2)", TIMED, SIGMA),
}
SHRINKAGE = {
    "horseshoe": Scenario(
        "positive ~ x * z + (1 | g)", COLLINEAR, SIGMA | {"coef": "horseshoe(0.3, 1)"}
    ),
    "horseshoes in two formulas": Scenario(
        "positive ~ x + z; sigma ~ x + z",
        GROUPED,
        {"Intercept": BASE["Intercept"], "sigma~Intercept": "normal(0, 0.3)"}
        | {"coef": "horseshoe(0.3, 1)", "sigma~coef": "horseshoe(0.1, 0.2)"},
    ),
}
SCENARIOS = STRUCTURES | FAMILIES_AND_TERMS | LINKS_AND_LIMITS | PRIORS | CURVES | SEVERAL | RELATED
SCENARIOS |= SHRINKAGE | IN_TIME


@pytest.mark.parametrize("name", SCENARIOS)
def test_true_values_rank_uniformly_among_the_draws(name):
    assert miscalibrated(SCENARIOS[name], 100 if name in STRUCTURES else 50) == {}


@pytest.mark.thorough
@pytest.mark.parametrize("name", SCENARIOS)
def test_true_values_rank_uniformly_over_many_replicates(name):
    """A bias of a quarter of an sd would be six standard errors, and the limit is four."""
    assert miscalibrated(SCENARIOS[name], 600) == {}


@dataclass(frozen=True)
class LessItsJacobian(Gamma):
    """A sampler that moves log(sd) and forgets the Jacobian divides the density by sd."""

    def density(self):
        density = super().density()
        return density._replace(power=density.power - 1)


def without_jacobian(priors):
    return {
        name: replace(one, prior=LessItsJacobian(one.prior.shape, one.prior.rate))
        if name.startswith("sd(")
        else one
        for name, one in priors.items()
    }


@pytest.mark.parametrize("name", ["nested gaussian", "correlated slope binomial"])
def test_calibration_fails_when_a_jacobian_is_removed(name):
    found = miscalibrated(SCENARIOS[name], 100, without_jacobian)
    assert any(quantity.startswith("sd(") for quantity, _ in found)
