import datetime as dt
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tlgee.data import read_samples
from tlgee.data.text import refuse_respellings
from tlgee.errors import InputError

NAN = np.nan
SERIES = [pd.Series, pl.Series, lambda v: pa.chunked_array([v]), lambda v: np.array(v, object)]


def read(source, target, **options):
    return read_samples(source, np.arange(len(source)) + 0.25, target, **options).covariates[0]


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 0],
        np.ma.array([1, 7, 0], mask=[0, 1, 0]),
        np.array([True, pd.NA, False]),
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="int64[pyarrow]"),
        pd.Series([1, NAN, 0], dtype="Sparse[float]"),
        pd.Series([Decimal(1), None, Decimal(0)]),
        pl.Series([True, None, False]),
        pl.Series([1, None, 0], dtype=pl.UInt8),
        pl.Series([Decimal(1), None, Decimal(0)]),
        pa.chunked_array([[True], [None, False]]),
        pa.chunked_array([[Decimal(1), None, Decimal(0)]]),
    ],
)
def test_every_numeric_type_becomes_float(values):
    column = read(values, values)
    assert column.levels is None
    assert_array_equal(column.values, [1, NAN, 0] * 2)


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize(
    ("value", "days"),
    [
        (dt.date(1969, 12, 30), -2),
        (dt.datetime(1970, 1, 11, 6), 10.25),
        (dt.datetime(1970, 1, 11, 12, tzinfo=dt.timezone(dt.timedelta(hours=6))), 10.25),
        (dt.timedelta(hours=-36), -1.5),
        (dt.time(18), 0.75),
    ],
)
def test_times_become_days(series, value, days):
    assert_array_equal(read(series([value, None]), series([value])).values, [days, NAN, days])


def test_days_do_not_depend_on_the_unit():
    seconds = np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 200).astype("datetime64[s]")
    expected = read(seconds, seconds).values
    for unit in ("ms", "us", "ns"):
        times = seconds.astype(f"datetime64[{unit}]")
        assert_array_equal(read(pd.Series(times), pl.Series(times)).values, expected)
        assert_array_equal(read(pa.chunked_array([times]), times).values, expected)


@pytest.mark.parametrize(
    "series",
    [
        *SERIES,
        lambda v: pd.Series(pd.Categorical(v, ["unused", "z", "c", "b", "a", " "])),
        lambda v: pl.Series(v, dtype=pl.Categorical),
        lambda v: pl.Series(v, dtype=pl.Enum(["z", "c", "b", "a", " "])),
        lambda v: pa.chunked_array([v]).dictionary_encode(),
    ],
)
def test_levels_are_sorted_with_the_sources_first(series):
    column = read(series(["z", "b", None, "z"]), series(["c", "a", "b", " "]))
    assert column.levels == ("b", "z", "a", "c")
    assert_array_equal(column.values, [1, 0, NAN, 1, 3, 2, 0, NAN])


@pytest.mark.parametrize(
    ("source", "target", "categorical"),
    [
        ([10, 2, 10], [2.0, 3.0], [0]),
        (["10", "2", "10"], ["2", "3"], 0),
        ([10, 2, 10], ["2", "3"], [0]),
        (pd.Categorical([10, 2, 10]), pd.Series([2, 3]), None),
        (pl.Series(["10", "2", "10"], dtype=pl.Categorical), pl.Series(["2", "3"]), None),
        (pa.chunked_array([[10, 2, 10]]).dictionary_encode(), [2, 3], None),
    ],
)
def test_codes_are_sorted_by_value(source, target, categorical):
    column = read(source, target, categorical=categorical)
    assert column.levels == ("2", "10", "3")
    assert_array_equal(column.values, [1, 0, 1, 0, 2])


def test_long_integer_codes_stay_distinct():
    assert len(read([2**60, 2**60 + 1], [2**60], categorical=[0]).levels) == 2


def test_dates_can_be_categories():
    days = np.array(["2024-03-01", "2023-12-31"], "datetime64[ns]")
    assert read(days, days, categorical=[0]).levels == ("2023-12-31", "2024-03-01")


@pytest.mark.parametrize("source", [[1.5, 2.5], ["a", "b"], [dt.date(2020, 1, 1)] * 2])
@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64, pl.Date, pl.Categorical])
def test_a_column_may_be_all_missing_in_the_target(source, dtype):
    column = read(pl.Series(source), pl.Series([None] * 3, dtype=dtype))
    assert np.isnan(column.values).tolist() == [False] * 2 + [True] * 3
    assert (column.levels is None) == (source[0] != "a")


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["18-24", "25-34", "35-44"],
        ["1st", "10th", "11th"],
        ["Jan", "Feb", "May"],
        ["36 months", "60 months"],
        ["AA", "Aa", "aa"],
        ["NA", "EU", "?"],
        ["none", "unknown"],
        ["2018-19", "2019-20"],
    ],
)
def test_ordinary_categories_are_accepted(levels):
    assert set(read(levels[:2] * 10, levels * 10).levels) == set(levels)


def test_thousands_of_levels_are_not_identifiers():
    source, target = np.char.add(
        "shop", np.random.default_rng(0).choice(3000, (2, 2000)).astype(str)
    )
    column = read(source, target)
    assert set(column.levels[: len(set(source))]) == set(source)
    assert_array_equal(np.array(column.levels)[column.values.astype(int)], [*source, *target])


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ([1, 2], ["a", "b"], "numbers in X_source but text in X_target"),
        ([dt.date(2020, 1, 1)], [3], "dates in X_source but numbers in X_target"),
        ([1, 2], ["1", "?"], r"text in X_target \(the text includes '\?'"),
        ([*range(40), "refused"], [1, "refused"], "numbers as text, such as 'refused'"),
        ([f"{i}.5 kg" for i in range(40)] * 2, ["1.5 kg"], "numbers as text"),
        (["Male", "Female"], ["male", "female"], "only by case"),
        (["New York", "Ohio"], ["NewYork"], "only by case, spaces"),
        (["K\u00f6ln", "Oslo"], ["Ko\u0308ln"], "Unicode form"),
        (["a", "a ", "b"], ["a", "a "], "only by spaces"),
        ([f"s{i}" for i in range(20)], ["t1", "t2"], "row identifier"),
        ([1, 2], [0, -np.inf], "X_target is infinite at row 1"),
        ([1j, 2], [1, 2], "complex"),
        (pl.Series([[1], [2]]), pl.Series([[1]]), "nested"),
        (pd.Series([[1], [2]]), pd.Series([[1]]), "nested"),
    ],
)
def test_a_misread_column_is_refused(source, target, message):
    with pytest.raises(InputError, match=f"^Column .*{message}"):
        read(source, target)


def test_codes_that_lost_their_zeros_are_refused():
    with pytest.raises(InputError, match="same type in both"):
        read(["02134", "10001"], [2134, 10001], categorical=[0])


@pytest.mark.parametrize(("respelt_count", "is_refused"), [(2, False), (50, True)])
def test_near_duplicate_names_are_refused_unless_rare(respelt_count, is_refused):
    labels = [f"college {index}" for index in range(100)] + ["college  0"]
    counts = np.array([1] + [10] * 99 + [respelt_count])
    with pytest.raises(InputError, match="only by spaces") if is_refused else nullcontext():
        refuse_respellings(labels, counts, counts, "Column 'name'")
