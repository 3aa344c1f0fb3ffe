"""Extends a bounded conditional mean beyond the range of y, as far as the source supports it.

A covariate has a trend if the learners compress one of its tails, and y is extreme at the source's
edge in that tail. A generalized linear model in those covariates and the learner's unbounded fit is
cross-fitted to the raw y. Its weight against the bounded mean has the least held-out squared error
on the source's extreme rows, shrunk by its z statistic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tlgee import _core
from tlgee._typing import Bools, Floats, Ints
from tlgee.data.limits import MIN_SUPPORT_ROWS
from tlgee.nuisance.features import Encoder
from tlgee.nuisance.shrinkage import compute_shrinkage_weight
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import Scale

# No prediction lies more than this many ranges of y outside that range. For a log-normal y with
# log standard deviation 1.5, another sample of 1,000 rows passes it once in a hundred times.
MAX_EXTRAPOLATION = 10.0


def compute_extrapolation_bounds(y: Floats, scale: Scale) -> tuple[float, float]:
    """Return the bounds on the link's scale. A non-negative y stays non-negative."""
    margin = MAX_EXTRAPOLATION * np.ptp(y)
    lower = y.min() - margin if y.min() < 0 else max(y.min() - margin, 0)
    bounds = scale.link(np.array([lower, y.max() + margin]))
    return float(bounds[0]), float(bounds[1])


@dataclass(frozen=True, eq=False)
class LearnerFit:
    """A learner's held-out mean at the first rows of a split: as fitted, and within y's range."""

    unbounded: Floats
    bounded: Floats
    is_out_of_range: Bools


@dataclass(frozen=True, eq=False)
class Trend:
    """``columns`` are the covariates that have a trend."""

    scale: Scale
    columns: list[int]
    encoder: Encoder
    models: list[_core.Model]
    weight: float = 1.0

    def extend(self, split: Split, fit: LearnerFit) -> Floats:
        """A compressed tail distorts the whole fit, whereas the bounds affect only their rows."""
        rows = np.arange(len(fit.bounded))
        if not self.columns:
            rows = rows[fit.is_out_of_range]
        regressors = _stack_regressors(split, self.scale, self.columns, fit, rows)
        linear = _core.cross_predict(
            self.models, self.encoder.encode(regressors), split.folds[rows]
        )
        mean = fit.bounded.copy()
        mean[rows] += self.weight * (self.scale.mean(linear) - mean[rows])
        return mean


def fit_trend(split: Split, scales: Sequence[Scale], fit: LearnerFit) -> Trend | None:
    """Return the best trend under the links in ``scales``, or None if there is none."""
    samples = split.samples
    columns, is_in_tail = _find_trend_columns(split)
    weights = samples.weights[: samples.n] * (fit.is_out_of_range | is_in_tail)
    if not weights.any():
        return None
    unit = np.ptp(samples.y)
    trends = [_fit_linear_model(split, scale, columns, fit) for scale in scales]
    residuals = [(samples.y - trend.extend(split, fit)) / unit for trend in trends]
    best = int(
        np.argmin(
            [np.sum(samples.weights[: samples.n] * np.square(values)) for values in residuals]
        )
    )
    errors = (samples.y - fit.bounded) / unit
    weight = _fit_trend_weight(errors, residuals[best], weights)
    return replace(trends[best], weight=weight) if weight or columns else None


def estimate_edge_slope(x: Floats, y: Floats) -> tuple[float, Bools]:
    """Return the least slope from the median of x to its highest rows, and a mask of those rows.

    ``y`` is standardized. The slope is 0 unless all of them lie beyond 1, or all beyond −1.
    """
    known = x[~np.isnan(x)]
    ranks = [len(known) // 2, -min(MIN_SUPPORT_ROWS, len(known))]
    median, edge = np.partition(known, ranks)[ranks] if len(known) else (0.0, 0.0)
    is_edge = x >= edge
    if edge <= median:
        return 0.0, is_edge
    slopes = [np.min((sign * y[is_edge] - 1) / (x[is_edge] - median)) for sign in (-1, 1)]
    return float(max(*slopes, 0)), is_edge


def _find_trend_columns(split: Split) -> tuple[list[int], Bools]:
    """Return the covariates that have a trend, and the source's rows in their tails."""
    samples, values = split.samples, split.features.columns
    y = samples.y / np.ptp(samples.y)
    y = (y - y[samples.labelled].mean()) / y[samples.labelled].std()
    columns, is_in_tail = [], np.zeros(samples.n, bool)
    for encoding in split.features.encoder.encodings:
        column = values[:, encoding.covariate]
        for sign, limit in zip((-1, 1), encoding.linear_range, strict=True):
            if np.isfinite(limit) and np.any(column > limit if sign > 0 else column < limit):
                x = np.where(samples.labelled, sign * column[: samples.n] / 2, np.nan)
                slope, is_edge = estimate_edge_slope(x, y)
                if slope:
                    columns.append(encoding.covariate)
                    is_in_tail |= is_edge | (x > sign * limit / 2)
    return list(dict.fromkeys(columns)), is_in_tail


def _stack_regressors(
    split: Split, scale: Scale, columns: list[int], fit: LearnerFit, rows: Ints | slice
) -> Floats:
    values = [split.features.columns[rows, column] for column in columns]
    return np.array([scale.link(fit.unbounded[rows]), *values]).T


def _fit_linear_model(split: Split, scale: Scale, columns: list[int], fit: LearnerFit) -> Trend:
    y = split.samples.y
    regressors = _stack_regressors(split, scale, columns, fit, slice(len(y)))
    count = regressors.shape[1]
    encoder = Encoder(regressors, len(y), [0] * count, untamed=range(count))
    learner = _core.Ridge() if scale.loss == "squared" else _core.Sieve(0, encoder.width)
    task = split.task(scale, y, *compute_extrapolation_bounds(y, scale)).compiled
    features = encoder.encode(regressors)
    [models] = _core.cross_fit(learner, features, [task], split.folds, split.held_out, [0])
    return Trend(scale, columns, encoder, models)


def _fit_trend_weight(errors: Floats, trend_errors: Floats, weights: Floats) -> float:
    """``errors`` are those of the bounded mean. Only the extreme rows have ``weights``."""
    difference = errors - trend_errors
    leverage = weights * np.square(difference)
    weight = np.clip(np.sum(weights * difference * errors) / (leverage.sum() or np.inf), 0, 1)
    # The mean square keeps one row that is fitted exactly by chance from giving an infinite z.
    squares = np.square(errors - weight * difference)
    variance = np.sum(weights * leverage * (squares + squares.mean()))
    z = weight * leverage.sum() / np.sqrt(variance + 1e-300)
    return float(weight * compute_shrinkage_weight(z))
