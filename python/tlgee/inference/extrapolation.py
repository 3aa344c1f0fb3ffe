"""A bound on a parameter's error in the part of its target that the source does not support."""

from dataclasses import dataclass

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data.names import listing
from tlgee.errors import OverlapError
from tlgee.estimands.response import Response, spread
from tlgee.estimands.scorer import Scorer
from tlgee.inference.balance import second_moments
from tlgee.inference.edge_trend import EdgeTrend, get_edge_trends
from tlgee.inference.overlap import MAX_UNSUPPORTED_SHARE
from tlgee.inference.regions import Region, get_support_measure, measure_support

# The exponent that a column's error scale gains over one padding. With y = exp(x) and
# 1% of the target at x = 5.5, the mean is covered at 1.5 and not at 1.
TAIL_GROWTH = 1.5
# The imputer's error in a new combination of values, in standard deviations of y. Set on the
# confounded settings of ACIC 2017.
JOINT_ERROR_STD = 0.5


@dataclass(frozen=True)
class Unsupported:
    """The unsupported share of a parameter's target, and where most of that share is."""

    share: float
    place: str


class Extrapolation:
    """The unsupported regions of one system's domain, and of each level of its terms."""

    def __init__(self, scorer: Scorer, response: Response, domain: Bools) -> None:
        self._scorer = scorer
        self._response = response
        self._target = slice(len(scorer.source_rows), None)
        masks = (domain, *response.parts) if scorer.method.transfers else ()
        self._regions = [region for mask in masks for region in _find_regions(scorer, mask)]
        self._indices = [np.searchsorted(scorer.target_rows, r.rows) for r in self._regions]
        has_trends = scorer.method.transfers and scorer.samples.outcome is not None
        trends = get_edge_trends(scorer.samples) if has_trends and response.power else []
        self._trends = [(trend, *self._locate(trend, domain)) for trend in trends]

    def _locate(self, trend: EdgeTrend, domain: Bools) -> tuple[Ints, Floats]:
        """Return the indices among the target's members, and the errors, of the domain's rows."""
        scorer, errors = self._scorer, trend.errors
        if scorer.method.imputes and scorer.nuisances.trend_gap is not None:
            gap, weight = scorer.nuisances.trend_gap
            std = spread(scorer.samples.y, scorer.samples.weights)
            errors = (1 - weight) * np.maximum(errors, np.abs(gap[trend.rows]) / std)
        is_member = np.isin(trend.rows, scorer.target_rows)
        index = np.searchsorted(scorer.target_rows, trend.rows[is_member])
        return index, errors[is_member] * domain[self._target][index]

    def compute_covariance(self) -> Floats | None:
        """Return the covariance of the scores' sum, if the outcomes of a cell share one error.

        Its unit is the difference between two outcomes, whose variance is twice theirs. For each
        cell, Cauchy and Schwarz's inequality bounds (Σ weight × error × |aᵀ change|)². A row in
        several regions belongs to the one that gives it the greatest error.
        """
        if not (self._regions or self._trends):
            return None
        weights = self._scorer.member_weights[self._target]
        masses = np.zeros(len(weights))
        cells = np.zeros(len(weights), np.int64)
        cell_count = 0
        for region, index in zip(self._regions, self._indices, strict=True):
            scale = compute_error_scale(self._scorer, region) ** self._response.power
            candidates = weights[index] * region.fractions * scale
            is_greater = candidates >= masses[index]
            masses[index[is_greater]] = candidates[is_greater]
            cells[index[is_greater]] = cell_count + region.cells[is_greater]
            cell_count += int(region.cells.max()) + 1
        for _, index, errors in self._trends:
            candidates = weights[index] * errors**self._response.power / 2**0.5
            is_greater = candidates > masses[index]
            masses[index[is_greater]] = candidates[is_greater]
            cells[index[is_greater]] = cell_count
            cell_count += 1
        products = masses * np.bincount(cells, masses)[cells]
        return 2 * self._response.scale**2 * second_moments(self._response, products, self._target)

    def describe(self, stakes: Floats) -> Unsupported:
        """Return the unsupported part of the parameter with these linearised weights."""
        weights = np.abs(stakes[self._target])
        fractions = np.zeros(len(weights))
        descriptions: dict[float, str] = {}
        for region, index in zip(self._regions, self._indices, strict=True):
            fractions[index] = np.maximum(fractions[index], region.fractions)
            descriptions.setdefault(np.sum(weights[index] * region.fractions), region.description)
        share = float(np.sum(weights * fractions) / (weights.sum() or 1.0))
        # A region of one column tells the user more than the ratio's, which comes after it.
        major = [text for size, text in descriptions.items() if 2 * size > max(descriptions)][:1]
        steep = [trend.column for trend, index, _ in self._trends if weights[index].any()]
        if steep and not major:
            major.append(f"far out in {listing(list(dict.fromkeys(steep)))}, where y is steep")
        if self._response.power == 2:
            major.append("with squares beyond the largest that was seen")
        return Unsupported(share, ", or ".join(major))

    def check_support(self, stakes: Floats) -> dict[int, OverlapError]:
        """Return an error for each column of ``stakes`` whose target is mostly unsupported."""
        parts = [self.describe(column) for column in stakes.T] if self._regions else []
        return {
            index: OverlapError(
                f"The source does not cover it: {part.share:.0%} of its target lies "
                f'{part.place}. overlap="extrapolate" answers all the same.'
            )
            for index, part in enumerate(parts)
            if part.share > MAX_UNSUPPORTED_SHARE
        }


def _find_regions(scorer: Scorer, mask: Bools) -> list[Region]:
    rows = scorer.members[mask]
    weights = scorer.samples.weights
    if np.count_nonzero(weights[rows]) == np.count_nonzero(weights):
        return get_support_measure(scorer.nuisances).regions
    return measure_support(scorer.nuisances, rows).regions


def compute_error_scale(scorer: Scorer, region: Region) -> Floats | float:
    """Return the error of the outcomes in a region, in units of √2 standard deviations of y.

    It is 1 in an unseen level. In a new combination of values, the imputer explains a part of y.
    Along a column it is 1 in the bulk of the source and h at its edge, where h is the edge rows'
    least deviation from the mean, and it continues geometrically beyond the edge.
    """
    samples = scorer.samples
    if samples.outcome is None:
        return 1.0
    weights = samples.weights[: samples.n]
    std = spread(samples.y, weights) or np.inf
    if region.is_joint and scorer.method.imputes:
        return JOINT_ERROR_STD / 2**0.5
    if region.edge_rows is None or region.distances is None:
        return 1.0
    deviations = (samples.y[region.edge_rows] - np.average(samples.y, weights=weights)) / std
    scale: Floats = max(np.abs(deviations).min(), 1.0) ** (1 + TAIL_GROWTH * region.distances)
    return scale
