"""A column means the same, however it is stored and however it arrives."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import poolwise as pw
from poolwise.formula import build_model
from support.formulas import names_of, refusal, table
from support.made_fits import made_fit

DOSES = np.tile([0.1, 0.2, 0.3, 99.9], 12)


def through(write, ending):
    def arrive(data, folder):
        write(data, folder / f"t.{ending}")
        return pw.read_table(folder / f"t.{ending}")

    return arrive


ROUTES = {
    "pandas": lambda data, _: data,
    "dict": lambda data, _: dict(data.items()),
    "polars": lambda data, _: pl.from_pandas(data),
    "polars columns": lambda data, _: pl.from_pandas(data).to_dict(),
    "arrow": lambda data, _: pa.table(data),
    "arrow-backed": lambda data, _: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda data, _: data.convert_dtypes(),
    "parquet": through(pd.DataFrame.to_parquet, "parquet"),
    "csv": through(lambda data, path: data.to_csv(path, index=False), "csv"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_single_precision_is_what_was_typed(route, tmp_path):
    data = ROUTES[route](table(dose=DOSES.astype(np.float32)), tmp_path)
    for terms in ("I(dose > 0.1) + I(dose == 0.3)", "impute(dose, missing=99.9)", "C(dose)"):
        found, expected = (build_model(f"y ~ {terms}", x) for x in (data, table(dose=DOSES)))
        assert found.model.predictors[0].fixed.names == expected.model.predictors[0].fixed.names
        assert np.array_equal(
            found.model.predictors[0].fixed.columns, expected.model.predictors[0].fixed.columns
        )


def test_narrow_categories_and_half_precision_are_what_was_typed():
    assert names_of("y ~ dose", table(dose=pd.Categorical(np.float32(DOSES))))[1] == "dose[0.2]"
    encoding = build_model("y ~ dose", table(dose=np.float16(DOSES))).encoding
    assert encoding.encode({"dose": np.float16([0.1])}).fixed[1] == 0.1


def visits(start="2024-03-29"):
    """Local midnights. After the default start, the clocks go forward."""
    return table(day=pd.date_range(start, periods=6, tz="Europe/Berlin").repeat(8))


@pytest.mark.parametrize("start", ["2024-01-10", "2024-03-29"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_time_with_a_zone_is_one_instant(route, start, tmp_path):
    data = visits(start)
    arrived = ROUTES[route](data, tmp_path)
    for fitted, new in ((data, arrived), (arrived, data)):
        encoding = build_model("y ~ day + (1 | day)", fitted).encoding
        encoded = encoding.encode(new)
        assert encoded.groups[0].codes.tolist() == np.arange(6).repeat(8).tolist()
        assert encoded.fixed[1] == pytest.approx(
            [x.timestamp() / 86400 for x in data.day], abs=1e-9
        )


@pytest.mark.parametrize("convert", [pd.Timestamp, str, datetime.date.fromisoformat])
def test_a_time_with_no_zone_is_on_the_fitted_clock(convert):
    data = visits()
    formula = "y ~ day + I(day >= '2024-04-01') + I(day == '2024-03-30') + (1 | day)"
    encoding = build_model(formula, data).encoding
    encoded = encoding.encode({"day": [convert("2024-03-30"), convert("2024-04-01")]})
    assert np.array_equal(encoded.fixed, encoding.encode(data.iloc[[8, 24]]).fixed)
    assert encoded.fixed[2:].tolist() == [[0, 1], [1, 0]]
    assert encoded.groups[0].codes.tolist() == [1, 3]


def test_a_time_that_could_be_either_of_two_instants_is_refused(tmp_path):
    with pytest.raises(pw.InputError, match="skip or repeat"):
        build_model("y ~ day", visits()).encoding.encode({"day": ["2024-10-27 02:30"]})
    local = visits().assign(day=lambda data: data.day.dt.tz_localize(None))
    with pytest.raises(pw.InputError, match="the fitted ones had none"):
        build_model("y ~ day", local).encoding.encode(visits())
    assert "Give the zone" in refusal(
        "y ~ I(day > '2024-04-01')", ROUTES["csv"](visits(), tmp_path)
    )


def test_a_question_sets_times_on_the_fitted_clock():
    fit = made_fit("y ~ I(day >= '2024-04-01')", visits())
    found = pw.means(fit, at={"day": ["2024-03-31", "2024-04-01"]}).table["mean"]
    assert found.tolist() == pytest.approx(fit.predict()["mean"].iloc[[16, 24]].tolist())


def test_dates_cannot_stand_in_for_numbers():
    with pytest.raises(pw.InputError, match="where the fit had numbers"):
        build_model("y ~ day", table(day=table().n)).encoding.encode(visits())


def test_a_time_of_day_is_a_duration():
    clock = [datetime.time(hour // 2, 30) for hour in range(48)]
    for data in (table(t=clock), pl.from_pandas(table(t=clock))):
        encoding = build_model("y ~ t + (1 | t)", data).encoding
        encoded = encoding.encode({"t": pd.to_timedelta(["01:30:00"])})
        assert (encoded.fixed[1, 0], encoded.groups[0].codes[0]) == (1.5 / 24, 1)


ARMS = ["placebo", "high", "low"] * 16


def arrow_with(arm):
    return pa.table({"y": table().y, "arm": arm})


@pytest.mark.parametrize("ending", [None, "parquet", "feather"])
@pytest.mark.parametrize(
    ("data", "baseline"),
    [
        (arrow_with(pa.array(ARMS).dictionary_encode()), "high"),
        (pl.from_arrow(arrow_with(ARMS)).cast({"arm": pl.Categorical}).reverse(), "high"),
        (pl.from_arrow(arrow_with(ARMS)).cast({"arm": pl.Enum(ARMS[:3])}), "placebo"),
        (pa.table(table(arm=pd.Categorical(ARMS, ARMS[:3]))), "placebo"),
        (pa.table(table(arm=pd.Categorical([1, 2, 3] * 16))), "1"),
        (arrow_with(pa.array(pd.Categorical(ARMS, ["low", "high", "placebo"]))), "low"),
        (arrow_with(["0.001", "1e-05", "0.1"] * 16), "1e-05"),
    ],
)
def test_only_a_declared_order_moves_the_baseline(data, baseline, ending, tmp_path):
    if ending:
        is_polars = isinstance(data, pl.DataFrame)
        write = {
            "parquet": pl.DataFrame.write_parquet if is_polars else parquet.write_table,
            "feather": pl.DataFrame.write_ipc if is_polars else feather.write_feather,
        }
        data = through(write[ending], ending)(data, tmp_path)
    assert build_model("y ~ arm", data).report.baselines == {"arm": baseline}


WHOLE = np.arange(48) % 6
UNUSUAL = {
    **{name: WHOLE.astype(name) for name in (">f8", ">f4", ">i2", ">u8", "longdouble", "float16")},
    "big-endian dates": WHOLE.astype(">M8[s]"),
    "sparse": pd.arrays.SparseArray(WHOLE / 2),
    "Int128": pl.Series(WHOLE, dtype=pl.Int128),
    "long Int128": pl.Series([2**70 * int(k) for k in WHOLE], dtype=pl.Int128),
    **{
        str(kind): pd.arrays.ArrowExtensionArray(pa.array(WHOLE, source).cast(kind))
        for source, kind in [
            (pa.int64(), pa.int8()),
            (pa.int64(), pa.bool_()),
            (pa.float32(), pa.float16()),
            (pa.int64(), pa.decimal128(30, 2)),
            (pa.int32(), pa.date32()),
            (pa.int32(), pa.time32("s")),
            (pa.int64(), pa.duration("s")),
            (pa.int64(), pa.timestamp("s", "Asia/Tokyo")),
        ]
    },
    "string_view": pd.arrays.ArrowExtensionArray(pa.array(ARMS, pa.string_view())),
}


@pytest.mark.parametrize("term", ["v", "(1 | v)"])
@pytest.mark.parametrize("kind", UNUSUAL)
def test_unusual_types_fit_and_save(kind, term, tmp_path):
    data = {"y": [np.nan, *table().y[1:]], "v": UNUSUAL[kind]}
    data = data if "Int128" in kind else pd.DataFrame(data)
    fit = made_fit(f"y ~ {term}", data)
    fit.save(tmp_path / "fit.nc")
    expected = fit.predict(data)["mean"].iloc[1:].tolist()
    assert len(set(expected)) > 1
    assert pw.load(tmp_path / "fit.nc").predict()["mean"].tolist() == pytest.approx(expected)
