import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlgee.data import read_samples, retargeted
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError

SOURCE = {"age": [30, 40, 50, 60], "town": ["b", "c", None, "b"], "w": [1.0, 1.0, 2.0, 4.0]}
TARGET = {"age": [35, 45], "town": ["a", "c"], "w": [3.0, 1.0]}
Y = [1.0, 0.0, 2.0, 5.0]
VALUES = np.array([[30, 40, 50, 60, 35, 45], [0, 1, np.nan, 0, 2, 1]]).T
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def objects(columns):
    return np.array(list(columns.values()), object).T


def read(y=Y, target=TARGET, **options):
    return read_samples(pd.DataFrame(SOURCE), y, pd.DataFrame(target), **options)


@pytest.mark.parametrize(("first", "second"), list(itertools.product([*FRAMES, objects], repeat=2)))
def test_any_two_containers_give_the_same_samples(first, second):
    samples = read_samples(first(SOURCE), Y, second(TARGET), weights=2)
    samples = pickle.loads(pickle.dumps(samples))
    assert_array_equal(samples.covariates.values, VALUES)
    assert samples.covariates.values.flags.f_contiguous
    assert samples.covariates.levels == (None, ("b", "c", "a"))
    assert_allclose(samples.weights, [0.5, 0.5, 1, 2, 1.5, 0.5])
    assert type(samples.target.native) is type(samples.source.native)
    assert samples.target.names == samples.source.names


@pytest.mark.parametrize("frame", FRAMES)
def test_target_columns_match_by_name(frame):
    target = {"extra": [[1], [2]], "town": TARGET["town"], "age": TARGET["age"]}
    samples = read_samples(frame(SOURCE), Y, frame(target), covariates=["age", "town"])
    assert samples.target.names == ("age", "town")
    assert_array_equal(samples.covariates.values, VALUES)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda a: a.repeat(2, 0)[::2]])
def test_memory_layout_does_not_matter(layout):
    X = np.random.default_rng(0).normal(size=(3000, 40))
    samples = read_samples(layout(X), np.ones(3000), layout(X[:9]), covariates=[7, -1])
    assert samples.covariates.names == (7, 39)
    assert_array_equal(samples.covariates.values, np.vstack([X, X[:9]])[:, [7, 39]])


@pytest.mark.parametrize("names", [[1, 0], [("a", 1), ("a", 2)], [2.5, "b"]])
def test_pandas_names_need_not_be_text(names):
    source = pd.DataFrame([[1, 2], [3, 4]], columns=pd.Index(names))
    samples = read_samples(source, [0, 1], source.iloc[:1, ::-1])
    assert_array_equal(samples.covariate(names[0]).values, [1, 3, 1])


@pytest.mark.parametrize(
    "wrap", [np.array, np.vstack, pd.Series, pd.DataFrame, pl.Series, pa.array, tuple]
)
def test_the_outcome_comes_in_any_container(wrap):
    y = read(y=wrap([True, False, False, True])).y
    assert (y.dtype, y.tolist()) == (np.float64, [1, 0, 0, 1])


def test_rows_pair_by_position_unless_the_index_says_otherwise():
    assert read(y=pd.Series(Y, index=[7, 6, 5, 4])).y.tolist() == Y
    with pytest.raises(InputError, match="different order"):
        read(y=pd.Series(Y, index=[3, 2, 1, 0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [None] * 4}, "y_source is missing in every row"),
        ({"y": [1, 2, np.inf, 4]}, "y_source is infinite"),
        ({"y": [1, 2]}, "2 values but X_source has 4 rows"),
        ({"y": np.ones((2, 4))}, "2 values but X_source has 4 rows"),
        ({"y": ["1,5", "2,5", "1,5", "3"]}, "y_source holds numbers as text"),
        ({"y": SOURCE["age"]}, "'age' of X_source equals y_source"),
        ({"y": SOURCE["age"], "categorical": "age"}, "'age' of X_source equals y_source"),
        ({"covariates": ["agee"]}, "covariates=. Did you mean 'age'"),
        ({"covariates": [True, False]}, "no column True"),
        ({"covariates": []}, "no covariates"),
        ({"categorical": ["Town"]}, "categorical=. Did you mean 'town'"),
        ({"target": {"Age": [1], "town": ["a"]}}, "X_target .* Did you mean 'Age'"),
        ({"weights": ([1, 1, -1, 1], None)}, "weights for X_source is negative"),
        ({"weights": (None, [0, 0])}, "weights for X_target has no positive"),
        ({"weights": np.ones(4)}, "column name or a pair"),
        ({"weights": "w", "target": {"age": [1], "town": ["a"]}}, r"weights=\('w', None\)"),
        ({"clusters": "town"}, "'town' of X_source is missing"),
        ({"strata": ([1, 2, None, 4], None)}, "Give every row a stratum"),
        ({"clusters": ([1, 2, 3, 4], ["1", "2"])}, "same type"),
        ({"clusters": (list("aabb"), ["a ", "c"])}, "only by spaces"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        read(**arguments)


def test_arrays_must_have_equal_widths():
    with pytest.raises(InputError, match="2 columns and X_target has 3"):
        read_samples(np.ones((4, 2)), Y, np.ones((4, 3)))


def test_a_constant_covariate_may_equal_a_constant_outcome():
    assert read_samples(np.zeros((4, 2)), np.zeros(4), np.zeros((3, 2))).m == 3


@pytest.mark.parametrize("scale", [1e-6, 1, 5e307])
def test_weights_have_mean_one_at_any_scale(scale):
    samples = read(weights=(np.array([0, 2, 3, 3]) * scale, None))
    assert_allclose(samples.weights, [0, 1, 1.5, 1.5, 1, 1])
    assert samples.weighted
    assert not read().weighted


def test_a_weights_column_may_be_the_targets_alone():
    samples = read(target={**TARGET, "survey": [1, 3]}, weights="survey")
    assert_allclose(samples.weights, [1, 1, 1, 1, 0.5, 1.5])


@pytest.mark.parametrize("label", [int, str, lambda k: 2**60 + k, lambda k: np.datetime64(k, "D")])
def test_equal_labels_are_one_cluster(label):
    pair = [label(k) for k in (5, 5, 1, 9)], [label(k) for k in (9, 3)]
    assert read(clusters=pair).clusters.tolist() == [2, 2, 0, 3, 3, 1]


def test_carried_columns_are_checked_only_when_asked_for():
    source = pd.DataFrame({"x": [1, 2], "pay": [[1], [2]], "own": [1, 2]})
    samples = read_samples(source, [0, 1], source[["x", "pay"]], covariates="x")
    for key, message in [("pay", "nested"), ("own", "X_target has no"), ("pai", "mean 'pay'")]:
        with pytest.raises(InputError, match=message):
            samples.covariate(samples.name_of(key))


def test_retarget_keeps_the_source_codes_and_rereads_named_columns():
    other = pl.DataFrame({"w": [1, 1, 4], "town": ["z", "b", "b"], "age": [30, 7, 7]})
    samples = retargeted(read(weights="w", clusters="age"), other)
    assert samples.covariates.levels == (("b", "c", "z"),)
    assert_array_equal(samples.covariates.values[:, 0], [0, 1, np.nan, 0, 2, 0, 0])
    assert_allclose(samples.weights, [0.5, 0.5, 1, 2, 0.5, 0.5, 2])
    assert samples.clusters.tolist() == [1, 2, 3, 4, 1, 0, 0]


@pytest.mark.parametrize("option", ["weights", "clusters"])
def test_retarget_needs_values_that_were_given_as_a_pair(option):
    samples = read(**{option: ([1, 2, 3, 4], [1, 2])})
    with pytest.raises(InputError, match=f"{option}="):
        retargeted(samples, pd.DataFrame(TARGET))
    again = retargeted(samples, pd.DataFrame(TARGET), **{option: [1, 2]})
    assert_array_equal(getattr(again, option), getattr(samples, option))


def test_trimming_keeps_codes_and_rescales_weights():
    samples = read(covariates=["age"], weights="w", clusters="age")
    kept = samples.with_target_rows(np.array([1]))
    assert kept.covariates.values[4:].tolist() == [[45]]
    assert kept.target.native["age"].tolist() == [45]
    assert_allclose(kept.weights, [*samples.weights[:4], 1])
    assert kept.total == pytest.approx(samples.total * samples.weights[5] / 2)
    assert sorted(set(kept.clusters)) == list(range(kept.clusters.max() + 1))


def test_a_row_without_an_outcome_leaves_the_source():
    samples = read(weights="w").about(Outcome(None, np.array([7, np.nan, 9, 8])))
    assert samples.labelled.tolist() == [True, False, True, True]
    assert_allclose(samples.weights[:4], np.array([1, 0, 2, 4]) * 4 / 7)
    assert set(samples.y) == {7, 8, 9}
