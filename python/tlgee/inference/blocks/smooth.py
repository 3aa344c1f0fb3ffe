"""Inference by the profile likelihood."""

from functools import cached_property

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.estimands.base import EstimatingEquations
from tlgee.inference.blocks.base import SolvedBlock, problem_of
from tlgee.inference.units import Units


class SmoothBlock(SolvedBlock):
    """Equations whose expectation has a slope at the estimate, though single rows may jump."""

    def __init__(self, system: EstimatingEquations, units: Units) -> None:
        self._profile = _core.Profile(problem_of(system, units), system.search.start)
        super().__init__(system, units, self._profile.estimate.copy())
        self.overid_statistic = self._profile.minimum
        self.overid_df = self._profile.moments - len(self.params)

    @cached_property
    def residuals(self) -> Floats:
        return self._profile.scores

    @cached_property
    def gain(self) -> Floats:
        return _core.multiply(self._profile.gain, self._basis.T)

    @cached_property
    def jumps(self) -> bool:
        return self._profile.jumps

    def _standardized(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each combination's unit normal where θ̂ is standard normal, and its standard error."""
        slopes = _core.multiply(_core.multiply(coefficients, self._basis), self._profile.axes)
        errors = np.linalg.norm(slopes, axis=1)
        return slopes.T / errors, errors

    def intervals(self, coefficients: Floats, critical: Floats) -> Floats:
        normals, errors = self._standardized(coefficients)
        distances = self._profile.distances_to(np.hstack([-normals, normals]), np.tile(critical, 2))
        moves: Floats = errors[:, None] * distances.reshape(2, -1).T * [-1, 1]
        return (coefficients @ self.params)[:, None] + moves

    def statistic(self, coefficients: Floats, values: Floats) -> float:
        normals, errors = self._standardized(coefficients)
        basis, triangle = np.linalg.qr(normals)
        likeliest = basis @ np.linalg.solve(
            triangle.T, (values - coefficients @ self.params) / errors
        )
        return self._profile.statistic(likeliest, basis)
