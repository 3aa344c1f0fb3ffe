"""What every solved system offers."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.estimands.base import EstimatingEquations
from tlgee.inference.units import Units


def problem_of(system: EstimatingEquations, units: Units) -> _core.Problem:
    return _core.Problem(system.equation, units.clusters, len(units.ids))


class Estimate:
    """The root of a system, and its error to first order.

    ``params`` are in the user's coordinates and not yet clipped to the system's bounds.
    """

    def __init__(self, system: EstimatingEquations, units: Units, working: Floats) -> None:
        self.system, self.units, self.problem = system, units, problem_of(system, units)
        self.working, self.params = working, system.to_user(working)
        self._basis = np.eye(len(working)) if system.basis is None else system.basis

    @cached_property
    def residuals(self) -> Floats:
        """Units × r: the scores at the estimate."""
        return self.problem.scores(self.working)

    @cached_property
    def gain(self) -> Floats:
        """r × p: what turns a unit's scores into its share of the error, up to ``scale``."""
        gain: Floats = -(self._basis @ np.linalg.pinv(self.problem.jacobian(self.working))).T
        return gain

    @property
    def scale(self) -> float:
        """A positive factor on the gain, or NaN if it is unknown."""
        return 1.0

    @cached_property
    def jumps(self) -> bool:
        return self.problem.has_jumps(self.working)

    def scores(self, theta: Floats) -> Floats:
        return self.problem.scores(self.system.to_working(theta))


class SolvedBlock(Estimate, ABC):
    """Answers for contrasts of its own parameters, one for each row of ``coefficients``."""

    overid_statistic = 0.0
    overid_df = 0
    # For a quantile: the least and greatest outcome, between which its likelihood ratio can be
    # followed to any height.
    outcome_range: Floats | None = None

    @property
    def regular(self) -> bool:
        """Whether the estimate is normal in large samples, with a positive variance."""
        return True

    @abstractmethod
    def intervals(self, coefficients: Floats, critical: Floats) -> Floats:
        """For each row c, the values of cᵀθ whose statistic is at most the critical one."""

    @abstractmethod
    def statistic(self, coefficients: Floats, values: Floats) -> float:
        """The likelihood ratio of coefficients @ θ = values."""


class ConstantBlock(SolvedBlock):
    """Scores that are all zero, as when the outcome never varies or the terms fit it exactly."""

    def __init__(self, system: EstimatingEquations, units: Units) -> None:
        super().__init__(system, units, system.search.start)

    @property
    def regular(self) -> bool:
        return False

    @cached_property
    def residuals(self) -> Floats:
        return np.zeros((len(self.units.ids), self.system.moments), order="F")

    def intervals(self, coefficients: Floats, critical: Floats) -> Floats:
        return (coefficients @ self.params)[:, None].repeat(2, axis=1)

    def statistic(self, coefficients: Floats, values: Floats) -> float:
        rounding = 1e-12 * np.abs(coefficients).sum(axis=1) * np.abs(self.params).max()
        return 0.0 if np.all(np.abs(coefficients @ self.params - values) <= rounding) else np.inf
