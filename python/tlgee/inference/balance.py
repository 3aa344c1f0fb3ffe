"""Balances the source against the target on what one question asks.

The ratio is learned once, for all questions, so it need not give a subgroup or a rare term its due
weight. The source's residuals would then correct only part of the imputer's error there. With M the
weighted sum of the rows' response covariances in each sample, the source's scores are multiplied by
M_target M_source⁻¹. For a subgroup's mean that scales its weights to the target's total; for a
regression it fits the residuals to the terms by weighted least squares.
"""

import numpy as np

from tlgee import _core
from tlgee._linalg import whitening
from tlgee._rules import Rule
from tlgee._typing import Floats
from tlgee.estimands.base import NOTHING, EstimatingEquations
from tlgee.estimands.response import Response
from tlgee.estimands.scorer import Scorer

# Numerical bounds, which keep the mixing matrix invertible.
_MIN_FACTOR = 1e-3
_MAX_FACTOR = 1e9


def second_moments(response: Response, weights: Floats, rows: slice) -> Floats:
    """Return Σ weight × the response's covariance over some members, without its scale."""
    total: Floats = np.sum(
        [_core.cross(each[rows] * weights[:, None], each[rows]) for each in response.changes],
        axis=0,
    )
    return total


def mixing_for(scorer: Scorer, response: Response) -> Floats:
    """Return M_target M_source⁻¹."""
    sources, weights = len(scorer.source_rows), scorer.member_weights
    source = second_moments(response, weights[:sources], slice(sources))
    target = second_moments(response, weights[sources:], slice(sources, None))
    whiten, colour = whitening(source + target)
    if scorer.second_order is not None:
        # Its weights make up some of the same shortfall. They may be negative, and a sum that they
        # nearly cancel would inflate the source's noise, so only what they add is counted.
        added = second_moments(
            response, weights[:sources] * (scorer.second_order.factors - 1), slice(sources)
        )
        gains, axes = np.linalg.eigh(whiten.T @ added @ whiten)
        source = source + colour @ axes * np.maximum(gains, 0) @ (colour @ axes).T
        whiten, colour = whitening(source + target)
    shares, axes = np.linalg.eigh(whiten.T @ source @ whiten)
    if not (shares > 0).any():
        return np.eye(len(source))
    factors = np.clip((1 - shares) / np.maximum(shares, 1 / _MAX_FACTOR), _MIN_FACTOR, None)
    # A direction in which no trial outcome moved g goes with the others.
    usual = float(np.median(factors))
    mixing: Floats = (
        usual * np.eye(len(source)) + colour @ axes * (factors - usual) @ (whiten @ axes).T
    )
    return mixing


def balanced(
    system: EstimatingEquations, scorer: Scorer
) -> tuple[EstimatingEquations, Floats | None]:
    """Return the system with its source balanced, and the matrix that did it, if one was needed.

    A ratio that is known is used as it is.
    """
    nuisances, method = scorer.nuisances, scorer.method
    is_applicable = method.uses_ratio and method.imputes and nuisances.learned
    if not is_applicable or Rule.BALANCE not in nuisances.rules or system.response is None:
        return system, None
    if scorer.subgroup is None and system.response.changes[0] is scorer.ones:
        return system, None  # the ratio already has mean 1
    mixing = mixing_for(scorer, system.response)
    system.equation.mix_sources(len(scorer.source_rows), mixing)
    if system.search.exact and system.moments == 1:
        slope = system.equation.jacobian(system.search.start, NOTHING)
        assert slope is not None
        start = system.search.start - system.equation.scores(system.search.start).sum() / slope[0]
        system = system.started(start)
    return system, mixing
