import sys
from importlib.machinery import ExtensionFileLoader
from types import ModuleType

import numpy as np
import pytest
import threadpoolctl
from threadpoolctl import threadpool_info, threadpool_limits

import poolwise as pw
from poolwise.formula.design.designer import Designer
from poolwise.mcmc.running.chains import Chains
from poolwise.runtime.threads import Workers, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_holders_keep_one_blas_thread_and_then_restore_the_rest():
    np.ones((2, 2)) @ np.ones(2)
    with threadpool_limits(2):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


@pytest.mark.parametrize("is_compiled", [False, True])
def test_only_a_compiled_import_prompts_a_search_for_blas(monkeypatch, is_compiled):
    searches, search = [], threadpoolctl.ThreadpoolController
    module = ModuleType("newcomer")
    module.__loader__ = ExtensionFileLoader("newcomer", "newcomer.so") if is_compiled else None
    with one_blas_thread():
        monkeypatch.setattr(
            threadpoolctl, "ThreadpoolController", lambda: searches.append(1) or search()
        )
        monkeypatch.setitem(sys.modules, "newcomer", module)
        with one_blas_thread():
            assert len(searches) == is_compiled


def test_an_error_in_one_item_stops_the_others():
    def work(item):
        while item and not workers.stop[0]:
            pass
        return 1 / item

    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(work, [1, 0])


def test_a_fit_holds_blas_to_one_thread_from_its_design_to_its_draws(monkeypatch):
    seen, rows = [], {"x": [1.0, 2, 3, 4, 5, 6], "y": [1.0, 3, 2, 5, 4, 7]}
    for owner, name in (Designer, "design"), (Chains, "run"):
        inner = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *x, inner=inner, **k: seen.append(blas_threads()) or inner(*x, **k)
        )
    pw.fit("y ~ x", rows, seed=1)  # whatever it imports is now there
    seen.clear()
    with threadpool_limits(2):
        before = blas_threads()
        pw.fit("y ~ x", rows, seed=1, threads=2)
        assert blas_threads() == before
    assert seen
    assert set().union(*seen) <= {1}
