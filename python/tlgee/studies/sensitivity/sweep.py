"""The answers over a range of tilts, and the tilt at which a conclusion tips."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy

from tlgee._arguments import numbers, position_of, probability
from tlgee._runtime import counted
from tlgee._tables import Summary, data_frame
from tlgee._typing import Floats
from tlgee.errors import ConvergenceError, InputError
from tlgee.inference.analysis import Analysis, Recipe
from tlgee.inference.corrections import Correction
from tlgee.inference.facts import scope_fact
from tlgee.inference.pipeline import analyse
from tlgee.inference.result import Result, result_of
from tlgee.studies.sensitivity.arms import Tilts
from tlgee.studies.sensitivity.tilt import TiltTooStrong

# Both are values of γ times the spread of s(y).
_DEFAULT_GRID = np.arange(-5, 6) / 10
_SEARCH_STEPS = 2 ** np.arange(-4, 5.5, 0.5)


class Sensitivity:
    """The answers if the target's law of Y given X is the source's times exp(γ s(y)).

    Attributes:
        names: The name of each of the p parameters.
        gamma: The k values of γ.
        params: The k × p estimates.
    """

    def __init__(self, recipe: Recipe, gamma: Any = None, s: Any = None) -> None:
        with recipe.runtime.running("tilting"):
            # The untilted answer settles which columns and blocks the nuisances need.
            self._untilted = analyse(recipe)
            settled = self._untilted.recipe
            notes = [Correction(refit.rule, detail=refit.detail).reason for refit in settled.refits]
            self._recipe = replace(settled, refits=(), remarks=(*settled.remarks, *notes))
            self._tilt = Tilts(self._untilted, s)
            self.gamma = self._default_grid() if gamma is None else numbers(gamma, "gamma")
        self._intervals: dict[float, Floats] = {}
        self.names, self.params = self._sweep(0.05)

    def _default_grid(self) -> Floats:
        """Half a reciprocal spread each way, or less if a long tail makes that too strong."""
        grid: Floats = _DEFAULT_GRID / self._tilt.spread
        while True:
            try:
                self._tilt.nuisances(grid[0]), self._tilt.nuisances(grid[-1])
            except TiltTooStrong:
                grid = grid / 2
            else:
                return grid

    def _sweep(self, alpha: float) -> tuple[list[str], Floats]:
        """Visit each γ, keeping only numbers: a result holds a whole tilted law."""
        params, intervals = [], []
        with self._recipe.runtime.running("tilting"):
            for result in map(self.at, counted(self.gamma.tolist())):
                params.append(result.params)
                intervals.append(result.conf_int(alpha))
        self._intervals[alpha] = np.array(intervals)
        return result.names, np.array(params)

    def at(self, gamma: float) -> Result:
        """Return the whole result at one γ, which need not be on the grid."""
        gamma, recipe = _one_number(gamma, "gamma"), self._recipe
        remark = f"The target's law of Y given X is the source's, tilted by gamma = {gamma:g}."
        remark = " ".join([remark, *self._tilt.in_words])
        with recipe.runtime.running("tilting"):
            nuisances, remarks = self._tilt.nuisances(gamma), (*recipe.remarks, remark)
            self._untilted.require_unchanged()
            analysis = Analysis(replace(recipe, nuisances=nuisances, remarks=remarks))
            analysis.require_an_answer()
            return result_of(analysis)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Return the k × p × 2 intervals. Each holds if its own γ is the true one."""
        alpha = probability(alpha, "alpha")
        if alpha not in self._intervals:
            self._sweep(alpha)
        return self._intervals[alpha].copy()

    def tipping_point(
        self, value: float, name: str | int | None = None, alpha: float = 0.05
    ) -> float:
        """Return the γ nearest 0 at which the interval reaches ``value``: 0 if it already does.

        The search goes beyond the grid, as far as the source can support a tilt.

        Args:
            value: The value that the conclusion rules out, such as 0 or a legal limit.
            name: The parameter, by name or position, if there are several.
            alpha: The interval's chance of missing.

        Raises:
            ConvergenceError: If no such tilt reaches it. The message gives the range searched.
        """
        value, position = _one_number(value, "value"), position_of(self.names, name)
        untilted = self.at(0)
        if (name := self.names[position]) in untilted.notes:
            raise InputError(f"{name!r} has no estimate. {untilted.notes[name]}")
        low, high = untilted.conf_int(alpha)[position]
        if low <= value <= high:
            return 0.0
        end, sign = (0, 1) if value < low else (1, -1)

        @cache
        def gap(gamma: float) -> float:
            distance = sign * float(self.at(gamma).conf_int(alpha)[position, end] - value)
            # A tied quantile's end rests on the value over a range of γ. Its start is the root.
            return distance if distance > 0 else max(distance, -1e300) - 1e-300

        with self._recipe.runtime.running("searching"):
            return self._nearest_root(gap, f"the interval of {self.names[position]!r}", value)

    def _nearest_root(self, gap: Callable[[float], float], subject: str, value: float) -> float:
        """Step outwards on both sides until the gap closes, or the tilt is too strong."""
        reached, sides = {-1: 0.0, 1: 0.0}, [-1, 1]
        for step in (_SEARCH_STEPS / self._tilt.spread).tolist():
            roots: list[float] = []
            for side in list(sides):
                try:
                    if gap(side * step) < 0:
                        bracket = reached[side], side * step
                        roots.append(scipy.optimize.brentq(gap, *bracket, xtol=1e-6 * step))
                    reached[side] = side * step
                except TiltTooStrong, ConvergenceError:
                    sides.remove(side)
            if roots:
                return min(roots, key=abs)
        raise ConvergenceError(
            f"No gamma from {reached[-1]:.3g} to {reached[1]:.3g} brings {subject} to {value:g}, "
            "and the source cannot answer for stronger tilts."
        )

    def _columns(self, alpha: float) -> dict[str, Any]:
        intervals = self.conf_int(alpha)
        return {
            "name": [name for name in self.names for _ in self.gamma],
            "gamma": np.tile(self.gamma, len(self.names)),
            "estimate": self.params.T.ravel(),
            "lower": intervals[..., 0].T.ravel(),
            "upper": intervals[..., 1].T.ravel(),
        }

    def to_frame(self, alpha: float = 0.05, backend: str = "pandas") -> Any:
        """Return a row for each parameter and γ, as a "pandas", "polars" or "pyarrow" table."""
        return data_frame(self._columns(alpha), backend)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return a table of the estimate and interval at each γ."""
        columns = self._columns(alpha)
        columns["gamma"] = [f"{gamma:.3g}" for gamma in columns["gamma"]]
        headers = ["", "gamma", "estimate", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return Summary(
            "Sensitivity to a change in the law of Y given X",
            [
                "The target's law is the source's times exp(gamma s(y))",
                f"Standard deviation of s(y) in the source: {self._tilt.spread:.3g}",
                scope_fact(self._recipe.scoring),
            ],
            dict(zip(headers, columns.values(), strict=True)),
            [*self._tilt.in_words, *self._recipe.remarks],
        )

    def __repr__(self) -> str:
        return (
            f"<Sensitivity of {len(self.names)} parameter(s) at {len(self.gamma)} values of gamma "
            f"from {self.gamma.min():.3g} to {self.gamma.max():.3g}>"
        )


def _one_number(value: Any, name: str) -> float:
    if np.ndim(value) != 0:
        raise InputError(f"{name} must be one number, not {value!r}.")
    return float(numbers(value, name)[0])
