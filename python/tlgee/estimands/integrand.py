"""Calls a user's function of (X, y, θ) on blocks of rows and their imputed outcomes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._typing import Floats, Ints
from tlgee.data import Samples, Table


def integrand(
    samples: Samples, rows: Ints, function: Callable[[Any, Floats, Floats], Floats], width: int
) -> _core.Integrand:
    """Wrap a function that returns k × width floats for k rows."""
    # A block's rows are the same at each θ. A small one is repeated, to take many nodes at once.
    tables: dict[tuple[int, int, int], Table] = {}

    def evaluate(begin: int, size: int, y: Floats, theta: Floats) -> Floats:
        table = tables.get((begin, size, len(y)))
        if table is None:
            block, table = rows[begin : begin + size], samples.source
            if block[0] >= samples.n:
                block, table = block - samples.n, samples.target
            if len(y) == size and block[-1] - block[0] + 1 == size:
                table = table.take(slice(block[0], block[-1] + 1))
            else:
                table = table.take(np.tile(block, len(y) // size))
            tables[begin, size, len(y)] = table
        # A search may try a θ outside g's domain; it then steps back.
        with np.errstate(all="ignore"):
            return function(table.native, y, theta)

    return _core.Integrand(evaluate, width)
