"""Which rows or clusters a score has, and sums of values that lie on different ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from tlgee import _core
from tlgee._linalg import group_sums
from tlgee._typing import Floats, Ints
from tlgee.data import Samples

SOURCE, TARGET, BOTH = 0, 1, 2
# A unit that is fitted exactly has leverage 1 and score 0. The cap keeps HC2's factor finite.
MAX_LEVERAGE = 0.9
_MAX_CELLS_PER_VALUE = 8  # cells of a dense matrix for each value in it


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units: rows or clusters.

    ``ids`` numbers them among all ``total``; ``sides`` says which sample each is in, or that it is
    in both. ``clusters`` gives each row's unit, and is empty without clusters.
    """

    ids: Ints
    total: int
    sides: Ints
    clusters: Ints

    @property
    def clustered(self) -> bool:
        return len(self.clusters) > 0

    @property
    def per_sample(self) -> Ints:
        """How many the source and the target have. A unit in both counts for each."""
        counts = np.bincount(self.sides, minlength=3)
        sizes: Ints = counts[[SOURCE, TARGET]] + counts[BOTH]
        return sizes

    @cached_property
    def by_side(self) -> dict[int, slice | Ints]:
        """The positions of the units on each side that has any."""
        if self.clustered:
            return {int(side): np.flatnonzero(self.sides == side) for side in np.unique(self.sides)}
        sources = int(np.searchsorted(self.sides, TARGET))
        spans = {SOURCE: slice(0, sources), TARGET: slice(sources, len(self.sides))}
        return {side: span for side, span in spans.items() if span.start < span.stop}

    def sum(self, values: Floats, rows: slice = slice(None)) -> Floats:
        """Add up some rows' lines within each cluster. Without clusters they stay as given."""
        if not self.clustered:
            return values
        return group_sums(self.clusters[rows], values, len(self.ids))


def units_of(samples: Samples, rows: Ints) -> Units:
    in_target = (rows >= samples.n).astype(np.int64)
    if samples.clusters is None:
        return Units(rows, len(samples.weights), in_target, np.empty(0, np.int64))
    ids, codes = np.unique(samples.clusters[rows], return_inverse=True)
    shares = np.bincount(codes, in_target) / np.bincount(codes)
    sides = np.where(shares % 1 == 0, shares, BOTH).astype(np.int64)
    return Units(ids, int(samples.clusters.max()) + 1, sides, codes)


def union(members: Sequence[Units]) -> Units:
    """Return the units that any of the members has."""
    first = members[0]
    if all(units is first for units in members):
        return first
    sides = np.full(first.total, -1)
    for units in dict.fromkeys(members):
        known = sides[units.ids]
        sides[units.ids] = np.where((known < 0) | (known == units.sides), units.sides, BOTH)
    ids = np.flatnonzero(sides >= 0)
    return Units(ids, first.total, sides[ids], first.clusters)


# Values on some units, for the columns that it lists.
Piece = tuple[Units, Ints, Floats]


def add_up(pieces: Sequence[Piece], width: int) -> Floats:
    """Sum pieces over the union of their units."""
    if len(pieces) == 1 and len(pieces[0][1]) == width:
        return pieces[0][2]
    whole = union([units for units, _, _ in pieces])
    total = np.zeros((len(whole.ids), width), order="F")
    for units, columns, values in pieces:
        rows = slice(None) if units is whole else np.searchsorted(whole.ids, units.ids)
        for column, line in zip(columns, values.T, strict=True):
            total[rows, column] += line
    return total


def split_columns(pieces: Sequence[Piece], width: int) -> list[list[Piece]]:
    """Return each column's own pieces, so that it can be summed without the others."""
    by_column: list[list[Piece]] = [[] for _ in range(width)]
    first = np.zeros(1, np.int64)
    for units, columns, values in pieces:
        for index, column in enumerate(columns):
            by_column[column].append((units, first, values[:, index : index + 1]))
    return by_column


def cross_products(pieces: Sequence[Piece], width: int) -> Floats:
    """Return AᵀA for the pieces' sum A, which is not formed if it would be mostly zeros."""
    rows = len(union([units for units, _, _ in pieces]).ids)
    if rows * width <= _MAX_CELLS_PER_VALUE * sum(values.size for _, _, values in pieces):
        total = add_up(pieces, width)
        return _core.cross(total, total)
    entries = [
        (values.T.ravel(), np.tile(units.ids, len(columns)), columns.repeat(len(values)))
        for units, columns, values in pieces
    ]
    data, *places = map(np.concatenate, zip(*entries, strict=True))
    sparse = scipy.sparse.csr_array((data, tuple(places)), shape=(pieces[0][0].total, width))
    products: Floats = (sparse.T @ sparse).toarray()
    return products


def kish(weights: Floats, people: Floats | None = None) -> float:
    """The number of equal weights that are as precise as these, each shared among some people."""
    squares = np.square(weights) if people is None else np.square(weights) / (people + 1e-100)
    return float(weights.sum() ** 2 / squares.sum()) if weights.any() else 0.0
