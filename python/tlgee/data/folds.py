"""Splits rows into folds for cross-fitting, keeping clusters whole."""

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data.arms import Arms
from tlgee.data.limits import MIN_SOURCE_ROWS, MIN_TARGET_ROWS
from tlgee.data.samples import Samples
from tlgee.errors import InputError

_MIN_CLUSTERS = 2  # a variance needs two
_MIN_SIZE_JITTER = 0.7  # randomises which clusters share a fold
_MAX_GREEDY_GROUPS = 64
_MAX_SHUFFLED_ROWS = 2**20


def assign_folds(samples: Samples, n_folds: int, rng: np.random.Generator) -> Ints:
    """Return the fold of each of the N rows.

    Folds are balanced within each sample and arm, and each has rows of positive weight from both.
    """
    if isinstance(n_folds, bool) or not isinstance(n_folds, int | np.integer) or n_folds < 1:
        raise InputError(f"n_folds must be a whole number of 1 or more, not {n_folds!r}.")
    n, counted = samples.n, samples.weights > 0
    rows = "rows" if counted.all() else "rows of positive weight"
    _require("X_source", rows, counted[:n], MIN_SOURCE_ROWS, 2, n_folds)
    _require("X_target", rows, counted[n:], MIN_TARGET_ROWS, 1, n_folds)
    if samples.clusters is not None and samples.unit_name == "clusters":
        folds = _deal_clusters(samples.clusters, counted, n, n_folds, rng, samples.arms)
    else:
        source = _deal_arms(counted[:n], samples.arms, n_folds, rng)
        origins = samples.origins
        target = _deal(counted[n:], n_folds, rng) if origins is None else source[origins]
        folds = np.concatenate([source, target])
    if samples.cells is not None and samples.designs[1].clusters is None:
        # The rows of a cell go round the folds, so that every fold has the cells' true shares.
        own = n + np.flatnonzero(counted[n:])
        folds[own] = (np.arange(len(own)) + rng.integers(n_folds)) % n_folds
    return folds


def _deal_clusters(
    clusters: Ints,
    counted: Bools,
    n: int,
    n_folds: int,
    rng: np.random.Generator,
    arms: Arms | None,
) -> Ints:
    n_clusters = int(clusters.max()) + 1
    in_source = np.bincount(clusters[:n], counted[:n], n_clusters)
    in_target = np.bincount(clusters[n:], counted[n:], n_clusters)
    _require("X_source", "clusters", in_source > 0, _MIN_CLUSTERS, 1, n_folds)
    _require("X_target", "clusters", in_target > 0, _MIN_CLUSTERS, 1, n_folds)
    folds = rng.integers(n_folds, size=n_clusters)  # stands for clusters of zero weight
    placed = np.zeros(n_clusters, bool)
    for name, rows in arms.members().items() if arms else ():  # clusters may have been randomised
        sizes = np.bincount(clusters[:n], counted[:n] & rows, n_clusters)
        _require(f"Arm {name}", "clusters", sizes > 0, _MIN_CLUSTERS, 0, n_folds)
        own = (sizes > 0) & ~placed
        # Equal loads would send every arm's largest cluster to the first fold.
        loads = np.bincount(folds[placed], sizes[placed] + 1e-6, n_folds)
        folds[own], placed = _pack(sizes[own], loads, rng), placed | own
    # Shared clusters go first; each sample's own then fill the folds where it is thin.
    shared = (in_source > 0) & (in_target > 0)
    shares, own = in_source / in_source.sum() + in_target / in_target.sum(), shared & ~placed
    folds[own] = _pack(shares[own], np.zeros(n_folds), rng)
    for sizes in (in_source, in_target):
        own = (sizes > 0) & ~shared & ~placed
        folds[own] = _pack(sizes[own], np.bincount(folds[shared], sizes[shared], n_folds), rng)
    return folds[clusters]


def _require(
    argument: str, unit: str, present: Bools, fewest: int, per_fold: int, n_folds: int
) -> None:
    count, needed = np.count_nonzero(present), max(fewest, per_fold * n_folds)
    if count < needed:
        fewer_folds = f", or set n_folds={count // per_fold}" if count >= fewest else ""
        raise InputError(
            f"{argument} has too few {unit}: {count}, where n_folds={n_folds} needs "
            f"{needed}. Supply more {unit}{fewer_folds}."
        )


def _deal_arms(counted: Bools, arms: Arms | None, n_folds: int, rng: np.random.Generator) -> Ints:
    folds = np.empty(len(counted), np.int64)
    for rows in arms.members().values() if arms else [slice(None)]:
        folds[rows] = _deal(counted[rows], n_folds, rng)
    return folds


def _deal(counted: Bools, n_folds: int, rng: np.random.Generator) -> Ints:
    """Deal rows out in turn, those of positive weight first so that they too are balanced."""
    if n_folds == 1:
        return np.zeros(len(counted), np.int64)
    if len(counted) > _MAX_SHUFFLED_ROWS and counted.all():
        # A shuffle this long misses the cache. Each run of rows goes round from a random fold.
        starts = rng.integers(n_folds, size=-(-len(counted) // n_folds))
        rounds = (np.arange(n_folds)[:, None] + np.arange(n_folds)) % n_folds
        dealt: Ints = rounds.take(starts, axis=0).ravel()[: len(counted)]
        return dealt
    turns, n_counted = np.arange(len(counted)) % n_folds, np.count_nonzero(counted)
    folds = np.empty(len(counted), np.int64)
    folds[counted] = rng.permutation(turns[:n_counted])
    folds[~counted] = rng.permutation(turns[n_counted:])
    return folds


def _pack(sizes: Floats | Ints, loads: Floats | Ints, rng: np.random.Generator) -> Ints:
    """Return a part for each group, so as to even out parts that already hold ``loads``."""
    loads = loads.astype(np.float64)
    parts = np.empty(len(sizes), np.int64)
    # The jitter breaks ties, and lets repeated splits differ when no two sizes are equal.
    priority = -sizes * rng.uniform(_MIN_SIZE_JITTER, 1.0, len(sizes))
    n_largest = min(len(sizes), max(_MAX_GREEDY_GROUPS, len(loads)))
    if not n_largest:
        return parts
    order = np.argpartition(priority, n_largest - 1)
    # The order that argpartition leaves differs between versions of NumPy.
    largest, rest = order[:n_largest], rng.permutation(np.sort(order[n_largest:]))
    for group in largest[np.argsort(priority[largest])]:
        parts[group] = loads.argmin()
        loads[parts[group]] += sizes[group]
    if len(rest):
        # The small groups stand in a random line, cut in proportion to each part's room.
        lengths = sizes[rest]
        ends = np.cumsum(lengths)
        room = np.maximum((loads.sum() + ends[-1]) / len(loads) - loads, 0)
        cuts = np.cumsum(room)[:-1] * (ends[-1] / room.sum())
        parts[rest] = np.searchsorted(cuts, ends - lengths / 2)
    return parts
