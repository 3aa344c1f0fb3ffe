"""Every option of ``Transfer``, and every awkward sample, with every kind of learner."""

import pickle

import numpy as np
import pytest

from nuisance.known import IMPUTERS, LEARNERS, RATIOS, SHIFT, shifted, true_ratio
from tlgee import Mean, Quantile, Transfer

ESTIMANDS = [Mean(), Quantile(0.5)]


@pytest.fixture(params=LEARNERS)
def make(request):
    return lambda **options: Transfer(**{"n_folds": 3, **LEARNERS[request.param], **options})


def answers(transfer):
    results = [transfer.estimate(estimand) for estimand in ESTIMANDS]
    return np.array([[*result.params, *result.conf_int()[0]] for result in results])


def assert_near(transfer, truth, widest):
    """Each estimate is in its interval, and within 3.5 standard errors of the truth."""
    for estimate, low, high in answers(transfer):
        assert low < estimate < high < low + widest
        assert abs(estimate - truth) < 0.9 * (high - low)


@pytest.mark.parametrize("options", [{}, {"n_folds": 1}, {"n_repeats": 2}, {"kappa": 10}], ids=str)
def test_options(make, options):
    assert_near(make(**options).fit(*shifted(400)), SHIFT, widest=0.5)


def test_pickles_and_repeated_fits_give_the_same_bits(make):
    transfer = make().fit(*shifted(200))
    before_use, expected = pickle.dumps(transfer), answers(transfer)
    for copy in [
        *map(pickle.loads, [before_use, pickle.dumps(transfer)]),
        make().fit(*shifted(200)),
    ]:
        np.testing.assert_array_equal(answers(copy), expected)
        np.testing.assert_array_equal(copy.impute(3), transfer.impute(3))


def test_retarget(make):
    transfer = make().fit(*shifted(400))
    before = answers(transfer)
    other = pickle.loads(pickle.dumps(transfer)).retarget(-shifted(300, seed=1)[2])
    assert_near(other, -SHIFT, widest=0.6)
    assert other.impute(2).shape == (300, 2)
    np.testing.assert_array_equal(answers(transfer.retarget(shifted(400)[2])), before)


def test_rows_of_zero_weight_do_not_count(make):
    source, y, target = shifted(600)
    weights = np.tile([0, 1, 2.0], 200)
    y[weights == 0], target[weights == 0, 0] = 40, -2
    transfer = make().fit(source, y, target, weights=(weights, weights))
    assert_near(transfer, SHIFT, widest=0.6)
    assert transfer.impute(50).max() < 10


@pytest.mark.parametrize("name", IMPUTERS)
def test_weights_reach_the_imputer(name):
    source, y, target = shifted(600)
    weights = np.tile([1, 9.0], 300)
    transfer = Transfer(imputer=IMPUTERS[name], n_folds=3)
    transfer.fit(source, y + 2 * (weights > 1), target, weights=(weights, None))
    expected = target[:, 0].mean() + 1.8  # 0.8 less if weights are ignored
    assert transfer.impute(50).mean() == pytest.approx(expected, abs=0.25)
    assert transfer.estimate(Mean(), "mi").params[0] == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("name", RATIOS)
def test_weights_reach_the_ratio(name):
    source, y, _ = shifted(1500)
    target = shifted(1500, seed=1)[0]
    transfer = Transfer(ratio=RATIOS[name], n_folds=3)
    transfer.fit(source, y, target, weights=(None, true_ratio(target)))
    assert np.mean(np.abs(transfer.ratio_ - true_ratio(source))) < 0.25  # 0.47 if ignored


def test_copies_of_a_row_in_one_cluster_add_no_precision(make):
    labels, ratios = np.arange(200).repeat(4), []
    for seed in range(7):
        data = shifted(200, seed)
        copies = [part.repeat(4, axis=0) for part in data]
        clustered = make().fit(*copies, clusters=(labels, labels + 200))
        if seed == 0:
            assert_near(clustered, SHIFT, widest=0.8)
        ratios.append(clustered.estimate(Mean()).bse / make().fit(*data).estimate(Mean()).bse)
    assert np.median(ratios) == pytest.approx(1, rel=0.3)


def test_thirty_rows(make):
    small_sample_factor = 1.6**0.5
    assert_near(make(n_folds=5).fit(*shifted(30)), SHIFT, widest=2.5 * small_sample_factor)


def test_constant_covariates_give_the_source_mean(make):
    y = np.sort(shifted(1200)[1])
    transfer = make().fit(np.ones((1200, 2)), y, np.ones((100, 2)))
    np.testing.assert_allclose(transfer.ratio_, 1, atol=0.05)
    result = transfer.estimate(Mean())
    assert result.params[0] == pytest.approx(y.mean(), abs=0.02)
    assert result.bse[0] == pytest.approx(y.std() / np.sqrt(1200), rel=0.25)
    assert transfer.impute(100).mean() == pytest.approx(y.mean(), abs=0.15)


def test_a_binary_outcome(make):
    source, y, target = shifted(400)
    result = make().fit(source, y > SHIFT, target).estimate(Mean())
    assert abs(result.params[0] - 0.5) < 3.5 * result.bse[0] < 0.15


def test_a_constant_outcome(make):
    source, _, target = shifted(100)
    transfer = make().fit(source, np.full(100, 2.5), target)
    np.testing.assert_allclose(transfer.impute(5), 2.5)
    np.testing.assert_allclose(answers(transfer)[:, 0], 2.5)
