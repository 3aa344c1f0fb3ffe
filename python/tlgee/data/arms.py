"""Reads ``treatment=``: the arm that each source row was in."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data.column import Column
from tlgee.data.covariates import Covariates, checked_levels
from tlgee.data.limits import MIN_SOURCE_ROWS
from tlgee.data.names import is_key, label, listing, locate, plain
from tlgee.data.vectors import Given
from tlgee.errors import InputError

OWN_ROWS = ("treated", "controls", "all")

_MAX_ARMS = 20
_WORDS_FOR_CONTROLS = {"control", "controls", "placebo", "untreated", "unexposed", "no", "false"}


@dataclass(frozen=True, eq=False)
class Arms:
    """``codes`` has each source row's place among ``levels``. ``column`` is None for values."""

    column: Hashable | None
    levels: Column
    codes: Ints

    @classmethod
    def read(cls, source: Given, treatment: Any, weights: Floats) -> Arms:
        vector = source.option(treatment, "treatment")
        vector.refuse(vector.column.missing, "missing", "Drop the rows whose arm is not known.")
        if not 2 <= (count := len(vector.column.levels()[0])) <= _MAX_ARMS:
            raise InputError(
                f"{vector.subject} has {count:,} distinct value(s), and a treatment needs from 2 "
                f"to {_MAX_ARMS} arms. Cut a dose into a few levels."
            )
        column = locate(source.table.names, treatment, "X_source") if is_key(treatment) else None
        arms = cls(column, *checked_levels(vector.column, "treatment", len(weights)))
        sizes = np.bincount(arms.codes, weights > 0)
        if sizes.min() < MIN_SOURCE_ROWS:
            raise InputError(
                f"Arm {arms.names[sizes.argmin()]} has {sizes.min():.0f} rows, and "
                f"{MIN_SOURCE_ROWS} are needed. Merge it with another, or drop its rows."
            )
        return arms

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def names(self) -> list[str]:
        name = "treatment" if self.column is None else label(self.column)
        return [f"{name}={each}" for each in self.levels.labels()]

    @property
    def values(self) -> list[Any]:
        """The user's own."""
        return list(self.levels.values.tolist())

    def members(self) -> dict[str, Bools]:
        """Each arm's rows, by its name."""
        return {name: self.codes == arm for arm, name in enumerate(self.names)}

    def as_covariate(self, codes: Ints) -> Covariates:
        return Covariates((Arms,), codes[:, None].astype(float), (tuple(self.names),))

    def place(self, value: Any, argument: str) -> int:
        if np.ndim(value) == 0:
            for spellings in (self.values, self.levels.labels(), list(self.levels.values)):
                if value in spellings:
                    return spellings.index(value)
        raise InputError(f"{argument} must be one of {listing(self.values, 20)}, not {value!r}.")

    def rows_of(self, target: str) -> Bools:
        """The treated are every arm but the controls."""
        if target == "all":
            return np.ones(len(self.codes), bool)
        controls: Bools = self.codes == self._controls(target)
        return controls if target == "controls" else ~controls

    def _controls(self, target: str) -> int:
        """The alphabet would make "drug" the controls of "placebo"."""
        labels = self.levels.labels()
        named = [k for k, each in enumerate(labels) if plain(each) in _WORDS_FOR_CONTROLS]
        if len(named) == 1:
            return named[0]
        if self.levels.kind == "text" and not self.levels.declared:
            raise InputError(
                f"X_target={target!r} needs to know which of {listing(labels, 20)} are the "
                "controls. Code them as 0 or False, or as the first level of a categorical column."
            )
        return 0
