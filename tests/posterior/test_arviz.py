import arviz_stats
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from support.made_fits import made_fit, visits


def test_variables_and_dimensions_are_named_after_the_terms():
    fit = made_fit("y ~ x * arm + (week | g) + (0 + x | g) + (1 | site)")
    tree, ours = fit.to_arviz(), fit.summary()
    assert tree.posterior["week|g"].dims == tree.posterior["x|g"].dims == ("chain", "draw", "g")
    assert_array_equal(tree.posterior["week|g"].sel(g="3"), fit.draws("week|g[3]"))
    theirs = arviz_stats.summary(tree, round_to="none")
    assert_allclose(theirs.loc[ours.index, "mean"], ours["mean"])
    assert "Intercept|site[north]" in theirs.index


@pytest.mark.parametrize(
    ("response", "family", "kind"), [("share", "beta", "f"), ("count", "poisson", "i")]
)
def test_replicates_lie_beside_the_observed_response(response, family, kind):
    fit = made_fit(f"{response} ~ x + (1 | g)", family=family, stride=2)
    tree = fit.to_arviz()
    replicates, observed = tree.posterior_predictive[response], tree.observed_data[response]
    assert_array_equal(replicates, fit.predict_draws(kind="outcome").reshape(2, 25, 40))
    assert_array_equal(observed, visits()[response])
    assert replicates.dtype.kind == observed.dtype.kind == kind
    assert "posterior_predictive" not in fit.to_arviz(posterior_predictive=False)


def test_names_that_clash_or_hold_a_slash_stay_apart_and_can_be_saved(tmp_path):
    data = visits().rename(columns={"y": "row", "x": "draw", "site": "chain"})
    fit = made_fit("row ~ draw + I(n/2) + week + (1 | week) + (1 | chain)", data)
    fit.to_arviz().to_netcdf(tmp_path / "tree.nc", engine="h5netcdf")
    tree = xarray.load_datatree(tmp_path / "tree.nc", engine="h5netcdf")
    assert_array_equal(tree.posterior["draw_"], fit.draws("draw"))
    assert_array_equal(tree.posterior["I(n ÷ 2)"], fit.draws("I(n / 2)"))
    assert_array_equal(tree.posterior["week"], fit.draws("week"))
    assert tree.posterior["Intercept|week"].dims[-1] == "week_"
    assert_array_equal(tree.observed_data["row_"], data["row"])


@pytest.mark.parametrize("stride", [1, 2])
def test_arviz_gets_a_log_likelihood_for_its_loo(stride):
    fit = made_fit("y | weights(n) ~ x + (1 | g)", shape=(2, 400), stride=stride)
    tree, data = fit.to_arviz(), visits()
    sigma = fit.draws("sigma")[:, ::stride, None]
    expected = stats.norm.logpdf(data.y, fit.predict_draws().reshape(2, -1, 40), sigma)
    assert_allclose(tree.log_likelihood["y"], expected * data.n.to_numpy())
    with pytest.warns(UserWarning, match="Pareto"):  # as it should, for made-up draws
        assert np.isfinite(arviz_stats.loo(tree).elpd)
