import numpy as np
import pytest
from numpy.testing import assert_allclose

from poolwise.formula import build_model
from support.made_fits import visits


# R's contr.sum(3), contr.helmert(3) and MASS::contr.sdif(3), a column at a time.
@pytest.mark.parametrize(
    ("coding", "expected"),
    [
        ("sum", {"north vs mean": [1, 0, -1], "south vs mean": [0, 1, -1]}),
        ("contr.helmert", {"helmert south": [-1, 1, 0], "helmert west": [-1, -1, 2]}),
        (
            "successive",
            {"south vs north": np.r_[-2, 1, 1] / 3, "west vs south": np.r_[-1, -1, 2] / 3},
        ),
    ],
)
def test_a_coding_has_the_columns_of_r_under_names_that_say_so_and_no_note(coding, expected):
    built = build_model(f"y ~ C(site, {coding})", visits())
    assert built.model.coefficient_names[1:] == [f"site[{label}]" for label in expected]
    assert_allclose(built.encoding.encode(visits()[:3]).fixed[1:], list(expected.values()))
    assert not built.report.notes
    assert not built.report.baselines
