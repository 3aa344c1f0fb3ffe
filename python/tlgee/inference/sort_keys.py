"""Finds the columns that a sample's rows are sorted by.

The order of sorted rows is a function of their values, so it is evidence of dependence only among
rows with equal keys. Dates and regular indexes are time, and not keys.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data import Samples, Table
from tlgee.data.column import Column
from tlgee.errors import InputError

_STEP_TOLERANCE = 1e-6


def find_sort_cells(samples: Samples, is_target: bool) -> Ints:
    """Number the runs of one sample's rows that are equal in every sort key."""
    tables = [samples.tables.given_target]
    if not is_target:
        tables = [samples.source, samples.outcomes.table]
    strata = np.split(samples.strata.codes, [samples.n])[is_target]
    columns = [column for table in tables for column in _read_columns(table)]
    columns.append((samples.designs[is_target].weights, False))
    columns = [column for column in columns if len(column[0]) == len(strata)]
    # A pooled source is two tables, one after the other, and each has its own keys.
    starts = [0, samples.n - samples.m] if samples.labels == "pooled" and not is_target else [0]
    boundaries = []
    for start, stop in pairwise([*starts, len(strata)]):
        part = [(values[start:stop], is_date) for values, is_date in columns]
        boundaries += [np.array([start > 0]), _find_key_boundaries(part, strata[start:stop])]
    return np.cumsum(np.concatenate(boundaries))


def _find_key_boundaries(columns: list[tuple[Floats, bool]], strata: Ints) -> Bools:
    """Return, for each pair of successive rows, whether they differ in a sort key."""
    is_boundary = (np.diff(strata) != 0) & _is_contiguous(strata)
    is_key_boundary: Bools = is_boundary
    # Each pass finds the columns that are sorted within the runs of the earlier passes.
    while ordered := [column for column in columns if _is_sorted(column[0], is_boundary)]:
        outer = is_boundary
        for values, is_date in ordered:
            changes = outer | _find_changes(values)
            is_boundary = is_boundary | changes
            if not (is_date or _is_regular_index(values, changes)):
                is_key_boundary = is_key_boundary | changes
    return is_key_boundary


def _read_columns(table: Table) -> Iterator[tuple[Floats, bool]]:
    """Yield each readable column as numbers, and whether it holds dates."""
    for name in table.names:
        with suppress(InputError):
            column = table.column(name, "X")
            yield _encode_column(column), column.kind == "dates"


def _encode_column(column: Column) -> Floats:
    """Levels that each fill one run count as sorted, whatever their order."""
    if not column.has_levels:
        return column.numbers()
    codes = column.levels()[1]
    if _is_contiguous(codes):
        return np.append(0.0, np.cumsum(np.diff(codes) != 0))
    return np.where(codes < 0, np.nan, codes)


def _is_contiguous(codes: Ints) -> bool:
    return bool(np.count_nonzero(np.diff(codes)) < len(np.unique(codes)))


def _find_changes(values: Floats) -> Bools:
    is_missing = np.isnan(values)
    changes: Bools = (values[1:] != values[:-1]) & ~(is_missing[1:] & is_missing[:-1])
    return changes


def _is_sorted(values: Floats, is_boundary: Bools) -> bool:
    """Whether the values only rise, or only fall, between the boundaries."""
    rises = np.any((values[1:] > values[:-1]) & ~is_boundary)
    falls = np.any((values[1:] < values[:-1]) & ~is_boundary)
    return bool(rises != falls)


def _is_regular_index(values: Floats, changes: Bools) -> bool:
    """Whether there are many runs, and most repeat the length and the step of the previous one.

    Hours and days do. The gaps and the ties among sorted independent values are irregular.
    """
    starts = np.append(0, np.flatnonzero(changes) + 1)
    if len(starts) ** 2 <= len(values):
        return False
    lengths = np.diff(starts)
    with np.errstate(all="ignore"):
        steps = np.diff(values[starts])
        repeats = np.isclose(steps[1:], steps[:-1], rtol=_STEP_TOLERANCE, atol=0)
    return bool(2 * np.count_nonzero(repeats & (lengths[1:] == lengths[:-1])) > len(repeats))
