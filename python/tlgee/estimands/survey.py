"""Shares, totals and the Gini coefficient."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.data.outcomes import MAX_LEVELS, Outcome
from tlgee.errors import InputError
from tlgee.estimands.base import (
    NOTHING,
    Estimand,
    EstimatingEquations,
    Pilot,
    Question,
    TooLittleSupport,
    about,
)
from tlgee.estimands.probe import NO_INTERPOLATION
from tlgee.estimands.response import through_values
from tlgee.estimands.scorer import Scorer
from tlgee.estimands.summaries import plain_mean, ratio_system

_MAX_KNOTS = 2048


class Share(Estimand):
    """Each level's share, in the levels' order: g = 1{y = level} − θ. They add up to 1."""

    def __init__(self) -> None:
        pass

    def suits(self, outcome: Outcome) -> bool:
        return outcome.has_few_values

    def ask(self, samples: Samples, outcome: Outcome) -> Question:
        if len(outcome.levels) > MAX_LEVELS:
            raise InputError(
                f"Share needs an outcome of at most {MAX_LEVELS} levels, and this one has "
                f"{len(outcome.levels):,}. Group its values, or use Cdf."
            )
        own = outcome.level_by_level
        return replace(self.bind(about(samples, own)), outcome=own)

    def bind(self, samples: Samples) -> Question:
        assert samples.outcome is not None
        levels, values = samples.outcome.levels, samples.outcome.level_values

        def systems(scorer: Scorer, _: Pilot) -> list[EstimatingEquations]:
            scores = level_scores(scorer)
            return [_share_system(scorer, value, scores.get(value)) for value in values.tolist()]

        return Question([f"share({label})" for label in levels.labels()], systems, levels=levels)


def level_scores(scorer: Scorer) -> dict[float, Floats]:
    """The score of 1{y = level}, for each level that the source has."""
    seen = np.unique(scorer.samples.y).tolist()
    if len(seen) == 2:  # the conditional mean is the whole law
        below = [scorer.outcome(seen[1]) / (seen[0] - seen[1])]
    else:
        below = [scorer.at_most(low / 2 + high / 2) for low, high in pairwise(seen)]
    steps = pairwise([np.zeros(len(scorer.rows)), *below, scorer.mass])
    return {value: upto - before for value, (before, upto) in zip(seen, steps, strict=True)}


def _share_system(scorer: Scorer, value: float, scores: Floats | None) -> EstimatingEquations:
    response = through_values(scorer, scorer.ones, lambda y: 1.0 * (y == value), power=0)
    scores = np.zeros(len(scorer.rows)) if scores is None else scores
    return ratio_system(scores, scorer.mass, bounds=(0, 1), response=response)


class Total(Estimand):
    """The mean times the target's total weight or count. In a subgroup, times that subgroup's.

    The interval allows for the sampling error of that weight too.
    """

    def __init__(self) -> None:
        pass

    def bind(self, samples: Samples) -> Question:
        if not np.isfinite(samples.total):
            raise InputError(
                "Total needs the number of people in the target. Give Margins a size, or weights "
                "whose sum is finite."
            )
        bounds = (0 if samples.y.min() >= 0 else -np.inf, 0 if samples.y.max() < 0 else np.inf)

        def system(scorer: Scorer) -> EstimatingEquations:
            mean = plain_mean(scorer, bounds)
            size = scorer.samples.total * scorer.sizes.sum() / len(samples.weights)
            basis = np.array([[size]])
            return replace(mean, origin=mean.origin * size, basis=basis, sizes=scorer.sizes)

        return Question(["total"], lambda scorer, _: [system(scorer)])


class Gini(Estimand):
    """The Gini coefficient, E|Y − Y′| / (2 E Y), of an outcome that is never negative.

    With D(y) = E|y − Y′| in the target, g = D(y) − E D(Y) / 2 − θ y. Its mean does not move, to
    first order, with an error in D, so a rough estimate of the target's law will do for that.
    """

    def __init__(self) -> None:
        pass

    def suits(self, outcome: Outcome) -> bool:
        amounts = float(np.nanmin(outcome.values)) >= 0 and len(outcome.levels) > 2
        return super().suits(outcome) and amounts

    def bind(self, samples: Samples) -> Question:
        if samples.y.min() < 0:
            raise InputError(f"Gini needs amounts of 0 or more, and one is {samples.y.min():g}.")
        return Question(["gini"], lambda scorer, _: [_gini_system(scorer)])


def _gini_system(scorer: Scorer) -> EstimatingEquations:
    sources, weights = len(scorer.source_rows), scorer.member_weights
    if "source" in scorer.method.samples:
        distance = _Distance(scorer.samples.y[scorer.source_rows], weights[:sources])
    else:
        distance = _Distance(scorer.laws[0].one_draw[scorer.target_rows], weights[sources:])

    def parts(y: Floats) -> Floats:
        return np.array([distance(y) - distance.average / 2, y]).T / distance.mean

    integrand = _core.Integrand(lambda begin, size, y, theta: parts(y), 2)
    equation = _core.CustomEquation(
        scorer.score, scorer.imputations, NO_INTERPOLATION, integrand, _core.Integrand(), False
    )
    outcome, mass = equation.scores(NOTHING).T
    rough = distance.average / (2 * distance.mean)
    response = through_values(scorer, scorer.ones, lambda y: parts(y) @ np.array([1, -rough]))
    return ratio_system(outcome, mass, bounds=(0, 1), response=replace(response, observed=None))


class _Distance:
    """D(y) under the law of some weighted values. It is linear between them."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self._knots, codes = np.unique(values, return_inverse=True)
        shares = np.bincount(codes, weights) / weights.sum()
        below, amounts = np.cumsum(shares), np.cumsum(shares * self._knots)
        self.mean = float(amounts[-1])
        if not self.mean > 0:
            raise TooLittleSupport("The outcome is 0 in every row, so it has no Gini coefficient.")
        self._heights = self._knots * (2 * below - 1) + self.mean - 2 * amounts
        self.average = float(np.sum(shares * self._heights))
        if len(shares) > _MAX_KNOTS:
            # Chords that each span a share s of the people and of their total err by order s².
            position = (below + amounts / self.mean) * _MAX_KNOTS / 2
            steps = np.flatnonzero(np.diff(position.astype(int)))
            kept = np.unique([0, *steps, *(steps + 1), len(shares) - 1])
            self._knots, self._heights = self._knots[kept], self._heights[kept]

    def __call__(self, y: Floats) -> Floats:
        heights: Floats = np.maximum(
            np.interp(y, self._knots, self._heights), np.abs(y - self.mean)
        )
        return heights
