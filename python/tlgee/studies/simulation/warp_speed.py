"""The warp-speed bootstrap: one resample in each replication, pooled over all of them.

The errors θ* − θ̂ of all the replications stand in for those of each one's own bootstrap.
"""

import numpy as np

from tlgee._typing import Floats
from tlgee.inference.bootstrap import half_width, wald_tests
from tlgee.studies.simulation.records import Rows


def intervals(rows: Rows, alpha: float) -> tuple[Floats, Floats]:
    """Return the ends, reps × p each, for one method. Its rows hold the limits of the ends."""
    estimates = rows["estimate"]
    margins = np.full(estimates.shape[1], np.nan)
    for k, errors in enumerate(rows["resample_error"].T):
        answered = ~(np.isnan(estimates[:, k]) | np.isnan(rows["upper"][:, k]))
        margins[k] = half_width(errors[answered], alpha) if answered.any() else np.nan
    lower = np.maximum(estimates - margins, rows["lower"])
    return lower, np.minimum(estimates + margins, rows["upper"])


def tests(rows: Rows, truth: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each replication's Wald statistic at the truth, its degrees and its p-value."""
    answered = ~np.isnan(rows["estimate"] + rows["upper"]).any(axis=1)
    errors, changes = rows["resample_error"][answered], rows["estimate"][answered] - truth
    statistics, df, pvalues = np.full((3, len(rows)), np.nan)
    if np.count_nonzero(~np.isnan(errors).any(axis=1)) > len(truth):
        statistics[answered], pvalues[answered] = wald_tests(changes, errors, errors)
        df[answered] = len(truth)
    return statistics, df, pvalues
