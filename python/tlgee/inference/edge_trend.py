"""The error of imputing at target rows that lie beyond an edge at which y is extreme.

A few such rows are too small a share of the target to be an unsupported region, yet each can
outweigh many others. Its error is the rise of the secant from the source's centre to its edge,
or that of the imputer's trend if it is more, as far as the imputer does not follow that trend.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.estimands.response import spread
from tlgee.inference.regions import RANGE_PADDING
from tlgee.nuisance.trend import estimate_edge_slope


@dataclass(frozen=True, eq=False)
class EdgeTrend:
    """``errors`` are those of the target's ``rows``, in standard deviations of y."""

    column: Hashable
    rows: Ints
    errors: Floats


_EDGE_TRENDS: WeakKeyDictionary[Samples, list[EdgeTrend]] = WeakKeyDictionary()


def get_edge_trends(samples: Samples) -> list[EdgeTrend]:
    if samples not in _EDGE_TRENDS:
        _EDGE_TRENDS[samples] = _find_edge_trends(samples)
    return _EDGE_TRENDS[samples]


def _find_edge_trends(samples: Samples) -> list[EdgeTrend]:
    n, covariates, std = samples.n, samples.covariates, spread(samples.y, samples.weights)
    if std == 0:
        return []
    labelled = np.flatnonzero(samples.labelled) if samples.weighted else slice(n)
    y = (samples.y - np.average(samples.y, weights=samples.weights[:n]))[labelled] / std
    source, target = covariates.values[labelled], covariates.values[n:]
    # The covariates are halved, so that no difference overflows.
    lower, upper = np.fmin.reduce(source) / 2, np.fmax.reduce(source) / 2
    margins = RANGE_PADDING**2 * (upper - lower)
    trends = []
    for sign, edges, extremes in [(-1, lower, np.fmin), (1, upper, np.fmax)]:
        starts = sign * edges + margins
        for index in np.flatnonzero(sign * extremes.reduce(target) / 2 > starts):
            is_number = covariates.levels[index] is None
            if is_number and (slope := estimate_edge_slope(sign * source[:, index] / 2, y)[0]):
                distances = sign * target[:, index] / 2 - starts[index]
                rows = np.flatnonzero(distances > 0)
                errors = np.minimum(distances[rows], np.ptp(y) / slope) * slope
                trends.append(EdgeTrend(covariates.names[index], n + rows, errors))
    return trends
