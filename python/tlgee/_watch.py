"""Notices when a user's function stops giving what it gave.

A function cannot be copied with all that it reads: a loop's variable, a global, a model. So it is
known by its values on some fixed arguments.
"""

from collections.abc import Callable

import numpy as np

from tlgee._typing import Floats
from tlgee.errors import InputError

_ROUNDING = 1e-5  # a model in single precision rounds differently in each size of batch


def agree(values: Floats, expected: Floats) -> bool:
    """Whether values differ by no more than rounding, on the scale of each column's spread."""
    if values.shape != expected.shape:
        return False
    if np.array_equal(values, expected, equal_nan=True):
        return True
    finite = np.where(np.isfinite(expected), expected, 0)
    typical = np.abs(finite - np.median(finite, axis=0)).mean(axis=0)
    return bool(np.isclose(values, expected, 1e-13, _ROUNDING * typical, equal_nan=True).all())


class Watch:
    """``trial`` calls the function, always with the same arguments."""

    def __init__(self, name: str, trial: Callable[[], Floats]) -> None:
        self.name, self._trial, self.values = name, trial, np.array(trial())

    def require_unchanged(self) -> None:
        if not agree(self._trial(), self.values):
            raise changed(self.name)


def changed(name: str) -> InputError:
    return InputError(
        f"{name} no longer gives the values that it first gave, so something that it reads has "
        "changed. In a loop, bind the variable as a default: lambda ..., c=c: ... Then ask again. "
        "A function that draws at random must use only the generator that it is given."
    )
