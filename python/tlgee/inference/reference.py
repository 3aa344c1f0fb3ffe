"""The law that a statistic is referred to.

It is χ² in large samples. When a few rows or clusters carry a variance, that variance is itself
uncertain, and the law is Student's t², or Hotelling's T² for several parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import scipy

from tlgee import _core
from tlgee._typing import Floats

# With this many degrees of freedom for each unit of z², Fisher's expansion of t is exact to 1e-9.
_MIN_EXPANSION_DF = 25


@dataclass(frozen=True)
class Reference:
    """k (df − k + 1)⁻¹ df F(k, df − k + 1), which is t² for k = 1 and χ² for infinite ``df``."""

    df: float = np.inf

    def critical(self, alpha: float) -> float:
        z = -NormalDist().inv_cdf(alpha / 2)
        if self.df > _MIN_EXPANSION_DF * max(z * z, 1):
            return _expand_t_quantile(z, self.df) ** 2
        return float(scipy.special.stdtrit(self.df, alpha / 2)) ** 2

    def pvalue(self, statistic: float, k: int = 1) -> float:
        if self.df == np.inf:
            return float(scipy.special.chdtrc(k, statistic))
        left = max(self.df - k + 1, 1)
        return float(scipy.special.fdtrc(k, left, statistic * left / (k * max(self.df, k))))


def _expand_t_quantile(z: float, df: float) -> float:
    """Fisher's series in 1 / df (Abramowitz and Stegun, 26.7.5). It avoids importing scipy."""
    s = z * z
    terms = (
        1,
        (s + 1) / 4,
        ((5 * s + 16) * s + 3) / 96,
        (((3 * s + 19) * s + 17) * s - 15) / 384,
        ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160,
    )
    return z * float(sum(term * (1 / df) ** power for power, term in enumerate(terms)))


def greatest_level(holds: Callable[[float], bool], least: float, precision: float) -> float:
    """Return the greatest α at which an interval holds a value: its p-value, or 0 below least."""

    def side(log_alpha: float) -> float:
        return 1.0 if holds(float(np.exp(log_alpha))) else -1.0

    ends = np.log([least, 1 - 1e-9])
    if side(ends[0]) == side(ends[1]):
        return max(side(ends[1]), 0)
    return float(np.exp(scipy.optimize.bisect(side, *ends, xtol=precision)))


def satterthwaite(sizes: Floats) -> Floats:
    """For each column, the number of equal terms whose sum of squares is as steady as these."""
    sums = _core.power_sums(sizes)
    return np.where(sums[5] > 0, (sums[3] + sums[4]) ** 2 / (sums[5] + 1e-300), len(sizes))


def combine_degrees_of_freedom(variances: Floats, dfs: Floats) -> Floats:
    """Welch and Satterthwaite's degrees of freedom for the sum of each column of variances."""
    shares = variances / (variances.sum(axis=0) + 1e-300)
    inverse = np.sum(np.square(shares) / dfs, axis=0)
    combined: Floats = np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 0)
    return combined
