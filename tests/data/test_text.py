"""Which text is taken as levels, in files that were loaded with each library's defaults."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tlgee.data import read_samples
from tlgee.errors import InputError

pytestmark = pytest.mark.parametrize("load", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
CLEAN = ["age,pay,town", *(f"{20 + i},{i}.5,{'ab'[i % 2]}" for i in range(60))]


def read(load, source, target=None, **options):
    source, target = (load(io.BytesIO("\n".join(f).encode())) for f in (source, target or source))
    return read_samples(source, np.arange(len(source)) + 0.25, target, **options)


def with_pay(value, distinct=20):
    """``value`` has a place for the numbers 1 to 3, and one for 10 and up."""
    values = [value.format(a=1 + i % 3, b=10 + i // 3 % distinct) for i in range(120)]
    return ["age,pay,town", *(f'{i + 20},"{each}",a' for i, each in enumerate(values))]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_another_separator(load, separator):
    unsplit = [line.replace(",", separator) for line in CLEAN]
    with pytest.raises(InputError, match="X_target has no column 'age'"):
        read(load, CLEAN, unsplit)
    with pytest.raises(InputError, match="Column 'age"):
        read(load, unsplit)


NUMBERS = ["{a},{b}", "{a},2{b}.5", "{a}.2{b},5", "{a} 2{b}", "{a}'2{b}", "${a}{b}", "{a}{b} %"]
DATES = [
    "2024-0{a}-{b}",
    "{b}/0{a}/2024",
    "{a}/{b}/24 5:07 PM",
    "{b}.0{a}.2024",
    "2024-0{a}-{b}T10:00:00.5+01:00",
    "{b}-Jan-2{a}",
    "{b}JAN202{a}",
    "September {b}th, 202{a}",
    "Wed, {b} Jan 202{a} 10:00:00 GMT",
    "{b}. März 202{a}",
    "2024年{a}月{b}日",
    "20{b}-0{a}",
    "{a}:{b}",
]


@pytest.mark.parametrize("value", [*NUMBERS, "({a}{b})", "{a}{b} kg"])
def test_many_numbers_left_as_text(load, value):
    with pytest.raises(InputError, match=r"'pay'.*numbers as text"):
        read(load, with_pay(value))


@pytest.mark.parametrize("value", DATES)
def test_many_dates_left_as_text(load, value):
    with pytest.raises(InputError, match=r"'pay'.*dates or times as text.*categorical="):
        read(load, with_pay(value))
    assert len(read(load, with_pay(value), categorical="pay").covariates.levels[1]) == 60


@pytest.mark.parametrize("value", [*NUMBERS, *DATES, "{a}.2.{b}", "20{b}-1{a}"])
def test_few_shared_values_are_levels_whatever_they_look_like(load, value):
    assert len(read(load, with_pay(value, 4)).covariates.levels[1]) == 12


def test_few_dates_that_the_target_does_not_share(load):
    with pytest.raises(InputError, match=r"'pay'.*dates or times as text"):
        read(load, with_pay("{b}/0{a}/2024", 2), with_pay("{b}/0{a}/2025", 2))


def test_prose(load):
    notes = ["age,pay", *(f"{i + 20},left a note no. {max(i, 2)} here" for i in range(60))]
    with pytest.raises(InputError, match=r"'pay'.*nearly every row"):
        read(load, notes)


def test_a_space_in_one_header(load):
    with pytest.raises(InputError, match=r"no column 'pay'\. Did you mean ' pay'"):
        read(load, CLEAN, ["age, pay,town", *CLEAN[1:]])


def test_empty_rows(load):
    with pytest.raises(InputError, match="X_target has wholly empty rows"):
        read(load, CLEAN, [*CLEAN, ",,"], covariates=["age"])
    assert read(load, [*CLEAN, ",,"], CLEAN).n == 61  # a source row has its outcome


def test_rows_that_only_lack_their_covariates_are_kept(load):
    assert read(load, CLEAN, [*CLEAN, ",,a"], covariates=["age", "pay"]).m == 61
    assert read(load, CLEAN, [*CLEAN, ",1,a", "1,,a", "1,1,", ",,"]).m == 64


def test_a_saved_row_counter(load):
    counted = [f"{i - 1 if i else 'row'},{line}" for i, line in enumerate(CLEAN)]
    with pytest.raises(InputError, match="row counter"):
        read(load, counted)
    assert read(load, counted, covariates=["age"]).covariates.names == ("age",)
    assert read(load, CLEAN, counted).target.names == ("age", "pay", "town")
