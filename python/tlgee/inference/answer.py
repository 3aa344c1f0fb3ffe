"""One system's estimate, with what stands behind it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tlgee import _core
from tlgee._rules import Rule
from tlgee._typing import Floats
from tlgee.estimands.base import inverse
from tlgee.estimands.response import spread
from tlgee.estimands.scorer import Scorer
from tlgee.inference.blocks import Estimate, SolvedBlock
from tlgee.inference.calibration import DEFAULT_ALPHA
from tlgee.inference.controls import few_misses
from tlgee.inference.design import Calibrated
from tlgee.inference.events import Limits
from tlgee.inference.scope import SampleScores, sample_scores
from tlgee.inference.support import Support

_LINEARITY_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Answer:
    """``first`` is the position of its first parameter in the result.

    ``support`` is None without corrections, and ``mixing`` if the source was not balanced.
    If control variates narrowed what the target's labels say, ``alone`` is the estimate without.
    """

    first: int
    scorer: Scorer
    estimate: Estimate
    support: Support | None
    mixing: Floats | None
    alone: Estimate | None = None

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.estimate.params))

    @property
    def block(self) -> SolvedBlock:
        assert isinstance(self.estimate, SolvedBlock)
        return self.estimate

    @cached_property
    def size_scores(self) -> Floats | None:
        """For a total: each row's error through the size that multiplies the mean."""
        system = self.estimate.system
        if system.sizes is None or self.scorer.method.in_hand:
            return None
        scores: Floats = system.sizes[:, None] * (system.inverse_basis @ self.estimate.params)
        return scores

    @cached_property
    def calibrated_scores(self) -> tuple[Floats, Floats]:
        """What the margins leave of the units' scores, and a root of the target's own variance."""
        scores = self.estimate.system.equation.scores(self.estimate.working)
        scores += 0 if self.size_scores is None else self.size_scores
        scorer, calibrated = self.scorer, Calibrated.of(self.scorer.nuisances)
        left, margins, noise = calibrated.split(scorer.rows, scores)
        if scorer.method.in_hand and scorer.method.imputes:
            # Beyond the margins, people differ by their imputations, and then by their noise.
            sources = len(scorer.source_rows)
            noise = np.vstack(
                [calibrated.split(scorer.target_rows, scores[sources:])[2], 0 * noise]
            )
            noise[scorer.samples.n + scorer.source_rows] = self.sample_scores.noise
        return left, noise if scorer.method.in_hand else margins

    @cached_property
    def sample_scores(self) -> SampleScores:
        system, units = self.estimate.system, self.estimate.units
        assert system.response is not None
        scores = system.equation.scores(self.estimate.working)
        return sample_scores(self.scorer, units, scores, system.response, self.mixing)

    def limits(self, coefficients: Floats) -> Limits | None:
        """Exact limits for a combination of its parameters, if few events are behind that."""
        if self.support is None or self.scorer.method.exact:
            return None
        if Rule.RARE_EVENTS not in self.support.rules:
            return None
        limits = self._exact_limits(self.support, coefficients)
        if limits is None and self.alone is not None:
            stakes = self.support.stakes((self.estimate.gain @ coefficients)[:, None])
            return few_misses(self.estimate, self.alone, self.scorer, stakes, coefficients)
        return limits

    def _exact_limits(self, support: Support, coefficients: Floats) -> Limits | None:
        if len(coefficients) == 1 and self.estimate.jumps:
            return support.extreme_quantile(coefficients[0] > 0)
        limits = support.few_events(self.estimate.gain @ coefficients)
        return limits if limits is not None and self._is_linear(limits, coefficients) else None

    def _is_linear(self, limits: Limits, coefficients: Floats) -> bool:
        """Limits on the scores' scale say nothing of a parameter on another, such as a logit."""
        estimate, margin = self.estimate, float(limits.margins(DEFAULT_ALPHA).max())
        if estimate.jumps:
            return False
        moved = estimate.scores(
            estimate.params + margin * coefficients / np.square(coefficients).sum()
        )
        change = (moved.sum(axis=0) - estimate.residuals.sum(axis=0)) @ estimate.gain @ coefficients
        return bool(abs(change + margin) <= _LINEARITY_TOLERANCE * margin)

    @property
    def bias_variances(self) -> tuple[float, float]:
        """Those of the rules "learners' error" and "leftover structure", over the residuals'."""
        scorer, method = self.scorer, self.scorer.method
        if self.support is None or not (method.uses_ratio and method.imputes):
            return 0.0, 0.0
        correction = scorer.second_order
        return scorer.nuisances.nuisance_variance, correction.variance if correction else 0.0

    @cached_property
    def residual_root(self) -> Floats:
        """A root, by source row, of the target's covariance of g − m, on the scale of Σ Ψ."""
        assert self.support is not None
        scorer, count = self.scorer, len(self.scorer.source_rows)
        scores = self.estimate.system.equation.scores(self.estimate.working)[:count]
        weights = scorer.member_weights[:count]
        total = weights[self.support.domain[:count]].sum()
        scales = np.sqrt(total / np.where(weights > 0, weights, np.inf))
        scales /= 1 if scorer.second_order is None else scorer.second_order.factors
        return scores * scales[:, None]

    def _compute_adjustment_scores(self) -> Floats:
        """Members × r: what the residual model's change of the mean adds, to first order."""
        scorer, response = self.scorer, self.estimate.system.response
        adjustment, samples = scorer.nuisances.mean_adjustment, scorer.samples
        assert response is not None
        assert adjustment is not None
        changes = scorer.member_weights * adjustment[scorer.members]
        changes[: len(scorer.source_rows)] *= -1
        is_monotone = response.power < 2
        slope = is_monotone * response.scale / (spread(samples.y, samples.weights) or 1.0)
        return response.changes[0] * (slope * changes)[:, None]

    @cached_property
    def _ratio_stages(self) -> list[tuple[str, Floats]]:
        """The units' scores under the learners' own fits, and then after each change to those."""
        if self.support is None:
            return []
        scorer, estimate = self.scorer, self.estimate
        nuisances, rows = scorer.nuisances, scorer.source_rows
        has_learned_ratio = scorer.method.uses_ratio and nuisances.learned
        is_adjusted = scorer.method.imputes and nuisances.mean_adjustment is not None
        if not (has_learned_ratio or is_adjusted):
            return []
        scores = estimate.system.equation.scores(estimate.working)
        source, stages = scores[: len(rows)], []
        if self.mixing is not None:
            stages.append((Rule.BALANCE, estimate.units.sum(scores).copy("F")))
            source[:] = _core.multiply(source, inverse(self.mixing).T)
        stages.append((Rule.RESIDUAL_MODEL, estimate.units.sum(scores).copy("F")))
        if scorer.second_order is not None:
            source /= scorer.second_order.factors[:, None]
        if is_adjusted:
            scores -= self._compute_adjustment_scores()[-len(scores) :]
        if has_learned_ratio and Rule.RATIO_CALIBRATION in nuisances.rules:
            stages.append((Rule.RATIO_CALIBRATION, estimate.units.sum(scores).copy("F")))
            after, before = (
                np.sum([getattr(fit, stage)[rows] for fit in nuisances.ratio.fits], axis=0)
                for stage in ("source", "untouched")
            )
            source *= (before / np.maximum(after, 1e-300))[:, None]
        return [("", estimate.units.sum(scores)), *stages[::-1]]

    def ratio_effects(self, coefficients: Floats) -> list[tuple[str, Floats, Floats]]:
        """For each stage, the sums and the sums of squares of these combinations' influence."""
        directions = _core.multiply(self.estimate.gain, coefficients.T) * self.estimate.scale
        influences = [(rule, _core.multiply(own, directions)) for rule, own in self._ratio_stages]
        return [(rule, own.sum(axis=0), np.square(own).sum(axis=0)) for rule, own in influences]
