"""Auxiliary columns: those that a question reads, though they are not covariates.

If such a column says more about y than the covariates do, the imputations are wrong in just the
way that the question looks at. So that question's nuisances get the column.
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress

import numpy as np
import scipy

from tlgee._typing import Floats, Ints
from tlgee.data import Covariate, Samples
from tlgee.data.names import Names, listing
from tlgee.errors import InputError, TlgeeError
from tlgee.estimands.base import EstimatingEquations, Question
from tlgee.estimands.row_function import RowFunction
from tlgee.estimands.scorer import METHODS, Scorer
from tlgee.inference.blocks import pilot_root
from tlgee.inference.thresholds import SIGNIFICANCE_LEVEL
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.outcome_mean import without_outliers


def find_auxiliary_columns(
    nuisances: Nuisances, question: Question, by: Iterable[Hashable]
) -> Names:
    """Return the auxiliary columns of a question and its subgroups, in the table's order."""
    samples = nuisances.samples
    if not samples.carried:
        return ()
    used = {*by, *question.columns, *_find_function_columns(nuisances, question)}
    return tuple(name for name in samples.carried if name in used and _is_readable(samples, name))


def _find_function_columns(nuisances: Nuisances, question: Question) -> list[Hashable]:
    """A user's function is tried at the source's own solution, which needs no nuisance."""
    if question.function is None or question.outcome is None:
        return []
    theta = np.ones(len(question.names))
    with suppress(TlgeeError):
        scorer = Scorer(nuisances.in_arm(question.arm).about(question.outcome), METHODS["source"])
        first, *others = question.systems(scorer, pilot_root)
        if isinstance(first, EstimatingEquations) and not others:
            theta = first.to_user(first.search.start)
    function = question.function(theta)
    return function.carried_columns() if isinstance(function, RowFunction) else []


def _is_readable(samples: Samples, name: Hashable) -> bool:
    try:
        samples.covariate(name)
    except InputError:  # such as a row identifier
        return False
    return True


def check_omitted_columns(nuisances: Nuisances, names: Names) -> None:
    """Raise if a column that the learners cannot take predicts their held-out residuals."""
    columns = [nuisances.samples.covariate(name) for name in names]
    if predictive := [column.name for column in columns if _predicts_residuals(nuisances, column)]:
        raise InputError(
            f"The question uses {listing(predictive)}, which bears on y beyond what the learners "
            "allow for. List it in covariates=, and give the learners a way to use it."
        )


def _predicts_residuals(nuisances: Nuisances, column: Covariate) -> bool:
    """Test the residuals' mean, slope and spread across the column's bins."""
    samples = nuisances.samples
    rows = np.flatnonzero(samples.labelled)
    fit = np.mean([law.exact_mean[rows] for law in nuisances.laws], axis=0)
    residuals = without_outliers(samples.y[rows] - fit)
    residuals /= np.abs(residuals).max() or 1.0
    moments = [residuals, residuals * (fit - fit.mean()) / (np.ptp(fit) or 1.0)]
    if nuisances.learning.imputer.takes_any_columns:  # a user's sampler may model the spread
        moments.append(np.abs(residuals))
    clusters = None if samples.clusters is None else samples.clusters[rows]
    bins = _assign_bins(column, rows)
    pvalue = min(_test_bin_means(values - values.mean(), bins, clusters) for values in moments)
    return pvalue * len(moments) < SIGNIFICANCE_LEVEL


def _assign_bins(column: Covariate, rows: Ints) -> Ints:
    """Return a category's levels, or for numbers Sturges' count of quantile bins."""
    _, codes, counts = np.unique(column.values[rows], return_inverse=True, return_counts=True)
    bin_count = len(rows).bit_length()
    if column.levels is not None or len(counts) <= bin_count:
        return codes
    bins: Ints = ((np.cumsum(counts) - counts / 2) * bin_count // len(rows)).astype(np.int64)[codes]
    return bins


def _test_bin_means(values: Floats, bins: Ints, clusters: Ints | None) -> float:
    """Return the p-value of the score test that the values have mean 0 in each bin."""
    if clusters is not None:
        cells, positions = np.unique(bins * (clusters.max() + 1) + clusters, return_inverse=True)
        values, bins = np.bincount(positions, values).astype(float), cells // (clusters.max() + 1)
    sums, squares = np.bincount(bins, values), np.bincount(bins, values * values)
    used = squares > 0
    if used.sum() < 2:
        return 1.0
    return float(scipy.special.chdtrc(used.sum(), np.sum(sums[used] ** 2 / squares[used])))
