"""Small laws of each kind, each beside a plain NumPy statement of what it means."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tlgee import _core

ROWS = 12


@dataclass
class Pair:
    """A compiled law, and for each row the plain law's rising outcomes and cumulative chances."""

    compiled: _core.Law
    outcomes: np.ndarray
    cumulative: np.ndarray

    def cdf(self, row, t):
        return np.append(0, self.cumulative[row])[np.searchsorted(self.outcomes[row], t, "right")]

    def quantiles(self, row, u):
        return self.outcomes[row][np.searchsorted(self.cumulative[row], u)]


def rising_chances(rng, columns):
    chances = rng.random((ROWS, columns)) * (rng.random((ROWS, columns)) > 0.2)
    sums = np.cumsum(chances, axis=1)
    return (sums / sums[:, -1:]).astype(np.float32)


def rank_pair(decimals=6):
    rng, reach = np.random.default_rng(0), _core.RankLaw.LARGEST_SCORE
    outcomes = np.sort(rng.normal(size=300)).round(decimals)
    errors, table = np.sort(rng.standard_t(3, (3, 33))), rng.integers(3, size=ROWS)
    location, scale = rng.normal(0, 2, ROWS), rng.uniform(0.3, 2, ROWS)
    upper_edges = np.append(np.linspace(-reach, reach, 301)[1:-1], np.inf)
    cumulative = [
        np.interp((upper_edges - location[i]) / scale[i], errors[table[i]], np.linspace(0, 1, 33))
        for i in range(ROWS)
    ]
    law = _core.RankLaw(outcomes, errors, location, scale, table)
    return Pair(law, np.tile(outcomes, (ROWS, 1)), np.array(cumulative))


def cell_pair(decimals=6):
    rng = np.random.default_rng(1)
    outcomes, starts = (
        np.sort(rng.normal(size=90)).round(decimals),
        np.array([0, 1, 20, 21, 70, 90]),
    )
    chances = rising_chances(rng, 5)
    cumulative = [np.interp(np.arange(1, 91), starts, np.append([0.0], row)) for row in chances]
    law = _core.CellLaw(outcomes, starts, chances)
    return Pair(law, np.tile(outcomes, (ROWS, 1)), np.array(cumulative))


def sample_pair(weighted):
    rng = np.random.default_rng(2)
    outcomes = np.sort(rng.normal(size=(ROWS, 25))).round(1)
    if weighted:
        chances = rising_chances(rng, 25)
        return Pair(_core.SampleLaw(outcomes, chances), outcomes, chances.astype(float))
    law = _core.SampleLaw(outcomes, np.empty((0, 0), np.float32))
    return Pair(law, outcomes, np.tile(np.arange(1, 26) / 25, (ROWS, 1)))


PAIRS: dict[str, Callable[[], Pair]] = {
    "rank": rank_pair,
    "cell": cell_pair,
    "equal sample": lambda: sample_pair(weighted=False),
    "weighted sample": lambda: sample_pair(weighted=True),
}
