"""Linear combinations of a result's parameters. Each lists only those that it involves."""

from collections.abc import Iterable, Sequence

import numpy as np

from tlgee._typing import Floats

# Pairs of a parameter's position and its coefficient, which is never 0.
Contrast = tuple[tuple[int, float], ...]
Contrasts = Sequence[Contrast]


def themselves(positions: Iterable[int]) -> list[Contrast]:
    return [((position, 1.0),) for position in positions]


def combine(contrasts: Contrasts, coefficients: Floats) -> Contrast:
    total: dict[int, float] = {}
    for k in np.flatnonzero(coefficients).tolist():
        for position, own in contrasts[k]:
            total[position] = total.get(position, 0.0) + float(coefficients[k]) * own
    return tuple(sorted(pair for pair in total.items() if pair[1] != 0))


def values_of(contrasts: Contrasts, params: Floats) -> Floats:
    """Return each one's value. ``params`` is p values, or a line of p for each of several cases."""
    lines = params.T
    return np.array([sum(own * lines[j] for j, own in each) for each in contrasts], np.float64).T


def pick(contrasts: Contrasts, rows: Iterable[int]) -> list[Contrast]:
    return [contrasts[k] for k in rows]
