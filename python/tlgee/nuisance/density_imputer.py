"""The conditional density as a density ratio (Yan and Chen, 2024).

With Ỹ drawn from an auxiliary law independently of X, p(y | x) is the auxiliary density times the
ratio of (X, Y) to (X, Ỹ). The auxiliary law here is the source's own law of Y, which covers its
support exactly. The ratio is recalibrated on held-out pairs, tabulated over cells of y's ranks and
normalised in each row.
"""

from dataclasses import dataclass

import numpy as np

from tlgee import _core
from tlgee._arguments import one_of
from tlgee._runtime import counted
from tlgee._typing import Floats, Ints
from tlgee.nuisance.crossfit import BuiltinLearner, Recalibration
from tlgee.nuisance.features import Encoder
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.law import LawModel, MeanModel
from tlgee.nuisance.learners import as_learner
from tlgee.nuisance.outcome_mean import OutcomeMean
from tlgee.nuisance.ranks import marginal_law, normal_scores
from tlgee.nuisance.ratio import loss_bound
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import Scale, Task

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class DensityOptions:
    """The hyperparameters of the conditional density.

    Attributes:
        table_entries: Rows × cells of y, within ``cell_count_range``.
        auxiliary_rows: Auxiliary pairs in all, at 1 to ``max_copies`` for each source row.
        jitter: The noise that is added to the mean in training, in median absolute residuals.
    """

    table_entries: int = 2**25
    cell_count_range: tuple[int, int] = (16, 96)
    auxiliary_rows: int = 20_000
    max_copies: int = 6
    jitter: float = 0.2


OPTIONS = DensityOptions()


class DensityRatioImputer(Imputer):
    """Learns the conditional density of Y with the losses and learners of ``DivergenceRatio``.

    Args:
        learner: ``Sieve()`` (the default) or ``Network()``. It also fits the conditional mean.
        divergence: "kl", "reverse-kl", "pearson", "hellinger" or "logistic".
    """

    has_adjustable_mean = False

    def __init__(self, learner: BuiltinLearner | None = None, divergence: str = "logistic") -> None:
        as_learner(learner)
        self.learner = learner
        self.divergence = one_of(divergence, "divergence", _core.divergence_names())

    def fit_mean(self, split: Split) -> MeanModel:
        return OutcomeMean(as_learner(self.learner), split)

    def fit_law(self, split: Split, mean: MeanModel) -> LawModel:
        return _DensityModel(split, mean, as_learner(self.learner), self.divergence)


class _RankCells:
    """The source's outcomes, cut evenly in normal score without parting equal values."""

    def __init__(self, y: Floats, weights: Floats, most: int) -> None:
        kept = weights > 0
        values, shares, codes = marginal_law(y[kept], weights[kept])
        cell_of_value = np.arange(len(values))
        if len(values) > most:
            scores = normal_scores(shares)
            cuts = np.linspace(scores[0], scores[-1], most + 1)[1:-1]
            cell_of_value = np.unique(np.searchsorted(cuts, scores), return_inverse=True)[1]
        self.of_row = np.zeros(len(y), np.int64)
        self.of_row[kept] = cell_of_value[codes]
        sizes = np.bincount(self.of_row[kept])
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.shares = np.bincount(self.of_row, weights) / weights.sum()
        edges = np.concatenate([[0], np.cumsum(self.shares)])
        # A cell's outcomes are equally likely, so they are its weighted quantiles at even steps.
        ranks = np.interp(np.arange(len(codes)) + 0.5, self.starts, edges)
        self.outcomes = values[np.searchsorted(shares[1:-1], ranks, side="right")]
        self.scores = normal_scores(edges)
        self.middles = self.outcomes[(self.starts[:-1] + self.starts[1:]) // 2]

    def guides(self, cells: Ints, mean: Floats) -> list[Floats]:
        """The residual makes a law that only shifts with the mean easy to learn."""
        return [self.scores[cells], mean, self.middles[cells] - mean]


class _DensityModel:
    def __init__(
        self, split: Split, mean: MeanModel, learner: BuiltinLearner, divergence: str
    ) -> None:
        samples, n, rng = split.samples, split.samples.n, split.rng("auxiliary")
        most = int(
            np.clip(OPTIONS.table_entries // len(samples.weights), *OPTIONS.cell_count_range)
        )
        self._mean, self._encoder = mean, split.features.encoder
        self._cells = cells = _RankCells(samples.y, samples.weights[:n], most)
        copies = int(np.clip(OPTIONS.auxiliary_rows // n, 1, OPTIONS.max_copies))
        auxiliary = rng.choice(len(cells.shares), copies * n, p=cells.shares)
        rows = np.tile(np.arange(n), copies + 1)
        scores, means, residuals = cells.guides(
            np.concatenate([cells.of_row, auxiliary]), mean.mean(split)[rows]
        )
        # Each fold's mean comes from another fit. Where the mean is nearly flat, the gaps between
        # those fits are all that it varies by, and a learner would extrapolate across them.
        blur = OPTIONS.jitter * np.median(np.abs(residuals[:n])) * rng.normal(size=n)
        guides, folds = [scores, means + blur[rows], residuals], split.folds[rows]
        self._guide_encoder = Encoder.of_guides(guides, n)
        pairs = self._pairs(split, rows, guides)
        # The other losses are ruled by a few extreme pairs, so they start from a logistic fit.
        self._stages: list[tuple[Encoder, list[_core.Model]]] = []
        fits: list[Floats] = []
        for name in dict.fromkeys(["logistic", divergence]):
            earlier, tasks = Encoder.of_guides(fits, n), [_task(split, name, rows).compiled]
            guided, seeds = pairs.join(earlier.encode(fits)), [split.seed("density")]
            [models] = _core.cross_fit(
                learner.compiled(earlier.width), guided, tasks, folds, split.held_out, seeds
            )
            fits = [_core.cross_predict(models, guided, folds)]
            self._stages.append((earlier, models))
        self._curve = Recalibration.fit(fits[0], _task(split, "logistic", rows), n)[0]

    def _pairs(self, split: Split, rows: Ints, guides: list[Floats]) -> _core.BinnedFeatures:
        covariates = split.features.encoded_by(self._encoder).take(rows)
        return covariates.join(self._guide_encoder.encode(guides))

    def distribution(self, split: Split) -> _core.Law:
        cells, mean, count = self._cells, self._mean.mean(split), len(self._cells.shares)
        cumulative = np.empty((len(mean), count), np.float32)
        for begin in counted(range(0, len(mean), _BLOCK_ROWS)):
            block = np.arange(begin, min(begin + _BLOCK_ROWS, len(mean)))
            rows = block.repeat(count)
            guides = cells.guides(np.tile(np.arange(count), len(block)), mean[rows])
            pairs = self._pairs(split, rows, guides)
            fits: list[Floats] = []
            for earlier, models in self._stages:
                guided = pairs.join(earlier.encode(fits))
                fits = [_core.cross_predict(models, guided, split.folds[rows])]
            ratio = np.exp(self._curve.predict(fits[0]))
            sums = np.cumsum(ratio.reshape(-1, count) * cells.shares, axis=1)
            cumulative[block] = sums / sums[:, -1:]
        return _core.CellLaw(cells.outcomes, cells.starts, cumulative)


def _task(split: Split, divergence: str, rows: Ints) -> Task:
    """The loss over the n observed pairs, then the auxiliary ones, made from these rows."""
    samples = split.samples
    sizes = [samples.n, len(rows) - samples.n]
    # However large the sample, many pairs have a ratio near 0, so the bound must not grow.
    bound = loss_bound(divergence, rows=1)
    return Task(
        Scale(divergence),
        np.repeat([1, 0], sizes),
        samples.weights[rows] * np.repeat([1, sizes[0] / sizes[1]], sizes),
        rows if samples.clusters is None else split.groups(rows),
        (-bound, bound),
    )
