"""Tests of several parameters at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy

from tlgee import _core
from tlgee._linalg import whitening
from tlgee._typing import Floats, Ints
from tlgee.inference.base import HypothesisTest
from tlgee.inference.calibration import DEFAULT_ALPHA, MAX_LIKELIHOOD_SCALE
from tlgee.inference.combination import Combination, Share
from tlgee.inference.contrasts import Contrasts
from tlgee.inference.reference import Reference
from tlgee.inference.units import Units

# With fewer degrees of freedom for each parameter, a covariance is too noisy to invert, and the
# test uses Bonferroni's bound. Set by bench/joint.py.
MIN_DF_PER_PARAMETER = 1.5
# The mean of a likelihood ratio exceeds 1 by about the squared skewness of the estimate, and that
# excess levels off here. Set by bench/joint.py.
MAX_SKEWNESS_EXCESS = 0.6


def linked_sets(shares: Sequence[Share], count: int) -> list[Ints]:
    """Split ``count`` contrasts into sets that have no unit in common."""
    distinct = {units: k for k, units in enumerate(dict.fromkeys(s.block.units for s in shares))}
    if len(distinct) == 1:
        return [np.arange(count)]
    # The graph joins each contrast to its sets of units, and each of those to its units.
    first_unit = count + len(distinct)
    links = [(share.used, count + distinct[share.block.units]) for share in shares]
    links += [(first_unit + units.ids, count + k) for units, k in distinct.items()]
    starts = np.concatenate([nodes for nodes, _ in links])
    ends = np.repeat([node for _, node in links], [len(nodes) for nodes, _ in links])
    size = first_unit + shares[0].block.units.total
    graph = scipy.sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(size, size))
    labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][:count]
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def combined(tests: Sequence[HypothesisTest]) -> HypothesisTest:
    """Add independent tests, each as the χ² value that has its own p-value."""
    if len(tests) == 1:
        return tests[0]
    df = sum(test.df for test in tests)
    total = sum(scipy.special.chdtri(test.df, test.pvalue) for test in tests)
    statistic = sum(test.statistic for test in tests)
    return HypothesisTest(statistic, df, float(scipy.special.chdtrc(df, total)))


def allowing_for_skewness(test: HypothesisTest, squared_skewness: float) -> HypothesisTest:
    """Small subgroups of a skewed outcome each run a little above χ², and many of them add up."""
    if not squared_skewness or not 0 < test.pvalue < 1:
        return test
    excess = squared_skewness / (1 + squared_skewness / MAX_SKEWNESS_EXCESS)
    value = scipy.special.chdtri(test.df, test.pvalue) / (1 + excess)
    return replace(test, pvalue=float(scipy.special.chdtrc(test.df, value)))


def bonferroni(
    test: Callable[[Contrasts, Floats], HypothesisTest], contrasts: Contrasts, values: Floats
) -> HypothesisTest:
    """Test each by itself, where ties, rare events or few clusters leave no joint law."""
    count = len(contrasts)
    least = min((test([contrasts[k]], values[[k]]) for k in range(count)), key=lambda t: t.pvalue)
    return HypothesisTest(least.statistic, count, min(1.0, count * least.pvalue))


def design_test(combination: Combination, values: Floats) -> HypothesisTest | None:
    """Wald's test, since a design changes each direction's variance by a factor of its own.

    None if there are too few degrees of freedom for the covariance.
    """
    rank = whitening(combination.covariance)[0].shape[1]
    assert combination.design is not None
    free = combination.design.free_shares(combination.units).values()
    df = JointReference(combination).df * min(free, default=1)
    if not rank or not _enough_for_covariance(df, rank, combination.units):
        return None
    statistic = combination.wald_statistic(values)
    return HypothesisTest(statistic, rank, Reference(df).pvalue(statistic, rank))


def _enough_for_covariance(df: float, rank: int, units: Units) -> bool:
    """Each sample needs the clusters, since one can carry most of the variance in every direction.

    Leverages hide that: whitening gives the other sample the directions that this one misses.
    """
    if units.clustered and df < np.inf:
        df = min(df, min(filter(None, units.per_sample.tolist())) - 1)
    return df >= MIN_DF_PER_PARAMETER * rank


class JointReference:
    """Hotelling's law for k combinations that share units.

    Its degrees of freedom are those of the Wishart matrix that is as variable as their covariance.
    """

    def __init__(self, combination: Combination) -> None:
        influence, calibrations = combination.influence, combination.calibrations
        whiten, _ = whitening(_core.cross(influence, influence))
        whitened, self.rank = _core.multiply(influence, whiten), whiten.shape[1]
        leverage = np.einsum("ij,ij->i", whitened, whitened)
        noise = max(np.square(leverage).sum() - self.rank / len(leverage), 1e-12)
        self.df = np.inf
        if np.isfinite(combination.sampling_df).all():
            by_design = min(combination.sampling_df.sum(), len(leverage) - 1)
            self.df = float(min(self.rank * (self.rank + 1) / noise, by_design))
        self._inflation = float(np.trace(whiten.T @ combination.covariance @ whiten)) / self.rank
        self.usable = _enough_for_covariance(self.df, self.rank, combination.units)
        self._calibrations = calibrations

    @property
    def needs_wald(self) -> bool:
        """Whether Wald's test must reject too, by the rule for a single parameter."""
        capped = MAX_LIKELIHOOD_SCALE * scipy.special.chdtri(self.rank, DEFAULT_ALPHA)
        exceeds_cap = Reference(self.df).pvalue(capped, self.rank) > DEFAULT_ALPHA
        return exceeds_cap or any(calibration.needs_wald for calibration in self._calibrations)

    def likelihood_pvalue(self, statistic: float, k: int) -> float:
        return Reference(self.df).pvalue(statistic / self._inflation, k)

    def wald_pvalue(self, statistic: float) -> float:
        return Reference(self.df).pvalue(statistic, self.rank)
