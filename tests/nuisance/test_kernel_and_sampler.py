"""What is particular to ``KernelImputer`` and ``SamplerImputer``."""

import numpy as np
import pytest
from scipy import stats

from nuisance.known import shifted, true_sampler
from tlgee import Cdf, InputError, KernelImputer, Mean, SamplerImputer, Transfer


def imputed_means(transfer, rows):
    return transfer.scores(Mean(), 0)[rows:, 0] / 2


def test_a_given_bandwidth_is_nadaraya_watson_in_standard_deviations():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(0, 100, (2, 200))
    y = np.sin(source / 15)
    transfer = Transfer(imputer=KernelImputer(0.3), n_folds=1).fit(source, y, target)
    kernel = stats.norm.pdf(target[:, None], source, 0.3 * source.std())
    np.testing.assert_allclose(imputed_means(transfer, 200), kernel @ y / kernel.sum(1), atol=0.02)


def test_one_neighbour_is_the_nearest_row():
    source, y, target = shifted(100)
    transfer = Transfer(imputer=KernelImputer(n_neighbors=1), n_folds=1)
    draws = transfer.fit(source[:, 0], y, target[:, 0].clip(-2, 1.9)).impute(1)[:, 0]
    nearest = np.abs(target[:, :1].clip(-2, 1.9) - source[:, 0]).argmin(axis=1)
    np.testing.assert_array_equal(draws, y[nearest])


@pytest.mark.parametrize("options", [{"bandwidth": 0}, {"bandwidth": "auto"}, {"n_neighbors": 0}])
def test_a_bad_kernel_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        KernelImputer(**options)


@pytest.mark.parametrize("kappa", [1, 40])
def test_a_samplers_kappa_draws_are_the_ones_that_scores_average(kappa):
    transfer = Transfer(imputer=SamplerImputer(true_sampler), kappa=kappa).fit(*shifted(100))
    draws = transfer.impute(kappa)
    np.testing.assert_allclose(imputed_means(transfer, 100), draws.mean(axis=1), atol=1e-12)
    shares = transfer.scores(Cdf(0.5), 0)[100:, 0] / 2
    np.testing.assert_allclose(shares, np.mean(draws <= 0.5, axis=1), atol=1e-12)


def test_draws_too_many_to_keep_are_thinned_without_bias():
    source, y, target = shifted(2500)
    transfer = Transfer(imputer=SamplerImputer(true_sampler), kappa=2000).fit(source, y, target)
    errors = transfer.scores(Cdf(0.5), 0)[2500:, 0] / 2 - stats.norm.cdf(0.5, target[:, 0], 0.5)
    assert errors.std() < 0.5 / np.sqrt(2000)
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(2500)
