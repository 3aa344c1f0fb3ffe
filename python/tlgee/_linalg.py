"""Linear algebra on small or narrow matrices."""

import numpy as np

from tlgee._typing import Floats, Ints

_NULL = 1e-10  # an eigenvalue, beside the largest, that is only rounding


def whitening(matrix: Floats) -> tuple[Floats, Floats]:
    """Return W and L, both r × rank, with Wᵀ matrix W = I and L Lᵀ = matrix."""
    sizes = np.sqrt(np.diag(matrix))[:, None]
    inverses = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    values, vectors = np.linalg.eigh(matrix * inverses * inverses.T)
    kept = values > _NULL * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return inverses * vectors / roots, sizes * vectors * roots


def column_squares(values: Floats) -> Floats:
    sums: Floats = np.einsum("ij,ij->j", values, values)
    return sums


def group_sums(codes: Ints, values: Floats, count: int = 0) -> Floats:
    """Add up the rows that have each code."""
    return np.array([np.bincount(codes, line, count) for line in values.T], float).T
