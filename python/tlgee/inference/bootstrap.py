"""Inference for the baselines DRW and MI, whose likelihood ratios are not χ²."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from tlgee import _core
from tlgee._linalg import whitening
from tlgee._rules import Rule
from tlgee._runtime import counted
from tlgee._typing import Floats
from tlgee.errors import ConvergenceError, InputError
from tlgee.inference.answer import Answer
from tlgee.inference.base import HypothesisTest, Inference
from tlgee.inference.calibration import Calibration
from tlgee.inference.contrasts import Contrast, Contrasts, values_of
from tlgee.inference.reference import Reference, satterthwaite
from tlgee.inference.serial import (
    SerialVariance,
    estimate_serial_variances,
    has_dependent_source,
    sum_excess_variances,
)
from tlgee.nuisance.imputer import Imputer


class BootstrapInference(Inference):
    """``replicate(k)`` refits the nuisance on the k-th resample; it runs only when it is needed.

    Intervals are symmetric: the estimate ± a quantile of the replicates' distances from it.
    """

    name = "bootstrap"

    def __init__(
        self, answers: list[Answer], size: int, replicate: Callable[[int], Floats], n_boot: int
    ) -> None:
        super().__init__(answers, size)
        self.replicate, self._n_boot = replicate, n_boot

    @cached_property
    def _resampled(self) -> Floats:
        """Replicates × p. One whose search failed is NaN, and counts as infinitely far."""
        errors: Floats = (
            np.array([self.replicate(k) for k in counted(range(self._n_boot))]) - self.params
        )
        errors[:, np.isnan(self.params)] = 0
        if np.isnan(errors).any(axis=1).mean() > 0.5:
            raise ConvergenceError("The search failed in most bootstrap replicates.")
        return errors

    @cached_property
    def _unit_df(self) -> Floats:
        """Each parameter's effective units less 1, in the sample with fewer behind it."""
        df = np.full(len(self.params), np.inf)
        for each in self.answers:
            if each.support is not None:
                exposure = each.support.exposure(each.estimate.gain)
                sides = each.support.group.member_units.by_side.values()
                counts = np.min([satterthwaite(exposure[rows]) for rows in sides], axis=0)
                df[each.span] = np.maximum(counts - 1, 1)
        return df

    def _applies(self, rule: Rule) -> bool:
        return self.corrected and rule in self.answers[0].scorer.nuisances.rules

    @cached_property
    def _serial(self) -> list[dict[int, SerialVariance]]:
        """For each parameter, by side: the variance that independent weights do not show."""
        serial: list[dict[int, SerialVariance]] = [{} for _ in self.params]
        for answer in self.answers if self._applies(Rule.SERIAL_CORRELATION) else []:
            serial[answer.span] = _estimate_serial_variances(answer)
        return serial

    @cached_property
    def _df(self) -> Floats:
        if not self._applies(Rule.DEGREES_OF_FREEDOM):
            return np.full(len(self.params), np.inf)
        dfs = [min((part.df for part in sides.values()), default=np.inf) for sides in self._serial]
        df: Floats = np.minimum(self._unit_df, dfs)
        return df

    @cached_property
    def _leveraged(self) -> Floats:
        """Exponential weights on G units show (G − 1) / (G + 1) of a mean's variance.

        Those within strata lose only by leverage.
        """
        if not self._applies(Rule.LEVERAGE):
            return self._resampled
        designs = (design for each in self.answers for design in each.scorer.samples.designs)
        stratified = any(design.strata is not None for design in designs)
        errors: Floats = self._resampled * np.sqrt(1 + (1 if stratified else 2) / self._unit_df)
        return errors

    @cached_property
    def _long_run(self) -> Floats:
        """The errors, scaled to include the autocovariances."""
        excess = sum_excess_variances(self._serial)
        variances = np.nanvar(self._leveraged, axis=0, ddof=1)
        errors: Floats = self._leveraged * np.sqrt(
            1 + excess / np.where(variances > 0, variances, np.inf)
        )
        return errors

    @cached_property
    def _unseen(self) -> Floats:
        """Draws of the error in the unsupported parts, which no resample shows."""
        errors = np.zeros_like(self._resampled)
        for each in self.answers:
            if each.support is not None and each.support.unsupported is not None:
                root = whitening(each.support.unsupported)[1].T @ each.estimate.gain
                # The stream depends on the rows and the arm, and not on the rest of the call.
                rng = np.random.default_rng([each.scorer.rows[0], each.scorer.samples.arm or 0])
                draws = rng.standard_normal((self._n_boot, len(root)))
                errors[:, each.span] = draws / np.sqrt(np.square(draws).mean(axis=0)) @ root
        return errors

    @cached_property
    def _errors(self) -> Floats:
        return self._long_run + self._unseen

    @cached_property
    def _studentised(self) -> Floats:
        """The errors with Student's tails: each replicate has a scale of its own."""
        few, scales = np.isfinite(self._df), np.ones_like(self._resampled)
        levels = (np.arange(self._n_boot)[:, None] + 0.5) / self._n_boot
        scales[:, few] = np.sqrt(self._df[few] / scipy.special.chdtri(self._df[few], levels))
        errors: Floats = self._long_run * scales + self._unseen
        return errors

    def _fewest_df(self, contrast: Contrast) -> float:
        return float(min(self._df[position] for position, _ in contrast))

    def calibrations(self, contrasts: Contrasts) -> list[Calibration]:
        stages = self._resampled, self._leveraged, self._long_run, self._errors
        variances = [np.nanvar(values_of(contrasts, each), axis=0, ddof=1) for each in stages]
        return [
            Calibration(
                plain=plain,
                with_leverage=leveraged,
                with_design=leveraged,
                with_serial=long_run,
                with_nuisance_variance=long_run,
                with_undetected_bias=long_run,
                total=max(long_run, total),
                df=self._fewest_df(contrast),
                serial_sides=tuple(side for j, _ in contrast for side in self._serial[j]),
            )
            for contrast, plain, leveraged, long_run, total in zip(
                contrasts, *variances, strict=True
            )
        ]

    def covariance(self, contrasts: Contrasts) -> Floats:
        return _covariance(values_of(contrasts, self._errors))

    def standard_errors(self, contrasts: Contrasts) -> Floats:
        errors: Floats = np.nanstd(values_of(contrasts, self._errors), axis=0, ddof=1)
        return errors

    def intervals(
        self, contrasts: Contrasts, alpha: float, simultaneous: bool, wald: bool
    ) -> Floats:
        errors = np.maximum(self.standard_errors(contrasts), 1e-150)
        distances = np.abs(values_of(contrasts, self._studentised)) / errors
        multiple = half_width(
            distances.max(axis=1, keepdims=True) if simultaneous else distances, alpha
        )
        each = alpha / len(contrasts) if simultaneous else alpha
        normal = np.sqrt([Reference(self._fewest_df(own)).critical(each) for own in contrasts])
        if wald and not simultaneous:
            multiple = normal
        elif (1 - alpha) * (self._n_boot + 1) > self._n_boot:  # too far out for the replicates
            multiple = np.maximum(multiple, normal)
        margins = np.outer(multiple * errors, [-1, 1])
        ends: Floats = values_of(contrasts, self.params)[:, None] + margins
        return ends

    def test(self, contrasts: Contrasts, values: Floats) -> HypothesisTest:
        change = values - values_of(contrasts, self.params)
        errors, reference = (values_of(contrasts, e) for e in (self._errors, self._studentised))
        [statistic], [pvalue] = wald_tests(change[None], errors, reference)
        return HypothesisTest(float(statistic), len(contrasts), float(pvalue))

    def overid_test(self) -> HypothesisTest:
        raise InputError('The over-identification test needs method="drw-mi" or "source".')


def _estimate_serial_variances(answer: Answer) -> list[dict[int, SerialVariance]]:
    """Return each parameter's, from the members' influence values."""
    assert answer.support is not None
    scorer, units = answer.scorer, answer.support.group.member_units

    def estimate_with_mean(mean: Floats) -> list[dict[int, SerialVariance]]:
        influence = units.sum(_linearize_estimate(answer, mean))
        return [estimate_serial_variances(scorer.samples, units, column) for column in influence.T]

    if not scorer.method.imputes:  # the default imputer stands in, so that a user's is not called
        split = scorer.nuisances.splits[0]
        return estimate_with_mean(Imputer().fit_mean(split).mean(split))
    serial = estimate_with_mean(scorer.laws[0].exact_mean)
    if not any(map(has_dependent_source, serial)):
        return serial
    pairs = zip(serial, estimate_with_mean(scorer.nuisances.block_held_out_mean), strict=True)
    return [blocked if has_dependent_source(sides) else sides for sides, blocked in pairs]


def _linearize_estimate(answer: Answer, mean: Floats) -> Floats:
    """Return the members' influence values, members × p, given the conditional mean.

    A baseline scores one sample. The other acts through the nuisance, by its residuals if it is the
    source and by its imputed means if it is the target, as it does in the orthogonal score.
    """
    assert answer.support is not None
    scorer, estimate = answer.scorer, answer.estimate
    scored = _core.multiply(estimate.system.equation.scores(estimate.working), estimate.gain)
    if len(scored) == len(scorer.members):
        return scored
    slopes = np.split(answer.support.compute_slopes(estimate.gain), [len(scorer.source_rows)])
    if scorer.method.imputes:
        residuals = scorer.samples.y[scorer.source_rows] - mean[scorer.source_rows]
        return np.vstack([slopes[0] * residuals[:, None], scored])
    deviations = mean[scorer.target_rows] - mean[scorer.target_rows].mean()
    return np.vstack([scored, slopes[1] * deviations[:, None]])


def half_width(errors: Floats, alpha: float) -> Floats:
    """Return the 1 − α quantile of the replicates' distances. One that failed is infinitely far."""
    rank = np.clip(np.ceil((1 - alpha) * (len(errors) + 1)), 1, len(errors))
    distances = np.where(np.isnan(errors), np.inf, np.abs(errors))
    quantile: Floats = np.sort(distances, axis=0)[int(rank) - 1]
    return quantile


def wald_tests(changes: Floats, errors: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Return each line's Wald statistic under the errors' covariance, and its rank as a p-value."""
    scale = np.maximum(np.nanstd(errors, axis=0, ddof=1), 1e-150)
    precision = np.linalg.pinv(_covariance(errors / scale))
    precision[np.diag_indices(len(scale))] += np.diag(precision) == 0
    scaled = np.clip(np.vstack([changes, reference]) / scale, -1e100, 1e100)
    statistics, drawn = np.split(np.sum(scaled @ precision * scaled, axis=1), [len(changes)])
    return statistics, 1 - np.searchsorted(np.sort(drawn), statistics) / (len(drawn) + 1)


def _covariance(errors: Floats) -> Floats:
    return np.atleast_2d(np.cov(errors[~np.isnan(errors).any(axis=1)], rowvar=False))
