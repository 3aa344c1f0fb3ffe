"""The dual problem of empirical likelihood, on any scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import as_floats
from tlgee._runtime import keep_within_quota
from tlgee._typing import Floats
from tlgee.errors import InputError

__all__ = ["Solution", "solve"]


@dataclass(frozen=True, eq=False)
class Solution:
    """The solution of ℓ = max over λ of Σ log(1 + λᵀΨᵢ).

    Attributes:
        statistic: 2ℓ; infinite if 0 is outside the convex hull of the scores or on its edge.
        multiplier: λ. Outside the hull, the direction in which it diverged.
        weights: 1 / (N (1 + λᵀΨᵢ)); NaN outside the hull, where no weights exist.
        status: Why it stopped: "converged", "outside_hull" or "iteration_limit".
        rank: The number of linearly independent columns, which is the degrees of freedom.
        iterations: The number of Newton steps.
    """

    statistic: float
    multiplier: Floats
    weights: Floats
    status: str
    rank: int
    iterations: int


def solve(scores: Any) -> Solution:
    """Test that the rows of ``scores`` (N × r, or N values) have mean zero."""
    values = as_floats(scores, "scores")
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or not values.size:
        raise InputError(f"scores must be N × r with N and r at least 1, not {values.shape}.")
    if min(values.strides) <= 0 or not values.flags.aligned:
        values = values.copy()
    keep_within_quota()
    solution = Solution(*_core.solve_dual(values))
    if solution.status == "not_finite":
        row = np.flatnonzero(~np.isfinite(values).all(axis=1))[0]
        raise InputError(f"scores has NaN or infinity in row {row}.")
    return solution
