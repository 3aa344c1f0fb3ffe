"""Tests of many parameters keep their size and have power. bench/joint.py is the full study."""

import numpy as np
import pytest
from scipy import stats

from tlgee import OLS, Mean, Transfer

ROWS = 1200


def subgroups(seed, count, skewed=False, clusters=None):
    """Every subgroup's mean is 0."""
    rng = np.random.default_rng(seed)
    source, target = (rng.permutation(ROWS) % count for _ in range(2))
    y = rng.lognormal(size=ROWS) - np.exp(0.5) if skewed else rng.normal(size=ROWS)
    labels = clusters and (np.arange(ROWS) % clusters, clusters + np.arange(ROWS) % clusters)
    return Transfer().fit(source, y, target, categorical=[0], clusters=labels)


QUESTIONS = {
    "subgroups": lambda seed: subgroups(seed, 40).estimate(Mean(), by=0),
    "skewed": lambda seed: subgroups(seed, 40, skewed=True).estimate(Mean(), by=0),
    "more than the clusters": lambda seed: subgroups(seed, 40, clusters=15).estimate(Mean(), by=0),
    "terms": lambda seed: subgroups(seed, 40).estimate(OLS([0])),
    "differences": lambda seed: (
        subgroups(seed, 20).estimate(Mean(), by=0).contrast(np.diff(np.eye(20), axis=0))
    ),
}


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_size_and_power(ask):
    results = [ask(seed) for seed in range(25)]
    assert sum(result.test(0).pvalue < 0.05 for result in results) <= 4
    assert results[0].test(100).pvalue < 1e-9
    off = 4 * (-1) ** np.arange(len(results[0].params))
    assert sum(result.test(off * result.bse).pvalue < 0.05 for result in results[:8]) >= 7


def test_independent_subgroups_add_their_evidence():
    result = subgroups(0, 6).estimate(Mean(), by=0)
    values = result.params + 1.5 * result.bse
    each = [result.test({k: value}) for k, value in enumerate(values)]
    joint = result.test(values)
    assert joint.statistic == pytest.approx(sum(test.statistic for test in each))
    expected = stats.chi2.sf(sum(stats.chi2.isf(test.pvalue, 1) for test in each), 6)
    assert (joint.df, joint.pvalue) == (6, pytest.approx(expected, rel=0.02))


def few_clusters(seed):
    """The source's five clusters carry nearly all the variance of five means."""
    rng = np.random.default_rng(seed)
    labels = np.arange(500) % 5
    source, target = (np.arange(500) // 100 for _ in range(2))
    y = rng.normal(size=(5, 5))[labels, source] + rng.normal(size=500)
    x = [np.column_stack([groups, rng.normal(size=500)]) for groups in (source, target)]
    transfer = Transfer().fit(
        x[0], y + x[0][:, 1], x[1], categorical=[0], clusters=(labels, labels + 5)
    )
    return transfer.estimate(Mean(), by=0)


def test_the_targets_clusters_do_not_make_up_for_the_sources():
    for result in map(few_clusters, range(6)):
        least = min(result.test({k: 1.5}).pvalue for k in range(5))
        assert result.test(1.5).pvalue == pytest.approx(min(1, 5 * least), rel=0.05)
