"""Formulas, Pipelines, functions and labels get the values that the user gave."""

import datetime as dt
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

from tlgee import OLS, InputError, Mean, Transfer
from tlgee.data import read_samples

GRADES = ["poor", "fair", "good"]


def patients(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.normal(70, 9, 400),
            "grade": pd.Categorical(rng.choice(GRADES, 400), GRADES, ordered=True),
            "ward": rng.integers(1, 4, 400),
            "visits": rng.integers(0, 4, 400).astype(np.int8),
            "smokes": rng.random(400) < 0.4,
            "seen": pd.Timestamp("2023-05-30") + pd.to_timedelta(rng.integers(0, 4, 400), "D"),
            "blood.sugar": rng.normal(size=400),
            "center": rng.normal(size=400),
            "record": 2**61 + rng.integers(0, 2, 400),
            "town": rng.choice(["Ayr", "Ely", "Rye"], 400),
            "df": np.where(rng.random(400) < 0.1, np.nan, 1.0),
        }
    )


SOURCE, Y = patients(0), np.random.default_rng(2).normal(size=400)


@pytest.fixture(scope="module")
def transfer():
    return Transfer().fit(SOURCE, Y, SOURCE, covariates=["weight", "grade"], categorical="ward")


@pytest.mark.parametrize(
    "formula",
    [
        "grade * weight",
        "C(grade, contr.sum)",
        "C(grade, contr.treatment('good'))",
        "I(grade > 'poor')",
        "I(ward == 2) + I(~smokes)",
        "smokes:weight",
        "C(smokes) + C(visits // 2)",
        "I(visits & 1)",
        "center + weight",
        "`blood.sugar` + np.exp(`blood.sugar`)",
        "Q('blood.sugar')",
        "cr(weight, df=3) - 1",
        "I(seen.dt.month)",
        "I(town.str.endswith('y'))",
        "C(record)",
        f"I(record == {2**61 + 1})",
    ],
)
def test_a_formula_gives_what_formulaic_gives(transfer, formula):
    result, matrix = transfer.estimate(OLS(formula), "source"), model_matrix(formula, SOURCE)
    assert result.names == list(matrix.columns)
    expected = np.linalg.lstsq(matrix.to_numpy(float), Y, rcond=None)[0]
    assert_allclose(result.params, expected, atol=0.02 if "cr(" in formula else 1e-7)


def test_a_column_does_not_hide_a_function(transfer):
    centred, plain = (transfer.estimate(OLS(f), "source") for f in ("center(weight)", "weight"))
    assert_allclose(centred.params, [Y.mean(), plain.params[1]])


def test_whole_numbers_in_a_formula_do_not_wrap_around(transfer):
    slope = transfer.estimate(OLS("I(visits ** 5)"), "source").params[1]
    assert slope == pytest.approx(np.polyfit(SOURCE["visits"].astype(float) ** 5, Y, 1)[0])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wieght + grade", "Did you mean 'weight'"),
        ("np.log(wieght)", "Did you mean 'weight'"),
        ("I(df * 2)", "'df' is missing in"),
    ],
)
def test_a_formula_names_the_column_at_fault(transfer, formula, message):
    with pytest.raises(InputError, match=message):
        transfer.estimate(OLS(formula))


@pytest.mark.parametrize(
    ("by", "levels"),
    [
        ("grade", GRADES),
        ("smokes", ["False", "True"]),
        ("seen", ["2023-05-30", "2023-05-31", "2023-06-01", "2023-06-02"]),
        ("record", [2**61, 2**61 + 1]),
        ("df", [1, "(missing)"]),
    ],
)
def test_subgroups_have_the_users_labels(transfer, by, levels):
    assert transfer.estimate(Mean(), by=by).names == [f"{by}={each}: mean" for each in levels]


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"grade": pl.Series(SOURCE["grade"].tolist(), dtype=pl.Enum(GRADES))}),
        pa.Table.from_pandas(SOURCE[["grade"]]),
    ],
)
def test_the_first_declared_level_is_the_base(table):
    names = Transfer().fit(table, Y, table).estimate(OLS(["grade"])).names
    assert names == ["Intercept", "grade[T.fair]", "grade[T.good]"]


FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FRAMES, repeat=2)))
@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ([True, False], [0, 1], [False, True]),
        ([2**61, 2**61 + 1], [2**61 + 1, 2**61], [2**61 + 1, 2**61]),
        ([1, 2], [2.0, 1.0], [2, 1]),
        (np.float32([0.1, 0.2]), [0.2, 0.1], np.float32([0.2, 0.1]).tolist()),
        ([0.1, 0.2], np.float32([0.2, 0.1]), [0.2, 0.1]),
        (["a", "b"], ["b", "c"], ["b", "c"]),
        ([dt.date(2020, 1, 1)] * 2, [dt.date(2021, 1, 1)] * 2, [dt.date(2021, 1, 1)] * 2),
    ],
)
def test_the_target_takes_the_sources_types(first, second, source, target, expected):
    samples = read_samples(first({"x": source}), [3.5, 7], second({"x": target}))
    for table in (samples.target, samples.tables.stacked(("x",)).take(slice(2, 4))):
        assert type(table.native) is type(samples.source.native)
        found = table.objects("x").tolist()
        assert (found, type(found[0])) == (expected, type(expected[0]))


def test_categories_stay_categories_when_the_samples_are_pooled():
    source = pd.DataFrame({"g": pd.Categorical(GRADES, GRADES, ordered=True)})
    target = pd.DataFrame({"g": pd.Categorical(["new", "fair"])})
    pooled = read_samples(source, [3.5, 1, 7], target).tables.stacked(("g",)).native["g"]
    assert pooled.tolist() == [*GRADES, "new", "fair"]
    assert (pooled.cat.categories.tolist(), pooled.cat.ordered) == ([*GRADES, "new"], True)
