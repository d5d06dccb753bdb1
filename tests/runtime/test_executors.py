import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from poolwise import InputError
from poolwise.runtime.executors import map_seeded
from poolwise.runtime.seeds import stream


def shifted(item, rng):
    return item + rng.random()


def test_each_item_gets_its_own_stream_wherever_it_runs():
    expected = [item + stream(3, 7, item).random() for item in range(20)]
    assert list(map_seeded(shifted, range(20), seed=3, path=(7,))) == expected
    with ThreadPoolExecutor(3) as pool:
        results = map_seeded(shifted, range(20), seed=3, path=(7,), executor=pool, in_flight=4)
        assert list(results) == expected


def test_endless_items_are_read_only_a_little_ahead():
    items = itertools.count()
    with ThreadPoolExecutor(2) as pool:
        results = map_seeded(shifted, items, seed=1, executor=pool, in_flight=5)
        next(results)
        results.close()
    assert next(items) == 5


def test_an_error_in_a_task_reaches_the_caller():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        list(map_seeded(lambda item, rng: 1 / item, [1, 0, 2], seed=1, executor=pool))


def test_something_that_is_no_executor_is_refused():
    with pytest.raises(InputError, match="get_executor"):
        list(map_seeded(shifted, [1], seed=1, executor=4))
