"""Tests that the target's labels follow the source's law of Y given X.

Among labelled rows, that law is the same if and only if Y tells nothing more than X does of which
sample a row is in. With T for being in the target and π(X) its chance, the sums of

    (T − π(X)) × φ(X) × (f(Y) − E[f(Y) | X])

then have mean zero if either nuisance is right (Shah and Peters, 2020).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from tlgee import _core
from tlgee._linalg import group_sums, whitening
from tlgee._typing import Bools, Floats, Ints
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError
from tlgee.inference.base import HypothesisTest
from tlgee.inference.reference import Reference
from tlgee.inference.thresholds import MIN_COUNT
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.outcome_mean import two_values, without_outliers
from tlgee.nuisance.target_labels import TargetLabels

_MIN_LABELS = 2 * MIN_COUNT  # for the level and for the scatter
# The test has one covariate for this many labels, up to a limit. Set by bench/labels.py.
_LABELS_PER_COLUMN = 25
_MAX_COLUMNS = 12


def drift_test(labels: TargetLabels, outcomes: list[Outcome]) -> HypothesisTest:
    """``outcomes`` are some of the source's."""
    samples, each = (
        labels.given.samples,
        dict(zip(labels.outcomes.table.names, labels.outcomes.each, strict=True)),
    )
    rows = np.flatnonzero(np.append(samples.labelled, labels.rows))
    blocks = [_scores(labels.given.about(own), each[own.name], rows) for own in outcomes]
    scores, pooled = (np.hstack(parts) for parts in zip(*blocks, strict=True))
    if samples.clusters is not None:
        scores = pooled = group_sums(samples.clusters[rows], scores)
    # The rows' own variance is right with either nuisance, and the pooled one with few labels.
    whiten, _ = whitening((_core.cross(scores, scores) + _core.cross(pooled, pooled)) / 2)
    statistic, df = float(np.square(scores.sum(axis=0) @ whiten).sum()), max(whiten.shape[1], 1)
    return HypothesisTest(statistic, df, Reference().pvalue(statistic, df))


def _scores(nuisances: Nuisances, outcome: Outcome, among: Ints) -> tuple[Floats, Floats]:
    """Return the scores at these rows, and a root of their variance if T were drawn afresh."""
    samples, used = nuisances.samples, outcome.answered[among]
    rows = among[used]
    in_target, weights = rows >= samples.n, samples.weights[rows]
    count = int(in_target.sum())
    if count < _MIN_LABELS:
        raise InputError(f"drift_test needs {_MIN_LABELS} labels, and y_target has {count}.")
    prior = np.log(weights[in_target].sum() / weights[~in_target].sum())
    chances = scipy.special.expit(np.clip(nuisances.ratio.log_ratio[rows], -30, 30) + prior)
    series = list(_residuals(nuisances, outcome, rows, count))
    columns = _columns(nuisances, rows, series[0][1], min(count, len(rows) - count))
    features = [np.column_stack([np.ones(len(rows)), _ranks(fit)]) for _, fit in series]
    features[0] = np.hstack([features[0], columns])
    surprises, spreads = _balanced(in_target, chances, weights, np.hstack(features))
    terms = np.zeros((len(among), sum(each.shape[1] for each in features)), order="F")
    terms[used] = np.hstack(
        [own * (weights * left)[:, None] for own, (left, _) in zip(features, series, strict=True)]
    )
    scores, pooled = terms.copy("F"), terms
    scores[used] *= surprises[:, None]
    pooled[used] *= spreads[:, None]
    return scores, pooled


def _residuals(
    nuisances: Nuisances, outcome: Outcome, rows: Ints, labels: int
) -> Iterator[tuple[Floats, Floats]]:
    """Held-out residuals, with their fits: of y and of its scatter, or of each common level."""

    def of(values: Floats, fit: Floats | None = None) -> tuple[Floats, Floats]:
        if fit is None:
            split = nuisances.splits[0]
            own = Outcome(None, np.where(split.samples.labelled, values[: split.samples.n], np.nan))
            split = replace(split, samples=split.samples.about(own))
            fit = Imputer().fit_mean(split).mean(split)
        residuals = without_outliers(values[rows] - fit[rows])
        return residuals / (np.abs(residuals).max() or 1.0), fit[rows]

    y = outcome.values
    if outcome.is_text:
        counts = np.bincount(y[rows].astype(np.int64))
        order = np.argsort(-counts, kind="stable")
        common = max(1, np.count_nonzero(counts * labels >= MIN_COUNT * len(rows)))
        # One level's residual is minus the sum of the others'.
        for level in order[: min(common, max(np.count_nonzero(counts) - 1, 1))]:
            yield of(1.0 * (y == level))
        return
    mean = nuisances.laws[0].exact_mean
    yield of(y, mean)
    if two_values(y[rows]) is None:
        scatter = np.full(len(y), np.nan)
        scatter[rows] = np.sqrt(np.abs(y - mean)[rows])  # the root has nearly normal tails
        yield of(scatter)


def _ranks(values: Floats) -> Floats:
    """From −½ to ½, with ties at their middle and missing values at 0."""
    ranks, known = np.zeros(len(values)), ~np.isnan(values)
    _, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks[known] = (np.cumsum(counts) - counts / 2)[codes] / len(codes) - 0.5
    return ranks


def _columns(nuisances: Nuisances, rows: Ints, fit: Floats, labels: int) -> Floats:
    """Covariates' ranks, and common levels. If there are many, those most related to the fit."""
    columns, fit = [], _ranks(fit)
    for column in nuisances.samples.covariates:
        values = column.values[rows]
        if column.levels is None:
            columns.append(_ranks(values))
        else:
            codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            common = codes[counts * labels >= MIN_COUNT * len(rows)]
            columns += [_ranks(1.0 * (values == code)) for code in common]
    # A column that is nearly constant would be a test of a few rows.
    columns = [each for each in columns if 4 * each.var() * labels >= MIN_COUNT / 2]
    columns.sort(key=lambda each: -abs(np.sum(each * fit)) / each.std())
    kept = columns[: min(labels // _LABELS_PER_COLUMN, _MAX_COLUMNS)]
    return np.array(kept).reshape(-1, len(rows)).T


def _balanced(
    in_target: Bools, chances: Floats, weights: Floats, features: Floats
) -> tuple[Floats, Floats]:
    """T − π, after a step that makes it orthogonal to the features, and its standard deviation."""
    surprises, variances = in_target - chances, chances * (1 - chances)
    whiten, _ = whitening(_core.cross(features * (weights * variances)[:, None], features))
    basis = _core.multiply(features, whiten)
    step = _core.multiply(basis, _core.cross(basis, (weights * surprises)[:, None]))[:, 0]
    return surprises - variances * step, np.sqrt(variances)
