from dataclasses import replace

import numpy as np
import pytest

import poolwise as pw
from poolwise.diagnostics.convergence import diagnose
from poolwise.mcmc import sampler
from poolwise.mcmc.adaptation import warmup
from poolwise.mcmc.adaptation.warmup import warm_up
from poolwise.mcmc.running.verdict import Assessment, check_groups, check_population
from support.hard_cases import CASES


def independent():
    return np.random.default_rng(0).normal(size=(4, 1000, 2))


def verdict(population, groups, failures=0):
    assessment = Assessment(
        check_population(["a", "b"], diagnose(population)),
        check_groups(["u[1]", "u[2]"], diagnose(groups), 4000),
        chains=4,
        draws=1000,
        failures=failures,
    )
    return assessment.verdict(warm_up=50, length_was_given=False)


def spoiled(fault):
    values = independent()
    values[0, :, 1] = {"apart": values[0, :, 1] + 2, "stuck": 0.1, "not finite": np.nan}[fault]
    return values


def test_independent_draws_pass():
    assert verdict(independent(), independent()).converged


@pytest.mark.parametrize("fault", ["apart", "stuck", "not finite"])
def test_one_bad_chain_fails_and_the_parameter_is_named(fault):
    found = verdict(spoiled(fault), independent())
    assert not found.converged
    assert ": b (" in found.problems[0]
    found = verdict(independent(), spoiled(fault))
    assert not found.converged
    assert "u[2]" in found.problems[0]


def test_good_looking_draws_fail_if_the_arithmetic_did():
    assert not verdict(independent(), independent(), failures=100).converged


def test_a_default_fit_stops_at_the_cap_and_says_what_to_try(monkeypatch):
    monkeypatch.setattr(sampler, "MOST_DRAWS", 2400)
    monkeypatch.setattr(warmup, "find_leaves", lambda chains: None)  # so that the sd mixes slowly
    with pytest.warns(pw.FitWarning, match=r"sd\(Intercept\|g\).*tighter priors"):
        fit = pw.fit(**CASES["binary_with_sd_10"](), seed=1)
    assert not fit.converged
    assert fit.draws("x").shape == (4, 600)


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (3, 9), (2, 150)])
def test_a_short_run_is_as_long_as_asked_and_not_converged(chains, draws):
    data = pw.datasets.load("five_levels")
    with pytest.warns(pw.FitWarning, match="`draws`"):  # this seed's climb ends far out in a tail
        fit = pw.fit("y ~ x1 + (1 | level)", data, chains=chains, draws=draws, seed=7)
    assert fit.draws("sigma").shape == (chains, draws)
    assert not fit.converged


def test_draws_past_the_memory_limit_are_refused():
    with pytest.raises(pw.InputError, match="at most"):
        pw.fit("y ~ x1", pw.datasets.load("five_levels"), draws=10**10)


def test_a_badly_tuned_run_warms_up_again(monkeypatch):
    def misplaced(move):
        centre = move.centre + 3 * move.factor.diagonal()
        return move._replace(centre=centre, factor=move.factor / 30)

    def mistuned(chains, peak):
        schedule = warm_up(chains, peak)
        return replace(schedule, moves=[list(map(misplaced, own)) for own in schedule.moves])

    monkeypatch.setattr(sampler, "warm_up", mistuned)
    fit = pw.fit("gain ~ week + (week | woman)", pw.datasets.load("weight_gain"), seed=1)
    assert fit.converged
    discarded, long_window = 400, 256
    assert fit.verdict.facts["warm_up"] > discarded + long_window
    assert fit.verdict.facts["draws"] < 1000
