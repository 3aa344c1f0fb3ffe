"""The error of an estimate for the target's own rows, and not for their population.

Their covariates are known, so the target's term adds no error. Their outcomes are not, so

    error = Σ source  a × (g − m)  −  Σ target  b × (g − m)

with a and b each row's weight in the score. The second sum, the noise, is not seen. Its variance is
taken from the source's held-out residuals, weighted to the target. A target row whose own outcome
is in the source has no noise, and takes its b off that source row's a.
"""

from dataclasses import dataclass

import numpy as np

from tlgee import _core
from tlgee._linalg import group_sums, whitening
from tlgee._typing import Floats
from tlgee.estimands.base import inverse
from tlgee.estimands.response import Response
from tlgee.estimands.scorer import Scorer
from tlgee.inference.balance import second_moments
from tlgee.inference.units import Units
from tlgee.nuisance.crossfit import Recalibration
from tlgee.nuisance.law import OutcomeModels
from tlgee.nuisance.outcome_mean import without_outliers
from tlgee.nuisance.split import Split, kept_by_split
from tlgee.nuisance.task import Scale

_MAX_LOG_SPREAD = 4.0  # keeps the fit finite where residuals are 0


@dataclass(frozen=True, eq=False)
class SampleScores:
    """Roots of two independent parts of the scores' covariance.

    Attributes:
        errors: For each of the scorer's units.
        noise: For each of its source rows.
        unadjusted: If some target rows' outcomes are seen, the errors as if they were not.
    """

    errors: Floats
    noise: Floats
    unadjusted: Floats | None = None


def sample_scores(
    scorer: Scorer, units: Units, scores: Floats, response: Response, mixing: Floats | None
) -> SampleScores:
    """``scores`` are the rows' at the estimate, and are used up."""
    sources, samples = len(scorer.source_rows), scorer.samples
    if scorer.method.exact:
        return SampleScores(units.sum(0 * scores), 0 * scores)
    if scorer.method.of_labels:  # the labelled rows are drawn from the target's, without return
        return SampleScores(units.sum(scores * scorer.unseen_share**0.5), 0 * scores)
    scores[sources:] = 0
    own, others = np.split(scorer.member_weights.copy(), [sources])
    factors = own if scorer.second_order is None else own * scorer.second_order.factors
    residuals = scores[:sources] / np.where(own > 0, factors, np.inf)[:, None]
    if mixing is not None:
        residuals = _core.multiply(residuals, inverse(mixing).T)
    unadjusted, seen = None, samples.seen_shares[scorer.source_rows] * len(samples.weights)
    if seen.any():
        assert samples.origins is not None
        unadjusted = units.sum(scores).copy("F")
        scores[:sources] -= seen[:, None] * residuals
        own = np.maximum(own - seen, 0)
        others *= ~samples.labelled[samples.origins[scorer.target_rows - samples.n]]
    # The rows in hand may be noisier or quieter than is usual in their population.
    spreads, law = scorer.ones[:, 0], scorer.laws[0]
    if response.variances is not None:
        spreads = np.sqrt(response.variances())
    elif response.power == 1 and len(response.changes) == 1:
        spreads = _spreads(law.models, law.split)[scorer.members]
    known = second_moments(response, own * spreads[:sources] ** 2, slice(sources))
    scaling = _root_of_quotient(_noise_moments(scorer, response, others * spreads[sources:]), known)
    noise = _core.multiply(residuals * np.sqrt(own)[:, None], scaling.T)
    return SampleScores(units.sum(scores), noise, unadjusted)


@kept_by_split
def _spreads(models: OutcomeModels, split: Split) -> Floats:
    """Each row's relative noise, as a curve in its conditional mean."""
    mean, samples = models.mean.mean(split), split.samples
    errors = np.abs(samples.y - mean[: samples.n])
    usual = float(np.average(errors, weights=samples.weights[: samples.n])) or 1.0
    task = split.task(Scale("poisson", unit=usual), errors, -_MAX_LOG_SPREAD, _MAX_LOG_SPREAD)
    spreads: Floats = np.exp(Recalibration.fit(mean, task, samples.n)[1])
    return spreads


def _noise_moments(scorer: Scorer, response: Response, weights: Floats) -> Floats:
    """The covariance of Σ b × (g − m), in the response's units."""
    samples, rows = scorer.samples, slice(len(scorer.source_rows), None)
    people = 1 if scorer.people is None else scorer.people + 1e-100
    alone = second_moments(response, weights**2 / people, rows)
    if samples.unit_name == "rows" or samples.margins is not None:
        return alone
    assert samples.clusters is not None
    if samples.designs[1].clusters is None and samples.origins is None:
        return alone
    correlation, companions = _intraclass_correlation(scorer)
    if not companions and samples.origins is None:
        correlation = 1.0  # the source cannot show how alike a cluster's outcomes are
    clusters = samples.clusters[scorer.target_rows]
    sums = [group_sums(clusters, each[rows] * weights[:, None]) for each in response.changes]
    together: Floats = np.sum([_core.cross(own, own) for own in sums], axis=0)
    return (1 - correlation) * alone + correlation * together


def _intraclass_correlation(scorer: Scorer) -> tuple[float, float]:
    """That of the source's residuals, and how many others a row has in its cluster."""
    samples = scorer.samples
    assert samples.clusters is not None
    rows = np.flatnonzero(samples.labelled)
    residuals = without_outliers(samples.y[rows] - scorer.laws[0].exact_mean[rows])
    residuals = (residuals - residuals.mean()) / (residuals.std() or 1.0)
    sums, sizes = (np.bincount(samples.clusters[rows], each) for each in (residuals, None))
    pairs = float(np.sum(sizes * (sizes - 1)))
    products = np.square(sums).sum() - np.square(residuals).sum()
    return float(np.clip(products / (pairs or np.inf), 0, 1)), pairs / len(rows)


def _root_of_quotient(wanted: Floats, known: Floats) -> Floats:
    """Return the R with R known Rᵀ = wanted, in the directions that are known."""
    whiten, colour = whitening(known)
    factors, axes = np.linalg.eigh(whiten.T @ wanted @ whiten)
    root: Floats = colour @ axes * np.sqrt(np.maximum(factors, 0)) @ (whiten @ axes).T
    return root
