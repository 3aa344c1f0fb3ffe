"""Solves a system, and chooses the kind of inference that suits it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.errors import ConvergenceError, InputError
from tlgee.estimands.base import EstimatingEquations, TooLittleSupport
from tlgee.inference.blocks.base import ConstantBlock, Estimate, SolvedBlock, problem_of
from tlgee.inference.blocks.smooth import SmoothBlock
from tlgee.inference.blocks.step import StepBlock
from tlgee.inference.units import Units

__all__ = ["Estimate", "SolvedBlock", "over_rows", "pilot_root", "point_estimate", "solve"]


def solve(system: EstimatingEquations, units: Units) -> SolvedBlock:
    """Return the estimate of a system, ready for tests and intervals."""
    if system.search.exact and system.fits_exactly:
        return ConstantBlock(system, units)
    _require_units(system, units)
    with _advising(system):
        if system.search.jumps_at is None:
            return SmoothBlock(system, units)
        return _solve_single(system, units, system.search.jumps_at)


def point_estimate(system: EstimatingEquations, units: Units) -> Estimate:
    """Return the estimate alone, for a method whose likelihood ratio is not used."""
    if system.search.exact:
        return Estimate(system, units, system.search.start)
    if system.search.jumps_at is not None or system.moments > system.size:
        return Estimate(system, units, solve(system, units).working)
    with _advising(system):
        return Estimate(system, units, problem_of(system, units).root(system.search.start))


def over_rows(system: EstimatingEquations) -> _core.Problem:
    """Return the problem in which each row is a unit of its own."""
    return _core.Problem(system.equation, np.empty(0, np.int64), 0)


def pilot_root(system: EstimatingEquations) -> Floats | None:
    """If a fault is not the pilot's alone, the real search will report it."""
    problem, search = over_rows(system), system.search
    with suppress(ConvergenceError, InputError):
        return problem.root(search.start)
    if search.jumps_at is not None:
        with suppress(ConvergenceError, InputError):
            crossing = _core.Crossing(problem, search.start[0], search.stride, search.jumps_at)
            return np.array([crossing.estimate])
    return None


def _solve_single(system: EstimatingEquations, units: Units, jumps_at: Floats) -> SolvedBlock:
    """One equation in one parameter, which may or may not jump at its solution."""
    problem = problem_of(system, units)
    if not problem.has_jumps(system.search.start):
        # Newton's method needs a slope at the start; a search for the sign does not.
        with suppress(ConvergenceError, InputError):
            block = SmoothBlock(system, units)
            if not problem.has_jumps(block.params):
                return block
    step = StepBlock(system, units, jumps_at)
    if problem.has_jumps(step.params) or step.at_atom:
        return step
    return SmoothBlock(system.started(step.params), units)


def _require_units(system: EstimatingEquations, units: Units) -> None:
    for sample, count in zip(["X_source", "X_target"], units.per_sample, strict=True):
        if 0 < count <= system.moments:
            unit = "clusters" if units.clustered else "rows"
            raise TooLittleSupport(
                f"{sample} has {count} {unit}, too few for {system.moments} moments. "
                f"Use fewer moments, or more {unit}."
            )


@contextmanager
def _advising(system: EstimatingEquations) -> Iterator[None]:
    try:
        yield
    except ConvergenceError as error:
        raise ConvergenceError(f"{error} {system.search.advice}".strip()) from None
