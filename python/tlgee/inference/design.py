"""The variance of a sum of scores, under a design that is more than independent units.

Strata and margins fix a part of what independent units would leave to chance, and a row that stands
for k people varies as their mean does. A total has the error of the size that multiplies it too.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from tlgee import _core
from tlgee._linalg import column_squares, group_sums, whitening
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.data.margins import deviations
from tlgee.data.strata import FIRST_STRATUM
from tlgee.estimands.scorer import Scorer
from tlgee.inference.units import MAX_LEVERAGE, Piece, Units, cross_products, units_of
from tlgee.nuisance.nuisances import Nuisances


def is_designed(scorer: Scorer) -> bool:
    """Whether strata, counts, margins or the scope bear on its scores."""
    source, target = scorer.samples.designs
    given = source.strata, target.strata, target.people
    return (
        scorer.method.calibrated or scorer.method.in_hand or any(each is not None for each in given)
    )


class Stratified:
    """Σ over strata of K / (K − 1) × the squares about the stratum's mean, for its K units.

    A sample with no strata is centred only for ``totals``: the other scores add up to 0 already.
    """

    def __init__(self, samples: Samples, totals: bool) -> None:
        self._samples, self._strata, sizes = samples, samples.strata, samples.strata.sizes
        centred = (sizes > 1) & (totals | (np.arange(len(sizes)) >= FIRST_STRATUM))
        self._shares = centred / np.maximum(sizes, 1)  # 1 / K
        self._factors = 1 / (1 - self._shares)

    def _of(self, units: Units) -> tuple[Ints, Floats]:
        """Each unit's stratum, and how many people it stands for."""
        rows, people = self._samples.unit_rows[units.ids], self._strata.people
        counts = np.ones(len(rows)) if people is None else np.maximum(people[rows], 1e-100)
        return self._strata.codes[rows], counts

    def _sums(self, codes: Ints, values: Floats) -> Floats:
        return group_sums(codes, values, len(self._shares))

    def deviations(self, units: Units, values: Floats) -> tuple[Floats, Floats]:
        """Return what the units add to the variance in squares, and the whole of it.

        A stratum's other units have the value 0, and so differ from its mean too.
        """
        codes, people = self._of(units)
        means = self._sums(codes, values) * self._shares[:, None]
        own = values - people[:, None] * means[codes]
        own *= np.sqrt(self._factors[codes] / people)[:, None]
        absent = np.maximum(self._strata.sizes - np.bincount(codes, people, len(means)), 0)
        others = np.einsum("i,ij,ij->j", absent * self._factors, means, means)
        return np.asfortranarray(own), column_squares(own) + others

    def covariance(self, pieces: Sequence[Piece], width: int) -> Floats:
        scaled, sums = [], np.zeros((len(self._shares), width))
        for units, columns, values in pieces:
            codes, people = self._of(units)
            scaled.append(
                (units, columns, values * np.sqrt(self._factors[codes] / people)[:, None])
            )
            sums[:, columns] += self._sums(codes, values)
        sums *= np.sqrt(self._factors * self._shares)[:, None]
        covariance = cross_products(scaled, width) - _core.cross(sums, sums)
        np.fill_diagonal(covariance, np.maximum(np.diag(covariance), 0))
        return covariance

    def free_shares(self, units: Units) -> dict[int, float]:
        """For each side that has strata, the share of its degrees of freedom that they leave."""
        codes = self._of(units)[0]
        return {
            side: float(np.mean(1 - self._shares[codes[rows]]))
            for side, rows in units.by_side.items()
            if codes[rows].max() >= FIRST_STRATUM
        }

    def beyond_its_stratum(self, units: Units, leverage: Floats) -> Floats:
        """K / (K − 1) already makes up for the leverage that all of a stratum's units have."""
        codes, people = self._of(units)
        usual = self._sums(codes, leverage[:, None])[:, 0] * self._shares
        return np.maximum(leverage - people * usual[codes], 0)


class Calibrated:
    """Margins fix the part of the scores that a regression on their columns h explains.

    The ratio is 1 / (λᵀh), whose slope in λ is −ρ² h. So that regression has weights w ρ².
    """

    def __init__(self, nuisances: Nuisances) -> None:
        samples, self._ratio = nuisances.samples, nuisances.ratios[:, :1]
        assert samples.margins is not None
        self.units = units_of(samples, np.arange(samples.n))
        self._weights = samples.weights[: samples.n, None] * self._ratio
        if samples.arms is not None:  # it is the whole source that was weighted to the margins
            self._weights = samples.weights[samples.n :, None]
            self._ratio = self._weights / (samples.designs[0].weights[:, None] + 1e-300)
        margins = deviations(samples.margins)
        columns = np.hstack([np.ones((samples.n, 1)), margins])
        whiten, _ = whitening(_core.cross(columns * (self._weights * self._ratio), columns))
        self._basis = _core.multiply(columns, whiten)
        self._leverage = self._weights * self._ratio * np.square(self._basis).sum(1, keepdims=True)
        # The margins of a sample vary as those of the reweighted source would.
        _, colour = whitening(_core.cross(margins * self._weights, margins))
        variance = np.nan_to_num(self._weights.sum() / samples.total)
        self._margins_error = variance**0.5 * colour.T @ whiten[1:]
        self._to_noise = np.sqrt(variance / np.where(self._weights > 0, self._weights, np.inf))

    @staticmethod
    def of(nuisances: Nuisances) -> Calibrated:
        if nuisances not in _CALIBRATED:
            _CALIBRATED[nuisances] = Calibrated(nuisances)
        return _CALIBRATED[nuisances]

    def split(self, rows: Ints, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """Return what is left of these rows' scores at every unit, and roots of two covariances.

        The first is that of the margins' own error. The second, by row, is that of what the
        margins do not tell of the people behind them.
        """
        n = len(self._basis)
        whole = group_sums(rows % n, scores, n)
        slopes = _core.cross(self._basis, whole * self._ratio)
        left = whole - self._weights * _core.multiply(self._basis, slopes)
        # A row that is alone in its level is fitted exactly, and would seem to have no error.
        alone = self._leverage > MAX_LEVERAGE
        left = np.where(alone, whole, left / np.sqrt(1 - np.where(alone, 0, self._leverage)))
        return self.units.sum(left), self._margins_error @ slopes, left * self._to_noise


_CALIBRATED: WeakKeyDictionary[Nuisances, Calibrated] = WeakKeyDictionary()
