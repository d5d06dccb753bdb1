import pytest
from numpy.testing import assert_array_equal

import poolwise as pw
from support.made_fits import visits

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
OPTIONS = {"seed": 3, "draws": 20, "priors": {"coef": "normal(0, 1)"}}


@pytest.fixture(scope="module")
def fit():
    return pw.fit("count ~ x + week + (1 | g)", visits(), **OPTIONS)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (". ~ . - x", "count ~ week + (1 | g)"),
        ("~ . + I(x * .5 * x)", "count ~ x + week + I(x * .5 * x) + (1 | g)"),
        (". ~ . - (1|g)", "count ~ x + week"),
        ("log(. + 1) ~ week", "log(count + 1) ~ week"),
    ],
)
def test_a_dot_stands_for_the_old_side_and_settings_are_kept(fit, written, meant):
    expected = pw.fit(meant, visits(), **OPTIONS)
    assert_array_equal(fit.update(written).posterior.values, expected.posterior.values)


def test_a_new_column_needs_the_table_again(fit):
    with pytest.raises(pw.InputError, match=r"no column 'arm'.*data="):
        fit.update(". ~ . + arm")


def test_a_new_family_brings_its_own_link(fit):
    assert fit.update(family="poisson", data=visits()[:30]).family.link.name == "log"


def test_default_priors_are_known_before_the_fit():
    table = pw.priors.default("y ~ x + (week | g)", visits())
    fitted = pw.fit("y ~ x + (week | g)", visits(), seed=1, draws=20).priors
    assert table["prior"].to_dict() == {name: own.stated for name, own in fitted.items()}


def test_a_quantile_outlives_new_priors_but_not_its_family():
    fit = pw.fit("y ~ x", visits(), "asymmetric_laplace", quantile=0.25, **OPTIONS)
    assert (fit.update(priors={"x": "normal(0, 2)"}).draws("quantile") == 0.25).all()
    assert (fit.update(quantile=0.75).draws("quantile") == 0.75).all()
    assert "quantile" not in fit.update(family="gaussian").priors
