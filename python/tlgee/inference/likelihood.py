"""Tests and intervals by empirical likelihood, across the blocks of one result."""

from collections.abc import Iterator

import numpy as np
import scipy

from tlgee import _core
from tlgee._linalg import whitening
from tlgee._runtime import tick
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError
from tlgee.inference.answer import Answer
from tlgee.inference.base import HypothesisTest, Inference
from tlgee.inference.blocks import SolvedBlock
from tlgee.inference.calibration import MAX_LIKELIHOOD_SCALE, Calibration
from tlgee.inference.combination import Combination, Share
from tlgee.inference.contrasts import Contrast, Contrasts, pick, values_of
from tlgee.inference.joint import JointReference, bonferroni, combined, design_test, linked_sets
from tlgee.inference.reference import Reference, greatest_level
from tlgee.inference.units import union

_SIMULTANEOUS_DRAWS = 50_000
_MIN_PVALUE = 1e-12


class LikelihoodInference(Inference):
    name = "el"

    def __init__(self, answers: list[Answer], size: int) -> None:
        super().__init__(answers, size)
        self._calibrations: dict[Contrast, Calibration] = {}

    def _combine(self, contrasts: Contrasts) -> Combination:
        return Combination(self.shares(contrasts), len(contrasts))

    def _only_block(self, contrast: Contrast) -> SolvedBlock | None:
        first, *others = self.owners(contrast)
        return None if others else self.answers[first].block

    def _tied(self, contrast: Contrast) -> bool:
        """Whether it joins other systems to a quantile on tied outcomes, which has no error."""
        owners = self.owners(contrast)
        return len(owners) > 1 and any(np.isnan(self.answers[k].block.scale) for k in owners)

    def _sum_of_intervals(self, contrast: Contrast, alpha: float) -> Floats:
        """Each system's part has its own interval, and Bonferroni's share of α."""
        owners = self.owners(contrast)
        parts = [tuple(pair for pair in contrast if self.owners((pair,)) == (k,)) for k in owners]
        ends: Floats = self.intervals(parts, alpha / len(parts), False, False).sum(axis=0)
        return ends

    def independent_sets(self, contrasts: Contrasts) -> list[Ints]:
        if self._combine(contrasts).design is not None or self.is_autocorrelated(contrasts):
            return super().independent_sets(contrasts)
        return linked_sets(self.shares(contrasts), len(contrasts))

    def is_autocorrelated(self, contrasts: Contrasts) -> bool:
        """If so, contrasts that share no row are still correlated, through neighbouring rows."""
        return any(calibration.serial_sides for calibration in self.calibrations(contrasts))

    def contains_wald(self, contrasts: Contrasts) -> list[bool]:
        pairs = zip(contrasts, self.calibrations(contrasts), strict=True)
        return [
            _needs_wald(self._only_block(contrast), calibration) for contrast, calibration in pairs
        ]

    def calibrations(self, contrasts: Contrasts) -> list[Calibration]:
        # Contrasts of the same blocks are worked out together, in one pass over the units.
        batches: dict[tuple[int, ...], list[Contrast]] = {}
        for contrast in contrasts:
            if self._tied(contrast):
                self._calibrations[contrast] = Calibration(1, 1, 1, 1, 1, 1, 1)
            elif contrast not in self._calibrations:
                batches.setdefault(self.owners(contrast), []).append(contrast)
        for batch in batches.values():
            self._calibrations.update(zip(batch, self._combine(batch).calibrations, strict=True))
        return [self._calibrations[contrast] for contrast in contrasts]

    def _with_errors(self, contrasts: Contrasts) -> list[int]:
        scales = ([self.answers[k].block.scale for k in self.owners(each)] for each in contrasts)
        return [k for k, each in enumerate(scales) if not np.isnan(sum(each))]

    def standard_errors(self, contrasts: Contrasts) -> Floats:
        known, errors = self._with_errors(contrasts), np.full(len(contrasts), np.nan)
        for k, calibration in zip(known, self.calibrations(pick(contrasts, known)), strict=True):
            block = self._only_block(contrasts[k])
            errors[k] = calibration.total**0.5 * (1 if block is None else block.scale)
        return errors

    def covariance(self, contrasts: Contrasts) -> Floats:
        known, covariance = self._with_errors(contrasts), np.full((len(contrasts),) * 2, np.nan)
        if known:
            combination = self._combine(pick(contrasts, known))
            scales = np.outer(combination.scales, combination.scales)
            covariance[np.ix_(known, known)] = scales * combination.covariance
        return covariance

    def intervals(
        self, contrasts: Contrasts, alpha: float, simultaneous: bool, wald: bool
    ) -> Floats:
        alpha = self._pointwise_level(contrasts, alpha) if simultaneous else alpha
        calibrations = self.calibrations(contrasts)
        critical = np.array([each.reference.critical(alpha) for each in calibrations])
        if wald:
            return self._wald_intervals(contrasts, critical)
        ends = np.empty((len(contrasts), 2))
        for k in np.flatnonzero(list(map(self._tied, contrasts))).tolist():
            ends[k] = self._sum_of_intervals(contrasts[k], alpha)
        for block, rows, own in self._by_block(contrasts):
            levels = np.array([_likelihood_level(block, calibrations[k], alpha) for k in rows])
            ends[rows] = block.intervals(own, levels)
            if block.outcome_range is not None:
                ends[rows] = _limit_to_range(block, own, ends[rows], levels, alpha)
            if both := [k for k in rows if _needs_wald(block, calibrations[k])]:
                low, high = self._wald_intervals(pick(contrasts, both), critical[both]).T
                ends[both, 0], ends[both, 1] = (
                    np.fmin(ends[both, 0], low),
                    np.fmax(ends[both, 1], high),
                )
        return ends

    def _wald_intervals(self, contrasts: Contrasts, critical: Floats) -> Floats:
        half = np.sqrt(critical) * self.standard_errors(contrasts)
        ends: Floats = values_of(contrasts, self.params)[:, None] + np.outer(half, [-1, 1])
        return ends

    def _pointwise_level(self, contrasts: Contrasts, alpha: float) -> float:
        """The level of each interval at which all of them hold with probability 1 − α."""
        least = alpha / len(contrasts)
        if alpha < 1e-3 or len(contrasts) == 1:  # the draws do not reach so far into the tail
            return least
        if any(map(self._tied, contrasts)):
            return least
        rng, largest = np.random.default_rng(0), np.zeros((10, _SIMULTANEOUS_DRAWS // 10))
        for rows in self.independent_sets(contrasts):
            values, vectors = np.linalg.eigh(self._combine(pick(contrasts, rows)).correlation)
            root = (vectors * np.sqrt(np.maximum(values, 0))).T
            for batch in largest:
                tick()
                draws = rng.standard_normal((len(batch), len(root))) @ root
                np.maximum(batch, np.abs(draws).max(axis=1), out=batch)
        return float(
            np.clip(2 * scipy.special.ndtr(-np.quantile(largest, 1 - alpha)), least, alpha)
        )

    def critical_values(self, contrasts: Contrasts, alpha: float) -> list[float]:
        pairs = zip(map(self._only_block, contrasts), self.calibrations(contrasts), strict=True)
        return [_likelihood_level(block, calibration, alpha) for block, calibration in pairs]

    def _by_block(self, contrasts: Contrasts) -> Iterator[tuple[SolvedBlock, list[int], Floats]]:
        """A block gets all its contrasts at once, so that it can seek their ends in parallel."""
        own = [k for k, contrast in enumerate(contrasts) if len(self.owners(contrast)) == 1]
        for share in self.shares(pick(contrasts, own)):
            yield share.block, [own[k] for k in share.used], share.coefficients
        for k in sorted(set(range(len(contrasts))) - set(own)):
            if not self._tied(contrasts[k]):
                yield self._combine([contrasts[k]]).as_one_block(), [k], np.ones((1, 1))

    def test(self, contrasts: Contrasts, values: Floats) -> HypothesisTest:
        combination = self._combine(contrasts)
        if len(contrasts) == 1 and self._tied(contrasts[0]):
            return self._tied_test(contrasts[0], values[0])
        if len(contrasts) == 1:
            return self._single_test(combination, self.calibrations(contrasts)[0], values)
        if not combination.regular or self.is_autocorrelated(contrasts):
            return bonferroni(self.test, contrasts, values)
        if combination.design is not None:
            return design_test(combination, values) or bonferroni(self.test, contrasts, values)
        reference = JointReference(combination) if self.corrected else None
        if reference is not None and not reference.usable:
            return bonferroni(self.test, contrasts, values)
        statistic, df = combination.statistic(values)
        if reference is None:
            return HypothesisTest(float(statistic), df, Reference().pvalue(statistic, df))
        pvalue = reference.likelihood_pvalue(statistic, df)
        if reference.needs_wald:
            pvalue = max(pvalue, reference.wald_pvalue(combination.wald_statistic(values)))
        return HypothesisTest(float(statistic), df, pvalue)

    def _tied_test(self, contrast: Contrast, value: float) -> HypothesisTest:
        def holds(alpha: float) -> bool:
            low, high = self._sum_of_intervals(contrast, alpha)
            return bool(low <= value <= high)

        pvalue = greatest_level(holds, _MIN_PVALUE, 1e-6)
        return HypothesisTest(float(scipy.special.chdtri(1, pvalue)), 1, pvalue)

    def _single_test(
        self, combination: Combination, calibration: Calibration, values: Floats
    ) -> HypothesisTest:
        """The test that accepts just what the interval holds."""
        block = combination.shares[0].block if len(combination.shares) == 1 else None
        statistic, reference = combination.statistic(values)[0], calibration.reference
        pvalue = reference.pvalue(statistic / min(calibration.inflation, 1e300))
        is_capped = calibration.needs_wald
        if block is not None and block.outcome_range is not None:
            low, high = np.sort(combination.shares[0].coefficients[0] * block.outcome_range)
            is_capped = not low <= values[0] <= high
        if is_capped:
            pvalue = min(pvalue, Reference().pvalue(statistic / MAX_LIKELIHOOD_SCALE))
        if _needs_wald(block, calibration) and calibration.total * combination.scales[0] > 0:
            error = calibration.total**0.5 * combination.scales[0]
            distance = (values[0] - combination.estimate[0]) / error
            pvalue = max(pvalue, reference.pvalue(min(abs(distance), 1e100) ** 2))
        return HypothesisTest(float(statistic), 1, pvalue)

    def overid_test(self) -> HypothesisTest:
        answers = [each for each in self.answers if each.block.overid_df]
        if not answers:
            raise InputError("There is no over-identification to test: r equals p.")
        # Statistics add up only if they are independent.
        units = [each.block.units for each in answers]
        if len(union(units).ids) < sum(len(each.ids) for each in units):
            raise InputError(
                "Over-identified estimands or subgroups that share rows or clusters cannot be "
                "tested together. Test each in a result of its own."
            )
        return combined([_overid_test(each) for each in answers])


def _overid_test(answer: Answer) -> HypothesisTest:
    """The test of the directions that the estimate leaves free, corrected as any others are."""
    block = answer.block
    statistic, df = block.overid_statistic, block.overid_df
    if answer.support is None:
        return HypothesisTest(statistic, df, Reference().pvalue(statistic, df))
    whiten, colour = whitening(_core.cross(block.residuals, block.residuals))
    free = (
        whiten @ np.linalg.svd(colour.T @ (block.gain / np.abs(block.gain).max(axis=0)))[0][:, -df:]
    )
    combination = Combination(
        [Share(answer, np.arange(df), np.ones((df, len(block.params))), free)], df
    )
    reference = JointReference(combination)
    return HypothesisTest(statistic, df, reference.likelihood_pvalue(statistic, df))


def _needs_wald(block: SolvedBlock | None, calibration: Calibration) -> bool:
    """A quantile's likelihood follows any inflation, so only few units call for Wald's interval."""
    if block is not None and block.outcome_range is not None:
        return calibration.student_factor > MAX_LIKELIHOOD_SCALE
    return calibration.needs_wald


def _limit_to_range(
    block: SolvedBlock, coefficients: Floats, ends: Floats, levels: Floats, alpha: float
) -> Floats:
    """Beyond the outcome's range, a quantile's likelihood is followed only to the capped level."""
    assert block.outcome_range is not None
    low, high = np.sort(coefficients * block.outcome_range).T
    clipped: Floats = np.clip(ends.T, low, high).T
    if np.array_equal(clipped, ends):
        return ends
    capped = block.intervals(coefficients, np.array([_cap_level(level, alpha) for level in levels]))
    return np.column_stack(
        [np.minimum(clipped[:, 0], capped[:, 0]), np.maximum(clipped[:, 1], capped[:, 1])]
    )


def _cap_level(level: float, alpha: float) -> float:
    return min(level, MAX_LIKELIHOOD_SCALE * Reference().critical(alpha))


def _likelihood_level(block: SolvedBlock | None, calibration: Calibration, alpha: float) -> float:
    """The likelihood ratio at an interval's ends: t² times the design effect."""
    level = min(calibration.inflation, 1e6) * calibration.reference.critical(alpha)
    is_quantile = block is not None and block.outcome_range is not None
    return _cap_level(level, alpha) if calibration.needs_wald and not is_quantile else level
