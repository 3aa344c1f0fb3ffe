"""The law of Y given X, fitted on ranks so that it keeps Y's support and no outlier can move it.

The normal score of y's rank is modelled as location(x) + scale(x) × error. The error's law is read
from held-out residuals, separately for rows of low to high location, so that its shape can vary.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from tlgee import _core
from tlgee._typing import Floats, Ints
from tlgee.nuisance.law import MeanModel
from tlgee.nuisance.learners import DEFAULT_LEARNER
from tlgee.nuisance.outcome_mean import two_values
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import Scale


@dataclass(frozen=True)
class RankOptions:
    """The hyperparameters of the distribution on ranks.

    Attributes:
        min_rows_per_table: Each table of error quantiles has at least this many rows.
        score_margin: The location may pass the range of the normal scores by this much.
        max_log_scale: The bound on the log of a row's scale over the mean scale.
        marginal_draws: The draws from which the model's marginal distribution is tabulated.
    """

    error_quantile_count: int = 1025
    min_rows_per_table: int = 200
    max_tables: int = 32
    score_margin: float = 0.5
    max_log_scale: float = 2.5
    marginal_draws: int = 30_000
    cells_per_row: int = 16
    max_cells: int = 16384


OPTIONS = RankOptions()


def marginal_law(y: Floats, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """Return y's distinct values, the share of rows below each and last 1, and each row's value."""
    values, codes = np.unique(y, return_inverse=True)
    shares = np.concatenate([[0], np.cumsum(np.bincount(codes, weights))])
    return values, shares / shares[-1], codes


def normal_scores(shares: Floats) -> Floats:
    """Return the normal quantile of each value's middle rank."""
    scores: Floats = scipy.special.ndtri(np.clip((shares[:-1] + shares[1:]) / 2, 1e-6, 1 - 1e-6))
    return scores


def class_law(classes: Floats, probabilities: Floats) -> _core.Law:
    """Return the law with these N × classes probabilities."""
    cumulative = np.cumsum(probabilities, axis=1)
    return _core.CellLaw(classes, np.arange(len(classes) + 1), cumulative / cumulative[:, -1:])


class LawAroundMean:
    """The conditional law, given a held-out estimate of the conditional mean to lean on."""

    def __init__(self, split: Split, mean: MeanModel) -> None:
        n, y = split.samples.n, split.samples.y
        self._mean, self._ends = mean, two_values(y)
        if self._ends is not None:
            return
        weights = split.samples.weights[:n]
        values, shares, codes = marginal_law(y, weights)
        z = normal_scores(shares)[codes]
        margin, bound = OPTIONS.score_margin, OPTIONS.max_log_scale
        tasks = {"location": split.task(Scale("squared"), z, z.min() - margin, z.max() + margin)}
        [self._location] = DEFAULT_LEARNER.cross_fit(split, tasks, [mean.mean(split)])
        location = self._location.predict(split, [mean.mean(split)])
        residuals = z - location[:n]
        self._spread = float(np.abs(residuals).mean()) + 1e-6
        task = split.task(Scale("poisson", unit=self._spread), np.abs(residuals), -bound, bound)
        [self._scale] = DEFAULT_LEARNER.cross_fit(split, {"scale": task}, [location])
        scale = self._spread * np.exp(self._scale.predict(split, [location])[:n])
        errors = residuals / scale

        counted = np.flatnonzero(weights)
        self._cuts = _cuts(location[counted])
        tables = np.searchsorted(self._cuts, location[:n], side="right")
        groups = (counted[tables[counted] == table] for table in range(len(self._cuts) + 1))
        self._errors = np.array([_quantiles(errors[rows], weights[rows]) for rows in groups])

        # Scores map to outcomes through the model's own marginal law, not the normal one. Its
        # draws over the source then have the data's marginal law, atoms and tails included.
        nodes = -(-OPTIONS.marginal_draws // n)
        cells = min(OPTIONS.max_cells, max(OPTIONS.cells_per_row * n, 2 * nodes))
        scores = _core.RankLaw(np.arange(float(cells)), self._errors, location[:n], scale, tables)
        draws = _core.Imputation(scores, False, nodes, split.seed("marginal")).draws(0, n)
        masses = np.bincount(draws.ravel().astype(np.int64), weights.repeat(nodes), cells)
        middles = (np.cumsum(masses) - masses / 2) / masses.sum()
        self._outcomes = values[np.searchsorted(shares[1:-1], middles, side="right")]

    def distribution(self, split: Split) -> _core.Law:
        mean = self._mean.mean(split)
        if self._ends is not None:
            low, high = self._ends
            chance = (mean - low) / (high - low or 1.0)
            return class_law(self._ends, np.column_stack([1 - chance, chance]))
        location = self._location.predict(split, [mean])
        scale = self._spread * np.exp(self._scale.predict(split, [location]))
        tables = np.searchsorted(self._cuts, location, side="right")
        return _core.RankLaw(self._outcomes, self._errors, location, scale, tables)


def _cuts(location: Floats) -> Floats:
    """Cut the rows into groups of about equal size, never between equal locations."""
    ordered = np.sort(location)
    size = max(OPTIONS.min_rows_per_table, len(ordered) // OPTIONS.max_tables)
    cuts, first = [], 0
    while first + 2 * size <= len(ordered):
        first = int(np.searchsorted(ordered, ordered[first + size - 1], side="right"))
        if len(ordered) - first >= size // 2:
            cuts.append(ordered[first])
    return np.array(cuts)


def _quantiles(errors: Floats, weights: Floats) -> Floats:
    """Quantiles at even steps. The i-th of k values stands at i / (k + 1), as a new value would."""
    order = np.argsort(errors)
    weights = weights[order] / weights.mean()
    positions = (np.cumsum(weights) - weights / 2 + 0.5) / (len(errors) + 1)
    return np.interp(np.linspace(0, 1, OPTIONS.error_quantile_count), positions, errors[order])
