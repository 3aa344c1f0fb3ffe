"""Many subgroups take no array of rows × groups, or of parameters², that was not asked for."""

import tracemalloc

import numpy as np
import pytest

from tlgee import Cdf, Mean, Quantile, Transfer, Variance

GROUPS, ROWS = 200, 10_000


def fitted(**options):
    rng = np.random.default_rng(0)
    source, target = rng.integers(0, GROUPS, (2, ROWS))
    return Transfer().fit(source, rng.normal(size=ROWS), target, categorical=[0], **options)


@pytest.mark.parametrize(
    "job",
    [
        lambda t: t.estimate(Mean(), by=0).cov_params(),
        lambda t: t.estimate(Cdf(np.linspace(-1, 1, 8)), by=0).params,
        lambda t: t.estimate(Variance(), by=0).test(1),
        lambda t: t.estimate(Quantile(0.5), by=0).bse,
        lambda t: t.estimate(Mean(of=lambda X, y: y > 0), by=0).conf_int(simultaneous=True),
    ],
    ids=["covariance", "cdf", "test", "quantile", "simultaneous"],
)
def test_subgroups_take_memory_in_proportion_to_the_rows(job):
    transfer = fitted(weights=(np.tile([1.0, 2.0], ROWS // 2), None))
    transfer.estimate([Mean(), Quantile(0.5)]).test(0)  # fits the laws, and loads SciPy's parts
    import scipy.sparse.csgraph  # noqa: F401

    tracemalloc.start()
    try:
        job(transfer)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.9 * 8 * GROUPS * ROWS


def test_the_covariance_of_subgroups_that_share_clusters_is_that_of_each_pair():
    labels = np.arange(ROWS) // 10
    result = fitted(clusters=(labels, labels)).estimate(Mean(), by=0)
    pair = result.contrast([{3: 1}, {150: 1}, {7: 1}]).cov_params()
    np.testing.assert_allclose(result.cov_params()[np.ix_([3, 150, 7], [3, 150, 7])], pair)
    assert np.count_nonzero(pair) > 3
