"""Inference by the signed root of the likelihood ratio."""

from functools import cached_property

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.estimands.base import EstimatingEquations
from tlgee.inference.blocks.base import SolvedBlock, problem_of
from tlgee.inference.calibration import DEFAULT_ALPHA
from tlgee.inference.reference import Reference
from tlgee.inference.units import Units

_Z: float = Reference().critical(DEFAULT_ALPHA) ** 0.5


class StepBlock(SolvedBlock):
    """One equation in one parameter, whose sum may jump past zero."""

    jumps = True

    def __init__(self, system: EstimatingEquations, units: Units, jumps_at: Floats) -> None:
        problem = problem_of(system, units)
        self._crossing = _core.Crossing(
            problem, system.search.start[0], system.search.stride, jumps_at
        )
        super().__init__(system, units, np.array([self._crossing.estimate]))
        self.outcome_range = jumps_at[[0, -1]] if len(jumps_at) else np.array([-np.inf, np.inf])
        self._ties = np.count_nonzero(jumps_at == self.params[0])

    @cached_property
    def at_atom(self) -> bool:
        """Whether the root jumps by half an interval at tied outcomes, which leaves no density."""
        if self._ties < 2:
            return False
        below, above = self._crossing.roots_around(self.params[0])
        return above - below > _Z

    @property
    def regular(self) -> bool:
        return not np.isnan(self.scale)

    @cached_property
    def gain(self) -> Floats:
        """In units of the standard error, unless every score is 0."""
        size = np.sqrt(np.square(self.residuals).sum()) or 1.0
        return np.array([[-self._crossing.orientation / size]])

    @cached_property
    def scale(self) -> float:
        """The standard error, by Woodruff's method: the plain interval's width over 2z."""
        if self.at_atom:
            return np.nan
        # An extreme quantile has too few rows beyond it for the root to go far.
        for level in (_Z, 1.0):
            low, high = self._crossing.interval(level)
            if 0 < high - low < np.inf:
                return float((high - low) / (2 * level))
        return np.nan

    def intervals(self, coefficients: Floats, critical: Floats) -> Floats:
        ends: Floats = np.array([self._crossing.interval(level) for level in np.sqrt(critical)])
        return np.sort(coefficients * ends, axis=1)

    def statistic(self, coefficients: Floats, values: Floats) -> float:
        below, above = self._crossing.roots_around(values[0] / coefficients[0, 0])
        # A root is NaN outside the moment's domain.
        return np.inf if np.isnan([below, above]).all() else max(0.0, below, -above) ** 2
