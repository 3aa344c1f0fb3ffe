"""A model that follows scikit-learn's conventions, as a learner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee._arguments import as_floats
from tlgee._runtime import counted
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError
from tlgee.nuisance.blend import Blend
from tlgee.nuisance.crossfit import CrossFit, Learner
from tlgee.nuisance.estimators import blaming, fit_with_weights, fresh_copy, resampled
from tlgee.nuisance.model_inputs import ModelInputs, NumericCoding, reads_own_columns
from tlgee.nuisance.split import Split, kept_by_split
from tlgee.nuisance.task import Scale, Task

_MOST_CLASSES = 100
_LEAST_CHANCE = np.exp(-15)


def as_list(models: Any) -> list[Any]:
    if isinstance(models, list | tuple) and not models:
        raise InputError("The list of models is empty.")
    return list(models) if isinstance(models, list | tuple) else [models]


def plugged_in(models: Any) -> Learner:
    """Return the learner for a model, or for a list of models and built-in learners."""
    learners = [each if isinstance(each, Learner) else Plugged(each) for each in as_list(models)]
    return learners[0] if len(learners) == 1 else Blend(learners)


def is_classifier(model: Any) -> bool:
    return hasattr(model, "predict_proba") or hasattr(model, "decision_function")


def fit_fold(model: Any, split: Split, fold: int, inputs: ModelInputs, y: NDArray[Any]) -> Any:
    """Fit a seeded copy on the fold's training rows among the first len(y)."""
    rows, weights = np.flatnonzero(split.training(fold)[: len(y)]), split.samples.weights
    clone = fresh_copy(model, split.seed(f"model/{len(y)}/{fold}"))
    with blaming(clone, "fit", inputs.advice):
        if split.samples.weighted:
            if fit_with_weights(clone, inputs.at(rows), y[rows], weights[rows]):
                return clone
            rows = resampled(rows, weights, split.rng(f"resample/{fold}"))
        clone.fit(inputs.at(rows), y[rows])
    return clone


@dataclass(frozen=True, eq=False)
class _FoldModel:
    """``classes`` are what a classifier's columns stand for. A fold with one has no model."""

    model: Any
    classes: Floats | None = None

    def predict(self, inputs: ModelInputs, rows: Ints, scale: Scale) -> Floats:
        if self.classes is None:
            return scale.link(inputs.ask(self.model, "predict", rows)[:, 0])
        if self.model is None:
            return scale.link(self.classes.repeat(len(rows)))
        rising = 1 if self.classes[0] < self.classes[-1] else -1
        if not hasattr(self.model, "predict_proba"):
            return rising * inputs.ask(self.model, "decision_function", rows)[:, 0]
        chances = inputs.ask(self.model, "predict_proba", rows, len(self.classes))
        if scale.loss != "bernoulli":
            return scale.link(np.sum(chances * self.classes, axis=1))
        # A vote share of exactly 0 or 1 stands for half the least share that occurs.
        least = np.min(chances, where=chances > 0, initial=0.5) / 2
        logs: Floats = np.log(np.maximum(chances, max(least, _LEAST_CHANCE)))
        return rising * (logs[:, 1] - logs[:, 0])


@dataclass(frozen=True, eq=False)
class _PluggedFit(CrossFit):
    coding: NumericCoding | None
    scale: Scale
    models: list[_FoldModel]

    @kept_by_split
    def predict(self, split: Split) -> Floats:
        inputs, fit = (
            ModelInputs(split.samples, self.coding, pipeline=True),
            np.empty(len(split.folds)),
        )
        for fold, model in enumerate(self.models):
            rows = np.flatnonzero(split.folds == fold)
            fit[rows] = model.predict(inputs, rows, self.scale)
        return fit


class Plugged(Learner):
    """It minimises its own loss, and its predictions are put on the task's scale."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def takes_any_columns(self) -> bool:
        return not reads_own_columns(self.model)

    def cross_fit(self, split: Split, tasks: Mapping[str, Task]) -> list[CrossFit]:
        coding = NumericCoding(split.samples) if self.takes_any_columns else None
        inputs, folds = ModelInputs(split.samples, coding, pipeline=True), range(split.n_folds)
        return [
            _PluggedFit(
                coding, task.scale, [self._fit(split, k, inputs, task) for k in counted(folds)]
            )
            for task in tasks.values()
        ]

    def _fit(self, split: Split, fold: int, inputs: ModelInputs, task: Task) -> _FoldModel:
        seen = np.unique(task.labels[split.training(fold)[: len(task.labels)]])
        classes = seen.astype(np.float64)
        if len(seen) == 1:  # which many models refuse
            return _FoldModel(None, classes)
        if not is_classifier(self.model):
            return _FoldModel(fit_fold(self.model, split, fold, inputs, task.labels.astype(float)))
        if len(seen) > _MOST_CLASSES:
            raise InputError(
                f"y_source has {len(np.unique(task.labels))} distinct values, and a classifier "
                f"takes at most {_MOST_CLASSES}. Give ModelImputer a regressor."
            )
        try:
            model = fit_fold(self.model, split, fold, inputs, task.labels)
            return _FoldModel(model, as_floats(getattr(model, "classes_", classes), "classes_"))
        except InputError:
            if seen.dtype.kind == "i" and np.array_equal(seen, np.arange(len(seen))):
                raise
        # Some take only the labels 0 to K − 1, as XGBoost does, and few take fractions.
        model = fit_fold(self.model, split, fold, inputs, np.searchsorted(seen, task.labels))
        return _FoldModel(model, classes[getattr(model, "classes_", slice(None))])
