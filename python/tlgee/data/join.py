"""Gives a column of the source and the same column of the target one type: the source's."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee.data import text
from tlgee.data.column import Column
from tlgee.data.names import listing
from tlgee.errors import InputError

_ROWS_TO_SCREEN = 4096


def join(source: Column, target: Column, subject: str, table: str = "X") -> Column:
    """Return the source's rows above the target's. Messages name the ``subject`` and ``table``."""
    if source.kind != target.kind:
        source, target = _of_one_kind(source, target, subject, table)
    if source.kind == "numbers" and source.values.dtype != target.values.dtype:
        target = _in_type_of(source.values, target)
    values = np.concatenate([source.values, target.values])
    if source.codes is None and target.codes is None:
        return replace(source, values=values)
    first, second = (np.arange(len(c)) if c.codes is None else c.codes for c in (source, target))
    codes = np.concatenate([first, np.where(second < 0, -1, second + len(source.values))])
    return replace(source, values=values, codes=codes)


def _of_one_kind(source: Column, target: Column, subject: str, table: str) -> tuple[Column, Column]:
    # The type of a column with no values means nothing.
    if target.missing.all():
        return source, replace(source, values=source.values[:0], codes=np.full(len(target), -1))
    if source.missing.all():
        empty = Column(target.kind, target.values[:0], np.full(len(source), -1), source.categorical)
        return empty, target
    spelt = [_as_text(column) for column in (source, target)]
    words = (source if source.kind == "text" else target).labels()
    if source.categorical and {source.kind, target.kind} == {"numbers", "text"}:
        # Codes match across types, unless reading them as numbers lost something: "02134".
        numbers = (word for word in words if text.is_number(word))
        intact = all(word.isdigit() and str(int(word)) == word for word in numbers)
        if intact and not set(spelt[0].values).isdisjoint(spelt[1].values):
            return spelt[0], spelt[1]
    shown = f" (the text includes {listing(sorted(words, key=text.is_number))})"
    raise InputError(
        f"{subject} holds {source.kind} in {table}_source but {target.kind} in {table}_target"
        f"{shown if 'text' in (source.kind, target.kind) else ''}. Give it the same type in both."
    )


def _as_text(column: Column) -> Column:
    levels, codes = column.levels()
    return replace(column, kind="text", values=np.array(levels.labels(), object), codes=codes)


def _in_type_of(source: NDArray[Any], target: Column) -> Column:
    """Convert the target's numbers if that loses nothing, or only digits that the source lacks."""
    with np.errstate(all="ignore"):
        if source.dtype.kind == target.values.dtype.kind == "f":
            return replace(target, values=_in_precision_of(source, target.values))
        if source.dtype.kind != "f" and target.values.dtype.kind in "fO":
            levels, codes = target.levels()  # which holds no NaN
            target = replace(target, values=levels.values, codes=codes)
        if target.values.dtype == object:
            return target
        converted = target.values.astype(source.dtype)
    return replace(target, values=converted) if np.all(converted == target.values) else target


def _in_precision_of(source: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    """0.1 in single precision and 0.1 in double precision are one value."""
    converted = target.astype(source.dtype)
    if source.itemsize < target.itemsize:
        return converted if np.array_equal(np.isinf(converted), np.isinf(target)) else target
    head = np.sort(source[:_ROWS_TO_SCREEN])
    if not len(source) or (len(head) < len(source) and np.all(head[1:] != head[:-1])):
        return converted  # no value recurs, so none needs to be recognised
    known = np.sort(source)
    rounded = known.astype(target.dtype)
    nearest = np.searchsorted(rounded, target).clip(max=len(known) - 1)
    return np.where(rounded[nearest] == target, known[nearest], converted)
