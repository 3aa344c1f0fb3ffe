"""A column that keeps the user's values, whichever library held them."""

import datetime
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tlgee._typing import Bools, Floats, Ints

Kind = Literal["numbers", "dates", "durations", "text"]

_DAY = np.timedelta64(1, "D")


class UnreadableColumn(Exception):
    """A column holds something with no meaning as data; the message says what."""


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds ``values[i]``, or ``values[codes[i]]`` if there are codes, as text always has.

    A code of −1, NaN, NaT and blank text are missing.

    Attributes:
        categorical: Whether its type, or the user, says that the values are categories.
        declared: Whether ``values`` are in an order that the user declared.
    """

    kind: Kind
    values: NDArray[Any]
    codes: Ints | None = None
    categorical: bool = False
    declared: bool = False

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    @property
    def has_levels(self) -> bool:
        return self.categorical or self.kind == "text"

    def _by_row(self, values: NDArray[Any], if_missing: Any) -> NDArray[Any]:
        if self.codes is None:
            return values
        return (np.append(values, if_missing) if self.codes.min() < 0 else values)[self.codes]

    def _absent_values(self) -> Bools:
        if self.kind == "text":
            return np.fromiter(map(_is_blank, self.values), bool, len(self.values))
        return np.asarray(self.values != self.values, bool)

    @property
    def missing(self) -> Bools:
        return self._by_row(self._absent_values(), True)

    def numbers(self) -> Floats:
        """Return each row's number, or its days, with NaN for missing."""
        values = self.values if self.kind == "numbers" else _days(self.values)
        return self._by_row(values.astype(np.float64, copy=False), np.nan)

    def rows(self) -> NDArray[Any]:
        """Return each row's own value. If some have none, they are objects, with None for those."""
        if self.codes is None or self.codes.min() >= 0:
            return self._by_row(self.values, None)
        return self._by_row(self.values.astype(object), None)

    def take(self, rows: slice | Ints) -> Column:
        if self.codes is None:
            return replace(self, values=self.values[rows])
        return replace(self, codes=self.codes[rows])

    def labels(self) -> list[str]:
        """Spell each of ``values``."""
        if self.kind == "dates":
            return list(map(str, np.datetime_as_string(self.values, "auto")))
        return list(map(_label, _days(self.values) if self.kind == "durations" else self.values))

    def levels(self) -> tuple[Column, Ints]:
        """Return the distinct values in use, in declared or rising order, and each row's code."""
        used = ~self._absent_values()
        if self.codes is not None:
            used &= np.bincount(self.codes + 1, minlength=len(used) + 1)[1:] > 0
        kept = replace(self, values=self.values[used], codes=None)
        ranks = kept.ranks()
        firsts = np.empty(ranks.max(initial=-1) + 1, np.int64)
        firsts[ranks[::-1]] = np.arange(len(ranks))[::-1]
        if self.declared:
            ranks, firsts = np.argsort(np.argsort(firsts))[ranks], np.sort(firsts)
        codes = np.full(len(used), -1)
        codes[used] = ranks
        return replace(kept, values=kept.values[firsts]), self._by_row(codes, -1)

    def ranks(self) -> Ints:
        """Number ``values`` in rising order. Text sorts by its spelling, with numbers first."""
        if self.kind != "text":
            return dense_codes(self.values)
        labels = self.labels()
        ranks = {label: k for k, label in enumerate(sorted(set(labels), key=_numbers_first))}
        return np.fromiter(map(ranks.__getitem__, labels), np.int64, len(labels))


def dense_codes(values: NDArray[Any]) -> Ints:
    """Number the distinct values 0..G-1, in their sorted order."""
    whole = values.dtype.kind == "i" and len(values) > 0
    if whole and 0 <= values.min() <= int(values.max()) < 4 * len(values):
        codes: Ints = (np.cumsum(np.bincount(values) > 0) - 1)[values]  # needs no sort
        return codes
    return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)


def from_array(values: NDArray[Any]) -> Column:
    """Read a 1-D array of any dtype."""
    kind = values.dtype.kind
    if kind in "biuf":
        return Column("numbers", values)
    if kind in "Mm":
        return Column("dates" if kind == "M" else "durations", values.astype(f"{kind}8[us]"))
    items = values.tolist()
    if set(map(type, items)) == {float}:
        return Column("numbers", np.array(items))
    try:
        positions = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise UnreadableColumn("lists or other nested values") from None
    codes = np.fromiter(map(positions.__getitem__, items), np.int64, len(items))
    return from_distinct(list(positions), codes)


def from_distinct(items: list[Any], codes: NDArray[Any]) -> Column:
    """Read the column whose row i is the object ``items[codes[i]]``. A mix of kinds is text."""
    present = [not _is_null(item) for item in items]
    kind = _kind_of(
        [x for x, known in zip(items, present, strict=True) if known and not _is_blank(x)]
    )
    if kind != "text":
        present = [known and not _is_blank(x) for x, known in zip(items, present, strict=True)]
    kept = [item for item, known in zip(items, present, strict=True) if known]
    places = np.append(np.where(present, np.cumsum(present, dtype=np.int64) - 1, -1), -1)
    return Column(kind, _as_array(kept, kind), places[codes])


def _kind_of(items: list[Any]) -> Kind:
    types = set(map(type, items))
    if any(issubclass(held, complex) for held in types):
        raise UnreadableColumn("complex numbers")
    if types and all(
        issubclass(t, datetime.timedelta | np.timedelta64 | datetime.time) for t in types
    ):
        return "durations"
    if all(issubclass(held, Real | Decimal | np.bool_) for held in types):
        return "numbers"
    if all(issubclass(t, datetime.date | np.datetime64) or hasattr(t, "start_time") for t in types):
        return "dates"
    return "text"


def _as_array(items: list[Any], kind: Kind) -> NDArray[Any]:
    if kind == "text":
        return np.fromiter(items, object, len(items))
    if kind == "dates":
        return np.array(list(map(_in_utc, items)), "datetime64[us]")
    if kind == "durations":
        return np.array(list(map(_as_duration, items)), "timedelta64[us]")
    values = np.array(items)
    if values.dtype.kind in "Of" and np.isfinite(floats := values.astype(np.float64)).all():
        whole = np.abs(floats).max(initial=0) > 2**53 and all(x == int(x) for x in items)
        return np.array(list(map(int, items)), object) if whole else floats
    return values.astype(np.float64) if values.dtype == object else values


def _is_null(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def _is_blank(item: Any) -> bool:
    return isinstance(item, str | bytes) and not item.strip()


def _label(item: Any) -> str:
    if isinstance(item, str | bytes):
        return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
    return str(item).removesuffix(".0") if isinstance(item, float | np.floating) else str(item)


def _numbers_first(label: str) -> tuple[float, str]:
    try:
        return (float(label) if label[-1].isdigit() else np.inf), label
    except ValueError:
        return np.inf, label


def _in_utc(moment: Any) -> Any:
    moment = getattr(moment, "start_time", moment)  # a pandas period
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)


def _as_duration(span: Any) -> Any:
    if not isinstance(span, datetime.time):
        return span
    return datetime.datetime.combine(datetime.date.min, span, None) - datetime.datetime.min


def _days(times: NDArray[Any]) -> Floats:
    whole = times.astype(f"{times.dtype.kind}8[D]")
    days: Floats = whole.view(np.int64) + (times - whole) / _DAY
    return days
