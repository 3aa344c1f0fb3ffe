"""How much wider than its scores suggest a combination's interval must be."""

from dataclasses import dataclass

import numpy as np

from tlgee.inference.reference import Reference

# Empirical likelihood only reweights the units that it has. Its critical value is scaled by at most
# this factor, and beyond it the interval also contains Wald's. Set by bench/variance.py.
MAX_LIKELIHOOD_SCALE = 1.25
DEFAULT_ALPHA = 0.05
_INFLATION_TOLERANCE = 1e-8  # margins can fix a parameter exactly


@dataclass(frozen=True)
class Calibration:
    """One combination's variance as each correction adds to it, and its degrees of freedom.

    A quantile's variances are in units of its own plain one, which need not be known.
    ``serial_sides`` are the samples in which its influence is autocorrelated.
    """

    plain: float
    with_leverage: float
    with_design: float
    with_serial: float
    with_nuisance_variance: float
    with_undetected_bias: float
    total: float
    df: float = np.inf
    serial_sides: tuple[int, ...] = ()

    @property
    def inflation(self) -> float:
        return max(quotient(self.total, self.plain), _INFLATION_TOLERANCE)

    @property
    def reference(self) -> Reference:
        return Reference(self.df)

    @property
    def student_factor(self) -> float:
        """t² over χ², at the default level, so that every level and the test use one method."""
        return self.reference.critical(DEFAULT_ALPHA) / Reference().critical(DEFAULT_ALPHA)

    @property
    def needs_wald(self) -> bool:
        return max(self.inflation, 1) * self.student_factor > MAX_LIKELIHOOD_SCALE


def quotient(after: float, before: float) -> float:
    return float(after / before) if before > 0 else np.inf if after > 0 else 1.0
