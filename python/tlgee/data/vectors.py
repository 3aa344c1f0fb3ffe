"""Reads what comes one value to a row: the outcome, weights and labels."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee._typing import Bools, Floats
from tlgee.data import text
from tlgee.data.column import Column
from tlgee.data.names import is_key, listing, locate
from tlgee.data.table import Table, is_pandas, read_table
from tlgee.errors import InputError


@dataclass(frozen=True, eq=False)
class Vector:
    """One sample's values, and what messages call them."""

    column: Column
    subject: str

    @classmethod
    def of(cls, table: Table, name: Hashable, subject: str) -> Vector:
        if len(table.names) > 1 or (isinstance(name, str) and name):
            subject = f"{subject} (column {name!r})"
        return cls(table.column(name, subject), subject)

    def numbers(self, way_out: str) -> Floats:
        if self.column.kind == "text":
            labels = self.column.levels()[0].labels()
            text.refuse_unparsed(labels, self.subject)
            raise InputError(f"{self.subject} holds text, such as {listing(labels)}. {way_out}")
        values = self.column.numbers()
        if not np.isfinite(values).all():
            self.refuse(np.isnan(values), "missing (NaN)", "Drop those rows or fill them in.")
            self.refuse(np.isinf(values), "infinite", "Drop those rows or correct them.")
        return values

    def refuse(self, faulty: Bools, fault: str, way_out: str) -> None:
        if faulty.any():
            raise InputError(
                f"{self.subject} is {fault} in {faulty.sum()} of {len(faulty)} rows, "
                f"first at row {faulty.argmax()}. {way_out}"
            )


@dataclass(frozen=True, eq=False)
class Given:
    """One sample as it arrived, and its name in messages."""

    data: Any
    table: Table
    argument: str

    @classmethod
    def read(cls, data: Any, argument: str) -> Given:
        return cls(data, read_table(data, argument), argument)

    def option(self, member: Any, option: str) -> Vector:
        """Read this sample's share of an option: a column of its own, or separate values."""
        if not is_key(member):
            return self.beside(member, f"{option} for {self.argument}")
        name = locate(self.table.names, member, self.argument, f"{option}=")
        subject = f"The {option} column {name!r} of {self.argument}"
        return Vector(self.table.column(name, self.argument), subject)

    def beside(self, values: Any, subject: str) -> Vector:
        """Read one value for each of this sample's rows."""
        table = self.paired(values, subject)
        if len(table.names) != 1:
            raise InputError(
                f"{subject} has shape ({len(table)}, {len(table.names)}). "
                f"Pass one value for each row of {self.argument}."
            )
        return Vector.of(table, table.names[0], subject)

    def paired(self, values: Any, subject: str) -> Table:
        """Read a table whose rows pair by position with this sample's."""
        table, argument = read_table(values, subject), self.argument
        if len(table) != len(self.table):
            raise InputError(
                f"{subject} has {len(table)} values but {argument} has {len(self.table)} rows. "
                "Pass one value for each row."
            )
        if is_pandas(values) and is_pandas(self.data) and _reordered(values.index, self.data.index):
            raise InputError(
                f"{subject} and {argument} have the same index labels in a different order, so it "
                f"is unclear how their rows pair. Use .loc[{argument}.index] to pair by label, "
                "or .to_numpy() to pair by position."
            )
        return table


def _reordered(first: Any, second: Any) -> bool:
    if first.equals(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.is_unique and second.is_unique and first.isin(second).all())
