"""Metrics of the predicted class."""

from typing import Any

import numpy as np

from tlgee._arguments import numbers
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.estimands.base import EstimatingEquations, Question, TooLittleSupport
from tlgee.estimands.metrics.classes import Classes, read_by_class, read_predictions
from tlgee.estimands.metrics.masses import (
    NO_MASS,
    ClassMetric,
    Expansion,
    Masses,
    by_class,
    checked_average,
)
from tlgee.estimands.scorer import Scorer


class Accuracy(ClassMetric):
    """The share of rows whose predicted class is the outcome.

    Args:
        column: The predicted class; the score of one of two classes; or a list or dict of each
            class's score, of which the highest is the prediction.
        threshold: A single score predicts its class from this value up. None is 0.5.
        pos_label: The class that a single score is of. None is the later in sorted order.
    """

    def __init__(self, column: Any, *, threshold: float | None = None, pos_label: Any = None):
        super().__init__(column)
        if threshold is not None and (len(numbers(threshold, "threshold")) > 1 or self._keys()[1:]):
            raise InputError("threshold must be one number, for one column of scores.")
        self.threshold, self.pos_label = threshold, pos_label

    def _predictions(self, samples: Samples) -> tuple[Classes, Ints]:
        classes, names = self.classes(samples), self.model_columns(samples)
        if len(names) == 1:
            return read_predictions(samples, classes, names[0], self.threshold, self.pos_label)
        classes, scores = read_by_class(samples, classes, self.column, names, False)
        return classes, scores.argmax(axis=0)

    def bind(self, samples: Samples) -> Question:
        return _share_right("accuracy", *self._predictions(samples))


def _share_right(name: str, classes: Classes, predicted: Ints) -> Question:
    def system(scorer: Scorer) -> EstimatingEquations:
        masses = Masses(scorer, classes)
        right = np.arange(len(classes))[:, None] == predicted[scorer.members]
        return masses.system(masses.mean(right.astype(np.float64)))

    return Question([name], lambda scorer, _: [system(scorer)])


class _ShareOfHits(Accuracy):
    """True positives over a blend of the predicted positives and the real ones."""

    _name: str
    _weight_of_predicted: float

    def __init__(
        self,
        column: Any,
        *,
        threshold: float | None = None,
        pos_label: Any = None,
        average: str | None = "auto",
    ) -> None:
        super().__init__(column, threshold=threshold, pos_label=pos_label)
        self.average = checked_average(average)

    def bind(self, samples: Samples) -> Question:
        classes, predicted = self._predictions(samples)
        if self.average == "micro":
            return _share_right(self._name, classes, predicted)
        positive = None
        if self.average == "auto" and (len(classes) == 2 or self.pos_label is not None):
            positive = classes.positive(self.pos_label, False)
        averaged = positive is None and self.average is not None

        def expand(masses: Masses, k: int) -> Expansion:
            chosen = predicted[masses.scorer.members] == k
            return self._expand(masses.of_one(masses.each, k), 1.0 * chosen, averaged)

        return by_class(self._name, classes, expand, self.average, positive)

    def _expand(self, masses: Floats, chosen: Floats, averaged: bool) -> Expansion:
        hits = np.outer([0, 1], chosen)
        cases = self._weight_of_predicted * (chosen - [[0], [1]]) + [[0], [1]]
        total = float(np.sum(cases * masses))
        if total > NO_MASS:
            value = float(np.sum(hits * masses)) / total
            value = float(np.clip(value, 0, 1)) if averaged else value
            return Expansion(value, (hits - value * cases) / total, cases / total)
        # As in scikit-learn's averages, a class that is only predicted, or never is, counts as 0.
        if averaged and max(masses[1].sum(), np.sum(chosen * masses)) > NO_MASS:
            return Expansion(0.0, np.zeros_like(masses))
        lacking = "is predicted to be" if self._weight_of_predicted == 1 else "seems to be"
        raise TooLittleSupport(f"Too few rows: none {lacking} in the positive class.")


class Precision(_ShareOfHits):
    """Of the rows predicted to be positive, the share that are.

    Args:
        column, threshold: As for ``Accuracy``.
        pos_label: The positive class, against all others. None is 1 or True.
        average: "auto" is the positive class's value if there are two or one is named, and
            otherwise "macro". Also "weighted" and "micro"; None gives each class's value.
    """

    _name, _weight_of_predicted = "precision", 1.0


class Recall(_ShareOfHits):
    """Of the positive rows, the share that are predicted to be. Arguments are ``Precision``'s."""

    _name, _weight_of_predicted = "recall", 0.0


class F1(_ShareOfHits):
    """The harmonic mean of precision and recall. Arguments are ``Precision``'s."""

    _name, _weight_of_predicted = "f1", 0.5
