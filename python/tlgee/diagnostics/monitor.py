"""What ``monitor`` found in each batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee._tables import Summary, data_frame
from tlgee._typing import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Monitor:
    """What ``monitor`` returns. Arrays are G batches × p parameters, with NaN for no answer.

    Attributes:
        groups: The label of each batch. ``keys`` has the same as the user's own values.
        names: The name of each parameter.
        rows: How many rows each batch has, and ``labelled`` how many of them have a label.
        estimates: Of the value that each batch's own rows have.
        intervals: G × p × 2, at level 1 − ``alpha``.
        reference: The p values in the reference.
        observed: The real values, of batches in which every row has a label.
        notes: Why, for each batch that lacks an answer, or whose labels were not used.
    """

    groups: list[str]
    names: list[str]
    rows: Ints
    estimates: Floats
    intervals: Floats
    reference: Floats
    observed: Floats
    labelled: Ints
    alpha: float
    notes: dict[str, str]
    keys: NDArray[Any]
    backtested: bool
    remarks: list[str]

    def _holds(self, values: Floats) -> Bools:
        return (self.intervals[..., 0] <= values) & (values <= self.intervals[..., 1])

    def _columns(self) -> dict[str, Any]:
        arrays = {
            "estimate": self.estimates,
            "lower": self.intervals[..., 0],
            "upper": self.intervals[..., 1],
            "reference": np.broadcast_to(self.reference, self.estimates.shape),
            "observed": self.observed,
        }
        count = len(self.names)
        return {
            "name": [name for name in self.names for _ in self.groups],
            "group": self.groups * count
            if self.keys.dtype == object
            else np.tile(self.keys, count),
            "rows": np.tile(self.rows, count),
            "labelled": np.tile(self.labelled, count),
            **{key: values.T.ravel() for key, values in arrays.items()},
            "note": [self.notes.get(group, "") for group in self.groups] * count,
        }

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return a row for each parameter and batch, as a "pandas", "polars" or "pyarrow" table."""
        return data_frame(self._columns(), backend)

    def summary(self) -> Summary:
        """Return a table of each batch's estimates and intervals."""
        columns, several = self._columns(), len(self.names) > 1
        table = {
            "": [f"{name}: {k}" if several else k for name in self.names for k in self.groups],
            "rows": columns["rows"],
            "estimate": columns["estimate"],
            f"[{self.alpha / 2:g}": columns["lower"],
            f"{1 - self.alpha / 2:g}]": columns["upper"],
        }
        if self.labelled.any():
            table |= {"labels": columns["labelled"], "observed": columns["observed"]}
        basis = "allow for the backtest's errors" if self.backtested else "take it to be the same"
        return Summary(
            f"{len(self.groups):,} batches, each for its own rows",
            [
                *map(self._verdict, range(len(self.names))),
                f"Where no labels show the law of Y given X, intervals {basis}.",
            ],
            table,
            [*self.remarks, *(f"{group}: {note}" for group, note in self.notes.items())],
        )

    def _verdict(self, k: int) -> str:
        answered = ~np.isnan(self.estimates[:, k])
        away = np.count_nonzero(answered & ~self._holds(self.reference)[:, k])
        words = f"{self.names[k]}: {self.reference[k]:.4g} in the reference, "
        words += f"which {away} of {answered.sum()} intervals exclude"
        if seen := np.count_nonzero(answered & ~np.isnan(self.observed[:, k])):
            words += f"; they hold {self._holds(self.observed)[:, k].sum()} of {seen} real values"
        return words

    def __repr__(self) -> str:
        return f"<Monitor of {len(self.groups):,} batches. {self._verdict(0)}>"
