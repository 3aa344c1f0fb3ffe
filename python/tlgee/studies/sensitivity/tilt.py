"""The nuisances of a target whose law of Y given X is the source's times exp(γ s(y)).

With e = exp(γ s(y)) and Z(x) = E[e | x], the target's conditional moment is m_γ = E[e g | x] / Z,
and the orthogonal score of its mean is the usual one with two changes:

    source row:  Ψ = ρ · (e / Z) · (g − m_γ) / (1 − τ)
    target row:  Ψ = m_γ / τ

So a tilted ratio and a tilted law serve every estimand.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import as_floats, function
from tlgee._typing import Floats
from tlgee.data.limits import MIN_LARGE_SAMPLE_ROWS, MIN_SUPPORT_ROWS
from tlgee.errors import InputError
from tlgee.estimands.row_function import RowFunction
from tlgee.inference.overlap import MAX_OUTSIDE_SHARE
from tlgee.inference.units import kish
from tlgee.nuisance.law import ConditionalLaw
from tlgee.nuisance.nuisances import Nuisances
from tlgee.studies.sensitivity.nodes import WeightedOutcomes

_MAX_TAIL_GROWTH = 6  # twice what a tilt by half a standard deviation does to a normal tail
_MAX_EXPONENT = 1e6  # far beyond where exp() tells outcomes apart, and far short of overflow


class TiltTooStrong(InputError):
    """A few source rows would carry the whole answer."""


class Tilt:
    """The family of tilts by one function s. ``spread`` is the standard deviation of s(y)."""

    def __init__(self, nuisances: Nuisances, s: Any) -> None:
        self._nuisances, self._s = nuisances, None if s is None else function(s, "s")
        assert nuisances.samples.outcome is not None
        self._outcome = nuisances.samples.outcome
        if s is None and self._outcome.is_text:
            raise InputError("The outcome is text, so give s, such as s=lambda y: y == 'yes'.")
        values = self._evaluate(nuisances.samples.y)
        if s is not None:
            RowFunction("s", lambda X, y: self._evaluate(y)[:, None], nuisances.samples)
        span = float(np.ptp(values))
        if span == 0:
            raise InputError(
                f"{'y' if s is None else 's(y)'} is the same on every source row, "
                "so there is nothing to tilt."
            )
        self._centre = float(np.median(values))
        self.spread = span * float(np.std((values - self._centre) / span))
        self._observed = (values - self._centre) / self.spread

    def _evaluate(self, y: Floats) -> Floats:
        if self._s is None:
            return y
        values = as_floats(self._s(self._outcome.as_given(y.flatten())), "The result of s")
        if values.shape != (y.size,):
            raise InputError(
                f"s returned shape {values.shape} for {y.size} outcomes; give one each."
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"s is NaN or infinite at y = {y.flat[np.argmin(np.isfinite(values))]}."
            )
        return values.reshape(y.shape)

    @cached_property
    def _untilted(self) -> list[tuple[ConditionalLaw, WeightedOutcomes, Floats]]:
        """For each repeat: the law, its nodes, and s at them in units of the spread."""
        nuisances, laws = self._nuisances, self._nuisances.laws
        if (
            nuisances.learning.kappa is not None
        ):  # Z divides the score, so it cannot rest on a few draws
            laws = [nuisances.learning.imputer.law_at(law.models, law.split, None) for law in laws]
        return [
            (law, nodes, nodes.mapped(lambda y: (self._evaluate(y) - self._centre) / self.spread))
            for law, nodes in zip(laws, map(WeightedOutcomes.of, laws), strict=True)
        ]

    def nuisances(self, gamma: float) -> Nuisances:
        """Return the tilted nuisances, or raise ``TiltTooStrong``."""
        plain = self._nuisances
        if gamma == 0:
            return plain
        strength = max(-_MAX_EXPONENT, min(float(gamma) * self.spread, _MAX_EXPONENT))
        edge = np.partition(strength * self._observed, -1 - MIN_SUPPORT_ROWS)[-1 - MIN_SUPPORT_ROWS]
        laws = [_TiltedLaw(*each, strength, edge, plain.laws[0].kappa) for each in self._untilted]
        ratios = [
            self._tilted_ratio(ratio, strength, law.log_normaliser)
            for ratio, law in zip(plain.ratios.T, laws, strict=True)
        ]
        tilted = replace(plain, laws=[*laws], tilted_ratios=np.array(ratios).T, untilted=plain)
        weakness = _weakness(plain, tilted, laws)
        if weakness:
            raise TiltTooStrong(
                f"gamma={gamma:g} is too strong: {weakness}. Choose a gamma nearer 0 (the spread "
                f"of s(y) is {self.spread:.3g}), or an s that is bounded."
            )
        return tilted

    def _tilted_ratio(self, ratio: Floats, strength: float, log_normaliser: Floats) -> Floats:
        """ρ e / Z. As E[e / Z | x] = 1, it is rescaled to the total that ρ has.

        The part of ρ by which a row stands for itself in the target is not tilted.
        """
        samples = self._nuisances.samples
        weights = samples.weights[: samples.n]
        seen = np.minimum(samples.seen_shares * samples.n / (weights + 1e-300), ratio)
        ratio = ratio - seen
        exponent = strength * self._observed - log_normaliser[: len(ratio)]
        exponent[ratio * weights == 0] = -np.inf
        tilted = ratio * np.exp(exponent - exponent.max())
        rescaled: Floats = seen + tilted * (np.sum(ratio * weights) / np.sum(tilted * weights))
        return rescaled


class _TiltedLaw(ConditionalLaw):
    """One repeat's law, tilted by exp(strength × s).

    Attributes:
        log_normaliser: log Z at the N rows.
        beyond_edge: 2 × N: the chance that strength × s exceeds ``edge``, before and after.
    """

    def __init__(
        self,
        law: ConditionalLaw,
        nodes: WeightedOutcomes,
        s: Floats,
        strength: float,
        edge: float,
        kappa: int | None,
    ) -> None:
        super().__init__(law.models, law.split, kappa)
        self._outcomes = nodes
        self._tilt = partial(_core.tilt, nodes.outcomes, nodes.chances, s, strength, edge)
        self.log_normaliser, shift, beyond, _ = self._tilt(False)
        self.beyond_edge = beyond.T
        # The mean is a fit of its own, so the nodes say only how far the tilt moves it.
        self.exact_mean = law.exact_mean + shift

    @cached_property
    def distribution(self) -> _core.Law:
        return self._outcomes.law(self._tilt(True)[3])


def _weakness(plain: Nuisances, tilted: Nuisances, laws: list[_TiltedLaw]) -> str | None:
    """Say how a few rows carry the answer, through the ratio or through the law, if they do."""
    n, weights = plain.samples.n, plain.samples.weights
    before, after = (kish(each.ratios.mean(axis=1) * weights[:n]) for each in (plain, tilted))
    if after < min(MIN_LARGE_SAMPLE_ROWS, before / 2):
        return f"it leaves {after:.3g} effective source rows of {before:,.0f}"
    # A fitted law knows its tail only from the most extreme outcomes, and the scores cannot show
    # that doubt: a tilt towards one outlier would get a narrow interval around it.
    extreme = np.mean([law.beyond_edge[:, n:] for law in laws], axis=0)
    before, after = np.mean(extreme * weights[n:], axis=1)
    if after > max(MAX_OUTSIDE_SHARE, _MAX_TAIL_GROWTH * before):
        return (
            f"it moves {after:.0%} of the target to outcomes that at most {MIN_SUPPORT_ROWS} "
            "source rows reach"
        )
    return None
