"""Narrows what the target's own labels say, with the source's imputer as a control variate.

With δ for a row's having a label and π for the share that has, the score is

    δ / π × g(X, Y, θ)  +  (1 − δ / π) × λ h(X)

The second term has mean zero for any h, since the labels fell at random. So h, the imputer's m at
its own root, bears only on the variance. Each parameter's λ minimises the variance over
λ ≥ 0 (Robins, Rotnitzky and Zhao, 1994; the power tuning of Angelopoulos, Duchi and Zrnic, 2023).
"""

from dataclasses import dataclass, replace

import numpy as np

from tlgee import _core
from tlgee._linalg import column_squares
from tlgee._typing import Floats
from tlgee.estimands.base import EstimatingEquations
from tlgee.estimands.scorer import Scorer
from tlgee.inference.blocks import Estimate
from tlgee.inference.reference import Reference
from tlgee.inference.thresholds import MIN_COUNT
from tlgee.nuisance.outcome_mean import two_values


@dataclass(frozen=True)
class FewMisses:
    """Limits for a yes or no that the imputer got wrong in few labelled rows, perhaps by luck."""

    variance: float
    events: float
    miss_variance: float
    max_variance: float

    def margins(self, alpha: float) -> Floats:
        """Add Agresti and Coull's (1998) z² / 2 misses, which fall to 0 at MIN_COUNT."""
        critical = Reference().critical(alpha)
        added = critical / 2 * self.miss_variance * (1 - self.events / MIN_COUNT)
        return np.full(2, np.sqrt(critical * np.fmin(self.variance + added, self.max_variance)))


def narrowed(alone: Estimate, scorer: Scorer, controls: Floats) -> EstimatingEquations | None:
    """``controls`` has a column for each parameter at the scorer's rows. None if none helps."""
    if not scorer.unseen_share:
        return None
    sizes = np.where(scorer.sizes > 0, scorer.sizes, np.inf)
    controls = controls - np.outer(scorer.sizes, controls.sum(axis=0) / scorer.sizes.sum())
    # The 1 adds nothing to the sum. It carries the error of the target's rows as a sample.
    terms = controls * ((not scorer.method.in_hand) - scorer.mass / sizes)[:, None]
    influence, own = _core.multiply(alone.residuals, alone.gain), alone.units.sum(terms)
    products = influence * own
    covariances = np.maximum(-products.sum(axis=0), 0)
    # James and Stein's positive-part factor, since estimating a tuning near 0 only adds noise.
    shrinkage = np.maximum(1 - column_squares(products) / (np.square(covariances) + 1e-300), 0)
    tuning = shrinkage * covariances / (column_squares(own) + 1e-300)
    if not tuning.any():
        return None
    terms *= tuning
    # The scores' regression on the influence leaves an over-identification's directions alone.
    spreads = np.sqrt(column_squares(influence)) + 1e-150
    to_scores = np.linalg.lstsq(influence / spreads, alone.residuals, rcond=1e-10)[0]
    offsets = _core.multiply(terms / spreads, to_scores.astype(np.float64))
    equation, search = _core.OffsetEquation(alone.system.equation, offsets), alone.system.search
    start = replace(search, start=alone.working, exact=False)
    return replace(alone.system, equation=equation, search=start)


def few_misses(
    estimate: Estimate, alone: Estimate, scorer: Scorer, stakes: Floats, coefficients: Floats
) -> FewMisses | None:
    """``stakes`` are each row's in this combination of the parameters."""
    response, ends = estimate.system.response, two_values(scorer.samples.y)
    assert response is not None
    if (response.power > 0 and ends is None) or not stakes.any() or not estimate.scale > 0:
        return None
    change = estimate.scale * (1.0 if response.power == 0 or ends is None else ends[1] - ends[0])
    miss = change**2 * float(np.mean(np.square(stakes[stakes != 0])))
    influence, unaided = (
        _core.multiply(each.residuals, each.gain) @ coefficients * each.scale
        for each in (estimate, alone)
    )
    variance = float(np.square(influence).sum())
    seen = float(np.square(influence[estimate.units.sum(np.abs(stakes))[:, 0] > 0]).sum()) / miss
    if seen >= MIN_COUNT:
        return None
    share = scorer.unseen_share if scorer.method.in_hand else 1
    return FewMisses(variance * share, seen, miss * share, float(np.square(unaided).sum()) * share)
