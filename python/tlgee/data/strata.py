"""The units that were sampled, and the strata within which they were."""

from dataclasses import dataclass, replace

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data.column import dense_codes
from tlgee.data.covariates import checked_levels
from tlgee.data.design import SampleDesign
from tlgee.data.join import join
from tlgee.data.vectors import Vector

FIRST_STRATUM = 2  # a source that has none is stratum 0, and such a target is stratum 1
# Numerical floors, which keep a bootstrap's weights positive.
_MIN_SHAPE = 0.01
_MIN_MULTIPLIER = 1e-4


@dataclass(frozen=True, eq=False)
class Strata:
    """``codes`` has each of the N rows' stratum, and ``sizes`` the units that each was drawn with.

    Attributes:
        people: If rows stand for several people, how many each does. They count in ``sizes``.
        lonely: How many strata had a single unit, and so were merged.
    """

    codes: Ints
    sizes: Floats
    people: Floats | None = None
    lonely: int = 0

    @classmethod
    def of(cls, codes: Ints, clusters: Ints | None, people: Floats | None = None) -> Strata:
        """A cluster that is in both samples is in the higher of its two strata."""
        if clusters is None:
            return cls(codes, np.bincount(codes, people, FIRST_STRATUM).astype(float), people)
        by_unit = np.zeros(clusters.max() + 1, np.int64)
        np.maximum.at(by_unit, clusters, codes)
        counts = None if people is None else np.bincount(clusters, people) / np.bincount(clusters)
        return cls(by_unit[clusters], np.bincount(by_unit, counts, 2).astype(float), people)

    def take(self, rows: Ints) -> Strata:
        """Rows that are left out were still drawn, so the sizes stay."""
        people = None if self.people is None else self.people[rows]
        return replace(self, codes=self.codes[rows], people=people)


def multipliers(
    strata: Strata, clusters: Ints | None, unit_rows: Ints, rng: np.random.Generator
) -> Floats:
    """Return a bootstrap's weights for the N rows. Each stratum keeps its size.

    They are Dirichlet's. In a stratum of K they have variance 1 if the shape is (K − 2) / K.
    """
    codes, sizes = strata.codes[unit_rows], np.maximum(strata.sizes, 1)
    people = np.ones(len(codes)) if strata.people is None else strata.people[unit_rows]
    shapes = np.maximum(1 - 2 / sizes, _MIN_SHAPE)
    shapes[:FIRST_STRATUM] = 1
    draws = rng.standard_gamma(shapes[codes] * people) + 1e-300
    trimmed = np.maximum(sizes - np.bincount(codes, people, len(sizes)), 0)
    sums = np.bincount(codes, draws, len(sizes)) + rng.standard_gamma(shapes * trimmed)
    shares = draws / sums[codes] * sizes[codes] / np.maximum(people, 1e-300)
    weights: Floats = np.maximum(shares, _MIN_MULTIPLIER)
    return weights if clusters is None else weights[clusters]


def units_and_strata(
    source: SampleDesign, target: SampleDesign
) -> tuple[Ints | None, Strata | None]:
    """Return the N rows' clusters, as codes 0..G-1, and their strata. Either may be absent."""
    n, m = len(source.weights), len(target.weights)
    if not (source.described or target.described):
        return None, None
    strata = _stratum_codes([source.strata, target.strata], [n, m])
    clusters = _cluster_codes(source, target, strata)
    people = None
    if target.people is not None and target.clusters is None:
        people = np.concatenate([np.ones(n), target.people])
    if people is None and strata.max() < FIRST_STRATUM:
        return clusters, None
    groups = [slice(None)]
    if clusters is None or not np.isin(clusters[n:], clusters[:n]).any():
        # Two independent samples have strata of their own, whatever those are called.
        groups = [slice(n), slice(n, None)]
        strata[n:] += (strata[n:] >= FIRST_STRATUM) * strata.max()
    found, lonely = Strata.of(strata, clusters, people), 0
    merged = np.arange(len(found.sizes))
    for rows in groups:
        own = np.unique(found.codes[rows])
        own = own[own >= FIRST_STRATUM]
        alone = own[found.sizes[own] < 2]
        lonely += len(alone)
        if len(alone):  # the differences between merged strata can only add to a variance
            before = own[own < alone[0]]
            neighbour = before[-1] if len(before) else own[:2][-1]
            merged[alone] = alone[0] if len(alone) > 1 else neighbour
    return clusters, replace(Strata.of(merged[found.codes], clusters, people), lonely=lonely)


def shared_units(source: SampleDesign, origins: Ints) -> tuple[Ints, Strata | None]:
    """The same, if the target's rows are these of the source's. Each is one unit with its copy."""
    n = len(source.weights)
    clusters, strata = units_and_strata(source, SampleDesign(source.weights[origins], np.nan, {}))
    rows = np.append(np.arange(n), origins)
    if strata is not None:
        sizes = strata.sizes * (np.arange(len(strata.sizes)) >= FIRST_STRATUM)
        strata = replace(strata.take(rows), sizes=sizes)
    return rows if clusters is None else dense_codes(clusters[rows]), strata


def _stratum_codes(halves: list[Vector | None], sizes: list[int]) -> Ints:
    """Labels that are spelt alike get one code."""
    known: dict[str, int] = {}
    codes = [np.full(size, side) for side, size in enumerate(sizes)]
    for side, half in enumerate(halves):
        if half is not None:
            column = replace(half.column, categorical=True)
            levels, own = checked_levels(column, "strata", len(column))
            places = [known.setdefault(label, len(known)) for label in levels.labels()]
            codes[side] = FIRST_STRATUM + np.array(places)[own]
    return np.concatenate(codes)


def _cluster_codes(source: SampleDesign, target: SampleDesign, strata: Ints) -> Ints | None:
    """Equal labels are one cluster, but for labels that start afresh in each stratum."""
    n, halves = len(source.weights), (source.clusters, target.clusters)
    given = [replace(h.column, categorical=False, declared=False) for h in halves if h is not None]
    if not given:
        return None
    both = given[0] if len(given) == 1 else join(given[0], given[1], "clusters")
    first_rows = n if len(given) == 2 else len(both)
    codes = checked_levels(replace(both, categorical=True), "clusters", first_rows)[1]
    if source.clusters is None:
        codes = np.concatenate([np.arange(n), n + codes])
    elif target.clusters is None:
        codes = np.concatenate([codes, codes.max() + 1 + np.arange(len(target.weights))])
    if strata.max() < FIRST_STRATUM:
        return codes
    nested = dense_codes(codes * (strata.max() + 1) + strata)
    halves_afresh = (
        len(np.unique(nested[rows])) > len(np.unique(codes[rows]))
        for rows in (slice(n), slice(n, None))
    )
    return nested if strata.min() >= FIRST_STRATUM or any(halves_afresh) else codes
