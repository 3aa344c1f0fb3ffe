"""Plain means, variances, quantiles and the distribution function."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import numbers, probabilities
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.estimands.base import (
    Estimand,
    EstimatingEquations,
    Pilot,
    Question,
    Search,
    TooLittleSupport,
)
from tlgee.estimands.response import through_rank, through_values
from tlgee.estimands.scorer import Scorer
from tlgee.nuisance.outcome_mean import two_values

# The factor on n^(−1/5): that of a rectangular kernel by the normal reference rule, which is 1.84.
_DENSITY_WINDOW_FACTOR = 1.8
UNBOUNDED = (-np.inf, np.inf)


def ratio_system(
    outcome: Floats, mass: Floats, origin: float = 0.0, **options: Any
) -> EstimatingEquations:
    """Return the system outcome − mass × (θ − origin) = 0, started at its solution."""
    total = mass.sum()
    if not total > 0:
        raise TooLittleSupport(
            "The target's estimated share of the rows asked about is not positive."
        )
    ones = np.ones((len(mass), 1), order="F")
    equation = _core.MeanEquation("gaussian", outcome, mass, ones, np.empty((0, 0)))
    search = Search(np.array([outcome.sum() / total]), exact=True)
    return EstimatingEquations(equation, search, origin=origin, **options)


def range_of_mean(values: Floats) -> tuple[float, float]:
    """The two values of a yes or no, or the floor of an amount that is mostly at it."""
    ends = two_values(values)
    if ends is not None and np.isin(ends, [0, 1]).all():
        return 0.0, 1.0
    low, high = float(values.min()), float(values.max())
    if low == high:
        return UNBOUNDED
    # A second value that few rows have may be one amount of many.
    if ends is not None and np.count_nonzero(values == high) > 1:
        return low, high
    return (low, np.inf) if 2 * np.count_nonzero(values == low) >= len(values) else UNBOUNDED


def share_of_one_side(values: Floats, y: Floats) -> float | None:
    """If the values make a yes or no of an outcome that is not one, the share of either."""
    if two_values(values) is None or two_values(y) is not None:
        return None
    return float(np.mean(values == values[0]))


def plain_mean(scorer: Scorer, bounds: tuple[float, float] = UNBOUNDED) -> EstimatingEquations:
    y = scorer.samples.y
    centre = float(np.clip(y.mean(), y.min(), y.max()))
    response = through_values(scorer, scorer.ones)
    outcome = scorer.outcome(centre)
    return ratio_system(outcome, scorer.mass, centre, bounds=bounds, response=response)


class Variance(Estimand):
    """The variance of y: g = (y − μ)² − θ.

    μ is the estimated mean. The equation's slope in μ is zero there, so it needs no correction.
    """

    def __init__(self) -> None:
        pass

    def bind(self, samples: Samples) -> Question:
        return Question(["variance"], self._systems)

    def _systems(self, scorer: Scorer, _: Pilot) -> list[EstimatingEquations]:
        system = plain_mean(scorer)
        mean = system.to_user(system.search.start)[0]
        response = through_values(scorer, scorer.ones, lambda y: (y - mean) ** 2, power=2)
        squares = scorer.squared_distance(mean)
        return [ratio_system(squares, scorer.mass, bounds=(0, np.inf), response=response)]


class Cdf(Estimand):
    """The share with y ≤ t, for a number or a list of them: g = 1{y ≤ t} − θ."""

    def __init__(self, t: Any) -> None:
        numbers(t, "t")
        self.t = t

    def bind(self, samples: Samples) -> Question:
        thresholds = numbers(self.t, "t")
        levels = {t: share_of_one_side(1.0 * (samples.y <= t), samples.y) for t in thresholds}

        def system(scorer: Scorer, t: float) -> EstimatingEquations:
            response = through_values(
                scorer, scorer.ones, lambda y: (y <= t).astype(float), power=0
            )
            response = replace(response, level=levels[t])
            return ratio_system(scorer.at_most(t), scorer.mass, bounds=(0, 1), response=response)

        return Question(
            [f"cdf({t:.12g})" for t in thresholds],
            lambda scorer, _: [system(scorer, t) for t in thresholds],
            np.argsort(thresholds),
        )


class Quantile(Estimand):
    """The least t with P(y ≤ t) ≥ q, for a level or a list of them: g = 1{y ≤ θ} − q."""

    def __init__(self, q: Any) -> None:
        probabilities(q, "q")
        self.q = q

    def bind(self, samples: Samples) -> Question:
        levels, ordered = probabilities(self.q, "q"), np.sort(samples.y)

        def systems(scorer: Scorer, _: Pilot) -> list[EstimatingEquations]:
            pilot = np.sort(_pilot_sample(scorer))
            return [_quantile_system(scorer, level, pilot, ordered) for level in levels]

        return Question([f"q{level:.12g}" for level in levels], systems, np.argsort(levels))


def _pilot_sample(scorer: Scorer) -> Floats:
    """Outcomes whose quantiles start the search: a draw for each target row, if it imputes."""
    if not scorer.laws:
        return scorer.samples.y[scorer.source_rows]
    return scorer.laws[0].one_draw[scorer.target_rows]


def _quantile_system(
    scorer: Scorer, level: float, pilot: Floats, ordered: Floats
) -> EstimatingEquations:
    margin = 2 / np.sqrt(scorer.n_labelled)
    ranks = np.clip(np.array([level - margin, level, level + margin]), 0, 1) * (len(pilot) - 1)
    low, start, high = pilot[ranks.astype(int)]
    ones, window = np.ones((len(scorer.rows), 1), order="F"), density_window(scorer, level)
    stride = (high - low) / 2 or (ordered[-1] - ordered[0]) / 100 or max(abs(start), 1.0)
    return EstimatingEquations(
        _core.QuantileEquation(scorer.score, scorer.imputations, ones, level, window, stride),
        Search(np.array([start]), jumps_at=ordered, stride=stride),
        response=through_rank(scorer.ones, level),
    )


def density_window(scorer: Scorer, level: float) -> float:
    """The share of rows around a quantile from which its density is read: of order n^(−1/5)."""
    tail = min(level, 1 - level)
    return float(_DENSITY_WINDOW_FACTOR * min(tail, tail**0.75 * scorer.n_labelled**-0.2))
