"""The conditional mean of Y, on the link that suits the outcome."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee._typing import Floats
from tlgee.nuisance.crossfit import BuiltinLearner, Learner, Recalibration
from tlgee.nuisance.split import Split, kept_by_split
from tlgee.nuisance.task import MAX_LOGIT, Scale, Task
from tlgee.nuisance.trend import LearnerFit, compute_extrapolation_bounds, fit_trend

# Tukey's (1977) fences for far outliers, three ranges out, on the central 98% instead of 50%.
FENCE_TAIL_FRACTION = 0.01
FENCE_RANGES = 3
# The log link is tried above this skewness, the usual limit of approximate symmetry.
MIN_LOG_LINK_SKEWNESS = 0.5


def two_values(y: Floats) -> Floats | None:
    """Return y's least and greatest values if it takes no others."""
    ends = np.array([y.min(), y.max()])
    return ends if np.all((y == ends[0]) | (y == ends[1])) else None


def without_outliers(y: Floats) -> Floats:
    """Clip y at the fences, so that no single row determines a fit."""
    tail = min(int(len(y) * FENCE_TAIL_FRACTION) + 1, (len(y) - 1) // 2)
    lower, upper = np.partition(y, [tail, -1 - tail])[[tail, -1 - tail]]
    margin = FENCE_RANGES * (upper - lower)
    return np.clip(y, lower - margin, upper + margin) if margin else y


def mean_task(split: Split, scale: Scale, y: NDArray[Any]) -> Task:
    """The regression of y on the covariates."""
    if scale.loss == "bernoulli":
        return split.task(scale, y, -MAX_LOGIT, MAX_LOGIT)
    return split.task(scale, y, *compute_extrapolation_bounds(np.asarray(y, np.float64), scale))


def list_candidate_scales(y: Floats) -> list[Scale]:
    """The logit for a binary y. Otherwise the identity, and the log if y is skewed to the right."""
    lower, upper = float(y.min()), float(y.max())
    if two_values(y) is not None:
        return [Scale("bernoulli", lower, upper - lower or 1.0)]
    unit = (y - lower) / (upper - lower)
    centred = unit - unit.mean()
    std = float(centred.std())
    scales = [Scale("squared", lower + (upper - lower) * unit.mean(), (upper - lower) * std)]
    if np.mean(centred * centred * centred) > MIN_LOG_LINK_SKEWNESS * std**3:
        scales.append(Scale("poisson", lower, (upper - lower) * unit.mean()))
    return scales


class BoundedMean(ABC):
    """A mean that stays within the range of the winsorized y, but for a supported trend."""

    def __init__(self, split: Split, y: Floats) -> None:
        self._range, self._trend = (y.min(), y.max()), None
        if two_values(y) is None:
            self._trend = fit_trend(split, list_candidate_scales(y), self._bound(split, len(y)))

    @abstractmethod
    def _predict(self, split: Split) -> Floats:
        """Return the learner's held-out mean at all N rows."""

    def _calibrate(self, split: Split, predictions: Floats) -> Floats:
        return predictions

    def _bound(self, split: Split, row_count: int | None = None) -> LearnerFit:
        lower, upper = self._range
        predictions = self._predict(split)
        unbounded = predictions[:row_count]
        bounded = np.clip(self._calibrate(split, predictions)[:row_count], lower, upper)
        return LearnerFit(unbounded, bounded, (unbounded < lower) | (unbounded > upper))

    @kept_by_split
    def mean(self, split: Split) -> Floats:
        fit = self._bound(split)
        return fit.bounded if self._trend is None else self._trend.extend(split, fit)

    def compute_trend_gap(self, split: Split) -> tuple[Floats, float] | None:
        """Return the full trend less the bounded mean at all N rows, and the trend's weight."""
        if self._trend is None:
            return None
        fit = self._bound(split)
        return replace(self._trend, weight=1.0).extend(split, fit) - fit.bounded, self._trend.weight


class OutcomeMean(BoundedMean):
    """A built-in learner, under the link with the least squared error on the first fold."""

    def __init__(self, learner: BuiltinLearner, split: Split) -> None:
        y = without_outliers(split.samples.y)
        tasks = {f"mean/{s.loss}": mean_task(split, s, y) for s in list_candidate_scales(y)}
        if len(tasks) == 1:
            [task], [self._fit] = tasks.values(), learner.cross_fit(split, tasks)
        else:
            pilots, rows = learner.fit_first_fold(split, tasks), split.first_fold_rows
            losses = [
                _compute_loss(task, task.scale.mean(pilot.predict_rows(split, rows)), rows)
                for task, pilot in zip(tasks.values(), pilots, strict=True)
            ]
            best = int(np.argmin(losses))
            purpose, task = list(tasks.items())[best]
            self._fit = learner.complete(split, pilots[best], purpose, task)
        self._scale = task.scale
        super().__init__(split, y)

    def _predict(self, split: Split) -> Floats:
        return self._scale.mean(self._fit.predict(split))


def _compute_loss(task: Task, mean: Floats, rows: NDArray[Any]) -> float:
    errors = task.labels[rows] - np.clip(mean, task.labels.min(), task.labels.max())
    return float(np.sum(task.weights[rows] * np.square(errors / np.ptp(task.labels))))


class RecalibratedMean(BoundedMean):
    """Another library's model, with a curve that undoes the shrinkage of its predictions."""

    def __init__(self, learner: Learner, split: Split) -> None:
        samples, y = split.samples, without_outliers(split.samples.y)
        self._scale = list_candidate_scales(y)[0]
        task = mean_task(split, self._scale, samples.y.astype(samples.y_type))
        [self._fit] = learner.cross_fit(split, {"mean": task})
        fit, task = self._fit.predict(split), mean_task(split, self._scale, y)
        self._curve = Recalibration.fit(fit, task, len(y))[0]
        super().__init__(split, y)

    def _predict(self, split: Split) -> Floats:
        return self._scale.mean(self._fit.predict(split))

    def _calibrate(self, split: Split, predictions: Floats) -> Floats:
        return self._scale.mean(self._curve.predict(self._fit.predict(split)))
