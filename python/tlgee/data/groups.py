"""Reads the group of each row: a label, or the period of a date."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlgee._arguments import one_of
from tlgee._typing import Ints
from tlgee.data.column import Column
from tlgee.data.covariates import checked_levels
from tlgee.data.names import is_key, locate
from tlgee.data.vectors import Given
from tlgee.errors import InputError

# NumPy's unit, how many of those, and how many come before 1970 in the period that holds its start.
_PERIODS = {
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}


def read_groups(given: Given, groups: Any, period: str | None, option: str) -> tuple[Column, Ints]:
    """Return the groups in their order, and each row's code. A period is known by its start."""
    if groups is None:
        raise InputError(f"{option} must be a column of X, or a label for each of its rows.")
    vector = given.option(groups, option)
    vector.refuse(vector.column.missing, "missing", "Give every row one.")
    column = vector.column
    if period is not None:
        unit, length, offset = _PERIODS[one_of(period, "period", _PERIODS)]
        if column.kind != "dates":
            raise InputError(f"{vector.subject} holds {column.kind}, and period= needs dates.")
        table = given.table if is_key(groups) else given.paired(groups, option)
        column = table.local_times(
            locate(table.names, groups if is_key(groups) else table.names[0], "X")
        )
        counts = column.values.astype(f"M8[{unit}]").astype(np.int64)
        starts = (counts - (counts + offset) % length).astype(f"M8[{unit}]").astype("M8[us]")
        column = replace(column, values=starts, declared=False)
    return checked_levels(replace(column, categorical=True), option, len(given.table))
