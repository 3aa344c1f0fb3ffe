"""Intervals and tests for a function of the parameters that need not be linear.

An end of the interval is the function's extreme over the confidence region. There its gradient is
normal to the region, so the end is found by turns: take the gradient, go to the end of that linear
combination's own interval, and take the gradient again. For a monotone function of one parameter
that maps its interval exactly, and for a ratio it is Fieller's.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from tlgee._arguments import as_floats
from tlgee._typing import Floats, Ints
from tlgee._watch import Watch
from tlgee.errors import InputError
from tlgee.inference.analysis import Analysis
from tlgee.inference.base import HypothesisTest
from tlgee.inference.contrasts import Contrast, Contrasts, combine, pick, values_of
from tlgee.inference.reference import greatest_level

# Settings of the numerical searches.
_DIFFERENCE_STEP = 1e-4  # of a parameter's error
_MAX_ITERATIONS = 8
_STEP_TOLERANCE = 1e-3
_PATH_POINTS = 17
_MAX_HALVINGS = 45
_MIN_POLE_RATIO = 1e6
_MAX_STEP_RATIO = 4  # a path whose steps differ by less has no room for a pole
_MAX_NEWTON_STEPS = 100
_VALUE_TOLERANCE = 1e-7
_MIN_PVALUE = 1e-6


class Region:
    """A result's parameters, with their bounds and their errors."""

    def __init__(self, analysis: Analysis, contrasts: Contrasts, is_contrast: bool) -> None:
        self.analysis, self.contrasts = analysis, contrasts
        self.centre = values_of(contrasts, analysis.params)
        self.known = np.flatnonzero(~np.isnan(self.centre))
        open_ended = np.tile([-np.inf, np.inf], (len(contrasts), 1))
        self.bounds = open_ended if is_contrast else analysis.bounds

    @cached_property
    def errors(self) -> Floats:
        """Where ties or few events leave no standard error, the interval gives a scale."""
        errors, analysis = np.zeros(len(self.centre)), self.analysis
        errors[self.known] = analysis.inference.standard_errors(pick(self.contrasts, self.known))
        for k in self.known[~(errors[self.known] > 0)]:
            width = np.ptp(analysis.intervals([self.contrasts[k]], 0.05, False, False))
            errors[k] = width / 4 if 0 < width < np.inf else abs(self.centre[k]) / 100 or 0.01
        return errors

    def covariance(self, used: Ints) -> Floats:
        covariance = np.nan_to_num(self.analysis.inference.covariance(pick(self.contrasts, used)))
        np.fill_diagonal(covariance, self.errors[used] ** 2)
        return covariance

    def moved(self, used: Ints, change: Floats) -> Floats:
        point = self.centre.copy()
        point[used] = np.clip(point[used] + change, *self.bounds[used].T)
        return point

    def contrast(self, used: Ints, coefficients: Floats) -> Contrast:
        return combine(pick(self.contrasts, used), coefficients)


class Transform:
    """``values`` are the function's at the estimate, and ``contrasts`` its gradients there."""

    def __init__(self, region: Region, function: Callable[[Floats], Any]) -> None:
        self._region, self._function = region, function
        self._watch = Watch("The function of transform", self._at_centre)
        self.values = self._watch.values.copy()
        unknown = np.flatnonzero(np.isnan(region.centre))
        if np.isinf(self.values).any() or (np.isnan(self.values).any() and not len(unknown)):
            raise InputError(f"function gives {self.values} at the estimates; it must be finite.")
        # A slope can be 0 at the estimate alone, so each parameter is tried further off too.
        slopes, wide = (
            self._slopes(region.centre, region.known, step) for step in (_DIFFERENCE_STEP, 2.0)
        )
        slopes = np.where(slopes.any(axis=1, keepdims=True), slopes, np.nan_to_num(wide))
        self._used = [region.known[(a != 0) | (b != 0)] for a, b in zip(slopes, wide, strict=True)]
        self._gradients = np.zeros((len(slopes), len(region.centre)))
        self._gradients[:, region.known] = slopes
        for k in np.flatnonzero(np.isnan(self.values)).tolist():
            self._gradients[k] = np.isin(np.arange(len(region.centre)), self._culprit(k, unknown))
        self.contrasts = [combine(region.contrasts, line) for line in self._gradients]
        if not (np.isfinite(self._gradients).all() and all(self.contrasts)):
            raise InputError(
                "function has no slope at the estimates, so its error cannot be worked out. "
                "Each of its values must change smoothly with some parameter."
            )

    def __call__(self, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = as_floats(self._function(params.copy()), "The result of function")
        if values.ndim > 1 or not values.size:
            raise InputError(f"function returned shape {values.shape}; give a number or a list.")
        return values.reshape(-1)

    def _at_centre(self) -> Floats:
        return self(self._region.centre)

    def _culprit(self, k: int, unknown: Ints) -> int:
        """A parameter with no estimate that leaves value k with none."""
        point = np.nan_to_num(self._region.centre, nan=0.5)
        alone = (np.where(np.arange(len(point)) == j, np.nan, point) for j in unknown)
        return int(unknown[np.argmax([np.isnan(self(each)[k]) for each in alone])])

    def _slopes(self, point: Floats, used: Ints, step: float = _DIFFERENCE_STEP) -> Floats:
        """Values × the parameters used."""
        region, columns = self._region, []
        for j in used:
            size = max(step * region.errors[j], 1e-9 * abs(point[j]))
            low, high = point.copy(), point.copy()
            low[j], high[j] = np.clip(point[j] + np.array([-size, size]), *region.bounds[j])
            with np.errstate(all="ignore"):
                columns.append((self(high) - self(low)) / (high[j] - low[j]))
        return np.array(columns).T

    def intervals(self, alpha: float) -> Floats:
        self._watch.require_unchanged()
        ends = np.full((len(self.values), 2), np.nan)
        for k in np.flatnonzero(~np.isnan(self.values)).tolist():
            ends[k] = self._interval(k, alpha)
        return ends

    def _interval(self, k: int, alpha: float) -> tuple[float, float]:
        covariance = self._region.covariance(self._used[k])
        seen = np.concatenate([self._towards(k, side, covariance, alpha) for side in (0, 1)])
        return seen.min(), seen.max()

    def _towards(self, k: int, side: int, covariance: Floats, alpha: float) -> Floats:
        """Return values that it takes on the ways to its lower or its upper end."""
        region, used, seen = self._region, self._used[k], [self.values[[k]]]
        gradient, change = self._gradients[k, used], np.zeros(len(used))
        for _ in range(_MAX_ITERATIONS):
            along = covariance @ gradient
            variance = gradient @ along
            if variance <= 1e-12 * np.square(gradient * region.errors[used]).sum():
                break  # it is fixed, as the sum of all the shares is
            ends = region.analysis.intervals([region.contrast(used, gradient)], alpha, False, False)
            distance = ends[0, side] - gradient @ region.centre[used]
            if np.isinf(distance):
                return np.array(
                    [self._limit(k, np.sign(distance) * along / variance**0.5, distance)]
                )
            earlier, change = change, along * distance / variance
            seen.append(self._on_the_way(k, change))
            gradient = self._slopes(region.moved(used, change), used)[k]
            settled = np.all(np.abs(change - earlier) <= _STEP_TOLERANCE * region.errors[used])
            if settled or len(used) == 1 or not (np.isfinite(gradient).all() and gradient.any()):
                break
        return np.concatenate(seen)

    def _limit(self, k: int, direction: Floats, otherwise: float) -> float:
        """The value at which it levels off, in a direction in which the region has no end."""
        far, further = (
            self(self._region.moved(self._used[k], t * direction))[k] for t in (1e9, 1e12)
        )
        levels_off = np.isfinite(further) and abs(further - far) <= 1e-6 * abs(
            further - self.values[k]
        )
        return float(further) if levels_off else otherwise

    def _on_the_way(self, k: int, change: Floats) -> Floats:
        """It may turn on the way, pass a pole, or come to the edge of its domain."""

        def at(share: float) -> float:
            return float(self(self._region.moved(self._used[k], share * change))[k])

        def jump(first: float, second: float) -> float:
            return np.inf if np.isnan(second) and not np.isnan(first) else abs(second - first)

        shares = np.linspace(0, 1, _PATH_POINTS).tolist()
        seen = list(map(at, shares))
        steps = np.diff(seen) * np.sign(seen[-1] - seen[0]) if np.isfinite(seen).all() else None
        if steps is not None and steps.max() < _MAX_STEP_RATIO * steps.min():
            return np.array(seen)
        worst = int(np.argmax(np.nan_to_num([jump(*pair) for pair in pairwise(seen)])))
        (low, high), (first, last) = shares[worst : worst + 2], seen[worst : worst + 2]
        ordinary = _MIN_POLE_RATIO * abs(seen[1] - seen[0])
        for _ in range(_MAX_HALVINGS):
            middle = at(half := (low + high) / 2)
            if jump(first, middle) >= np.nan_to_num(jump(middle, last)):
                high, last = half, middle
            else:
                low, first = half, middle
        seen += [
            np.copysign(np.inf, x) if abs(x - seen[0]) > ordinary > 0 else x for x in (first, last)
        ]
        return np.array([each for each in seen if not np.isnan(each)])

    def test(self, positions: Ints, values: Floats) -> HypothesisTest:
        """Test the tangent plane at the likeliest point where the function has these values."""
        self._watch.require_unchanged()
        region, used = self._region, np.unique(np.concatenate([self._used[k] for k in positions]))
        covariance, point = region.covariance(used), region.centre
        slopes = self._gradients[np.ix_(positions, used)]
        scale = np.linalg.norm(slopes * region.errors[used], axis=1)
        for _ in range(_MAX_NEWTON_STEPS):
            change, gaps = (point - region.centre)[used], values - self(point)[positions]
            along = covariance @ (slopes / scale[:, None]).T
            wanted = (gaps + slopes @ change) / scale
            step = along @ np.linalg.pinv(slopes / scale[:, None] @ along, 1e-10) @ wanted - change
            reached = np.all(np.abs(gaps) <= _VALUE_TOLERANCE * scale)
            if reached and np.all(np.abs(step) <= _STEP_TOLERANCE * region.errors[used]):
                contrasts = [region.contrast(used, line) for line in slopes]
                return region.analysis.test(contrasts, slopes @ point[used])
            point = self._nearer(
                positions, values, used, change, step, np.abs(gaps / scale).max(), scale
            )
            slopes = self._slopes(point, used)[positions]
            if not (np.isfinite(slopes).all() and slopes.any(axis=1).all()):
                break
        # It may take no such values, or only beyond a pole. The intervals tell, by Bonferroni.
        least = min(map(self._level_that_holds, positions.tolist(), values, strict=True))
        statistic = float(scipy.special.chdtri(1, least))
        return HypothesisTest(statistic, len(positions), min(1.0, len(positions) * least))

    def _level_that_holds(self, k: int, value: float) -> float:
        def holds(alpha: float) -> bool:
            low, high = self._interval(k, alpha)
            return low <= value <= high

        return greatest_level(holds, _MIN_PVALUE, 1e-3)

    def _nearer(
        self,
        positions: Ints,
        values: Floats,
        used: Ints,
        change: Floats,
        step: Floats,
        gap: float,
        scale: Floats,
    ) -> Floats:
        """Shorten a step until it brings the function nearer the values, or keeps it near."""
        for share in 0.5 ** np.arange(_MAX_HALVINGS):
            point = self._region.moved(used, change + share * step)
            if np.abs((values - self(point)[positions]) / scale).max() < max(gap, 0.1):
                break
        return point
