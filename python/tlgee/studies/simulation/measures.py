"""How well a method did for one parameter, each measure with its Monte-Carlo standard error."""

import numpy as np

from tlgee._typing import Bools, Floats

Measure = tuple[float, float]


def average(values: Floats | Bools) -> Measure:
    """Return the mean and its standard error; for zeros and ones, the binomial's."""
    if not len(values):
        return np.nan, np.nan
    mean = float(np.mean(values))
    if len(values) < 2 or not np.isfinite(mean):
        return mean, np.nan
    return mean, float(np.std(values, ddof=values.dtype != bool) / np.sqrt(len(values)))


def _root(square: Measure) -> Measure:
    """The delta method, which unlike the usual formula does not take the estimates to be normal."""
    root = square[0] ** 0.5
    return root, square[1] / (2 * root) if root else square[1]


def of_estimates(errors: Floats) -> dict[str, Measure]:
    """``errors`` are estimate − truth, in the replications that did not fail."""
    bias, count = average(errors), len(errors)
    spread = (errors - bias[0]) ** 2 * (count / (count - 1) if count > 1 else np.nan)
    return {"bias": bias, "sd": _root(average(spread)), "rmse": _root(average(errors**2))}


def of_intervals(lower: Floats, upper: Floats, truth: float, null: float) -> dict[str, Measure]:
    """A failure has NaN ends. It counts against coverage, and is left out of the other two."""
    answered = ~(np.isnan(lower) | np.isnan(upper))
    return {
        "coverage": average((lower <= truth) & (truth <= upper)),
        "width": average((upper - lower)[answered]),
        "rejection": average(((null < lower) | (upper < null))[answered]),
    }
