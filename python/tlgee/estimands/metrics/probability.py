"""Metrics of predicted probabilities."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from tlgee._arguments import whole_number
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.estimands.base import EstimatingEquations, Question, TooLittleSupport
from tlgee.estimands.metrics.classes import read_by_class, read_probability
from tlgee.estimands.metrics.masses import ClassMetric, Expansion, Masses, each_alone
from tlgee.estimands.scorer import Scorer

_MAX_BINS = 100


class _Loss(ClassMetric):
    _name: str

    def __init__(self, column: Any, *, pos_label: Any = None) -> None:
        super().__init__(column)
        self.pos_label = pos_label

    @abstractmethod
    def _losses(self, chances: Floats) -> Floats:
        """Classes × rows: the loss if that class is the outcome."""

    def bind(self, samples: Samples) -> Question:
        classes, names, positive = self.classes(samples), self.model_columns(samples), None
        if len(names) > 1:
            classes, chances = read_by_class(samples, classes, self.column, names, True)
        else:
            positive = classes.positive(self.pos_label, True)
            chance = read_probability(samples, names[0])
            chances = np.array([1 - chance, chance])
        losses = self._losses(chances)

        def system(scorer: Scorer) -> EstimatingEquations:
            masses = Masses(scorer, classes)
            return masses.system(masses.mean(masses.at_members(losses), positive), positive, np.inf)

        return Question([self._name], lambda scorer, _: [system(scorer)])


class LogLoss(_Loss):
    """The mean of minus the log of the probability that the model gave to the outcome.

    Args:
        column: One class's probability, or a list or dict with a column for each class.
        pos_label: The class that a single column is of. None is the later of two, sorted.
    """

    _name = "log_loss"

    def _losses(self, chances: Floats) -> Floats:
        least = np.finfo(np.float64).eps
        return -np.log(np.clip(chances, least, 1 - least))


class Brier(_Loss):
    """The mean squared error of the probabilities. Arguments are ``LogLoss``'s.

    It is that of one class if there are two, and otherwise the sum over the classes.
    """

    _name = "brier"

    def _losses(self, chances: Floats) -> Floats:
        losses: Floats = np.square(chances).sum(axis=0) + 1 - 2 * chances
        return losses / 2 if len(chances) == 2 else losses


class Calibration(ClassMetric):
    """The calibration curve: the share of positives in each bin of the predicted probability.

    Args:
        column: The positive class's probability.
        n_bins: How many bins of equal width to cut 0 to 1 into. Empty ones are left out.
        pos_label: The positive class. None is 1 or True.
    """

    def __init__(self, column: Any, *, n_bins: int = 5, pos_label: Any = None) -> None:
        super().__init__(column)
        if self._keys()[1:]:
            raise InputError("Calibration takes one column. Name its class with pos_label=.")
        self.n_bins, self.pos_label = whole_number(n_bins, "n_bins", most=_MAX_BINS), pos_label

    def bind(self, samples: Samples) -> Question:
        classes, edges = self.classes(samples), np.linspace(0, 1, self.n_bins + 1)
        positive = classes.positive(self.pos_label, False)
        bins = np.searchsorted(edges[1:-1], read_probability(samples, *self.model_columns(samples)))

        def system(masses: Masses, k: int) -> EstimatingEquations:
            within = bins[masses.scorer.members] == k
            rest, own = masses.of_one(masses.each, positive)[:, within].sum(axis=1)
            if not rest + own > 0:
                raise TooLittleSupport("Too few rows: none has a probability in this bin.")
            value, slopes = own / (rest + own), within / (rest + own)
            return masses.system(
                Expansion(value, np.outer([-value, 1 - value], slopes), slopes), positive
            )

        used = np.unique(bins).tolist()
        names = [f"calibration({edges[k]:.3g} to {edges[k + 1]:.3g})" for k in used]
        return Question(
            names, lambda scorer, _: each_alone(partial(system, Masses(scorer, classes)), used)
        )
