"""Covariates and rows that cannot be meant as data."""

from contextlib import suppress

import numpy as np

from tlgee._typing import Floats
from tlgee.data.covariates import Covariates
from tlgee.data.names import listing
from tlgee.data.outcomes import Outcome
from tlgee.data.table import Table
from tlgee.errors import InputError

_ROWS_TO_SCREEN = 16
# With fewer columns than this, a row can be wholly missing in ordinary data.
_MIN_COLUMNS_FOR_EMPTY_ROWS = 3


def refuse_outcome_as_covariate(covariates: Covariates, outcome: Outcome) -> None:
    rows = np.flatnonzero(outcome.answered)
    y, head = outcome.values[rows], rows[:_ROWS_TO_SCREEN]
    suspects = (covariates.values[head] == y[: len(head), None]).all(axis=0).tolist()
    for j, levels in enumerate(covariates.levels):
        if not (levels or (suspects[j] and not outcome.is_text)):
            continue
        values = covariates.values[rows, j]
        if levels:
            values = _as_outcomes(levels, outcome)[np.nan_to_num(values, nan=-1).astype(np.int64)]
        if np.array_equal(values, y) and y.min() < y.max():
            raise InputError(
                f"Column {covariates.names[j]!r} of X_source equals y_source. The outcome cannot "
                "be a covariate: drop the column, or leave it out of covariates=."
            )


def _as_outcomes(levels: tuple[str, ...], outcome: Outcome) -> Floats:
    """The outcome's value that each level spells, and NaN for a missing one."""
    if outcome.is_text:
        places = {label: k for k, label in enumerate(outcome.levels.labels())}
        return np.array([places.get(each, np.nan) for each in (*levels, "")], np.float64)
    with suppress(ValueError):
        return np.array([{"False": 0, "True": 1}.get(x, x) for x in (*levels, "nan")], np.float64)
    return np.full(len(levels) + 1, np.nan)


def refuse_row_counters(covariates: Covariates, n: int) -> None:
    """Raise for a named column that numbers each sample's rows afresh."""
    values = covariates.values
    if min(n, len(values) - n) < _ROWS_TO_SCREEN or len(covariates.names) < 2:
        return
    last = _ROWS_TO_SCREEN - 1
    for j in np.flatnonzero((values[0] == values[n]) & (values[last] >= last)):
        name, halves = covariates.names[j], np.split(values[:, j], [n])
        counts = values[0, j] in (0, 1) and all(np.all(np.diff(half) == 1) for half in halves)
        if counts and isinstance(name, str) and covariates.levels[j] is None:
            raise InputError(
                f"Column {name!r} is a row counter in both samples, which says nothing of a row. "
                "Drop it, or list the covariates in covariates=."
            )


def refuse_empty_rows(target: Table, covariates: Floats) -> None:
    """Raise if some rows have no value in any column. ``covariates`` holds this table's rows."""
    rows = np.flatnonzero(np.isnan(covariates[:, 0]))
    rows, fewest_missing = rows[np.isnan(covariates[rows]).all(axis=1)], len(target)
    if not len(rows) or len(target.names) < _MIN_COLUMNS_FOR_EMPTY_ROWS:
        return
    for name in target.names:
        try:
            missing = target.column(name, "X_target").missing
        except InputError:  # a column that is only carried along may hold anything
            missing = np.array([item is None or item is np.nan for item in target.objects(name)])
        rows, fewest_missing = rows[missing[rows]], min(fewest_missing, int(missing.sum()))
    # If every column has other gaps too, they can coincide.
    if len(rows) and fewest_missing == len(rows):
        raise InputError(
            f"X_target has wholly empty rows ({len(rows)}, at {listing(rows.tolist())}): none of "
            f"the columns {listing(target.names)} has a value there. Drop those rows, as with "
            'dropna(how="all") in pandas. If they are real, add a column that they do have, and '
            "choose the covariates with covariates=."
        )
