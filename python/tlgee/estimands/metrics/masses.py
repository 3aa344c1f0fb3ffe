"""The equation of a classifier's metric.

The score of h(x) × 1{y = k} is h(x) times that of 1{y = k}. So the scores of those indicators,
which are signed masses on each row and class, stand in for the target's labelled rows. A metric is
a function of them, and its g is its influence function. Both are then orthogonal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tlgee._arguments import one_of, require_memory
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError
from tlgee.estimands.base import EstimatingEquations, Question, TooLittleSupport
from tlgee.estimands.metrics.base import Metric
from tlgee.estimands.metrics.classes import Classes, has_classes
from tlgee.estimands.response import Observed, Response, spread
from tlgee.estimands.scorer import Scorer, at_rows
from tlgee.estimands.summaries import ratio_system
from tlgee.estimands.survey import level_scores

AVERAGES = ("auto", "macro", "weighted", "micro")
NO_MASS = 1e-12
# Of the mean variance, for rows at which the imputer is overconfident; see bench/monitoring.py.
_VARIANCE_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Expansion:
    """g = changes − slopes × (θ − value). Both have a line for each class, and a column a member.

    Over the masses, the changes add up to 0 and the slopes to 1.
    """

    value: float
    changes: Floats
    slopes: Floats | float = 1.0


class ClassMetric(Metric):
    def suits(self, outcome: Outcome) -> bool:
        return has_classes(outcome)

    def ask(self, samples: Samples, outcome: Outcome) -> Question:
        if not self.suits(outcome):
            raise InputError(
                f"{type(self).__name__} needs an outcome of classes: text or whole numbers, with "
                "at most 100 values. For a regression, use RMSE or MAE."
            )
        return super().ask(samples, outcome.level_by_level)

    def classes(self, samples: Samples) -> Classes:
        assert samples.outcome is not None
        return Classes.of(samples.outcome)


class Masses:
    """``each`` is classes × members, and adds up to 1. Members without a score have none."""

    def __init__(self, scorer: Scorer, classes: Classes) -> None:
        self.scorer, self._classes = scorer, classes
        require_memory((len(classes), len(scorer.members)), "The masses", "Merge some classes.")
        self._total, first = scorer.mass.sum(), np.searchsorted(scorer.members, scorer.rows[0])
        if not self._total > 0:
            raise TooLittleSupport("The rows asked about have no weight.")
        self._scored = slice(first, first + len(scorer.rows))
        self.each = np.zeros((len(classes), len(scorer.members)))
        self.each[:, self._scored] = self._by_class(scorer) / self._total

    def _by_class(self, scorer: Scorer) -> Floats:
        scores, nothing = level_scores(scorer), np.zeros(len(scorer.rows))
        return np.array([scores.get(value, nothing) for value in self._classes.values.tolist()])

    def at_members(self, values: Floats) -> Floats:
        """Take the members' entries from a line, or lines, of N."""
        return at_rows(values.T, self.scorer.members).T

    def of_one(self, lines: Floats, positive: int | None) -> Floats:
        """Merge all the classes but one, if one is given. It comes second."""
        if positive is None:
            return lines
        return np.array([lines.sum(axis=0) - lines[positive], lines[positive]])

    @cached_property
    def _observed(self) -> Ints:
        """The class of each of the source's members."""
        values, order = self._classes.values, np.argsort(self._classes.values)
        return order[np.searchsorted(values[order], self.scorer.samples.y)]

    def mean(self, losses: Floats, positive: int | None = None) -> Expansion:
        value = float(np.sum(losses * self.of_one(self.each, positive)))
        return Expansion(value, losses - value)

    def averaged(self, of_class: Callable[[int], Expansion], weighted: bool) -> Expansion:
        """Average some metrics of one class against the rest, equally or by the classes' shares."""
        shares = np.maximum(self.each.sum(axis=1), 0)
        values, changes = np.full(len(shares), np.nan), np.zeros_like(self.each)
        weights = shares / shares.sum() if weighted else np.ones(len(shares))
        for k, weight in enumerate(weights):
            try:
                own = of_class(k)
            except TooLittleSupport:  # the class is absent from these rows
                continue
            values[k] = own.value
            changes += weight * own.changes[0]
            changes[k] += weight * (own.changes[1] - own.changes[0])
        present = ~np.isnan(values)
        if not weights[present].sum() > 0:
            raise TooLittleSupport("Too few rows: no class has enough for this metric.")
        value = float(np.average(values[present], weights=weights[present]))
        changes += weighted * np.nan_to_num(values - value)[:, None]
        return Expansion(value, changes / weights[present].sum())

    def system(
        self, expansion: Expansion, positive: int | None = None, greatest: float = 1.0
    ) -> EstimatingEquations:
        """With a ``positive`` class, the expansion is of that one against the rest."""
        masses = self.of_one(self.each, positive)
        outcome, mass = (
            self._total * np.sum(masses * factors, axis=0)[self._scored]
            for factors in (expansion.changes, expansion.slopes)
        )
        domain = np.any((expansion.changes != 0) | (expansion.slopes != 0), axis=0)
        response = replace(
            self._response(expansion.changes, positive),
            domain=None if domain.all() else domain,
            variances=lambda: self._variances(expansion.changes, positive),
        )
        return ratio_system(outcome, mass, expansion.value, bounds=(0, greatest), response=response)

    def _response(self, changes: Floats, positive: int | None) -> Response:
        samples, rows = self.scorer.samples, self.scorer.source_rows
        if len(changes) == 2:
            slopes = (changes[1] - changes[0])[:, None]
            events = 1.0 * (self._observed == (1 if positive is None else positive))
            observed = Observed(
                events[rows], slopes[: len(rows)], lambda: np.array([0.0, 1.0]), True
            )
            return Response([slopes], spread(events, samples.weights), 0, observed=observed)
        own = changes[self._observed[rows], np.arange(len(rows))]
        observed = Observed(own, np.ones((len(rows), 1)), changes.ravel)
        sizes = np.sqrt(_variance(changes, self._source_shares))
        return Response([sizes[:, None]], 1.0, 0, observed=observed)

    @property
    def _source_shares(self) -> Floats:
        samples = self.scorer.samples
        counts = np.bincount(self._observed, samples.weights[: samples.n], len(self.each))
        return counts[:, None] / samples.n

    def _variances(self, changes: Floats, positive: int | None) -> Floats:
        """Of g under each member's imputed chances, beside that under the source's shares."""
        plain = self.scorer.imputing_all()
        lines = [np.clip(self._by_class(plain) / (plain.mass + 1e-300), 0, 1), self._source_shares]
        own, usual = (_variance(changes, self.of_one(each, positive)) for each in lines)
        relative: Floats = own / (usual + 1e-300)
        return relative + _VARIANCE_FLOOR * (float(relative.mean()) or 1.0)


def _variance(values: Floats, chances: Floats) -> Floats:
    centred = values - np.sum(chances * values, axis=0)
    variance: Floats = np.sum(chances * centred * centred, axis=0)
    return variance


def each_alone(
    system: Callable[[int], EstimatingEquations], places: Sequence[int]
) -> list[EstimatingEquations | TooLittleSupport]:
    """A thin class or bin is declined, and the others are still answered."""
    found: list[EstimatingEquations | TooLittleSupport] = []
    for k in places:
        try:
            found.append(system(k))
        except TooLittleSupport as error:
            found.append(error)
    return found


def checked_average(average: str | None, choices: Sequence[str] = AVERAGES) -> str | None:
    return None if average is None else one_of(average, "average, unless None,", choices)


def by_class(
    name: str,
    classes: Classes,
    expand: Callable[[Masses, int], Expansion],
    average: str | None,
    positive: int | None,
) -> Question:
    """The question about the ``positive`` class; or about their average, or each of them."""
    chosen = range(len(classes)) if positive is None else [positive]

    def systems(scorer: Scorer, _: object) -> list[EstimatingEquations | TooLittleSupport]:
        masses = Masses(scorer, classes)
        if positive is None and average is not None:
            expansion = masses.averaged(lambda k: expand(masses, k), average == "weighted")
            return [masses.system(expansion)]
        return each_alone(lambda k: masses.system(expand(masses, k), k), chosen)

    single = positive is not None or average is not None
    return Question([name] if single else [f"{name}({own})" for own in classes.names], systems)
