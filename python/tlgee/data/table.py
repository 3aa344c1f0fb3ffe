"""A snapshot of one sample, and its form for NumPy arrays."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee import _core
from tlgee._typing import Floats, Ints
from tlgee.data.column import Column, UnreadableColumn, from_array
from tlgee.data.names import Names
from tlgee.errors import InputError

# Gives both samples' rows of a column in one type, or None if they have no type in common.
Joined = Callable[[Hashable], Column | None]

_CELLS_PER_BLOCK = 2**22


class Table(ABC):
    """Rows in the kind of container that the user gave. An array's ``names`` are its positions."""

    names: Names

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def native(self) -> Any:
        """The rows as users' functions receive them: a read-only 2-D array, or a frame."""

    @abstractmethod
    def take(self, rows: Ints | slice) -> Table:
        """Return these rows, which may repeat."""

    @abstractmethod
    def select(self, names: Iterable[Hashable], renamed: Names | None = None) -> Table: ...

    @abstractmethod
    def shuffled(self, names: list[Hashable], order: Ints) -> Table:
        """Return a copy in which these columns, and no others, are in this order of rows."""

    @abstractmethod
    def adopt(self, target: Table, joined: Joined) -> Table:
        """Return the target's rows in this table's container and types."""

    @abstractmethod
    def stack(self, target: Table, joined: Joined) -> Table:
        """Return this table's rows above the target's, which has the same columns."""

    @abstractmethod
    def objects(self, name: Hashable) -> NDArray[Any]:
        """Return a column as it is held, whether or not it can be read."""

    @abstractmethod
    def _read(self, name: Hashable) -> Column: ...

    def column(self, name: Hashable, argument: str) -> Column:
        """Read one column. ``argument`` is this table's name in messages."""
        try:
            return self._read(name)
        except UnreadableColumn as content:
            raise InputError(
                f"Column {name!r} of {argument} holds {content}. "
                "Convert it to numbers, text or dates, or leave it out."
            ) from None

    def local_times(self, name: Hashable) -> Column:
        """Read a column of dates by the clock of its own time zone, and not in UTC."""
        return self._read(name)

    def _positions(self, names: Iterable[Hashable]) -> list[int]:
        positions = {name: j for j, name in enumerate(self.names)}
        return [positions[name] for name in names]


class ArrayTable(Table):
    def __init__(self, array: NDArray[Any], names: Names | None = None) -> None:
        self.array, self.names = array, names or tuple(range(array.shape[1]))

    def __len__(self) -> int:
        return len(self.array)

    @property
    def native(self) -> NDArray[Any]:
        view = self.array.view()
        view.flags.writeable = False
        return view

    def take(self, rows: Ints | slice) -> Table:
        if isinstance(rows, slice) or not self.array.flags.c_contiguous:
            return ArrayTable(self.array[rows], self.names)
        return ArrayTable(self.array.take(rows, axis=0), self.names)  # faster, for C order

    def select(self, names: Iterable[Hashable], renamed: Names | None = None) -> ArrayTable:
        names = tuple(names)
        array = self.array if names == self.names else self.array[:, self._positions(names)]
        return ArrayTable(array, renamed or names)

    def shuffled(self, names: list[Hashable], order: Ints) -> Table:
        array, positions = self.array.copy(), self._positions(names)
        array[:, positions] = array[:, positions][order]
        return ArrayTable(array, self.names)

    def adopt(self, target: Table, joined: Joined) -> ArrayTable:
        if isinstance(target, ArrayTable) and not _differ_in_numbers(self.array, target.array):
            return target
        columns = []
        for name in target.names:
            both, rows = joined(name), slice(len(self), None)
            if both is None or both.kind != "numbers":
                columns.append(target.objects(name).astype(object))
            else:
                own = both.take(rows)
                columns.append(own.numbers() if own.missing.any() else own.rows())
        return ArrayTable(np.column_stack(columns), target.names)

    def stack(self, target: Table, joined: Joined) -> Table:
        return ArrayTable(
            np.concatenate([self.array, self.adopt(target, joined).array]), self.names
        )

    def objects(self, name: Hashable) -> NDArray[Any]:
        return self.array[:, self.names.index(name)]

    def _read(self, name: Hashable) -> Column:
        return from_array(self.objects(name))

    def copy_numbers(self, names: Names, out: Floats) -> None:
        for rows in _blocks(self.array):
            block = ArrayTable(self.array[rows], self.names).select(names).array
            _core.copy_rows(np.asarray(block, np.float64), out[rows])


def _differ_in_numbers(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.dtype != second.dtype and {first.dtype.kind, second.dtype.kind} <= set("biuf")


def read_table(data: Any, argument: str = "X") -> Table:
    """Take a snapshot of an array, list, frame or series. ``argument`` names it in messages."""
    if data is None or isinstance(data, str):
        raise InputError(f"{argument} is {data!r}. Pass the data itself, as an array or a table.")
    if hasattr(type(data), "toarray"):
        raise InputError(f"{argument} is a sparse matrix. Pass {argument}.toarray().")
    table = None
    if not isinstance(data, np.ndarray | list | tuple):
        from tlgee.data.frame import read_frame  # narwhals is slow to import

        table = read_frame(data, argument)
    table = _read_array(data, argument) if table is None else table
    if not len(table) or not table.names:
        lacking = "columns" if len(table) else "rows"
        raise InputError(f"{argument} is empty: it has no {lacking}. Check how it was selected.")
    return table


def is_pandas(data: object) -> bool:
    """Tell whether ``data`` is a pandas frame or series, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def _read_array(data: Any, argument: str) -> Table:
    array = _copy(data, argument)
    if array.dtype.names:
        raise InputError(f"{argument} is a structured array. Pass it to pandas.DataFrame first.")
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(data).__name__}"
        raise InputError(
            f"{argument} {found}. Pass an array of one or two dimensions, "
            "or a pandas, polars or Arrow table."
        )
    if isinstance(data, np.ndarray) and hasattr(data, "mask") and data.mask.any():
        array = np.where(data.mask, *_with_room_for_missing(array))
    return ArrayTable(array[:, None] if array.ndim == 1 else array)


def _with_room_for_missing(array: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    if array.dtype.kind in "Mm":
        return np.array("NaT", array.dtype), array
    exact = array.dtype.kind == "f" or (array.dtype.kind in "biu" and array.max() <= 2**53)
    return np.nan, array if exact else array.astype(object)


def _blocks(array: NDArray[Any]) -> list[slice]:
    """Large arrays are worked in parts, which bounds the memory and the wait for Ctrl-C."""
    step = max(1, _CELLS_PER_BLOCK * len(array) // max(array.size, 1))
    return [slice(start, start + step) for start in range(0, len(array), step)]


def _copy(data: Any, argument: str) -> NDArray[Any]:
    if type(data) is np.ndarray and data.size > _CELLS_PER_BLOCK:
        array = np.empty_like(data)
        for rows in _blocks(data):
            array[rows] = data[rows]
        return array
    try:
        array = np.array(data)
    except ValueError as error:
        raise InputError(f"The rows of {argument} differ in length. Pad them with NaN.") from error
    # NumPy turns the numbers of a list into text when any of its cells is text.
    listed_text = array.dtype.kind in "US" and not isinstance(data, np.ndarray)
    return np.array(data, object) if listed_text else array
