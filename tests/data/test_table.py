import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from tlgee.data import read_table
from tlgee.errors import InputError

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def first_column(table):
    return table.column(table.names[0], "X").values.tolist()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda a: a,
        lambda a: pd.DataFrame({"a": a}, copy=False),
        lambda a: pd.Series(a, copy=False),
        lambda a: pl.DataFrame({"a": a}),
        lambda a: pl.Series(a),
        lambda a: pa.table({"a": a}),
        lambda a: pa.record_batch({"a": a}),
        lambda a: pa.chunked_array([a]),
        pa.array,
        pd.Index,
        lambda a: pl.LazyFrame({"a": a}),
    ],
)
def test_a_table_is_a_snapshot(wrap):
    values = np.arange(4.0)
    table = read_table(wrap(values))
    values[:] = -1
    assert first_column(table) == [0, 1, 2, 3]
    assert first_column(pickle.loads(pickle.dumps(table))) == [0, 1, 2, 3]


@pytest.mark.parametrize("frame", FRAMES)
def test_take_and_select_keep_the_container(frame):
    data = frame({"a": [1, 2, 3], "b": ["x", "y", "z"], "c": [4, 5, 6]})
    table = read_table(data).take(np.array([2, 2, 0])).select(["c", "a"])
    assert type(table.native) is type(data)
    assert table.names == ("c", "a")
    assert first_column(table) == [6, 6, 4]
    assert first_column(table.take(slice(1, None))) == [6, 4]
    assert len(table.take(np.array([], np.int64))) == 0


@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "f4"), ("F", "i2")])
def test_a_large_array_is_copied_whole(monkeypatch, order, dtype):
    monkeypatch.setattr("tlgee.data.table._CELLS_PER_BLOCK", 1000)
    data = np.arange(7 * 1001, dtype=dtype).reshape(-1, 7).copy(order)
    table, expected, out = read_table(data), data.copy(), np.empty((1001, 2), order="F")
    data[:] = 0
    np.testing.assert_array_equal(table.native, expected)
    table.copy_numbers((5, 1), out)
    np.testing.assert_array_equal(out, expected[:, [5, 1]])


def test_an_array_is_handed_out_read_only_and_the_original_stays_writable():
    data = np.arange(6).reshape(3, 2)
    native = read_table(data).take(np.array([1, 1])).select([1]).native
    assert native.tolist() == [[3], [3]]
    assert not native.flags.writeable
    assert data.flags.writeable


def test_pandas_gets_a_fresh_index_and_the_original_keeps_its_own():
    data = pd.DataFrame({"a": [1, 2, 3]}, index=[9, 9, 4])
    table = read_table(data)
    assert table.take(slice(1, 3)).native.index.tolist() == [0, 1]
    assert table.take(slice(None)).native.index.tolist() == [0, 1, 2]
    assert data.index.tolist() == [9, 9, 4]


def test_a_function_cannot_replace_a_column_of_the_snapshot():
    table = read_table(pd.DataFrame({"a": [1, 2]}))
    native = table.native
    native["a"] = 0
    assert first_column(table) == [1, 2]


def test_arrow_string_views_are_read():
    table = read_table(pa.table({"a": pa.array(["x", None, "y"], pa.string_view())}))
    assert table.take(np.array([2, 1])).column("a", "X").rows().tolist() == ["y", None]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sparse.eye(3, format="csr"), "toarray"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((0, 2)), "no rows"),
        (pl.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame(index=[1]), "no columns"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1]}, "dict"),
        ("data.csv", "data itself"),
        (np.zeros(2, [("a", float)]), "structured"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(InputError, match=f"X_source.*{message}"):
        read_table(data, "X_source")


def test_arrays_load_no_frame_library():
    script = (
        "import sys; from tlgee.data import read_samples;"
        "read_samples([1, 2], [3, 5], [1]);"
        "assert not {'narwhals', 'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
