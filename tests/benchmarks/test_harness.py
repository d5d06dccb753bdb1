import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.report import Standing, markdown
from benchmarks.results import LEAST_DRAWS, Results, Run
from benchmarks.schedule import Schedule
from benchmarks.supervisor import Limits, supervise
from benchmarks.trial import least_ess, standardise

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux")


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results.jsonl")


def done(case, program, rate, seed=1):
    return Run(case, program, seed, "done", 2000 / rate, ess=2000)


def test_the_worst_parameter_sets_the_effective_size():
    rng = np.random.default_rng(1)
    draws = pd.DataFrame({"free": rng.normal(size=8000), "slow": rng.normal(size=800).repeat(10)})
    size, worst = least_ess(draws, chains=4)
    assert worst == "slow"
    assert size == pytest.approx(800, rel=0.25)


def test_a_parameter_that_never_moved_has_no_effective_draws():
    draws = pd.DataFrame({"free": np.random.default_rng(1).normal(size=400), "stuck": 1.0})
    assert least_ess(draws, chains=1) == (0, "stuck")


def test_standardising_leaves_the_model_unchanged():
    table = pd.DataFrame({name: [1.0, 3, 5] for name in ("y", "x", "t", "g")} | {"b": [0, 1, 1]})
    scaled = standardise(table, "y ~ x + t + b + (t || g)")
    assert list(scaled.x) == [-1, 0, 1]
    assert list(scaled.t) == [0.5, 1.5, 2.5]
    assert scaled[["y", "g", "b"]].equals(table[["y", "g", "b"]])


def test_a_peer_stopped_early_pays_for_its_warm_up_once():
    run = Run("radon", "jags", 1, "done", seconds=12, ess=100, drawing_seconds=2)
    assert run.rate() == pytest.approx(1000 / (10 + 20))
    assert Run("radon", "poolwise", 1, "done", seconds=12, ess=120).rate() == 10


def test_estimates_are_matched_across_naming_schemes():
    ours = Run("radon", "poolwise", 1, "done", 1, estimates={"sex[M]": [1.0, 0.5]})
    theirs = Run("radon", "lme4", 1, "done", 1, estimates={"sexM": [2.0, 0.0]})
    assert ours.distance(theirs) == 2


def test_a_later_run_replaces_an_earlier_one_on_disk(results, tmp_path):
    results.add(done("radon", "poolwise", 10))
    results.add(done("radon", "poolwise", 20))
    assert Results(tmp_path / "results.jsonl").all() == [done("radon", "poolwise", 20)]


@linux_only
def test_only_contenders_get_more_seeds_and_nothing_is_run_twice(results):
    rates, started = {"poolwise": 9000, "jags": 100, "mcmcglmm": 40, "rstanarm": 30}, []

    def trial(case, program, seed):
        started.append(program)
        return done(case, program, rates.get(program), seed)

    for _ in range(2):
        Schedule(results, trial, seeds=[1, 2, 3], lanes=2).race(["radon"], [*rates, "mcmcpack"])
    assert [started.count(program) for program in [*rates, "mcmcpack"]] == [3, 3, 3, 1, 0]


def test_the_ratio_is_of_medians_against_the_best_set_up(results):
    for seed, rate in enumerate([500, 1000, 9000]):
        results.add(done("radon", "poolwise", rate, seed))
    for program, rate in {"bambi": 5, "bambi_low_rank": 20, "jags": 10}.items():
        results.add(done("radon", program, rate))
    results.add(done("star", "poolwise", 800))
    results.add(done("star", "jags", 4))
    assert Standing.on("radon", results).best == "Bambi"
    assert "geometric mean is **100** and its least value is **50**" in markdown(results)


def test_nutpie_alone_and_brms_have_ratios_of_their_own(results):
    results.add(done("radon", "poolwise", 800))
    results.add(Run("radon", "bambi", 1, "done", seconds=100, ess=2000, building_seconds=75))
    results.add(done("hurdle", "poolwise", 900))
    results.add(done("hurdle", "brms", 3))
    assert "**40**. With nutpie timed on sampling alone, they are 10 and 10." in markdown(results)
    assert "| hurdle | 0 | 900 | 3 | 300 |" in markdown(results)


def test_an_unfinished_peer_bounds_the_ratio(results):
    results.add(done("star", "poolwise", 800))
    results.add(done("star", "jags", 4))
    results.add(Run("star", "rstanarm", 1, "time", seconds=LEAST_DRAWS / 8))
    assert "| < 8 | - | 4 | - | 200 (> 100) |" in markdown(results)


@linux_only
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("pass", "done"),
        ("raise SystemExit(1)", "failed"),
        ("open('started', 'a').write('.')\nwhile True: pass", "time"),
        ("import time; held = b'x' * 200_000_000; time.sleep(60)", "memory"),
    ],
)
def test_a_process_is_held_to_its_limits(code, status, tmp_path):
    limits = Limits(seconds=0.2, gigabytes=0.1, clock="cpu")
    assert supervise([sys.executable, "-c", code], tmp_path, limits).status == status
