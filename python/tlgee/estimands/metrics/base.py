"""What all metrics share: the columns that hold a model's output."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.data.column import Column
from tlgee.data.names import Names, as_keys
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError
from tlgee.estimands.base import Estimand, Question


class Metric(Estimand):
    """``column`` names the model's output. A classifier may have a list or a dict of them."""

    def __init__(self, column: Any) -> None:
        self.column = column
        keys = self._keys()
        if not keys or not all(isinstance(key, Hashable) and key is not None for key in keys):
            raise InputError(f"column must name the model's output, not {column!r}.")
        if hasattr(column, "dtype") and np.asarray(column).dtype.kind not in "UO" and keys[1:]:
            raise InputError(
                f"{type(self).__name__} takes the name of a column, and not its values. Put the "
                "model's output in a column of both samples."
            )

    def _keys(self) -> list[Any]:
        column = self.column
        return list(column.values()) if isinstance(column, Mapping) else as_keys(column)

    def model_columns(self, samples: Samples) -> Names:
        return tuple(map(samples.name_of, self._keys()))

    def ask(self, samples: Samples, outcome: Outcome) -> Question:
        return replace(super().ask(samples, outcome), columns=self.model_columns(samples))


def read_output(samples: Samples, name: Hashable) -> Column:
    """Return a column's N rows, of which none may be missing."""
    column = samples.tables.column(name)
    refuse_rows(samples, name, column.missing, "is missing", "Drop those rows, or score them.")
    return column


def read_numbers(samples: Samples, name: Hashable) -> Floats:
    column = read_output(samples, name)
    if column.kind != "numbers":
        raise InputError(f"Column {name!r} holds {column.kind}, and this metric needs numbers.")
    values = column.numbers()
    refuse_rows(samples, name, np.isinf(values), "is infinite", "Drop those rows.")
    return values


def refuse_rows(samples: Samples, name: Hashable, faulty: Any, fault: str, way_out: str) -> None:
    if faulty.any():
        row = int(faulty.argmax())
        place = f"{row} of X_source" if row < samples.n else f"{row - samples.n} of X_target"
        raise InputError(f"Column {name!r} {fault}, first at row {place}. {way_out}")
