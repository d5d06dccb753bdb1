import pytest

import poolwise as pw

SHAPES = {"weight_gain": (476, 4), "five_levels": (100, 4), "diabetes": (768, 10)}


@pytest.mark.parametrize("name", pw.datasets.names())
def test_every_data_set_loads_whole_and_is_credited(name):
    assert pw.datasets.load(name).shape == SHAPES[name]
    assert pw.datasets.describe(name).credit in str(pw.datasets.describe(name))


def test_missed_visits_are_missing_numbers():
    gain = pw.datasets.load("weight_gain")["gain"]
    assert (gain.dtype, gain.count()) == (float, 427)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(pw.InputError, match="Did you mean 'diabetes'"):
        pw.datasets.load("diabetis")
