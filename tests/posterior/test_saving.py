import datetime
import pickle
import subprocess
import sys

import arviz_stats
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import poolwise as pw
from poolwise.posterior.storage import netcdf
from support.made_fits import made_fit, visits

FORMULA = "y ~ scale(x) + arm + (week | g)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def assert_alike(fit, other, data=None):
    assert str(other) == str(fit)
    assert other.to_json() == fit.to_json()
    assert other.settings == fit.settings
    for groups in ("fitted", "new"):
        options = {"kind": "outcome", "groups": groups}
        found = other.predict(data, **options)
        assert_frame_equal(found, fit.predict(data, **options), check_exact=True)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"priors": {"sigma^2": pw.priors.InvGamma(0.001, 0.001)}}),
        (FORMULA, {"stride": 3, "sigma": "~ arm"}),
        ("grade ~ s(x) + (1 | site/g)", {"family": "ordinal"}),
        ("y ~ (0 + C(week) | g)", {}),
    ],
)
def test_a_fit_survives_a_file_and_a_pickle(path, formula, options):
    fit = made_fit(formula, visits().sample(frac=1, random_state=1), **options)
    fit.summary()
    fit.save(path)
    for other in (pw.load(path), pickle.loads(pickle.dumps(fit))):
        assert_alike(fit, other)
        assert_frame_equal(other.data, fit.data)
        for factor in fit.groups:
            assert_frame_equal(other.group_effects(factor), fit.group_effects(factor))


def test_a_new_process_predicts_the_same(path):
    fit, data = made_fit(FORMULA), {"x": [1], "arm": ["drug"], "week": [3], "g": ["unseen"]}
    fit.save(path)
    code = f"print(pw.load({str(path)!r}).predict({data}, kind='outcome').values.tolist())"
    shown = subprocess.check_output([sys.executable, "-c", f"import poolwise as pw; {code}"])
    assert shown.decode().strip() == str(fit.predict(data, kind="outcome").values.tolist())


def test_any_name_label_and_type_survives(path):
    data = visits()
    labels = ["mg/kg", "a\0b", "é ü", "007", "7", "NA", "<b>", "'\"\\"]
    columns = {
        "dose/day": data.x.astype("Float32").mask(data.index == 3),
        "chain": [labels[g - 1] for g in data.g],
        "id": pd.array(2**62 + data.g, "Int64"),
        "row": pd.Timestamp("2020-01-01") + pd.to_timedelta(data.n, "D"),
        "zoned": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(data.week, "D"),
        "day": [datetime.date(2020, 1, 1 + n) for n in data["count"]],
        "header": data.event == 1,
        "sigma": data.share.astype("float64[pyarrow]"),
    }
    formula = "y ~ impute(`dose/day`) + row + zoned + day + header + sigma + (1 | chain) + (1 | id)"
    fit = made_fit(formula, data.assign(**columns))
    fit.save(path)
    assert_alike(fit, pw.load(path))
    xarray.load_datatree(path, engine="h5netcdf")
    fit.to_arviz().to_netcdf(path, engine="h5netcdf")


def test_only_what_the_model_uses_is_saved(path):
    data = visits().assign(secret="classified").rename(index="patient {}".format)
    data["arm"] = pd.Categorical(data.arm, ["drug", "placebo", "withdrawn"])
    fit = made_fit(FORMULA, data)
    assert "40 rows of 'y', 'x', 'arm', 'week', 'g'" in str(fit.save(path))
    with h5py.File(path) as file:
        content = file["poolwise/header"][()].tobytes() + path.read_bytes()
    assert not any(word in content for word in (b"secret", b"classified", b"patient", b"withdr"))


def test_a_fit_without_its_rows_still_predicts(path):
    fit = made_fit(FORMULA)
    assert "no rows" in str(fit.save(path, data=False))
    tree = xarray.load_datatree(path, engine="h5netcdf")
    assert not any("row" in node.dims for node in tree.subtree)
    loaded = pw.load(path)
    assert_alike(fit, loaded, visits())
    assert list(loaded.to_arviz()) == ["posterior"]
    with pytest.raises(pw.InputError, match="data=False"):
        loaded.predict()


def test_side_tables_survive(path):
    ids = ["a/b", "007", "é"]
    tables = {
        "pedigree": pd.DataFrame({"id": ids, "dam": [None, "a/b", "a/b"], "born": [1, 2, 2]}),
        "tree": "((a:1,b:1):1,'c d':2);",
        "distances/km": pd.DataFrame(np.eye(3) + 0.5, ids, ids),
        "by number": pd.DataFrame(np.eye(2), [7, 9], [7, 9]),
        "no neighbours": pd.DataFrame(np.zeros((0, 2), int), columns=["from", "to"]),
    }
    fit = made_fit(FORMULA)
    fit.tables = tables
    fit.save(path, data=False)
    loaded = pw.load(path).tables
    assert list(loaded) == list(tables)
    assert loaded.pop("tree") == tables["tree"]
    for name, table in loaded.items():
        assert_frame_equal(table, tables[name])


def test_arviz_reads_the_file(path):
    fit = made_fit(FORMULA)
    fit.save(path)
    tree = xarray.load_datatree(path, engine="h5netcdf")
    effect = tree.posterior["group_1"].sel(group_1_effect="week", group_1_level="3")
    assert_array_equal(effect, fit.draws("week|g[3]"))
    assert_allclose(arviz_stats.rhat(tree)["population"], fit.summary()["r_hat"])
    assert_array_equal(tree.observed_data["y"], visits().y)


def test_a_flipped_byte_is_refused_or_harmless(path):
    fit = made_fit(FORMULA)
    fit.summary()
    fit.save(path)
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), len(whole) // 100):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            loaded = pw.load(path)
        except pw.InputError:
            refused += 1
            continue
        assert loaded.to_json() == fit.to_json()
        assert_array_equal(loaded.posterior.groups[0].values, fit.posterior.groups[0].values)
        assert_frame_equal(loaded.data, fit.data)
    assert refused > 40


def test_unreadable_files_are_refused(path):
    def refused(message):
        with pytest.raises(pw.InputError, match=message):
            pw.load(path)

    refused("Cannot read .*No such file")
    made_fit(FORMULA).save(path)
    with h5py.File(path, "a") as file:
        file.attrs["poolwise_format"] = 3
    refused("format 3, which is newer")
    path.write_bytes(path.read_bytes()[:-1000])
    refused("damaged or incomplete")
    xarray.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    refused("poolwise did not write it")
    path.write_bytes(pickle.dumps([1]))
    refused("not a saved fit")


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupt(values):
        raise KeyboardInterrupt

    fit = made_fit(FORMULA)
    path.write_text("old")
    monkeypatch.setattr(netcdf, "_chunks", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_unwritable_path_is_refused(path):
    with pytest.raises(pw.InputError, match=r"Cannot write .*No such file"):
        made_fit(FORMULA).save(path.parent / "absent" / "fit.nc")


def test_a_full_disk_is_reported_and_leaves_nothing_behind(path):
    resource = pytest.importorskip("resource")
    fit, limits = made_fit(FORMULA, shape=(4, 2000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(pw.InputError, match="Cannot write"):
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(path.parent.iterdir())


def test_a_fit_without_its_rows_asks_for_a_table_only_where_one_helps(path):
    made_fit(FORMULA).save(path, data=False)
    fit = pw.load(path)
    for call in (
        fit.predict,
        fit.prepared,
        lambda data: pw.means(fit, "arm", data=data),
        lambda data: pw.plot.fitted(fit, "week", data=data),
    ):
        with pytest.raises(pw.InputError, match="Pass a table"):
            call(None)
        call(visits())
    for check in (
        pw.loo,
        pw.sensitivity,
        pw.icc,
        pw.r_squared,
        lambda fit: fit.to_arviz(log_likelihood=True),
        lambda fit: pw.cross_validate(fit, data=visits()),
        lambda fit: pw.predictive_check(fit, data=visits()),
        lambda fit: pw.predictive_check(fit, by="site", data=visits()),
    ):
        with pytest.raises(pw.InputError, match="This needs them: use a fit that was saved with"):
            check(fit)


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
@pytest.mark.parametrize("index", [[f"r{k}" for k in range(40)], pd.date_range("2020", periods=40)])
def test_a_loaded_fit_knows_its_table_whatever_the_index(path, index):
    data = visits().assign(y=lambda rows: rows["y"].mask(rows.index == 3)).set_axis(index)
    fit = pw.fit("y ~ x + (1 | g)", data, seed=1, draws=100)
    fit.save(path)
    loaded = pw.load(path)
    for check in (
        lambda own, table: pw.predictive_check(own, by="site", data=table),
        lambda own, table: pw.cross_validate(own, "site", data=table, seed=1),
    ):
        assert check(loaded, data).to_json() == check(fit, data).to_json()
        with pytest.raises(pw.InputError, match="table that was fitted"):
            check(loaded, data[::-1])
