"""Metrics of a predicted amount."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.estimands.base import NOTHING, EstimatingEquations, Question, require_ordinary_scale
from tlgee.estimands.metrics.base import Metric, read_numbers
from tlgee.estimands.probe import NO_INTERPOLATION
from tlgee.estimands.response import Observed, Response, spread
from tlgee.estimands.scorer import Scorer, at_rows
from tlgee.estimands.summaries import ratio_system


class _Error(Metric):
    """The mean of |y − prediction| to some power."""

    _name: str
    _power: int

    @abstractmethod
    def _system(self, scorer: Scorer, predictions: Floats) -> EstimatingEquations: ...

    def bind(self, samples: Samples) -> Question:
        name, *others = self.model_columns(samples)
        if others:
            raise InputError(f"{type(self).__name__} takes one column: the predicted amount.")
        predictions = read_numbers(samples, name)
        require_ordinary_scale(predictions, f"Column {name!r}")
        return Question([self._name], lambda scorer, _: [self._system(scorer, predictions)])

    def _of_scores(
        self, scorer: Scorer, predictions: Floats, scores: Floats, unit: float = 1.0
    ) -> EstimatingEquations:
        """``scores`` are those of the loss over ``unit``."""
        samples, rows = scorer.samples, scorer.source_rows
        losses = np.abs(samples.y - predictions[: samples.n]) ** self._power / unit

        def variances() -> Floats:  # a loss scatters in proportion to its mean
            squares = at_rows(_expected_squares(scorer, predictions)[0], scorer.members)
            return (squares / (float(squares.mean()) or 1.0)) ** self._power

        observed = Observed(
            losses[rows], scorer.ones[: len(rows)], lambda: losses[samples.labelled]
        )
        response = Response([scorer.ones], spread(losses, samples.weights), self._power)
        response = replace(response, observed=observed, variances=variances)
        return ratio_system(scores, scorer.mass, bounds=(0, np.inf), response=response)


def _expected_squares(scorer: Scorer, predictions: Floats) -> list[Floats]:
    return [law.variance + np.square(law.mean - predictions) for law in scorer.laws]


class RMSE(_Error):
    """The root of the mean squared error of the prediction in ``column``."""

    _name, _power = "rmse", 2

    def _system(self, scorer: Scorer, predictions: Floats) -> EstimatingEquations:
        squares = np.square(scorer.samples.y - predictions[: scorer.samples.n])
        means = [at_rows(each, scorer.rows) for each in _expected_squares(scorer, predictions)]
        scores, total = scorer.score_of(squares, means), scorer.mass.sum() or 1.0
        root = float(max(scores.sum() / total, 0)) ** 0.5
        # The root's tangent at the estimate. It lies above the root, as a long tail needs.
        unit = 2 * (root or float(squares.mean()) ** 0.5 or 1.0)
        return self._of_scores(scorer, predictions, scores / unit + scorer.mass * root / 2, unit)


class MAE(_Error):
    """The mean absolute error of the prediction in ``column``."""

    _name, _power = "mae", 1

    def _system(self, scorer: Scorer, predictions: Floats) -> EstimatingEquations:
        own = at_rows(predictions, scorer.rows)

        def distances(begin: int, size: int, y: Floats, _: Floats) -> Floats:
            return np.abs(y.reshape(-1, size) - own[begin : begin + size]).reshape(-1, 1)

        integrands = _core.Integrand(distances, 1), _core.Integrand()
        equation = _core.CustomEquation(
            scorer.score, scorer.imputations, NO_INTERPOLATION, *integrands, False
        )
        return self._of_scores(scorer, predictions, equation.scores(NOTHING)[:, 0])
