"""A table held in any frame that narwhals knows."""

import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from tlgee._typing import Ints
from tlgee.data.column import Column, UnreadableColumn, from_array, from_distinct
from tlgee.data.names import Names, require_unique
from tlgee.data.table import Joined, Table

_Series = nw.Series[Any]


class FrameTable(Table):
    """``names`` may be any labels, as pandas' may. The frame's own are text, in the same order."""

    def __init__(self, frame: Any, names: Names) -> None:
        self._frame: nw.DataFrame[Any] = nw.from_native(frame, eager_only=True)
        self.names = names
        self._columns: dict[Hashable, Column] = {}

    @cached_property
    def _key_of(self) -> dict[Hashable, str]:
        return dict(zip(self.names, _keys(self.names), strict=True))

    def __len__(self) -> int:
        return len(self._frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameTable, (self._frame.to_native(), self.names)

    @property
    def native(self) -> Any:
        """A copy, since a function may change it."""
        frame = self._frame
        if not frame.implementation.is_pandas_like():
            return frame.clone().to_native()
        pandas = nw.get_native_namespace(frame)
        copies_on_write = int(pandas.__version__.partition(".")[0]) >= 3
        copy = frame.to_native().copy(deep=not copies_on_write)
        copy.index = pandas.RangeIndex(len(copy))
        if _keys(self.names) != self.names:
            copy.columns = pandas.Index(self.names)
        return copy

    def take(self, rows: Ints | slice) -> Table:
        rows = slice(*rows.indices(len(self))) if isinstance(rows, slice) else rows  # plain ints
        return FrameTable(self._frame[rows], self.names)

    def select(self, names: Iterable[Hashable], renamed: Names | None = None) -> Table:
        names = tuple(names)
        frame = self._frame if names == self.names else self._frame[:, self._positions(names)]
        keys = _keys(renamed or names)
        if keys != tuple(frame.columns):
            frame = frame.rename(dict(zip(frame.columns, keys, strict=True)))
        return FrameTable(frame, renamed or names)

    def shuffled(self, names: list[Hashable], order: Ints) -> Table:
        moved = (nw.maybe_reset_index(self._series(name)[order]) for name in names)
        return FrameTable(nw.maybe_reset_index(self._frame).with_columns(moved), self.names)

    def adopt(self, target: Table, joined: Joined) -> Table:
        if all(self._same_type(target, name) for name in target.names):
            return target
        return self._of({name: self._adopted(target, name, joined) for name in target.names})

    def _adopted(self, target: Table, name: Hashable, joined: Joined) -> _Series:
        both = None if self._same_type(target, name) else joined(name)
        if both is not None:
            return _series_like(self._series(name), both)[len(self) :]
        if isinstance(target, FrameTable) and target._backend is self._backend:
            return target._series(name)
        return nw.new_series("", target.objects(name).tolist(), backend=self._backend)

    def stack(self, target: Table, joined: Joined) -> Table:
        def stacked(name: Hashable) -> _Series:
            both = None if self._same_type(target, name) else joined(name)
            if both is not None:
                return _series_like(self._series(name), both)
            halves = self._series(name), self._adopted(target, name, joined)
            frames: list[nw.DataFrame[Any]] = [half.alias("").to_frame() for half in halves]
            return nw.concat(frames, how="diagonal").get_column("")

        return self._of({name: stacked(name) for name in self.names})

    def objects(self, name: Hashable) -> NDArray[Any]:
        return np.fromiter(self._series(name).to_list(), object, len(self))

    def _read(self, name: Hashable) -> Column:
        if name not in self._columns:
            self._columns[name] = _read_series(self._series(name))
        return self._columns[name]

    def local_times(self, name: Hashable) -> Column:
        series = self._series(name)
        zoned = isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone
        return _read_series(series.dt.replace_time_zone(None) if zoned else series)

    @property
    def _backend(self) -> Any:
        return self._frame.implementation

    def _series(self, name: Hashable) -> _Series:
        return self._frame.get_column(self._key_of[name])

    def _same_type(self, other: Table, name: Hashable) -> bool:
        """Categories never count as the same, since their lists may differ."""
        if not isinstance(other, FrameTable) or other._backend is not self._backend:
            return False
        own, theirs = self._series(name), other._series(name)
        return not _is_categorical(own) and bool(_native_type(own) == _native_type(theirs))

    def _of(self, columns: dict[Hashable, _Series]) -> Table:
        names, series = tuple(columns), map(nw.maybe_reset_index, columns.values())
        named = {key: each.alias(key) for key, each in zip(_keys(names), series, strict=True)}
        return FrameTable(nw.from_dict(named), names)


def read_frame(data: Any, argument: str) -> Table | None:
    """Return a copy of a frame or series, or None if ``data`` is neither."""
    if type(data).__module__.partition(".")[0] == "pandas":
        frame = sys.modules["pandas"].DataFrame(data).copy()
        names = require_unique(tuple(frame.columns.tolist()), argument)
        return FrameTable(frame if _is_text(names) else frame.set_axis(_keys(names), axis=1), names)
    if nw.dependencies.is_pyarrow_table(data):
        require_unique(tuple(data.column_names), argument)
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return read_frame(frame.collect().to_native(), argument)
    if isinstance(frame, nw.Series):
        frame = frame.to_frame()
    elif not isinstance(frame, nw.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            return None
        frame = nw.from_arrow(data, backend="pyarrow")
    if frame.implementation.is_pyarrow():  # it cannot take rows of string views
        views = [field.name for field in frame.to_native().schema if field.type == "string_view"]
        frame = frame.with_columns(nw.col(views).cast(nw.String)) if views else frame
    # Taking the rows copies columns that are views of the user's arrays.
    return FrameTable(frame[np.arange(len(frame))], tuple(frame.columns))


def _is_text(names: Names) -> bool:
    return set(map(type, names)) <= {str}


def _keys(names: Names) -> tuple[str, ...]:
    return tuple(map(str, names if _is_text(names) else range(len(names))))


def _is_categorical(series: _Series) -> bool:
    return series.dtype in (nw.Categorical, nw.Enum)


def _native_type(series: _Series) -> Any:
    native = series.to_native()
    return native.type if series.implementation.is_pyarrow() else native.dtype


def _read_series(series: _Series) -> Column:
    dtype = series.dtype
    if dtype.is_float() or dtype in (nw.Datetime, nw.Duration):
        return from_array(series.to_numpy())
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return from_array(series.to_numpy())
        known = ~series.is_null().to_numpy().astype(bool)
        codes = np.where(known, np.cumsum(known) - 1, -1)
        return Column("numbers", series.drop_nulls().to_numpy(), codes)
    if _is_categorical(series):
        items, codes, declared = _categories(series)
        return replace(from_distinct(items, codes), categorical=True, declared=declared)
    if series.implementation.is_pandas_like():
        try:
            codes, distinct = series.to_native().factorize()
        except TypeError, NotImplementedError:
            raise UnreadableColumn("lists or other nested values") from None
        return from_distinct(distinct.tolist(), codes)
    if dtype == nw.String:
        return from_distinct(*_coded(series, series.drop_nulls().unique().to_list()))
    if dtype == nw.Date:
        return from_array(series.to_numpy())
    return from_array(np.fromiter(series.to_list(), object, len(series)))


def _coded(text: _Series, items: list[str]) -> tuple[list[str], Ints]:
    if not items:
        return items, np.full(len(text), -1)
    codes = text.replace_strict(items, list(range(len(items))), return_dtype=nw.Int64)
    return items, codes.fill_null(-1).to_numpy()


def _categories(series: _Series) -> tuple[list[Any], Ints, bool]:
    """Return the categories, each row's code, and whether the user chose their order."""
    native, dtype = series.to_native(), series.dtype
    if series.implementation.is_pandas_like():
        native = native.astype("category").cat
        return native.categories.tolist(), native.codes.to_numpy(), True
    if series.implementation.is_pyarrow():
        whole = native.unify_dictionaries().combine_chunks()
        codes = whole.indices.cast("int64").fill_null(-1).to_numpy()
        return whole.dictionary.to_pylist(), codes, whole.type.ordered
    text = series.cast(nw.String)
    if isinstance(dtype, nw.Enum):
        return *_coded(text, list(dtype.categories)), True
    return *_coded(text, text.drop_nulls().unique().to_list()), False


def _wrapped(native: Any) -> _Series:
    series: _Series = nw.from_native(native, series_only=True)
    return series


def _series_like(model: _Series, column: Column) -> _Series:
    """Return a column as a series of the model's library, and of its type where that holds it."""
    library, backend, dtype = nw.get_native_namespace(model), model.implementation, model.dtype
    rows = column.rows()
    if _is_categorical(model):
        return _wrapped(_categorical_like(model, column))
    if dtype == nw.Object and column.kind == "dates" and not np.any(column.numbers() % 1 > 0):
        rows = np.array(rows, "datetime64[D]").astype(object)  # pandas has no type for dates
    if rows.dtype == object or (column.missing.any() and not backend.is_pandas_like()):
        missing = column.missing & (column.kind != "text")
        rows = np.where(missing, np.array(None), rows.astype(object)).tolist()
    if backend.is_pandas_like() and not isinstance(_native_type(model), np.dtype):
        with suppress(TypeError, ValueError):
            if dtype != nw.Datetime:
                return _wrapped(library.Series(rows, dtype=_native_type(model)))
    series = nw.new_series("", rows, backend=backend)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    if dtype == nw.Date and np.all(np.nan_to_num(column.numbers()) % 1 == 0):
        return series.cast(dtype)
    return series


def _categorical_like(model: _Series, column: Column) -> Any:
    """The source's categories come first, so that their codes do not depend on the target."""
    library, kind = nw.get_native_namespace(model), _native_type(model)
    known = column.values[column.values == column.values]
    categories, rows = list(dict.fromkeys(known.tolist())), column.rows().tolist()
    if model.implementation.is_pandas_like():
        return library.Series(
            library.Categorical(rows, categories, getattr(kind, "ordered", False))
        )
    if model.implementation.is_pyarrow():
        places = {category: code for code, category in enumerate(categories)}
        codes = library.array(map(places.get, rows), "int32")
        whole = library.DictionaryArray.from_arrays(codes, categories, ordered=kind.ordered)
        return library.chunked_array([whole])
    return library.Series(rows, dtype=library.Enum(categories) if model.dtype == nw.Enum else kind)
