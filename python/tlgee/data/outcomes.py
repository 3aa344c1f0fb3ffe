"""Reads ``y_source``: one outcome, or a table of them. A missing value is a skipped question."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee._typing import Bools, Floats, Ints
from tlgee.data import text
from tlgee.data.column import Column
from tlgee.data.names import as_keys, listing, locate
from tlgee.data.table import Table
from tlgee.data.vectors import Given, Vector
from tlgee.errors import InputError

MAX_LEVELS = 100
_MAX_DISCRETE_VALUES = 10  # by specification: a rating scale of up to ten points


@dataclass(frozen=True, eq=False)
class Outcome:
    """A value for each source row, or NaN. Text is held as its place among ``levels``.

    Attributes:
        column: The user's own; None if the outcome was worked out from several.
        by_level: Whether each level's chance is to be learned on its own.
        asked: If some rows were not asked the question, those that were.
    """

    name: Hashable
    values: Floats
    column: Column | None = None
    by_level: bool = False
    asked: Bools | None = None

    @property
    def label(self) -> str:
        return f"y{self.name}" if isinstance(self.name, int) else str(self.name)

    @property
    def is_text(self) -> bool:
        return self.column is not None and self.column.kind == "text"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which a classifier should see its values."""
        own = self.values.dtype if self.column is None else self.column.values.dtype
        return own if own.kind in "biuf" else self.values.dtype

    @cached_property
    def answered(self) -> Bools:
        return ~np.isnan(self.values)

    @cached_property
    def levels(self) -> Column:
        """In their order. Declared categories count even if nobody chose them."""
        assert self.column is not None
        return _levels(self.column)[0]

    @property
    def level_values(self) -> Floats:
        return np.arange(len(self.levels), dtype=float) if self.is_text else self.levels.numbers()

    @property
    def has_few_values(self) -> bool:
        assert self.column is not None
        return self.column.has_levels or len(self.levels) <= _MAX_DISCRETE_VALUES

    @cached_property
    def level_by_level(self) -> Outcome:
        return self if self.by_level or len(self.levels) < 3 else replace(self, by_level=True)

    def as_given(self, y: Floats) -> NDArray[Any]:
        """Return some of its values as users' functions receive them."""
        if not self.is_text:
            return y
        return self.levels.values[np.clip(np.round(y), 0, len(self.levels) - 1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Outcomes:
    table: Table
    each: tuple[Outcome, ...]

    @property
    def several(self) -> bool:
        return len(self.each) > 1

    def take(self, rows: Ints) -> Outcomes:
        """Return these rows. Each outcome keeps its levels."""
        each = (replace(own, values=own.values[rows]) for own in self.each)
        return Outcomes(self.table.take(rows), tuple(each))

    def pick(self, keys: Any) -> list[Outcome]:
        names = self.table.names
        wanted = [locate(names, key, "y_source", "outcome=") for key in as_keys(keys)]
        if not wanted:
            raise InputError("outcome is empty. Name a column of y_source, or pass None for all.")
        return [self.each[names.index(name)] for name in dict.fromkeys(wanted)]

    def one(self, key: Any, purpose: str) -> Outcome:
        chosen = self.each if key is None else self.pick(key)
        if len(chosen) > 1:
            raise InputError(
                f"{purpose} is for one outcome. Choose it with outcome=, from "
                f"{listing(self.table.names, 12)}."
            )
        return chosen[0]

    @cached_property
    def filled(self) -> Table:
        """The table with another row's answer standing in for each that was skipped."""
        table = self.table
        for outcome in self.each:
            if not outcome.answered.all():
                table = table.shuffled([outcome.name], with_stand_ins(outcome.answered))
        return table


def with_stand_ins(answered: Bools) -> Ints:
    """Return each row's own position, or if it has no answer, that of a row that has."""
    donors = np.resize(np.flatnonzero(answered), len(answered))
    return np.where(answered, np.arange(len(answered)), donors)


def read_outcomes(source: Given, y_source: Any) -> Outcomes:
    table = source.paired(y_source, "y_source")
    vectors = (Vector.of(table, name, "y_source") for name in table.names)
    return Outcomes(table, tuple(map(read_outcome, table.names, vectors, strict=True)))


def read_outcome(name: Hashable, vector: Vector) -> Outcome:
    column = vector.column
    if column.kind == "text":
        levels, codes = _levels(column)
        values = np.where(codes < 0, np.nan, codes)
        _require_answers_as_levels(vector, levels.labels())
    else:
        values = np.ascontiguousarray(column.numbers())
        vector.refuse(np.isinf(values), "infinite", "Drop those rows or correct them.")
    outcome = Outcome(name, values, column, by_level=column.kind == "text")
    if not outcome.answered.any():
        raise InputError(f"{vector.subject} is missing in every row. Leave it out.")
    return outcome


def _levels(column: Column) -> tuple[Column, Ints]:
    if not column.declared or column.codes is None:
        return column.levels()
    levels, places = replace(column, codes=None).levels()
    return levels, np.append(places, -1)[column.codes]


def _require_answers_as_levels(vector: Vector, labels: list[str]) -> None:
    if not vector.column.categorical:
        way_out = "If its values are categories, give it a categorical type."
        text.refuse_unparsed(labels, vector.subject, way_out)
    if len(labels) > MAX_LEVELS:
        raise InputError(
            f"{vector.subject} has {len(labels):,} different answers, such as {listing(labels)}; "
            f"the limit for text is {MAX_LEVELS}. Group them, or leave it out."
        )
    present = np.ones(len(labels), np.int64)
    text.refuse_respellings(labels, present, present, vector.subject)
