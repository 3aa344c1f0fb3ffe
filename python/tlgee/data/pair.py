"""The two samples' tables, matched column by column."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tlgee._typing import Floats
from tlgee.data.column import Column
from tlgee.data.join import join
from tlgee.data.names import Names, hint, nearest
from tlgee.data.table import ArrayTable, Table
from tlgee.errors import InputError

_UNNAMED_SERIES = ((0,), ("",))
_MIN_SHARED_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class TablePair:
    """``given_target`` has the columns that it shares with ``source``, under the source's names."""

    source: Table
    given_target: Table
    categorical: frozenset[Hashable]

    @classmethod
    def match(
        cls, source: Table, target: Table, needed: Names, categorical: frozenset[Hashable]
    ) -> TablePair:
        own_names = dict(zip(_names_in_source(source, target), target.names, strict=True))
        for name in [name for name in needed if name not in own_names][:1]:
            # A misspelling is among the columns that the source does not have.
            spare = tuple(other for other in own_names if other not in source.names)
            suggestion = hint(spare if nearest(spare, name) else tuple(own_names), name)
            raise InputError(
                f"X_target has no column {name!r}. {suggestion} "
                "Both samples need it, unless covariates= leaves it out."
            )
        shared = tuple(name for name in source.names if name in own_names)
        return cls(source, target.select(map(own_names.get, shared), shared), categorical)

    def sharing(self, names: Names, values: Floats) -> TablePair:
        """If a large target is just these covariates' rows, let go of its own copy."""
        target = self.given_target
        if not isinstance(target, ArrayTable) or names != target.names or self.categorical:
            return self
        same = isinstance(self.source, ArrayTable) and self.source.array.dtype == np.float64
        if not same or target.array.dtype != np.float64 or target.array.size < _MIN_SHARED_CELLS:
            return self
        return replace(self, given_target=ArrayTable(values[len(self.source) :], names))

    def column(self, name: Hashable) -> Column:
        """Return a column's N rows, source first."""
        if name not in self.given_target.names:
            raise InputError(f"X_target has no column {name!r}. Add it: both samples need it.")
        source = self.source.column(name, "X_source")
        if name in self.categorical:
            source = replace(source, categorical=True)
        return join(source, self.given_target.column(name, "X_target"), f"Column {name!r}")

    @cached_property
    def target(self) -> Table:
        """The target as users' functions receive it: in the source's container and types."""
        return self.source.adopt(self.given_target, self._joined)

    def stacked(self, names: Names) -> Table:
        """Return these columns' N rows as one table of the source's kind."""
        return self.source.select(names).stack(self.given_target.select(names), self._joined)

    def _joined(self, name: Hashable) -> Column | None:
        with suppress(InputError):  # a column that is only carried along may hold anything
            return self.column(name)
        return None


def _names_in_source(source: Table, target: Table) -> Names:
    """Return what the target's columns are called in the source's terms."""
    if isinstance(source, ArrayTable) or isinstance(target, ArrayTable):
        if len(source.names) != len(target.names):
            raise InputError(
                f"X_source has {len(source.names)} columns and X_target has {len(target.names)}. "
                "An array's columns match by position, so give both the same columns, "
                "or pass two tables with named columns."
            )
        return target.names if set(source.names) == set(target.names) else source.names
    single = len(source.names) == len(target.names) == 1
    if single and (source.names in _UNNAMED_SERIES or target.names in _UNNAMED_SERIES):
        return source.names
    return target.names
