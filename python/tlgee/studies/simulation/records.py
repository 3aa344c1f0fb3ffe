"""What is kept of each replication."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee._arguments import require_memory
from tlgee._typing import Bools, Ints

BY_PARAMETER = ("estimate", "lower", "upper", "resample_error")
BY_TEST = ("statistic", "df", "pvalue", "el_statistic", "overid_pvalue")

NO_DIGEST = -1

Rows = NDArray[Any]

# An error of tlgee's own is a verdict on the data, unless it only passes on a model's failure.
_VERDICT = re.compile(r"(Input|Overlap|Convergence)Error: (?!\S+ failed with )|TooLittleSupport: ")


def blank_rows(shape: tuple[int, ...], parameters: int) -> Rows:
    """Return structured rows of NaN, one for a method in a replication."""
    fields: list[Any] = [(name, np.float64, (parameters,)) for name in BY_PARAMETER]
    return np.full(shape, np.nan, dtype=fields + [(name, np.float64) for name in BY_TEST])


def may_pass(errors: Any, names: list[str] | None) -> Bools:
    """Which errors came from outside tlgee, and so may not recur: lack of memory, a lost file."""
    declined = tuple(f"{name}: " for name in names or ())
    texts = np.asarray(errors, object)
    outside = {
        t: bool(t) and not (_VERDICT.match(t) or t.startswith(declined)) for t in set(texts.flat)
    }
    return np.array([outside[text] for text in texts.flat], bool).reshape(texts.shape)


@dataclass(frozen=True, eq=False)
class Replication:
    """A row and an error text for each method. ``names`` are those that a result gave, if any."""

    index: int
    rows: Rows
    errors: list[str]
    names: list[str] | None
    digest: int


@dataclass(frozen=True, eq=False)
class Records:
    """``rows`` and ``errors`` are methods × replications; ``done`` marks the finished columns."""

    rows: Rows
    errors: NDArray[np.object_]
    done: Bools
    digests: Ints

    @classmethod
    def blank(cls, methods: int, reps: int, parameters: int) -> Records:
        shape, width = (methods, reps), len(BY_PARAMETER) * parameters + len(BY_TEST)
        require_memory((methods * reps, width), "The study's results", "Ask for fewer reps.")
        rows, errors = blank_rows(shape, parameters), np.full(shape, "", object)
        return cls(rows, errors, np.zeros(reps, bool), np.full(reps, NO_DIGEST, np.int64))

    def with_room_for(self, reps: int) -> Records:
        methods, size, parameters = self.rows["estimate"].shape
        wider = Records.blank(methods, max(reps, size), parameters)
        wider.rows[:, :size], wider.errors[:, :size] = self.rows, self.errors
        wider.done[:size], wider.digests[:size] = self.done, self.digests
        return wider

    def add(self, replication: Replication) -> None:
        index = replication.index
        # When it is tried again, what had succeeded stays.
        new = ~self.done[index] | (self.errors[:, index] != "")
        self.rows[new, index] = replication.rows[new]
        self.errors[new, index] = np.array(replication.errors, object)[new]
        if replication.digest != NO_DIGEST:
            self.digests[index] = replication.digest
        # Last, so that Ctrl-C cannot leave half a replication marked as finished.
        self.done[index] = True
