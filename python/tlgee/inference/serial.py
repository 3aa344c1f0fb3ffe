"""The long-run variance of a parameter's influence values, if successive rows are dependent.

A variance-ratio test (Lo and MacKinlay, 1988), pooled over detrended segments, decides. Neither a
smooth trend nor a few steps pass it. The variance is then Geyer's (1992) initial positive sequence
estimator, on the residuals from the means of any sort keys.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from tlgee import _core
from tlgee._linalg import group_sums
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.inference.reference import Reference
from tlgee.inference.sort_keys import find_sort_cells
from tlgee.inference.thresholds import SIGNIFICANCE_LEVEL
from tlgee.inference.units import BOTH, SOURCE, TARGET, Units

# Fewer segments mistake a trend's curvature for dependence, and more miss groups of 100 rows in
# 2,000. Set by a power study on series such as those of bench/variance.py.
SEGMENT_COUNT = 10
# The lag window's greatest share of the rows, which leaves 4 degrees of freedom, as 5 clusters do.
MAX_WINDOW_SHARE = 0.25

_SORT_CELLS: WeakKeyDictionary[Samples, dict[bool, Ints]] = WeakKeyDictionary()


@dataclass(frozen=True)
class SerialVariance:
    """What autocovariances add to one sample's sum of squares, and the df of the total."""

    excess: float
    squares: float
    df: float


def estimate_serial_variances(
    samples: Samples, units: Units, influence: Floats
) -> dict[int, SerialVariance]:
    """Return an estimate for each side on which one parameter's ``influence`` is autocorrelated.

    A sample with clusters or counts has its dependence described already.
    """
    variances = {}
    for side, positions in units.by_side.items():
        is_target = side == TARGET and samples.origins is None
        design = samples.designs[is_target]
        if design.clusters is not None or design.cells is not None:
            continue
        series, rows = influence[positions], units.ids[positions]
        if samples.clusters is not None:
            rows = _get_unit_rows(samples, rows)
            order = np.argsort(rows, kind="stable")
            series, rows = series[order], rows[order]
        if not series.all():  # rows outside the parameter's domain
            series, rows = series[series != 0], rows[series != 0]
        if variance := _estimate_sample_variance(samples, is_target, series, rows):
            variances[side] = variance
    return variances


def sum_excess_variances(by_parameter: list[dict[int, SerialVariance]]) -> Floats:
    """Return each parameter's ``excess``, summed over the sides."""
    return np.array([sum(part.excess for part in sides.values()) for sides in by_parameter], float)


def has_dependent_source(variances: dict[int, SerialVariance]) -> bool:
    return SOURCE in variances or BOTH in variances


def describe_sides(sides: tuple[int, ...]) -> str:
    names = {SOURCE: "the source", TARGET: "the target", BOTH: "the source"}
    return "in " + " and ".join(dict.fromkeys(names[side] for side in sides))


def _get_unit_rows(samples: Samples, unit_ids: Ints) -> Ints:
    """Return each unit's row. One that is in both samples has its source row."""
    rows = samples.unit_rows[unit_ids]
    if samples.origins is None:
        return rows
    return np.append(np.arange(samples.n), samples.origins)[rows]


def _estimate_sample_variance(
    samples: Samples, is_target: bool, series: Floats, rows: Ints
) -> SerialVariance | None:
    if samples.given_strata is not None:
        series = _center_groups(series, samples.strata.codes[rows])
    if not _is_autocorrelated(series):
        return None
    cache = _SORT_CELLS.setdefault(samples, {})
    if is_target not in cache:
        cache[is_target] = find_sort_cells(samples, is_target)
    cells = cache[is_target][rows - samples.n * is_target]
    residuals = _center_groups(series, cells)
    if not _is_autocorrelated(residuals):
        return None
    batch_length = round(len(series) ** (1 / 3))
    variance, window = _core.estimate_long_run_variance(residuals, batch_length, MAX_WINDOW_SHARE)
    # Each estimated mean removes the window's share of the variance, to first order.
    variance *= 1 + min(window * len(np.unique(cells)), 1)
    excess = variance - float(np.square(residuals).sum())
    squares = float(np.square(series).sum())
    return SerialVariance(excess, squares, 1 / window) if excess > 0 else None


def _center_groups(series: Floats, codes: Ints) -> Floats:
    if not len(series):
        return series
    means = group_sums(codes, series[:, None])[:, 0] / np.maximum(np.bincount(codes), 1)
    centred: Floats = series - means[codes]
    return centred


def _is_autocorrelated(series: Floats) -> bool:
    """Test that the variance ratio exceeds 1 at some batch length."""
    # Rows that are sorted by an absent column have their steepest trend in the outer segments.
    ratios = _core.compute_variance_ratios(series, SEGMENT_COUNT)[:, 1:-1]
    level_count, count = ratios.shape
    batch_lengths = 2.0 ** np.arange(1, level_count + 1)[:, None]
    z = (ratios - 1) * np.sqrt(len(series) / SEGMENT_COUNT / (2 * (batch_lengths - 1)))
    critical_sum = (count * Reference().critical(2 * SIGNIFICANCE_LEVEL)) ** 0.5
    # Each z is winsorised so that it takes more than half of the segments to reject.
    return bool(np.any(np.minimum(z, 2 * critical_sum / count).sum(axis=1) > critical_sum))
