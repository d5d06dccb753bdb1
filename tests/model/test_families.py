"""Every record in the table of families, with each kind of censoring that it takes."""

import pickle

import numpy as np
import pytest
from scipy import stats

from poolwise import InputError
from poolwise.formula.evaluation.response import MOST_CATEGORIES
from poolwise.jit.stack import PIECE
from poolwise.model.families import FAMILIES, find_family
from poolwise.model.family import DENSITY, SCORE, WEIGHT, at_rows
from poolwise.model.observations import LEFT, OBSERVED, RIGHT, Observations
from support.distributions import REFERENCES, case, exact
from support.likelihoods import by_name, pointwise


def label(family):
    return f"{family.name}-{family.link.name}"


def those(wanted):
    return pytest.mark.parametrize("family", [f for f in FAMILIES if wanted(f)], ids=label)


every_family = those(lambda family: True)
every_censoring = pytest.mark.parametrize(
    ("family", "side"),
    [
        pytest.param(family, side, id=f"{label(family)}-{name}")
        for family in FAMILIES
        for name, side in {"observed": OBSERVED, "left": LEFT, "right": RIGHT}.items()
        if side == OBSERVED or "cens" in family.additions
    ],
)


def run(family, rows, eta, own, first=0, kernel="kernel"):
    eta = np.array(eta, float)
    out = np.full((3, eta.size), np.nan)
    family, named = by_name(family, own)
    in_order = np.array([named[one.name][0] for one in family.parameters], float)
    getattr(family, kernel)(rows, first, eta, in_order, out)
    return out


def ordinary(family):
    return np.array(REFERENCES[family.name].own[0], float)


def has_atoms(family):
    return any(own.name in ("zi", "hu", "zoi") for own in family.parameters)


def largest(family):
    is_bounded = "trials" in family.additions or family.name == "zero_one_inflated_beta"
    top = 3 if family.response == "ordered" else np.inf
    return REFERENCES[family.name].trials if is_bounded else top


def usual(family):
    return by_name(family, ordinary(family))[1]


def simulate(family, eta, side=OBSERVED):
    rows = Observations.of(np.zeros(eta.size), trials=REFERENCES[family.name].trials)
    y = family.draw(np.random.default_rng(1), eta, usual(family), rows)
    y = np.where(np.equal(side, RIGHT) & (y == largest(family)), y - 1, y)  # nothing is above it
    return Observations.of(y, trials=rows.trials, censoring=side)


def log_likelihood(family, rows, eta, own):
    family, named = by_name(family, [own])
    return pointwise(family, eta[None], named, rows)[0]


@every_censoring
def test_log_likelihood_agrees_with_scipy(family, side):
    for eta in (-2.0, 0.3, 2.0):
        etas = np.full(200, eta)
        rows = simulate(family, etas, side)
        scipy = REFERENCES[family.name].scipy(case(family, eta, ordinary(family)))
        observed = scipy.logpdf if family.response == "continuous" else scipy.logpmf
        expected = {OBSERVED: observed, LEFT: scipy.logcdf, RIGHT: scipy.logsf}[side](rows.y)
        found = log_likelihood(family, rows, etas, ordinary(family))
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


@every_censoring
def test_density_and_score_hold_far_into_both_tails_and_at_extreme_parameters(family, side):
    reference = REFERENCES[family.name]
    steps = np.array([-150, -30, -3.6, -0.11, -0.09, -1e-5, 0, 3e-5, 0.09, 0.11, 3.3, 30, 150])
    steps = steps[steps < 6] if family.link.name == "cloglog" else steps  # P(0) is e^-(e^eta)
    for own in reference.own:
        for y in (y for y in reference.y if (y, side) != (largest(family), RIGHT)):
            rows = Observations.of(np.full(steps.size, y), trials=reference.trials, censoring=side)
            eta = family.start(rows) + steps
            density, score = np.transpose([exact(family, y, at, own, side) for at in eta])
            out = run(family, rows, eta, own)
            # Rounding eta, or the mean that it gives, alone moves the answers by this much.
            slack = 4e-16 * (1 + np.abs(eta))
            error = np.abs(log_likelihood(family, rows, eta, own) - density)
            assert np.all(error <= 1e-11 * (1 + np.abs(density)) + slack * np.abs(score)), (own, y)
            error = np.abs(out[SCORE] - score)
            allowed = 1e-9 * (1 + np.abs(score)) + slack * out[WEIGHT]
            if side and family.name.endswith("beta"):  # its score is a finite difference
                allowed += 1e-6 * (np.abs(score) + np.sqrt(out[WEIGHT]))
            assert np.all(error <= allowed), (own, y)
            assert np.all((out[WEIGHT] >= 0) & np.isfinite(out[WEIGHT])), (own, y)


@every_censoring
def test_score_is_the_slope_and_weight_is_near_the_average_curvature(family, side):
    eta, step = np.random.default_rng(2).normal(0.5, 1, 20_000), 1e-5
    rows = simulate(family, eta, side)
    below, out, above = (run(family, rows, eta + h, ordinary(family)) for h in (-step, 0, step))
    slopes = (above - below) / (2 * step)
    np.testing.assert_allclose(out[SCORE], slopes[DENSITY], rtol=1e-6, atol=1e-7)
    assert np.all(out[WEIGHT] > 0)
    if has_atoms(family) and side != OBSERVED:  # the curvature takes both signs, and cancels
        assert 0.5 < out[WEIGHT].mean() / np.abs(slopes[SCORE]).mean() < 1.25
    elif side == OBSERVED and family.name == "asymmetric_laplace":  # it bends only at a point
        assert out[WEIGHT].mean() == pytest.approx(np.mean(out[SCORE] ** 2), rel=0.03)
    elif side != OBSERVED and family.link.name == "cloglog":  # it leaves out the link's own bend
        assert 0.7 < out[WEIGHT].mean() / -slopes[SCORE].mean() < 1.4
    else:
        assert 0.9 < out[WEIGHT].mean() / -slopes[SCORE].mean() < 1.25


@every_censoring
def test_an_eta_beyond_reach_never_looks_likely(family, side):
    eta = np.array([-np.inf, -1e300, -1e4, -720, 720, 1e4, 1e300, np.inf, np.nan])
    reference = REFERENCES[family.name]
    # A truncated count of 1 is certain as eta falls.
    y = min(
        reference.y, key=lambda x: abs(x - (7 if family.hurdle and family.hurdle.least else 0.8))
    )
    rows = Observations.of(np.full(eta.size, y), trials=reference.trials, censoring=side)
    found = log_likelihood(family, rows, eta, ordinary(family))
    certain = np.sign(eta) == (1 if family.response in ("binary", "categorical") else side)
    # Atoms keep their share of a tail, wherever eta is.
    limits = [exact(family, y, at, ordinary(family), side)[0] for at in (-45, 45) if side]
    least, most = sorted(limits) if has_atoms(family) and side else (-30, 0)
    assert np.isnan(found[-1])
    assert not np.any(found[~certain] > max(least + 1e-12, -30))
    assert not np.any(np.isfinite(found[certain]) & (np.abs(found[certain] - most) > 1e-12))


@every_family
def test_a_row_gives_the_same_in_any_chunk(family):
    rng = np.random.default_rng(3)
    eta = rng.normal(0, 1, 300)
    sides = rng.choice([LEFT, RIGHT, *[OBSERVED] * 20], 300) * ("cens" in family.additions)
    rows = simulate(family, eta, sides)
    whole = run(family, rows, eta, ordinary(family))
    for first, size in [(0, 0), (299, 1), (17, 3), (100, 133)]:
        part = run(family, rows, eta[first : first + size], ordinary(family), first)
        np.testing.assert_allclose(part, whole[:, first : first + size], rtol=1e-12, atol=1e-13)


@every_family
def test_draws_mean_and_variance_follow_the_distribution(family):
    own, size = ordinary(family), 20_000
    scipy = REFERENCES[family.name].scipy(case(family, 0.6, own))
    eta = np.full(size, 0.6)
    rows = simulate(family, eta)
    counted_from = family.response == "ordered"
    for moment, expected in [
        (family.mean, scipy.mean() + counted_from),
        (family.variance, scipy.var()),
    ]:
        if family.response == "categorical":
            with pytest.raises(InputError, match="no mean"):
                moment(eta, usual(family), rows)
        else:
            np.testing.assert_allclose(moment(eta, usual(family), rows), expected)
    assert abs(rows.y.mean() - scipy.mean()) < 4 * scipy.std() / np.sqrt(size)
    upper = scipy.cdf(rows.y)
    lower = scipy.cdf(rows.y - (1e-12 if family.response == "continuous" else 1))
    uniform = lower + np.random.default_rng(4).random(size) * (upper - lower)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@every_family
def test_each_draw_of_the_parameters_goes_with_its_own_eta(family):
    eta = np.random.default_rng(5).normal(size=(2, 3, 4))
    own = by_name(family, ordinary(family) * np.linspace(1, 1.5, 6).reshape(2, 3, 1))[1]
    rows = simulate(family, eta[0, 0])
    assert family.draw(np.random.default_rng(5), eta, own, rows).shape == eta.shape
    has_mean = family.response != "categorical"
    for function in (family.mean, family.variance) if has_mean else ():
        one = function(eta[1, 2], {name: x[1, 2] for name, x in own.items()}, rows)
        np.testing.assert_allclose(function(eta, own, rows)[1, 2], one)


@every_family
def test_draws_at_extreme_parameters_keep_the_rules_and_have_a_start(family):
    reference, eta = REFERENCES[family.name], np.linspace(-45, 45, 500)
    for own in reference.own:
        rows = Observations.of(np.zeros(eta.size), trials=reference.trials)
        y = family.draw(np.random.default_rng(6), eta, by_name(family, own)[1], rows)
        rows = rows._replace(y=y)
        assert not any(rule.broken.any() for rule in family.rules(rows))
        assert np.isfinite(family.start(rows)).all()


@every_family
def test_rules_refuse_exactly_the_impossible_responses(family):
    reference = REFERENCES[family.name]
    beyond = [] if family.probabilities else [13]  # more categories are always possible
    rows = Observations.of([-1, 0, 0.5, 1, 2, 2.5, *beyond], trials=reference.trials)
    scipy = reference.scipy(case(family, 0.3, ordinary(family)))
    possible = (scipy.pdf if family.response == "continuous" else scipy.pmf)(rows.y) > 0
    possible &= (rows.y > 0) | (family.name != "exponential")  # as for a Weibull or a gamma
    broken = np.zeros(rows.y.size, bool)
    for rule in family.rules(rows):
        broken |= rule.broken
    np.testing.assert_array_equal(broken, ~possible)


@every_family
def test_a_family_survives_pickling_and_starts_within_its_priors(family):
    assert pickle.loads(pickle.dumps(family)) is family
    for parameter in (own for own in family.parameters if own.default_prior):
        low, high = parameter.default_prior.distribution().ppf([0.1, 0.9])
        assert low <= parameter.start <= high
        assert parameter.start < parameter.high


@those(lambda family: family.has_sigma)
@pytest.mark.parametrize("sigmas", [[0.0], [0.5], [0.5, 3.0]])
def test_each_row_has_its_own_sigma_and_its_known_error(family, sigmas):
    if sigmas == [0] and "se" not in family.additions:
        sigmas = [0.9]
    se = np.array([0.1, 2.0, 0.3, 1.0]) * ("se" in family.additions)
    sides = np.array([OBSERVED, LEFT, RIGHT, OBSERVED]) * ("cens" in family.additions)
    rows = Observations.of([1.0, 2.0, 3.0, 4.0], se=se, censoring=sides)
    own, eta = ordinary(family)[:-1], np.full(4, 0.8)
    named = at_rows(usual(family) | {"sigma": np.array(sigmas)}, [1, 0, 1, 0])
    scales = np.hypot(se, named["sigma"])
    expected = [exact(family, rows.y[i], 0.8, [*own, scales[i]], sides[i])[0] for i in range(4)]
    found = family.evaluate(eta, named, rows)[DENSITY] + family.constant(rows)
    np.testing.assert_allclose(found, expected)
    variances = [
        REFERENCES[family.name].scipy(case(family, 0.8, [*own, scale])).var() for scale in scales
    ]
    np.testing.assert_allclose(family.variance(eta, named, rows), variances)


@those(lambda family: family.parameters or family.response == "categorical")
def test_parameters_that_vary_give_each_row_what_it_gets_alone(family):
    rng = np.random.default_rng(7)
    eta, own = rng.normal(size=40), ordinary(family) * rng.uniform(0.5, 1.2, (40, 1))
    rows = simulate(family, eta, rng.choice([LEFT, OBSERVED], 40) * ("cens" in family.additions))
    family, named = by_name(family, own)
    named = {name: values[:, 0] for name, values in named.items()}
    alone = [run(family, rows, eta[i : i + 1], own[i], i) for i in range(40)]
    np.testing.assert_allclose(family.evaluate(eta, named, rows), np.hstack(alone), rtol=1e-11)


@those(lambda family: family.probabilities)
def test_category_probabilities_are_the_likelihoods_however_small(family):
    eta = np.array([[-30.0, 0.2, 30.0]])
    family, thresholds = by_name(family, ordinary(family)[None])
    chances = family.probabilities(eta, thresholds)
    assert chances.shape == (1, 3, 4)
    for category in range(4):
        expected = pointwise(family, eta, thresholds, Observations.of([category] * 3))
        np.testing.assert_allclose(chances[..., category], np.exp(expected), rtol=1e-11)


@those(lambda family: family.response == "ordered")
def test_unordered_thresholds_and_unknown_categories_have_no_likelihood(family):
    assert np.isnan(run(family, Observations.of([0]), [0], [-1, 2, 1])[DENSITY]).all()
    unknown = Observations.of([-1, 3, 1e30, np.nan])
    assert np.isnan(run(family, unknown, np.zeros(4), [-1, 1])[DENSITY]).all()


@those(lambda family: family.response == "ordered")
def test_ordinal_scores_rise_with_the_category_and_average_zero(family):
    scores = family.start(Observations.of([0, 0, 0, 0, 1, 3, 3, 4]))
    assert np.unique(scores).size == 4
    assert np.all(np.diff(scores) >= 0)
    assert scores.mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_disc_multiplies_both_the_thresholds_and_eta(link):
    rng, plain = np.random.default_rng(8), find_family("ordinal", link, 4)
    family = pickle.loads(pickle.dumps(plain.with_formulas(["disc"])))
    assert family.ratio is None
    assert plain.with_formulas([]) is plain
    eta, disc = rng.normal(0, 3, 200), rng.lognormal(0, 1, 200)
    rows = simulate(plain, eta, rng.choice([LEFT, OBSERVED, RIGHT], 200))
    own = usual(plain) | {"disc": disc}
    found, chances = family.evaluate(eta, own, rows), family.probabilities(eta, own)
    for i, d in enumerate(disc):
        alone = run(plain, rows, [d * eta[i]], d * ordinary(plain), i)[:, 0] * [1, d, d * d]
        np.testing.assert_allclose(found[:, i], alone, rtol=1e-9, atol=1e-12)
        scaled = by_name(plain, d * ordinary(plain))[1]
        np.testing.assert_allclose(chances[i], plain.probabilities(d * eta[[i]], scaled)[0])
    np.testing.assert_allclose(family.mean(eta, own, rows), chances @ [1, 2, 3, 4])
    drawn = family.draw(rng, np.tile(eta, (500, 1)), own, rows)
    np.testing.assert_allclose(drawn.mean(axis=0), chances @ [0, 1, 2, 3], atol=0.25)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_huge_counts_leave_a_density_small_enough_to_sum(name):
    family = find_family(name)
    out = run(family, Observations.of([5e8]), [np.log(5e8) + 1e-5], ordinary(family))
    assert abs(out[DENSITY, 0]) < 20


def test_a_wrong_family_or_link_is_refused_with_the_choices():
    with pytest.raises(InputError, match="Did you mean 'negative_binomial'"):
        find_family("negative binomial")
    with pytest.raises(InputError, match=r"ordinal family.*'logit'"):
        find_family("ordinal", "cloglog")


@pytest.mark.parametrize("spread", [1, 30, 1000])
def test_the_pooled_kernel_differs_only_in_how_it_shares_out_the_density(spread):
    family = find_family("bernoulli", "logit")
    eta = np.random.default_rng(0).normal(0, spread, 3000)
    rows = Observations.of(np.arange(3007) % 3 == 0)
    plain, pooled = (run(family, rows, eta, [], 7, kernel) for kernel in ("kernel", "pooled"))
    np.testing.assert_allclose(pooled[1:], plain[1:], rtol=1e-14)
    assert pooled[0].sum() == pytest.approx(plain[0].sum(), rel=1e-13)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("student", "student_t"),
        ("asym_laplace", "asymmetric_laplace"),
        ("Gamma", "gamma"),
        ("Beta", "beta"),
        ("cumulative", "ordinal"),
        ("negbinomial", "negative_binomial"),
        ("hurdle_negbinomial", "hurdle_negative_binomial"),
        ("zero_inflated_negbinomial", "zero_inflated_negative_binomial"),
    ],
)
def test_the_spellings_of_brms_are_accepted(written, name):
    assert find_family(written) is find_family(name)


@those(lambda family: family.hurdle)
def test_a_hurdle_has_two_parts_and_only_rows_that_cross_it_bear_on_eta(family):
    eta, own, hurdle = np.full(40_000, 0.6), usual(family), family.hurdle
    rows = simulate(family, eta)
    crossed = hurdle.crossed(rows)
    assert 1 - crossed.mean() == pytest.approx(own[hurdle.parameter][0], abs=0.01)
    error = rows.y[crossed].mean() - hurdle.mean(eta, own, rows)[0]
    assert abs(error) < 4 * rows.y[crossed].std() / np.sqrt(crossed.sum())
    assert not family.evaluate(eta, own, rows)[SCORE, ~crossed].any()
    alone = family.start(rows.take(np.flatnonzero(crossed)))
    np.testing.assert_allclose(family.start(rows)[crossed], alone)
    np.testing.assert_allclose(family.start(rows)[~crossed], alone.mean())


def test_the_ordinal_kernel_has_room_for_every_category_allowed():
    assert MOST_CATEGORIES <= PIECE
