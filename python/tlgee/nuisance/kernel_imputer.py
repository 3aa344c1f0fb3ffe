"""Wang and Chen's (2009) kernel imputer, over each row's nearest neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import positive_number, require_memory, whole_number
from tlgee._runtime import counted
from tlgee._typing import Floats, Ints
from tlgee.nuisance.estimators import resampled
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.ranks import marginal_law
from tlgee.nuisance.split import Split

_BLOCK_ROWS = 2560


@dataclass(frozen=True)
class KernelOptions:
    """By default, rows × neighbours is ``table_entries``, within ``neighbour_count_range``."""

    table_entries: int = 2**24
    neighbour_count_range: tuple[int, int] = (16, 256)
    validation_rows: int = 500


OPTIONS = KernelOptions()


class KernelImputer(Imputer):
    """Imputes from the source's outcomes, weighted by a Gaussian kernel in the covariates.

    Args:
        bandwidth: In standard deviations of the covariates. None chooses it by leave-one-out
            cross-validation on the training folds.
        n_neighbors: How many source rows each law uses. None takes up to 256, as memory allows.
    """

    has_adjustable_mean = False

    def __init__(self, bandwidth: float | None = None, n_neighbors: int | None = None) -> None:
        self.bandwidth = None if bandwidth is None else positive_number(bandwidth, "bandwidth")
        self.n_neighbors = None if n_neighbors is None else whole_number(n_neighbors, "n_neighbors")

    def fit_mean(self, split: Split) -> _KernelModel:
        rows = len(split.folds)
        default = int(np.clip(OPTIONS.table_entries // rows, *OPTIONS.neighbour_count_range))
        count = self.n_neighbors or default
        return _KernelModel(split, self.bandwidth, count)

    def fit_law(self, split: Split, mean: _KernelModel) -> _KernelModel:
        return mean


class _Smoother:
    """The kernel smoother of one fold's training rows."""

    def __init__(self, features: Floats, y: Floats, weights: Floats) -> None:
        self.tree = _core.NeighbourTree(features)
        self.y, self.weights, self.bandwidth = y, weights, 1.0

    def cross_validate(self, count: int, clusters: Ints, rng: np.random.Generator) -> None:
        """Choose the bandwidth that best predicts each row's rank from other rows or clusters."""
        _, shares, codes = marginal_law(self.y, self.weights)
        ranks, by_weight = shares[codes], resampled(np.arange(len(self.y)), self.weights, rng)
        held = rng.permutation(by_weight)[: OPTIONS.validation_rows]
        distances, rows = self.tree.query(self.tree.points[held], count)
        same = clusters[rows] == clusters[held, None] if len(clusters) else rows == held[:, None]
        weights = np.where(same, 1e-300, self.weights[rows])
        distances = np.where(same, distances[:, -1:], distances)
        self.bandwidth = _core.choose_bandwidth(distances, ranks[rows], weights, ranks[held])

    def law(self, features: Floats, count: int) -> tuple[Floats, Any]:
        distances, rows = self.tree.query(features, count)
        return _core.kernel_law(distances, self.y[rows], self.weights[rows], self.bandwidth)


class _KernelModel:
    def __init__(self, split: Split, bandwidth: float | None, count: int) -> None:
        samples, self.encoder = split.samples, split.features.encoder
        # Shuffled, since the search breaks ties by position, and rows may be sorted by y.
        shuffle, folds = split.rng("kernel").permutation, range(split.n_folds)
        training = [shuffle(np.flatnonzero(split.training(k)[: samples.n])) for k in folds]
        features = split.features.encoded_by(self.encoder).dense()
        self.count = min(count, *map(len, training))
        self.smoothers = [
            _Smoother(features[r], samples.y[r], samples.weights[r]) for r in training
        ]
        for fold, (smoother, rows) in enumerate(zip(self.smoothers, training, strict=True)):
            if bandwidth is None:
                smoother.cross_validate(self.count, split.groups(rows), split.rng(f"kernel/{fold}"))
            else:
                smoother.bandwidth = bandwidth

    def _laws(self, split: Split) -> Iterator[tuple[Ints, Floats, Any]]:
        features = split.features.encoded_by(self.encoder).dense()
        for begin in counted(range(0, len(features), _BLOCK_ROWS)):
            for fold, smoother in enumerate(self.smoothers):
                rows = begin + np.flatnonzero(split.folds[begin : begin + _BLOCK_ROWS] == fold)
                if len(rows):
                    yield rows, *smoother.law(features[rows], self.count)

    def mean(self, split: Split) -> Floats:
        mean = np.empty(len(split.folds))
        for rows, outcomes, cumulative in self._laws(split):
            mean[rows] = outcomes[:, -1] - np.sum(np.diff(outcomes) * cumulative[:, :-1], axis=1)
        return mean

    def distribution(self, split: Split) -> _core.Law:
        shape = len(split.folds), self.count
        require_memory(shape, "The kernel's laws", "Ask for a smaller n_neighbors.")
        outcomes = np.empty(shape)
        cumulative = np.empty(shape, np.float32)
        for rows, *law in self._laws(split):
            outcomes[rows], cumulative[rows] = law
        return _core.SampleLaw(outcomes, cumulative)
