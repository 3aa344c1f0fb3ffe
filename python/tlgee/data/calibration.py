"""Weights under which the source matches some margins.

With h a row's deviations from them, each weight is multiplied by a function of λᵀh, and λ is such
that the weighted mean of h is 0. Empirical likelihood has 1 / (1 + λᵀh), and raking has
exp(λᵀh). Either λ minimises a convex sum.
"""

from collections.abc import Callable

import numpy as np
import scipy

from tlgee import _core, el
from tlgee._linalg import whitening
from tlgee._typing import Bools, Floats
from tlgee.data.margins import Margin, deviations, unreachable

# Gives each row's term of the sum at λᵀh, the factor on its weight, and that factor's slope.
Distance = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]

_MIN_FACTOR = 1e-12  # the factor of a row in a level that the target does not have
_TOLERANCE = 1e-9


def likelihood(index: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """No row can have more than all the weight, so beyond that the log goes on as a parabola."""
    inner = np.maximum(1 - index, shares)
    beyond = (inner - (1 - index)) / inner
    return beyond + beyond**2 / 2 - np.log(inner), (1 + beyond) / inner, inner**-2


def raking(index: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    factors = np.exp(np.minimum(index, 300))
    return factors, factors, factors


def calibration_factors(margins: list[Margin], weights: Floats, distance: Distance) -> Floats:
    """Return the factors on these weights, whose weighted mean is 1, or raise ``OverlapError``."""
    rows = _eligible(margins, weights)
    for margin in margins:
        margin.require_within(rows)
    factors, matrix = np.full(len(weights), _MIN_FACTOR), deviations(margins)[rows]
    solved = _solve(matrix, weights[rows] / weights[rows].sum(), distance)
    if solved is None:
        raise unreachable(
            _conflicting(margins, weights),
            "No positive weights on its rows match them all. Check that they describe one "
            "population, or leave one of them out.",
        )
    factors[rows] = solved
    factors /= np.average(factors, weights=weights)
    return factors


def _eligible(margins: list[Margin], weights: Floats) -> Bools:
    rows: Bools = (weights > 0) & ~np.any([margin.excluded for margin in margins], axis=0)
    return rows


def _within_hull(matrix: Floats) -> bool:
    return len(matrix) > 0 and el.solve(matrix).status != "outside_hull"


def _solve(matrix: Floats, shares: Floats, distance: Distance) -> Floats | None:
    plain = el.solve(matrix) if len(matrix) else None
    if plain is None or plain.status == "outside_hull":
        return None
    whiten, _ = whitening(_core.cross(matrix * shares[:, None], matrix))
    if not whiten.size:
        return np.ones(len(shares))
    columns = _core.multiply(matrix, whiten)

    def at(multiplier: Floats) -> tuple[Floats, Floats, Floats]:
        return distance(_core.multiply(columns, multiplier[:, None])[:, 0], shares)

    def loss(multiplier: Floats) -> float:
        return float(np.sum(shares * at(multiplier)[0]))

    def gaps(multiplier: Floats) -> Floats:
        return _core.cross(columns, (shares * at(multiplier)[1])[:, None])[:, 0]

    def slopes(multiplier: Floats) -> Floats:
        return _core.cross(columns * (shares * at(multiplier)[2])[:, None], columns)

    # Empirical likelihood with equal weights is solved already, and is often the better start.
    index = _core.multiply(matrix, -plain.multiplier[:, None]) * shares[:, None]
    starts = np.zeros(whiten.shape[1]), _core.cross(columns, index)[:, 0]
    start, limit = min(starts, key=loss), {"gtol": 1e-7}
    near = scipy.optimize.minimize(
        loss, start, jac=gaps, hess=slopes, method="trust-exact", options=limit
    )
    # The loss is too flat at its minimum to give the last digits, which the gaps do give.
    root = scipy.optimize.root(gaps, near.x, jac=slopes, tol=1e-13).x
    factors = at(root)[1]
    return factors if np.abs(gaps(root)).max() <= _TOLERANCE * np.sum(shares * factors) else None


def _conflicting(margins: list[Margin], weights: Floats) -> list[Margin]:
    """Leave out each margin without which the others still conflict."""
    for margin in list(margins):
        others = [each for each in margins if each is not margin]
        if others and not _within_hull(deviations(others)[_eligible(others, weights)]):
            margins = others
    return margins
