"""One division of the samples into folds. It holds the rows, so that no fitted model needs to."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tlgee._linalg import column_squares, group_sums
from tlgee._typing import Bools, Floats, Ints
from tlgee.data import Samples, assign_folds
from tlgee.nuisance.features import FeatureStore
from tlgee.nuisance.task import Scale, Task

_MOST_UNEQUAL, _ALWAYS_KEPT = 16, 2**17  # beyond 16 to 1, more rows cut a variance by under 6%


def derive_seed(seed: int, purpose: str) -> int:
    """Return an independent 63-bit seed for each purpose."""
    digest = hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


@dataclass(frozen=True, eq=False)
class Split:
    """Each row's nuisances come from the models that were fitted without its fold.

    If only one arm of a treatment is labelled, ``whole`` is the same split with all of them.
    """

    samples: Samples
    folds: Ints
    n_folds: int
    root_seed: int
    features: FeatureStore
    whole: Split | None = None
    predictions: dict[Any, Any] = field(default_factory=dict, init=False)

    def seed(self, purpose: str) -> int:
        return derive_seed(self.root_seed, purpose)

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self.seed(purpose))

    @property
    def held_out(self) -> list[int]:
        """The fold that each model leaves out. Without sample splitting, one that no row has."""
        return list(range(self.n_folds)) if self.n_folds > 1 else [1]

    def training(self, fold: int) -> Bools:
        """The rows that the model of this fold learns from."""
        return np.not_equal(self.folds, self.held_out[fold]) & (self.samples.weights > 0)

    @property
    def first_fold_rows(self) -> Ints:
        """The labelled source rows of the first fold."""
        return np.flatnonzero((self.folds[: self.samples.n] == 0) & self.samples.labelled)

    def sum_unit_squares(self, values: Floats) -> Floats:
        """Sum each column within clusters, then sum the squares. It covers the first rows."""
        clusters = self.samples.clusters
        return column_squares(
            values if clusters is None else group_sums(clusters[: len(values)], values)
        )

    @cached_property
    def enough_rows(self) -> tuple[Ints, Floats] | None:
        """If one sample dwarfs the other: rows that tell them apart nearly as well as all N do.

        They come with the factors by which they stand for the rest.
        """
        samples, sizes = self.samples, [self.samples.n_labelled, self.samples.m]
        enough = max(_MOST_UNEQUAL * min(sizes), _ALWAYS_KEPT)
        if max(sizes) < 2 * enough:
            return None
        larger = slice(samples.n) if sizes[0] > sizes[1] else slice(samples.n, None)
        # In proportion to the weights, so that no heavy row is lost.
        chances, own = np.ones(len(samples.weights), np.float32), samples.weights[larger]
        np.multiply(own, enough / len(own), out=chances[larger])
        rows = np.flatnonzero(self.rng("thinning").random(len(chances), np.float32) < chances)
        return rows, 1 / np.minimum(chances[rows], 1, dtype=float)

    def groups(self, rows: slice | Ints) -> Ints:
        """The clusters of these rows, or nothing if rows are independent."""
        clusters = self.samples.clusters
        return np.empty(0, np.int64) if clusters is None else clusters[rows]

    def task(self, scale: Scale, labels: NDArray[Any], lower: float, upper: float) -> Task:
        """The regression on the covariates of labels for the source, or for all N rows."""
        rows = slice(len(labels))
        return Task(scale, labels, self.samples.weights[rows], self.groups(rows), (lower, upper))

    def retarget(self, samples: Samples, features: FeatureStore) -> Split:
        """Return the split of the same source beside another target. Its rows keep their folds."""
        n, folds = samples.n, _draw_folds(samples, self.n_folds, self.root_seed)
        if samples.clusters is not None:
            by_cluster = np.zeros(samples.clusters.max() + 1, np.int64)
            by_cluster[samples.clusters] = folds
            by_cluster[samples.clusters[:n]] = self.folds[:n]
            folds = by_cluster[samples.clusters]
        folds = np.concatenate([self.folds[:n], folds[n:]])
        return replace(self, samples=samples, folds=folds, features=features)


def draw_splits(samples: Samples, n_folds: int, seeds: Sequence[int]) -> list[Split]:
    features = FeatureStore(samples)
    return [Split(samples, _draw_folds(samples, n_folds, s), n_folds, s, features) for s in seeds]


def _draw_folds(samples: Samples, n_folds: int, seed: int) -> Ints:
    return assign_folds(samples, n_folds, np.random.default_rng(derive_seed(seed, "folds")))


def kept_by_split[Method: Callable[..., Any]](method: Method) -> Method:
    """Let the split keep what a model gives for it. Other arguments must follow from the split."""

    @wraps(method)
    def recalled(model: Any, split: Split, *others: Any) -> Any:
        key = model, method.__name__
        if key not in split.predictions:
            split.predictions[key] = method(model, split, *others)
        return split.predictions[key]

    return cast(Method, recalled)
