"""Metrics of how a score ranks the rows. After one sort, each is a pair of running sums."""

from abc import abstractmethod
from typing import Any

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.estimands.base import Question, TooLittleSupport
from tlgee.estimands.metrics.base import read_numbers
from tlgee.estimands.metrics.classes import read_by_class
from tlgee.estimands.metrics.masses import (
    NO_MASS,
    ClassMetric,
    Expansion,
    Masses,
    by_class,
    checked_average,
)
from tlgee.estimands.scorer import Scorer


class _Ranking(ClassMetric):
    _name: str
    _later_by_default: bool

    def __init__(self, column: Any, *, pos_label: Any = None, average: str | None = "macro"):
        super().__init__(column)
        self.pos_label, self.average = pos_label, checked_average(average, ["macro", "weighted"])

    @abstractmethod
    def _expand(self, scorer: Scorer, masses: Floats, ranks: Ints) -> Expansion:
        """``ranks`` number the members' distinct scores from the highest down."""

    def bind(self, samples: Samples) -> Question:
        classes, names, positive = self.classes(samples), self.model_columns(samples), None
        if len(names) > 1:
            classes, scores = read_by_class(samples, classes, self.column, names, False)
        else:
            positive = classes.positive(self.pos_label, self._later_by_default)
            scores = read_numbers(samples, names[0])[None]

        def expand(masses: Masses, k: int) -> Expansion:
            own = masses.of_one(masses.each, k)
            if not own.sum(axis=1).min() > NO_MASS:
                raise TooLittleSupport("Too few rows: it needs both positives and negatives.")
            values = masses.at_members(scores[k if positive is None else 0])
            return self._expand(masses.scorer, own, np.unique(-values, return_inverse=True)[1])

        return by_class(self._name, classes, expand, self.average, positive)


class AUC(_Ranking):
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    With F the share of negatives below a score and S that of positives above it, ties halved,
    g = y (F − θ) / P(y = 1) + (1 − y) (S − θ) / P(y = 0).

    Args:
        column: One class's score, or a list or dict with a column for each class.
        pos_label: The class that a single column is of. None is the later of two, sorted.
        average: Of each class against the rest: "macro" or "weighted". None gives each value.
    """

    _name, _later_by_default = "auc", True

    def _expand(self, scorer: Scorer, masses: Floats, ranks: Ints) -> Expansion:
        totals = masses.sum(axis=1, keepdims=True)
        shares = np.array([np.bincount(ranks, own) for own in masses]) / totals
        negatives_above, positives_above = shares.cumsum(axis=1) - shares / 2
        value = float(np.sum(shares[0] * positives_above))
        changes = (np.array([positives_above, 1 - negatives_above]) - value) / totals
        return Expansion(value, changes[:, ranks])


class AveragePrecision(_Ranking):
    """The mean, over positive rows, of the precision among rows that score as high.

    Arguments are ``AUC``'s, but a ``pos_label`` of None is 1 or True.
    """

    _name, _later_by_default = "average_precision", False

    def _expand(self, scorer: Scorer, masses: Floats, ranks: Ints) -> Expansion:
        negatives, positives = (np.bincount(ranks, own) for own in masses)
        total, hits, chosen = positives.sum(), positives.cumsum(), np.cumsum(negatives + positives)
        # Source rows that outscore all the target's go with the first of those.
        top = int(np.argmax(chosen > NO_MASS))
        hits[:top], chosen[:top] = hits[top], chosen[top]
        precision = np.clip(hits / chosen, 0, 1)
        own = precision[ranks]
        if scorer.method.imputes:
            own = _beside_the_others(scorer, masses, hits[ranks], chosen[ranks], own)
        value = float(np.sum(masses[1] * own)) / total
        # Near the top, one source row's residual can outweigh all the target's rows.
        chosen = np.maximum(chosen, np.maximum.accumulate(np.abs(positives)))
        # A row changes the precision at every positive that scores no higher.
        pulls = positives / chosen * np.array([-precision, 1 - precision])
        changes = pulls[:, ::-1].cumsum(axis=1)[:, ::-1]
        changes[1] += precision - value
        changes = changes[:, ranks] / total
        return Expansion(value, changes - np.sum(changes * masses))


def _beside_the_others(
    scorer: Scorer, masses: Floats, hits: Floats, chosen: Floats, plain: Floats
) -> Floats:
    """Each row's precision without its own mass, which would bias the sum by log(m) / m.

    A row in hand is among those that score as high as itself, and there it counts as a positive.
    """
    shares = np.ones(len(hits))
    if scorer.people is not None:
        shares[len(scorer.source_rows) :] = 1 / np.maximum(scorer.people, 1)
    hits = hits - shares * masses[1]
    if scorer.method.in_hand:
        hits += shares * masses.sum(axis=0)
    else:
        chosen = chosen - shares * masses.sum(axis=0)
    precision: Floats = np.divide(hits, chosen, out=plain, where=chosen > NO_MASS)
    return np.clip(precision, 0, 1)
