"""What stands behind the parameters of one system.

A parameter's error is a sum over rows of aᵀΨ, for a direction a. A row's stake in the parameter is
its weight times how far aᵀg would move if its outcome were another. The stakes say how many rows or
clusters the parameter rests on, and how much of it lies where the source has none.
"""

from functools import cached_property

import numpy as np

from tlgee import _core
from tlgee._linalg import whitening
from tlgee._rules import Rule
from tlgee._typing import Floats
from tlgee.errors import TlgeeError
from tlgee.estimands.base import TooLittleSupport
from tlgee.estimands.response import Response, spread
from tlgee.inference.balance import mixing_for, second_moments
from tlgee.inference.design import Stratified, is_designed
from tlgee.inference.events import Events, ExtremeQuantile, Limits
from tlgee.inference.extrapolation import Extrapolation, Unsupported
from tlgee.inference.group import Group
from tlgee.inference.thresholds import MIN_COUNT, MIN_EFFECTIVE_COUNT, MIN_WEIGHT_SHARE
from tlgee.inference.units import MAX_LEVERAGE, SOURCE, TARGET, kish
from tlgee.nuisance.outcome_mean import two_values

_COUNT_TOLERANCE = 1e-9


class Support:
    """Directions are r × k. ``mixing`` is the balance that the source's scores were given."""

    def __init__(self, group: Group, response: Response, mixing: Floats | None) -> None:
        self.group, self._response, self._scorer = group, response, group.scorer
        self._weights, method = group.scorer.member_weights, group.scorer.method
        self._source, self._target = slice(group.sources), slice(group.sources, None)
        self.domain = group.counted if response.domain is None else group.counted & response.domain
        # The imputer alone carries each source row to the target, in the same proportions.
        self._mixing = mixing if "source" in method.samples else mixing_for(group.scorer, response)
        self.centred_side = TARGET if method.imputes else SOURCE
        self.rules = group.scorer.nuisances.rules
        self.extrapolation: Extrapolation | None = None
        self.unsupported: Floats | None = None
        if Rule.EXTRAPOLATION in self.rules:
            self.extrapolation = Extrapolation(group.scorer, response, self.domain)
            self.unsupported = self.extrapolation.compute_covariance()

    def _for_source(self, directions: Floats) -> Floats:
        return directions if self._mixing is None else self._mixing.T @ directions

    def stakes(self, directions: Floats) -> Floats:
        """Members × k, signed by the way that a rising outcome moves each parameter."""
        stakes = np.empty((len(self._weights), directions.shape[1]), order="F")
        for rows, own in [(self._source, self._for_source(directions)), (self._target, directions)]:
            first, *others = (_core.multiply(each[rows], own) for each in self._response.changes)
            if others:
                first = np.copysign(np.sqrt(sum(map(np.square, [first, *others]))), first)
            np.multiply(first, self._weights[rows, None], out=stakes[rows])
        return stakes

    def compute_slopes(self, directions: Floats) -> Floats:
        """Members × k: the change in each row's influence for a unit of y, to first order."""
        samples = self._scorer.samples
        deviation = spread(samples.y, samples.weights) or 1.0
        return self.stakes(directions) * (self._response.scale / deviation)

    def exposure(self, directions: Floats) -> Floats:
        """Units × k: the size that each unit's share of the error should have, up to a factor."""
        units, stakes = self.group.member_units, self.stakes(directions)
        return units.sum(np.abs(stakes)) if units.clustered else stakes

    def _leverage(self) -> Floats:
        """Each unit's pull on the estimate, which shrinks its own score.

        The source's residuals under the orthogonal score are held out, so they have none.
        """
        rows = self._target if self.centred_side == TARGET else self._source
        units, weights = self.group.member_units, self._weights[rows]
        whiten, _ = whitening(second_moments(self._response, weights, rows))
        leverage = np.zeros(len(self._weights))
        for each in self._response.changes if whiten.size else []:
            whitened = _core.multiply(each[rows], whiten)
            leverage[rows] += weights * np.einsum("ij,ij->i", whitened, whitened)
        if units.clustered:
            leverage = units.sum(leverage[:, None])[:, 0] / max(whiten.shape[1], 1)
        return np.minimum(leverage, MAX_LEVERAGE)

    @cached_property
    def leverage_factors(self) -> Floats | None:
        """HC2's and CR2's factor on each unit's score. A bootstrap has no use for them."""
        units = self.group.units
        if Rule.LEVERAGE not in self.rules or units is not self.group.member_units:
            return None
        leverage = self._leverage()
        if is_designed(self._scorer):
            leverage = Stratified(self._scorer.samples, False).beyond_its_stratum(units, leverage)
        return 1 / np.sqrt(1 - leverage)

    def add_extreme_units(self, directions: Floats, scores: Floats) -> None:
        """Count each parameter's most influential unit twice, if the moment is quadratic in y.

        Squares have so long a tail that most samples lack a unit as extreme as their largest.
        """
        method = self._scorer.method
        if self.extrapolation is None or self._response.power != 2 or method.exact:
            return
        extremes = scores[np.unique(np.abs(_core.multiply(scores, directions)).argmax(axis=0))]
        if method.of_labels and method.in_hand:
            extremes = extremes * self._scorer.unseen_share**0.5
        earlier = 0 if self.unsupported is None else self.unsupported
        self.unsupported = earlier + extremes.T @ extremes

    def unsupported_part(self, direction: Floats) -> Unsupported:
        assert self.extrapolation is not None
        return self.extrapolation.describe(self.stakes(direction[:, None])[:, 0])

    def declined(self, directions: Floats, extrapolates: bool) -> dict[int, TlgeeError]:
        """Return the reason for each direction that has too little behind it."""
        stakes = self.stakes(directions)
        reasons: dict[int, TlgeeError] = {}
        needs = [(self._scorer.samples.source_name, self._source)]
        if self._scorer.method.transfers:
            needs.insert(0, ("target", self._target))
        unit = self._scorer.samples.unit_name
        for sample, rows in needs:
            if self._has_many_rows(rows):
                continue
            counts = self._effective_units(stakes[rows], rows)
            is_too_small = counts <= MIN_EFFECTIVE_COUNT + _COUNT_TOLERANCE
            for k in np.flatnonzero(is_too_small & stakes.any(axis=0)).tolist():
                reasons[k] = TooLittleSupport(
                    f"Too few {unit}: it rests on {counts[k]:.2g} effective {unit} of the {sample}."
                )
        unsupported = {} if self.extrapolation is None else self.extrapolation.check_support(stakes)
        for k, error in unsupported.items():
            reasons[k] = error
            if extrapolates:  # it rests on the imputer, however few rows lie at the edge
                del reasons[k]
        return reasons

    def _has_many_rows(self, rows: slice) -> bool:
        """Whether only a numeric term's leverage can concentrate a parameter on few of ``rows``.

        The other rows then inform it too, through the imputer, and Student's t allows for the rest.
        """
        is_adjusted = self._scorer.method.imputes and Rule.DEGREES_OF_FREEDOM in self.rules
        if not is_adjusted or self._scorer.samples.unit_name != "rows":
            return False
        masks = self.domain, *self._response.parts
        return all(kish(self._weights[rows] * mask[rows]) >= MIN_COUNT for mask in masks)

    def _effective_units(self, stakes: Floats, rows: slice) -> Floats:
        """Kish's count. A comparison of some rows with others has that of its thinner side."""
        units = self.group.member_units
        if units.clustered:
            sides = [
                _core.power_sums(units.sum(np.maximum(sign * stakes, 0), rows)) for sign in (1, -1)
            ]
            totals = np.array([side[0] * side[1] for side in sides])
            counts = np.array([side[1] ** 2 / (side[3] + 1e-300) for side in sides])
        else:
            sums = _core.power_sums(stakes)
            totals, counts = sums[1:3], sums[1:3] ** 2 / (sums[3:5] + 1e-300)
            # A multitude of slight stakes, as other terms give, does not add to a side's rows.
            for side, k in np.argwhere((counts < MIN_COUNT) & (totals > 0)):
                own = np.maximum((1 - 2 * side) * stakes[:, k], 0)
                material = own[own >= MIN_WEIGHT_SHARE * own.max()]
                if 2 * material.sum() > own.sum():
                    counts[side, k] = kish(material)
        least: Floats = np.where(
            totals >= MIN_WEIGHT_SHARE * totals.sum(axis=0), counts, np.inf
        ).min(axis=0)
        return least

    @cached_property
    def _events(self) -> Events | None:
        observed = self._response.observed
        return (
            None
            if observed is None
            else Events.of(observed, self.domain[self._source] & observed.slopes.any(axis=1))
        )

    @cached_property
    def _target_size(self) -> float:
        scorer, weights = self._scorer, self._weights * self.domain
        if scorer.method.imputes:
            return kish(weights[self._target], scorer.people)
        people = scorer.samples.total * weights.sum() / len(scorer.samples.weights)
        return float(people) if scorer.method.calibrated and people > 0 else np.inf

    def few_events(self, direction: Floats) -> Limits | None:
        """Limits for a parameter that is linear in the outcomes, if few events are behind it."""
        if self._events is None or self._response.observed is None:
            return None
        slopes = _core.multiply(
            self._response.observed.slopes, self._for_source(direction[:, None])
        )
        effects = slopes[:, 0] * self._weights[self._source]
        if self._scorer.method.in_hand and self._scorer.method.of_labels:
            share = self._scorer.unseen_share
            return self._events.limits(effects, np.inf, share) if share else None
        if self._scorer.method.in_hand:  # the target's own events are as much a matter of chance
            rows = kish((self._weights * self.domain)[self._source])
            return self._events.limits(effects, np.inf, unseen=rows / self._target_size)
        return self._events.limits(effects, self._target_size)

    def squared_skewness(self, directions: Floats) -> Floats:
        """Of each direction's error, going by the values of the whole source."""
        observed = self._response.observed
        if observed is None or two_values(values := observed.possible()) is not None:
            return np.zeros(directions.shape[1])
        values = values - values.mean()
        stakes = self.stakes(directions)[self._source]
        squares: Floats = len(values) * np.square(_skewness(values[:, None]) * _skewness(stakes))
        return squares

    def extreme_quantile(self, rises: bool) -> Limits | None:
        if self._response.level is None:
            return None
        rows = min(kish((self._weights * self.domain)[self._source]), self._target_size)
        limits = ExtremeQuantile(self._response.level, rows, rises)
        return limits if limits.events < MIN_COUNT else None


def _skewness(terms: Floats) -> Floats:
    """Σx³ / (Σx²)^1.5 in each column."""
    terms = terms / (np.abs(terms).max(axis=0) + 1e-300)
    squares = np.square(terms)
    skewness: Floats = (squares * terms).sum(axis=0) / (squares.sum(axis=0) ** 1.5 + 1e-300)
    return skewness
