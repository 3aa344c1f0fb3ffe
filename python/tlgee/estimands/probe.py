"""Finds how a user's function depends on y, by trying a few outcomes on each row."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import require_memory
from tlgee._typing import Bools, Floats, Ints
from tlgee.estimands.response import Response, spread
from tlgee.estimands.scorer import Scorer
from tlgee.nuisance.law import ConditionalLaw
from tlgee.nuisance.ranks import marginal_law

_LEVELS = np.array([0, 0.03, 0.15, 0.38, 0.62, 0.85, 0.97, 1])
_MAX_ROWS_PER_CALL = 2**15
_ROUNDING_TOLERANCE = 1e-7
_NO_POLYNOMIAL = 3


def trial_outcomes(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return up to eight outcomes, the extremes among them, and the share that each stands for."""
    counted = weights[: len(y)] > 0
    values, shares, _ = marginal_law(y[counted], weights[: len(y)][counted])
    picks = np.unique(np.searchsorted(shares[1:-1], _LEVELS))
    if len(picks) < len(_LEVELS):  # ties hold most of the rows, so go by the distinct values
        picks = np.unique(np.linspace(0, len(values) - 1, len(_LEVELS)).round().astype(np.int64))
    # An extreme stands for itself alone, so that an outlier has no more than its own share.
    starts = (picks[:-1] + picks[1:] + 1) // 2
    starts[:1], starts[-1:] = 1, len(values) - 1
    return values[picks], np.diff(shares[[0, *starts, len(values)]])


class Probe:
    """A function of (X, y, θ) at one θ. ``integrand`` is over the scorer's members.

    Attributes:
        values: Outcomes × members × r, with 0 where the function is not finite.
        observed: Its values at the source's own outcomes.
    """

    def __init__(
        self,
        scorer: Scorer,
        integrand: _core.Integrand,
        theta: Floats,
        trials: tuple[Floats, Floats],
    ) -> None:
        self._scorer, (self._outcomes, self._shares) = scorer, trials
        self._y, count = scorer.samples.y[scorer.source_rows], len(self._outcomes)
        members, sources, width = len(scorer.members), len(self._y), integrand.width
        require_memory((members, count * width), "The moments' trial values", "Use fewer moments.")
        # Each moment's values lie together, as the core has them.
        self.values = np.empty((count, width, members)).transpose(0, 2, 1)
        self.observed = np.empty((sources, width), order="F")
        for first, last in [(0, sources), (sources, members)]:
            for begin in range(first, last, _MAX_ROWS_PER_CALL):
                rows = slice(begin, min(begin + _MAX_ROWS_PER_CALL, last))
                size = rows.stop - begin
                for k in range(0, count, _MAX_ROWS_PER_CALL // size):
                    some = slice(k, k + _MAX_ROWS_PER_CALL // size)
                    y = np.tile(self._outcomes[some, None], size).T
                    self.values[some, rows] = integrand.values(begin, y, theta).reshape(
                        -1, size, width
                    )
                if begin < sources:
                    self.observed[rows] = integrand.values(begin, self._y[rows, None], theta)
        self._finite = np.asarray(np.isfinite(self.values).all(axis=(0, 1)))
        if not self._finite.all():
            self.values[:, ~np.isfinite(self.values).all(axis=(0, 2))] = 0

    @cached_property
    def degrees(self) -> Ints:
        """Each moment's degree as a polynomial in y, up to 2, or else 3."""
        return np.array([self._degree(j) for j in range(self.values.shape[2])])

    def _degree(self, moment: int) -> int:
        values, count = self.values[:, :, moment], len(self._outcomes)
        for degree in range(min(_NO_POLYNOMIAL, count - 1) if self._finite[moment] else 0):
            knots = self._knots(degree)
            # The source's own outcomes show a bend that lies between those tried.
            at_own = _lagrange(self._outcomes[knots], self._y) * values[knots, : len(self._y)]
            if not _adds_up(at_own, self.observed[:, moment]):
                continue
            at_trials = _lagrange(self._outcomes[knots], self._outcomes).T[:, :, None]
            others = np.setdiff1d(np.arange(count), knots)
            if all(_adds_up(at_trials[k] * values[knots], values[k]) for k in others):
                return degree
        return _NO_POLYNOMIAL

    def _knots(self, degree: int) -> Ints:
        """Inner outcomes, if there are enough, since an outlier would cost digits."""
        margin = int(len(self._outcomes) > degree + 2)
        ends = margin, len(self._outcomes) - 1 - margin
        return np.linspace(*ends, degree + 1).round().astype(np.int64)

    def interpolation(self, applies: Bools) -> _core.Interpolation:
        """Take these moments, polynomials all, from the law's own mean and variance.

        They then agree with the built-in estimands, and follow a mean beyond the source's outcomes.
        """
        if not applies.any() or not self._scorer.method.imputes:
            return NO_INTERPOLATION
        outcomes = self._outcomes[self._knots(int(self.degrees[applies].max(initial=1)))]
        weights = [self._weights(law, outcomes) for law in self._scorer.laws]
        return _core.Interpolation(outcomes, weights, applies.tolist())

    def _weights(self, law: ConditionalLaw, outcomes: Floats) -> Floats:
        rows = self._scorer.rows
        weights = _lagrange(outcomes, law.mean[rows])
        if len(outcomes) == 3:
            gaps = outcomes[:, None] - outcomes + np.eye(3)
            weights += law.variance[rows] / gaps.prod(axis=1)[:, None]
        return weights.T

    def response(self, moments: slice, domain: Bools) -> Response:
        """The response of some of the moments, but for what was observed."""
        values, degrees = self.values[:, :, moments], self.degrees[moments]
        moves = [bool((a != b).any()) for a, b in pairwise(values)]
        if not any(moves):
            return Response([np.outer(domain, np.ones(len(degrees)))], 0.0, domain=domain)
        # Differences from one trial keep a row that does not respond at exactly 0.
        middle, distances = values[len(values) // 2], self._outcomes - self._average(self._outcomes)
        variance = self._average(distances**2)
        slopes = self._average((v - middle) * d for v, d in zip(values, distances, strict=True))
        slopes /= variance
        samples = self._scorer.samples
        if degrees.max() <= 1 or len(values) == 2:
            return Response([slopes], spread(samples.y, samples.weights), domain=domain)
        centre = middle + self._average(each - middle for each in values)
        if len(degrees) == 1:
            sizes = np.sqrt(self._average(np.square(each - centre) for each in values))
            changes = [np.copysign(sizes, slopes)]
        else:
            bends = zip(self._shares, values, distances, strict=True)
            changes = [slopes * variance**0.5]
            changes += [share**0.5 * (each - centre - slopes * d) for share, each, d in bends]
        bounded = not (moves[0] or moves[-1]) or _takes_two_values(values)
        power = 2 if (degrees == 2).any() else 0 if bounded else 1
        return Response(changes, 1.0, power, domain)

    def _average(self, values: Iterable[Any]) -> Any:
        """Over the trial outcomes."""
        return sum(share * each for share, each in zip(self._shares, values, strict=True))


NO_INTERPOLATION = _core.Interpolation(np.empty(0), [], [])


def _lagrange(knots: Floats, points: Floats) -> Floats:
    """Knots × points: the weights that carry a polynomial's values from the knots to the points."""
    weights = np.ones((len(knots), len(points)))
    for k, knot in enumerate(knots):
        for other in np.delete(knots, k):
            weights[k] *= (points - other) / (knot - other)
    return weights


def _adds_up(terms: Floats, total: Floats) -> bool:
    return bool(
        np.all(np.abs(terms.sum(axis=0) - total) <= _ROUNDING_TOLERANCE * np.abs(terms).sum(axis=0))
    )


def _takes_two_values(values: Floats) -> bool:
    return bool(np.all((values == values.min(axis=0)) | (values == values.max(axis=0))))
