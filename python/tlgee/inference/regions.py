"""The support measure: the regions of covariate space that have target rows and no source rows.

A region is one tail of a numeric column, some levels of a column, or the upper tail of the density
ratio. Two samples of one population also leave such regions, and the scores' variance covers that.
So of a region with target share q, only √(q² − a²) is unsupported, where a is the share that
sampling explains.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from tlgee import _core
from tlgee._typing import Bools, Floats, Ints
from tlgee.data import Covariate, Samples
from tlgee.data.column import dense_codes
from tlgee.data.limits import MIN_SOURCE_ROWS, MIN_SUPPORT_ROWS
from tlgee.data.names import label
from tlgee.nuisance.nuisances import Nuisances, RatioValues

# The distance from the source's range, as a fraction of it, at which a row counts in full. It is
# part of the public definition of ``Overlap.outside``.
RANGE_PADDING = 0.25
# The share of the target that one row of a large source can represent. Of 0.01, 0.02 and
# 1 / √n, it best separates NSW to CPS (refused) from Beijing's stations (answered).
MAX_ROW_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Region:
    """Target rows that the source does not support.

    Attributes:
        description: Where the rows are, for messages.
        rows: Their indices among all N rows.
        fractions: The part of each row's weight that is unsupported, from 0 to 1.
        cells: A code for each row. The errors of different cells are independent.
        edge_rows: For a column's tail, the source's outermost rows.
        distances: For a column's tail, each row's distance from the source's range, from 0 to 1.
        is_joint: Whether the density ratio found it, and not one column.
    """

    description: str
    rows: Ints
    fractions: Floats
    cells: Ints
    edge_rows: Ints | None = None
    distances: Floats | None = None
    is_joint: bool = False


@dataclass(frozen=True, eq=False)
class OutsideRows:
    """The target rows in a column's unseen levels, or beyond its padded range.

    ``excess`` is their share, less what sampling and the source's small levels explain.
    """

    rows: Ints
    share: float
    excess: float


@dataclass(frozen=True, eq=False)
class SupportMeasure:
    """How some source rows support some target rows.

    Attributes:
        outside: By column; columns with no such rows are left out.
        missing_shares: By column, the source's and the target's, if the target has missing values.
    """

    regions: list[Region] = field(default_factory=list)
    outside: dict[Hashable, OutsideRows] = field(default_factory=dict)
    missing_shares: dict[Hashable, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Comparison:
    """Rows of positive weight. A row's share is 1 over its sample's effective row count."""

    source: Ints
    target: Ints
    shares: Floats
    source_row_share: float
    target_row_share: float
    clusters: Ints | None

    def compute_allowance(
        self, mask: Bools | None = None, local_share: float = 0.0, multiplicity: float = 1.0
    ) -> float:
        """Return the share that sampling explains in the region of the target rows in ``mask``.

        ``local_share`` is the target's share for each source row next to the region.
        """
        cluster_size = 1.0
        if self.clusters is not None and mask is not None:
            cluster_size = mask.sum() / len(np.unique(self.clusters[self.target[mask]]))
        source_share = max(cluster_size * self.source_row_share, local_share)
        share = source_share + cluster_size * self.target_row_share
        return float(-np.expm1(-MIN_SUPPORT_ROWS * multiplicity * share))


_MEASURES: WeakKeyDictionary[Nuisances | RatioValues, SupportMeasure] = WeakKeyDictionary()


def get_support_measure(nuisances: Nuisances) -> SupportMeasure:
    """Return the measure of all rows. Outcomes with the same labelled rows share one."""
    weights = nuisances.samples.weights
    is_shared = weights is nuisances.ratio.splits[0].samples.weights
    key = nuisances.ratio if is_shared else nuisances
    if key not in _MEASURES:
        _MEASURES[key] = measure_support(nuisances, np.arange(len(weights)))
    return _MEASURES[key]


def measure_support(nuisances: Nuisances, rows: Ints) -> SupportMeasure:
    """Compare the source rows with the target rows among ``rows``, which are increasing indices."""
    samples = nuisances.samples
    measure = SupportMeasure()
    comparison = _make_comparison(samples, rows)
    if comparison is None:
        return measure
    covariates = samples.covariates
    ranges = _core.compare_ranges(
        covariates.values, comparison.source, comparison.target, comparison.shares
    )
    for index, (low, high, below, above, *missing) in enumerate(ranges.T.tolist()):
        column = covariates[index]
        if missing[1] > 0:
            measure.missing_shares[column.name] = (missing[0], missing[1])
        if column.levels is not None or missing[1] > comparison.compute_allowance() or low > high:
            _measure_levels(measure, comparison, column)
        if column.levels is None and low <= high and below + above > 0:
            _measure_range(measure, comparison, column, (low, high), 2 * len(covariates.names))
    # A flexible model separates any two samples that it was fitted on.
    if nuisances.ratio.fits[0].held_out:
        measure.regions.extend(_find_ratio_region(comparison, nuisances.ratio.log_ratio))
    return measure


def _make_comparison(samples: Samples, rows: Ints) -> _Comparison | None:
    rows = rows[samples.weights[rows] > 0]
    source, target = np.split(rows, [np.searchsorted(rows, samples.n)])
    if not len(source) or not len(target):
        return None
    source_shares, shares = (
        samples.weights[index] / samples.weights[index].sum() for index in (source, target)
    )
    row_shares = float(np.square(source_shares).sum()), float(np.square(shares).sum())
    return _Comparison(source, target, shares, *row_shares, samples.clusters)


def _compute_fraction(share: float | Floats, allowance: float) -> Floats:
    """Return √(share² − allowance²) / share, or 0 if the allowance is the greater."""
    fraction: Floats = np.sqrt(1 - np.square(allowance / np.maximum(share, allowance)))
    return fraction


def _select_highest(values: Floats, count: int) -> Bools:
    """Select the ``count`` highest values that are not NaN, and any that tie with them."""
    known = values[~np.isnan(values)]
    count = min(count, len(known))
    is_highest: Bools = values >= np.partition(known, -count)[-count]
    return is_highest


def _estimate_local_share(source: Floats, target: Floats, shares: Floats) -> float:
    """Return the target's share for each source row, within the source's upper tail."""
    tail = source[_select_highest(source, MIN_SOURCE_ROWS)]
    return float(shares[(target >= tail.min()) & (target <= tail.max())].sum() / len(tail))


def _measure_range(
    measure: SupportMeasure,
    comparison: _Comparison,
    column: Covariate,
    bounds: tuple[float, float],
    tail_count: int,
) -> None:
    """Add the two tails of a numeric column. A refusal allows for all ``tail_count`` tails."""
    low, high = bounds
    values = column.values[comparison.target]
    padding = RANGE_PADDING * high - RANGE_PADDING * low
    is_outside = (values < low - padding) | (values > high + padding)
    multiplicity = 1 + np.log(tail_count)
    allowance = comparison.compute_allowance(multiplicity=multiplicity)
    for sign, bound in [(-1, low), (1, high)]:
        is_beyond = sign * values > sign * bound
        if comparison.shares[is_beyond].sum() <= comparison.compute_allowance():
            continue
        with np.errstate(divide="ignore", over="ignore"):
            distances = np.minimum(np.abs(values[is_beyond] - bound) / padding, 1)
        source = sign * column.values[comparison.source]
        local_share = _estimate_local_share(source, sign * values, comparison.shares)
        tail_allowance = comparison.compute_allowance(is_beyond, local_share)
        allowance = max(
            allowance, comparison.compute_allowance(is_beyond, local_share, multiplicity)
        )
        share = float(np.sum(comparison.shares[is_beyond] * distances))
        if share > tail_allowance:
            rows = comparison.target[is_beyond]
            edge_rows = comparison.source[_select_highest(source, MIN_SUPPORT_ROWS)]
            fractions = distances * _compute_fraction(share, tail_allowance)
            description = f"beyond the source's range of {label(column.name)!r}"
            measure.regions.append(
                Region(description, rows, fractions, np.zeros_like(rows), edge_rows, distances)
            )
    if is_outside.any():
        share = float(comparison.shares[is_outside].sum())
        rows = comparison.target[is_outside]
        measure.outside[column.name] = OutsideRows(rows, share, share - allowance)


def _measure_levels(measure: SupportMeasure, comparison: _Comparison, column: Covariate) -> None:
    """Add the levels that have under ``MIN_SUPPORT_ROWS`` source rows. Missing is level 0.

    Each level is a cell, so the errors of many small ones average out. The unseen levels are also
    one cell together, as far as they exceed what the source's own small levels can represent.
    """
    source_count = len(comparison.source)
    counts, shares = _core.count_levels(
        column.values,
        len(column.levels or ()),
        comparison.source,
        comparison.target,
        comparison.shares,
    )
    is_sparse = (counts < MIN_SUPPORT_ROWS) & (shares > 0)
    if not is_sparse.any():
        return
    codes = column.get_level_codes(comparison.target)
    description = f"in levels of {label(column.name)!r} that the source lacks, or nearly"
    # The greatest of L exponential shares is about 1 + log L times their mean.
    multiplicity = 1 + np.log(is_sparse.sum())
    level_allowance = comparison.compute_allowance(is_sparse[codes], multiplicity=multiplicity)
    deficits = np.maximum(shares - counts / source_count, 0) * is_sparse
    fractions = (deficits * _compute_fraction(deficits, level_allowance))[codes] / shares[codes]
    if (mask := fractions > 0).any():
        rows = comparison.target[mask]
        measure.regions.append(Region(description, rows, fractions[mask], codes[mask]))

    is_unseen = (counts[codes] == 0) & (codes > 0)
    if not is_unseen.any():
        return
    rows = comparison.target[is_unseen]
    share = float(comparison.shares[is_unseen].sum())
    # As in Good and Turing's estimate, the levels seen once or twice predict the unseen ones.
    is_rare = (counts > 0) & (counts < MIN_SUPPORT_ROWS)
    local_share = shares[is_rare].sum() / max(counts[is_rare].sum(), 1)
    allowance = comparison.compute_allowance(is_unseen, local_share)
    is_small = is_rare | ((counts > 0) & (counts < MAX_ROW_SHARE * source_count))
    deficit = share - counts[is_small].sum() / source_count - MAX_ROW_SHARE * is_small.sum()
    if deficit > allowance:
        fractions = np.full(len(rows), deficit / share * _compute_fraction(deficit, allowance))
        measure.regions.append(Region(description, rows, fractions, np.zeros_like(rows)))
    largest_share = shares[codes[is_unseen]].max()
    excess = max(deficit - allowance, largest_share - max(allowance, level_allowance))
    measure.outside[column.name] = OutsideRows(rows, share, float(excess))


def compute_unit_maxima(values: Floats, rows: Ints, clusters: Ints | None) -> Floats:
    """Return the values at these rows or, with clusters, the greatest in each of their clusters."""
    if clusters is None:
        return values[rows]
    codes = dense_codes(clusters[rows])
    maxima = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(maxima, codes, values[rows])
    return maxima


def _find_ratio_region(comparison: _Comparison, log_ratio: Floats) -> Iterator[Region]:
    """Yield the target rows whose ratio is above the source's, unless sampling explains them.

    One or two source units far above the third-highest do not extend the source's range. The ratio
    is fitted to separate the samples, so the allowance also has one row's ``MAX_ROW_SHARE``.
    """
    source = compute_unit_maxima(log_ratio, comparison.source, comparison.clusters)
    rank = min(MIN_SUPPORT_ROWS, len(source))
    edge = np.partition(source, -rank)[-rank]
    is_beyond = log_ratio[comparison.target] > min(source.max(), edge + np.log(MIN_SUPPORT_ROWS))
    share = float(comparison.shares[is_beyond].sum())
    if share <= comparison.compute_allowance() or edge == -np.inf:
        return
    local_share = 1 / np.exp(np.minimum(source - edge, 0)).sum()
    allowance = comparison.compute_allowance(is_beyond, local_share) + MAX_ROW_SHARE
    if share > allowance:
        rows = comparison.target[is_beyond]
        fractions = np.full(len(rows), _compute_fraction(share, allowance))
        description = "in combinations of values that the source lacks"
        yield Region(description, rows, fractions, np.zeros_like(rows), is_joint=True)
