"""Interprets ``weights=``, ``clusters=``, ``strata=`` and ``counts=``: how the rows were drawn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data.limits import MIN_TARGET_ROWS
from tlgee.data.names import Names, hint, is_key, locate, plain
from tlgee.data.vectors import Given, Vector
from tlgee.errors import InputError

# The size of the table that cells are expanded to. It does not change their weights.
_MIN_EXPANDED_ROWS_PER_SOURCE_ROW = 4
_MIN_EXPANDED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """How one sample was drawn.

    Attributes:
        weights: With mean 1. As they were given, they add up to ``total``.
        options: Each option that it had: the column, or None if it had values.
        cells: If its rows were cells, the cell that each row is now part of.
        people: Then, how many people each row stands for.
    """

    weights: Floats
    total: float
    options: dict[str, Any]
    clusters: Vector | None = None
    strata: Vector | None = None
    cells: Ints | None = None
    people: Floats | None = None

    @classmethod
    def read(cls, sample: Given, source_rows: int = 0, **members: Any) -> SampleDesign:
        """``members`` has this sample's share of each option."""
        given = {option: member for option, member in members.items() if member is not None}
        vectors = {option: sample.option(member, option) for option, member in given.items()}
        weights, total = np.ones(len(sample.table)), float(len(sample.table))
        if "weights" in vectors:
            raw = _amounts(vectors["weights"], "Weights")
            weights = with_mean_one(raw, vectors["weights"].subject)
            total *= float(raw.max()) / float(weights.max())
        for option, what in [("clusters", "a cluster label"), ("strata", "a stratum")]:
            if own := vectors.get(option):
                own.refuse(own.column.missing, "missing", f"Give every row {what}.")
        options = {option: member if is_key(member) else None for option, member in given.items()}
        design = cls(weights, total, options, vectors.get("clusters"), vectors.get("strata"))
        return design._spread(vectors["counts"], source_rows) if "counts" in given else design

    @property
    def weighted(self) -> bool:
        return "weights" in self.options or "counts" in self.options

    @property
    def described(self) -> bool:
        """Whether the user has said how its rows depend on one another."""
        return any(option != "weights" for option in self.options)

    def carried_over(self, **members: Any) -> dict[str, Any]:
        """Return a new target's options. Each defaults to this target's column."""
        for option, column in self.options.items():
            if members[option] is None and column is None:
                raise InputError(
                    f"The target's {option} were given as values, so the new target needs its "
                    f"own. Pass them as {option}=."
                )
        return {k: self.options.get(k) if own is None else own for k, own in members.items()}

    def _spread(self, vector: Vector, source_rows: int) -> SampleDesign:
        """A learner needs each large cell in every fold, so a cell becomes several rows."""
        counts = _amounts(vector, "Counts")
        if counts.sum() < MIN_TARGET_ROWS:
            raise InputError(
                f"{vector.subject} adds up to {counts.sum():g}. Counts are numbers of people: "
                "multiply shares by the number of people behind them."
            )
        wanted = max(_MIN_EXPANDED_ROWS_PER_SOURCE_ROW * source_rows, _MIN_EXPANDED_ROWS)
        fewest = MIN_TARGET_ROWS if len(counts) <= wanted else 1
        copies = np.maximum(np.ceil(counts * (wanted / counts.sum())), fewest)
        copies = np.clip(copies, 1, np.maximum(np.floor(counts), 1)).astype(np.int64)
        cells, people = np.arange(len(counts)).repeat(copies), (counts / copies).repeat(copies)
        return SampleDesign(
            with_mean_one(self.weights[cells] * people, vector.subject),
            self.total * float(np.mean(self.weights * counts)),
            self.options,
            self.clusters and replace(self.clusters, column=self.clusters.column.take(cells)),
            self.strata and replace(self.strata, column=self.strata.column.take(cells)),
            cells,
            people,
        )


def _amounts(vector: Vector, plural: str) -> Floats:
    values = vector.numbers(f"{plural} must be numbers.")
    vector.refuse(values < 0, "negative", f"{plural} must be zero or more.")
    return values


def with_mean_one(weights: Floats, subject: str) -> Floats:
    largest = weights.max(initial=0.0)
    if largest == 0:
        raise InputError(f"{subject} has no positive value. Some rows must have positive weight.")
    scaled: Floats = weights / largest  # the sum cannot overflow now
    scaled /= scaled.mean()
    return scaled


def split_option(value: Any, option: str, source: Names, target: Names | None) -> tuple[Any, Any]:
    """Return the source's and the target's share of an option: each a name, values or None.

    ``target`` is None if the target has no rows of its own.
    """
    if value is None:
        return None, None
    if isinstance(value, tuple | list) and len(value) == 2:
        return value[0], value[1]
    if not is_key(value):
        if target is None:
            return value, None
        raise InputError(
            f"{option} must be a column name or a pair: {option}=(source values, target values)."
        )
    # A column that is spelt almost alike was surely meant too, so that stays an error.
    if (
        isinstance(value, str)
        and value in (target or ())
        and plain(value) not in map(plain, source)
    ):
        return None, value
    name = locate(source, value, "X_source", f"{option}=")
    if target is None:
        return name, None
    if target == tuple(range(len(source))) and name not in target:  # an array beside a frame
        return name, source.index(name)
    if not isinstance(name, str) or name in target:
        return name, name
    if option == "weights" or plain(name) in map(plain, target):
        raise InputError(
            f"X_target has no column {name!r} for {option}=. {hint(target, name)} "
            f"To give them for the source alone, pass {option}=({name!r}, None)."
        )
    return name, None
