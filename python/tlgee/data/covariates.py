"""Columns as the learners take them: numbers, or codes of levels."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data import text
from tlgee.data.column import Column
from tlgee.data.names import Names
from tlgee.data.pair import TablePair
from tlgee.data.table import ArrayTable
from tlgee.errors import InputError


@dataclass(frozen=True, eq=False)
class Covariate:
    """One column over all N rows, source rows first, with NaN for missing.

    ``levels`` is None for numbers and days. Otherwise ``values`` holds codes into it: the source's
    levels, sorted, then those that only the target has. So neither the target nor a declared order
    changes what a learner sees of the source.
    """

    name: Hashable
    values: Floats
    levels: tuple[str, ...] | None = None

    def get_level_codes(self, rows: Ints | slice) -> Ints:
        """Return 0 for a missing value, and otherwise 1 + the level; a number's level is 0."""
        values = self.values[rows]
        codes = np.zeros(len(values)) if self.levels is None else values
        return np.where(np.isnan(values), 0, codes + 1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Covariates:
    """``values`` is N × d in Fortran order, each column as in ``Covariate``."""

    names: Names
    values: Floats
    levels: tuple[tuple[str, ...] | None, ...]
    dates: frozenset[Hashable] = frozenset()

    def __getitem__(self, position: int) -> Covariate:
        return Covariate(self.names[position], self.values[:, position], self.levels[position])

    def __iter__(self) -> Iterator[Covariate]:
        return map(self.__getitem__, range(len(self.names)))

    def followed_by(self, others: Covariates) -> Covariates:
        values = np.vstack([self.values.T, others.values.T]).T
        names, levels = self.names + others.names, self.levels + others.levels
        return Covariates(names, values, levels, self.dates | others.dates)


def read_covariates(tables: TablePair, names: Names) -> Covariates:
    source, target, n = tables.source, tables.given_target, len(tables.source)
    values = np.empty((n + len(target), len(names)), order="F")
    levels: list[tuple[str, ...] | None] = [None] * len(names)
    copied, dates = False, set()
    if isinstance(source, ArrayTable) and isinstance(target, ArrayTable):
        types = {source.array.dtype, target.array.dtype}
        kinds = [each.kind for each in types]
        if copied := set(kinds) <= set("biuf") and kinds.count("f") < 2:
            source.copy_numbers(names, values[:n])
            target.copy_numbers(names, values[n:])
    for j, name in enumerate(names):
        if not copied or name in tables.categorical:
            column = tables.column(name)
            values[:, j], levels[j] = _encoded(column, name, n)
            if column.kind == "dates" and levels[j] is None:
                dates.add(name)
    if any(np.isinf(column).any() for column in values.T):
        row, j = np.argwhere(np.isinf(values))[0].tolist()
        argument, row = ("X_source", row) if row < n else ("X_target", row - n)
        raise InputError(
            f"Column {names[j]!r} of {argument} is infinite at row {row}. "
            "Replace infinities with NaN, which counts as missing, or with a finite value."
        )
    return Covariates(names, values, tuple(levels), frozenset(dates))


def _encoded(column: Column, name: Hashable, n: int) -> tuple[Floats, tuple[str, ...] | None]:
    if not column.has_levels:
        return column.numbers(), None
    levels, codes = checked_levels(column, name, n)
    labels = levels.labels()
    order = np.lexsort([levels.ranks(), _counts(codes[:n], labels) == 0])
    return np.append(np.argsort(order), np.nan)[codes], tuple(labels[k] for k in order)


def checked_levels(column: Column, name: Hashable, n: int) -> tuple[Column, Ints]:
    """Return ``column.levels()``, unless it is text that cannot work as levels."""
    levels, codes = column.levels()
    if column.kind == "text":
        labels = levels.labels()
        counts = _counts(codes[:n], labels), _counts(codes[n:], labels)
        if not column.categorical:
            text.require_levels(labels, *counts, name)
        text.refuse_respellings(labels, *counts, f"Column {name!r}")
    return levels, codes


def _counts(codes: Ints, labels: Sequence[str]) -> Ints:
    return np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
