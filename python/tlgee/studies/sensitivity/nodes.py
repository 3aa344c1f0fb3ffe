"""A conditional law as a few weighted outcomes for each row, which can then be reweighted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from tlgee import _core
from tlgee._arguments import require_memory
from tlgee._typing import Floats
from tlgee.nuisance.law import ConditionalLaw

_MIN_STRATUM_PROBABILITY = 1 / 1024
_MAX_TOTAL_NODES = 2**22
_MIN_NODES = 32
_MAX_NODES = 128
_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class WeightedOutcomes:
    """``outcomes``, rising in each row, and their ``chances``: N × K, or 1 × K if rows share them.

    Shared outcomes are the law's atoms, and their chances are exact.
    """

    outcomes: Floats
    chances: Floats

    @classmethod
    def of(cls, law: ConditionalLaw) -> WeightedOutcomes:
        rows, atoms = len(law.split.folds), law.distribution.atoms()
        count = int(np.clip(_MAX_TOTAL_NODES // rows, _MIN_NODES, _MAX_NODES))
        require_memory((rows, count), "The imputations to tilt", "Fit on fewer rows.")
        if 0 < len(atoms) <= count:
            exact, every = _core.Imputation(law.distribution, False, count, 0), np.arange(rows)
            cumulative = np.column_stack([exact.cdf(every, np.full(rows, t)) for t in atoms])
            return cls(atoms[None], np.maximum(np.diff(cumulative, axis=1, prepend=0), 0))

        edges, rng = _edges(count), law.split.rng("tilt/nodes")
        widths = np.diff(edges)
        outcomes = np.empty((rows, len(widths)))
        for first in range(0, rows, _BLOCK_ROWS):
            block = outcomes[first : first + _BLOCK_ROWS]
            levels = edges[:-1] + widths * rng.random(block.shape)
            block[:] = law.distribution.quantiles(first, levels)
        return cls(outcomes, widths[None])

    def mapped(self, function: Callable[[Floats], Floats]) -> Floats:
        """Return a function of the outcomes, taken in blocks so that Ctrl-C gets through."""
        values = np.empty_like(self.outcomes)
        for first in range(0, len(values), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            values[rows] = function(self.outcomes[rows])
        return values

    def law(self, cumulative: Floats) -> _core.Law:
        """Return the law that gives the same outcomes this other distribution function."""
        if len(self.outcomes) > 1:
            return _core.SampleLaw(self.outcomes, cumulative)
        return _core.CellLaw(self.outcomes[0], np.arange(self.outcomes.size + 1), cumulative)


def _edges(count: int) -> Floats:
    """Cut (0, 1) evenly in normal scores: a tilt moves weight to a tail, which needs the detail."""
    edge = -scipy.special.ndtri(_MIN_STRATUM_PROBABILITY)
    edges: Floats = np.array([0, *scipy.special.ndtr(np.linspace(-edge, edge, count - 1)), 1])
    return edges
