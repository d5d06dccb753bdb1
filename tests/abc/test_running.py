"""The draws depend on the seed alone: not on executors, threads, lost workers or interruptions."""

import multiprocessing
import os
import sys
import types
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import poolwise as pw
from poolwise.abc.groups import rounds
from poolwise.abc.groups.reporting import Judgement
from support.simulators import LINE_PARAMETERS, fit_line, line, line_data


def noisy(p, rng):
    return p["theta"][:, None] + rng.standard_normal((p["theta"].size, 3))


def fit_plain(simulator=noisy, **options):
    options = {
        "parameters": {"theta": "normal(0, 30)"},
        "simulations": 20_000,
        "seed": 1,
        **options,
    }
    return pw.abc.smc(simulator, [1.0, 2.0, 0.5], **options)


KINDS = {"groups": (fit_line, line), "plain": (fit_plain, noisy)}


@pytest.fixture(scope="module")
def expected():
    return {kind: run() for kind, (run, _) in KINDS.items()}


def assert_same(fit, other):
    np.testing.assert_array_equal(fit.posterior.values, other.posterior.values)
    assert fit.verdict == other.verdict


@pytest.mark.parametrize("kind", KINDS)
def test_threads_change_nothing(kind, expected):
    with ThreadPoolExecutor(3) as pool, threadpool_limits(2):
        assert_same(KINDS[kind][0](executor=pool), expected[kind])


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_draws(expected, tmp_path):
    from distributed import Client, LocalCluster

    marker = tmp_path / "killed"

    def fatal_once(p, rows, rng):
        if len(p["sigma"]) > 1000 and rows["g"][0] == "3" and not marker.exists():
            marker.touch()
            os._exit(1)
        mean = p["level"] + p["slope"] * rows["x"]
        return mean + p["sigma"] * rng.standard_normal(mean.shape)

    def fragile(p, rows, rng):
        raise ZeroDivisionError("on a worker")

    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    # With no dashboard, the scheduler still serves its health page, by default on every address.
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **where) as cluster,
        Client(cluster) as client,
    ):
        executor = client.get_executor(pure=False)
        assert_same(fit_line(fatal_once, executor=executor), expected["groups"])
        with pytest.raises(pw.abc.SimulatorError, match="on a worker") as error:
            fit_line(fragile, executor=executor)
    assert marker.exists()
    assert error.value.parameters.keys() == {"level", "slope", "sigma"}


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_run_resumes_to_the_same_draws(kind, expected, tmp_path):
    run, simulator = KINDS[kind]
    total, done = expected[kind].verdict.facts["simulations"], [0]

    def counting(limit):
        def simulate(p, *rest):
            done[0] += len(next(iter(p.values())))
            if done[0] > limit:
                raise KeyboardInterrupt
            return simulator(p, *rest)

        done[0] = 0
        return simulate

    with pytest.raises(KeyboardInterrupt):
        run(counting(0.7 * total), checkpoint=tmp_path / "run")
    lost = 0.6 if kind == "plain" else 0.15  # a round, or one group's part of the last round
    again = counting((0.3 + lost) * total)
    assert_same(run(again, checkpoint=tmp_path / "run", seed=None), expected[kind])


def test_a_checkpoint_of_another_run_or_another_file_is_left_alone(tmp_path):
    path = tmp_path / "run"

    def unmended(p, rows, rng):
        return 1 / 0 if np.ptp(p["slope"]) else line(p, rows, rng)

    with pytest.raises(pw.abc.SimulatorError):
        fit_line(unmended, checkpoint=path)
    before = path.read_bytes()
    for change in (
        {"seed": 2},
        {"data": line_data(seed=1)},
        {"data": line_data().assign(x=lambda data: data.x * 60)},
        {"simulations": 50_000},
        {"parameters": dict(reversed(LINE_PARAMETERS.items()))},
        {"parameters": {**LINE_PARAMETERS, "slope": "normal(3, 0.1)"}},
        {"simulator": lambda *given: line(*given) / 10},
    ):
        with pytest.raises(pw.InputError, match="from a run with other"):
            fit_line(checkpoint=path, **change)
    assert path.read_bytes() == before
    path.write_text("x,y\n")
    with pytest.raises(pw.InputError, match="not a checkpoint"):
        fit_line(checkpoint=path)
    assert path.read_text() == "x,y\n"
    with pytest.raises(pw.InputError, match="Cannot write"):
        fit_line(lambda p, rows, rng: 1 / 0, checkpoint=tmp_path / "absent" / "run")


def test_a_plain_checkpoint_knows_its_simulator_distance_and_priors(tmp_path):
    usual = {"checkpoint": tmp_path / "run", "distance": lambda s, o: np.abs(s - o).sum(axis=1)}
    assert_same(fit_plain(**usual), fit_plain(**usual))
    for change in (
        {"simulator": lambda p, rng: noisy(p, rng) + 100},
        {"distance": lambda s, o: np.abs(s - o)[:, 0]},
        {"summaries": np.sort},
        {"parameters": {"theta": "normal(0, 3)"}},
        {"particles": 500},
    ):
        with pytest.raises(pw.InputError, match="from a run with other"):
            fit_plain(**{**usual, **change})


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_a_formula_checkpoint_knows_its_priors_and_predictors(tmp_path):
    usual = {"data": line_data(), "checkpoint": tmp_path / "run", "simulations": 10_000}
    pw.fit("y ~ x + (1 | g)", method="abc", seed=1, **usual)
    for change in {"priors": {"x": "normal(3, 1)"}}, {"data": line_data().eval("x = -x")}:
        with pytest.raises(pw.InputError, match="from a run with other"):
            pw.fit("y ~ x + (1 | g)", method="abc", **{**usual, **change})


def test_a_function_that_spawned_workers_cannot_import_is_refused(monkeypatch):
    notebook = types.ModuleType("notebook")
    exec("def simulate(*given): pass", vars(notebook))
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for run in fit_line, fit_plain:
            with pytest.raises(pw.InputError, match="simulator cannot be sent"):
                run(notebook.simulate, executor=pool)
        with pytest.raises(pw.InputError, match="trial cannot be sent"):
            pw.simulation_study(notebook.simulate, 2, executor=pool)
        assert pool.submit(abs, -1).result() == 1


def test_with_no_budget_a_run_goes_on_where_the_error_is_and_resumes(monkeypatch, tmp_path):
    monkeypatch.setattr(rounds, "_FIRST_BUDGET", 1)
    made, limit = Counter(), [np.inf]

    def counting(p, rows, rng):
        made[rows["g"][0]] += len(p["sigma"])
        if made.total() > limit[0]:
            raise KeyboardInterrupt
        return line(p, rows, rng)

    fit = fit_line(counting, simulations=None)
    facts = fit.verdict.facts
    assert facts["simulations"] > 6 * 5000
    assert max(facts["simulation_error"].values()) <= 0.045
    limit[0] = made.total() + 0.9 * facts["simulations"]
    with pytest.raises(KeyboardInterrupt):
        fit_line(counting, simulations=None, checkpoint=tmp_path / "run")
    assert_same(fit_line(simulations=None, checkpoint=tmp_path / "run"), fit)


def test_further_simulations_go_to_the_groups_that_cause_the_error():
    shifts, counts = np.full((2, 1, 50), 0.002), np.full(50, 5000)
    shifts[:, :, 7] = 0.07
    wanted = Judgement(None, None, None, shifts, np.zeros(50, bool)).further(counts, 10**7)
    assert wanted.argmax() == 7
    assert np.sqrt((shifts[0, 0] ** 2 * counts / np.maximum(wanted, counts)).sum()) < 0.045
    assert not Judgement(None, None, None, shifts, np.zeros(50, bool)).further(counts, 9000).any()
