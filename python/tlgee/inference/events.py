"""Limits for a parameter that rests on few events, or a quantile that lies beyond the data.

An event is a departure from a value that at least half of the rows have: a yes among noes, or a
claim among zeros. Neither empirical likelihood nor the bootstrap puts weight on outcomes that were
never seen, so by themselves they would be sure that what did not occur cannot occur. The limits are
Clopper and Pearson's, at the effective sample size (Korn and Graubard, 1998).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from tlgee._typing import Bools, Floats
from tlgee.estimands.response import Observed
from tlgee.inference.reference import greatest_level
from tlgee.inference.thresholds import MIN_COUNT, MIN_EFFECTIVE_COUNT, MIN_WEIGHT_SHARE
from tlgee.inference.units import kish

_MIN_PVALUE = 1e-100


class Limits(Protocol):
    @property
    def events(self) -> float: ...

    def margins(self, alpha: float) -> Floats:
        """How far below and above its estimate the parameter may lie."""


@dataclass(frozen=True)
class _Share:
    """A share of some rows, which moves the parameter by ``effect`` as it goes from 0 to 1."""

    share: float
    rows: float
    effect: float

    def margins(self, alpha: float) -> Floats:
        events, others = self.rows * self.share, self.rows * (1 - self.share)
        inverse = scipy.special.betaincinv
        low = inverse(events, others + 1, alpha / 2) if events > 1e-9 else 0.0
        high = 1 - inverse(others, events + 1, alpha / 2) if others > 1e-9 else 1.0
        margins: Floats = np.abs(np.sort(self.effect * (np.array([low, high]) - self.share)))
        return margins


@dataclass(frozen=True)
class FewEvents:
    shares: list[_Share]
    events: float

    def margins(self, alpha: float) -> Floats:
        """The shares' distances add in squares (Newcombe, 1998)."""
        margins: Floats = np.linalg.norm([share.margins(alpha) for share in self.shares], axis=0)
        return margins


@dataclass(frozen=True)
class ExtremeQuantile:
    level: float
    rows: float
    rises: bool = True

    @property
    def events(self) -> float:
        return self.rows * min(self.level, 1 - self.level)

    def margins(self, alpha: float) -> Floats:
        """Every row may lie on one side of the quantile by chance."""
        chances = np.array([1 - self.level, self.level]) ** self.rows
        return np.where(chances > alpha / 2, np.inf, 0)[:: 1 if self.rises else -1]


@dataclass(frozen=True, eq=False)
class Events:
    """``departures`` are the source's members' from the usual value; ``sizes`` are by direction."""

    departures: Floats
    sizes: dict[int, float]
    sides_alike: bool

    @classmethod
    def of(cls, observed: Observed, counted: Bools) -> Events | None:
        values = observed.values[counted]
        if not len(values):
            return None
        usual = np.partition(values, len(values) // 2)[len(values) // 2]
        if 2 * np.count_nonzero(values == usual) < len(values):
            return None
        possible = observed.possible() - usual
        possible = possible[possible != 0]
        if not len(possible) and usual in (0, 1):
            possible = np.array([1 - 2 * usual])
        sizes = {sign: _typical(np.maximum(sign * possible, 0)) for sign in (-1, 1)}
        sizes = {sign: size for sign, size in sizes.items() if size}
        return cls(observed.values - usual, sizes, observed.sides_alike)

    def limits(
        self, effects: Floats, most_rows: float, inflation: float = 1.0, unseen: float = 0.0
    ) -> FewEvents | None:
        """``effects`` are each row's on the parameter, for a unit of departure.

        ``unseen`` is the inflation for the chance in rows whose outcomes were not seen.
        """
        shares = list(self._shares(effects, most_rows, inflation + unseen))
        total = sum(abs(each.effect) for each in shares)
        counts = [
            each.rows * min(each.share, 1 - each.share)
            for each in shares
            if abs(each.effect) >= MIN_WEIGHT_SHARE * total
        ]
        if self.sides_alike and counts:
            seen = _as_equal_events(list(self._shares(effects, most_rows, inflation)))
            if seen >= MIN_COUNT and _as_equal_events(shares) >= MIN_EFFECTIVE_COUNT:
                return None
        return FewEvents(shares, min(counts)) if counts and min(counts) < MIN_COUNT else None

    def _shares(self, effects: Floats, most_rows: float, inflation: float) -> Iterator[_Share]:
        for side in (-1, 1):
            weights = np.maximum(side * effects, 0)
            total = weights.sum()
            if total == 0:
                continue
            weights /= total
            rows = min(kish(weights), most_rows) / inflation
            for sign, size in self.sizes.items():
                # Amounts count as the yes or no that has their mean and their mean square.
                amounts = np.maximum(sign * self.departures, 0)
                size = max(size, _typical(amounts, weights))
                share = min(float(np.sum(weights * amounts)) / size, 1.0)
                yield _Share(share, rows, side * sign * size * total)


def _as_equal_events(shares: list[_Share]) -> float:
    """How many of one size would be as near normal. Each share has room for one that is unseen."""
    counts = np.array([each.rows * min(each.share, 1 - each.share) for each in shares])
    steps = np.array([abs(each.effect) / each.rows for each in shares])
    squares = np.square(steps / steps.max())
    return float(np.sum(counts * squares) ** 2 / np.sum((counts + 1) * squares**2))


def _typical(amounts: Floats, weights: Floats | float = 1.0) -> float:
    """The size of the event that a typical unit of the total belongs to."""
    largest = amounts.max(initial=0)
    weighted = weights * amounts / (largest or 1.0)
    return float(np.sum(weighted * amounts) / (weighted.sum() or 1.0))


def limits_pvalue(limits: list[Limits], distance: float) -> float:
    """Return the greatest α at which the limits reach this far from the estimate, or 0."""

    def holds(alpha: float) -> bool:
        below, above = joint_margins(limits, alpha)
        return bool(-below <= distance <= above)

    return greatest_level(holds, _MIN_PVALUE, 1e-9)


def joint_margins(limits: list[Limits], alpha: float) -> Floats:
    margins: Floats = np.linalg.norm([each.margins(alpha) for each in limits], axis=0)
    return margins
