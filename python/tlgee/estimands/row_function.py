"""A user's function of rows and outcomes: whether it may be used, and which columns it reads."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tlgee._arguments import as_floats
from tlgee._typing import Floats, Ints
from tlgee._watch import Watch, agree
from tlgee.data import Samples, Table
from tlgee.errors import InputError

OfRows = Callable[[Any, Any], Any]

_BATCH_ROWS = 256
_SHUFFLED_ROWS = 4096


class RowFunction(Watch):
    """``function(X, y)`` returns a line of values for each row. It is tried on the source."""

    def __init__(
        self, name: str, function: Callable[[Any, Floats], Floats], samples: Samples
    ) -> None:
        self._function, self._samples = function, samples
        super().__init__(name, lambda: self._at(samples.source, samples.y))
        self._require_row_by_row()

    def _at(self, table: Table, y: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._function(table.native, y.copy())

    def _require_row_by_row(self) -> None:
        """Rows reach it in blocks and beside imputed outcomes, so their company must not matter."""
        samples = self._samples
        for rows in _odd_batches(samples.y):
            values = self._at(samples.source.take(rows), samples.y[rows])
            if values.shape[1:] != self.values.shape[1:]:
                raise InputError(f"{self.name} changed the shape of its result.")
            if not agree(values, self.values[rows]):
                raise InputError(
                    f"{self.name} gives a row another value when it is among other rows, or when "
                    "it is called again. Each row's value must depend on that row alone. Work out "
                    "a mean, median or rank of the data first and use the number, or make it a "
                    "parameter of a Moment."
                )

    def carried_columns(self) -> list[Hashable]:
        """Return the carried columns that it reads."""
        samples = self._samples
        if not samples.carried:
            return []
        rng = np.random.default_rng(0)
        rows = rng.choice(samples.n, min(samples.n, _SHUFFLED_ROWS), replace=False)
        table, order = samples.source.take(rows), np.roll(np.arange(len(rows)), 1)

        def reads_any(some: list[Hashable]) -> bool:
            try:
                values = self._at(table.shuffled(some, order), samples.y[rows])
            except Exception:  # the row that the shuffle made up is one that it cannot take
                return True
            return not agree(values, self.values[rows])

        return read_among(list(samples.carried), reads_any)


def read_among(
    names: list[Hashable], reads_any: Callable[[list[Hashable]], bool]
) -> list[Hashable]:
    """Find the columns that a function reads, by halves."""
    if not reads_any(names):
        return []
    if len(names) == 1:
        return names
    half = len(names) // 2
    return read_among(names[:half], reads_any) + read_among(names[half:], reads_any)


def chosen_values(of: OfRows | None, where: OfRows | None, X: Any, y: Any) -> Floats:
    """Return two columns: the values, with 0 for the rows left out, and 1 for those chosen."""
    # Neither function may see what the other writes to its arguments.
    chosen = np.ones(len(y))
    if where is not None:
        own = X if of is None or not hasattr(X, "iloc") else X.copy()
        chosen = one_each(where(own, y.copy()), "where", len(y))
        if not np.all((chosen == 0) | (chosen == 1)):
            raise InputError("where must return True or False for each row.")
    values = y if of is None else one_each(of(X, y), "of", len(y))
    both = np.array([np.where(chosen == 1, values, 0), chosen]).T
    if not np.isfinite(both[:, 0]).all():
        raise InputError("of returned NaN or infinity. Leave such rows out with where=.")
    return both


def one_each(result: Any, name: str, rows: int) -> Floats:
    values = as_floats(result, f"The result of {name}")
    if values.shape not in [(rows,), (rows, 1)]:
        raise InputError(f"{name} returned shape {values.shape} for {rows} rows; give one each.")
    return values.reshape(rows)


def _odd_batches(y: Floats) -> list[Ints]:
    """Batches whose means, medians, extremes and ranks are all unlike the whole source's."""
    some = np.arange(0, len(y), max(1, len(y) // (4 * _BATCH_ROWS)))
    by_outcome = some[np.argsort(y[some], kind="stable")]
    size = min(_BATCH_ROWS, len(some) // 2)
    batches = by_outcome[:size], by_outcome[: -size - 1 : -1], some[:: len(some) // size]
    return [np.concatenate([rows, np.full(size, rows[0])]) for rows in batches]
