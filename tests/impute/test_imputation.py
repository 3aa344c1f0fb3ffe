"""Laws, draws and their averages against plain NumPy."""

import pickle

import numpy as np
import pytest
from scipy import stats

from impute.plain_laws import PAIRS, ROWS, cell_pair, rank_pair
from tlgee import _core

SEED = 2**62 + 12345
STRATA = 1024


class PlainRandom:
    """SplitMix64 as a function of its counter."""

    def __init__(self, seed):
        self.key = self.mix(np.array([seed], np.uint64))

    @staticmethod
    def mix(z):
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        return z ^ (z >> 31)

    def bits(self, counters):
        return self.mix(
            self.key + (np.array(counters, np.uint64, ndmin=1) + 1) * 0x9E3779B97F4A7C15
        )

    def child(self, index):
        return PlainRandom(~self.bits(index)[0])


def plain_uniforms(row, kappa, independent):
    random = PlainRandom(SEED)
    offset = ((random.child(0).bits(row) >> 12) + 0.5) / 2**52
    if not independent:
        return (np.arange(kappa) + offset) / kappa
    words = random.child(1).child(row).bits(np.arange(kappa // 4 + 1))
    return (words.astype("<u8").view("<u2")[:kappa] % STRATA + offset) / STRATA


def plain_draws(pair, kappa, independent):
    return np.array([pair.quantiles(i, plain_uniforms(i, kappa, independent)) for i in range(ROWS)])


def thresholds(outcomes):
    """Each outcome, the number just below it, and points beyond both ends."""
    return np.concatenate([outcomes, np.nextafter(outcomes, -np.inf), [-np.inf, -99, 99, np.inf]])


@pytest.fixture(params=PAIRS)
def pair(request):
    return PAIRS[request.param]()


def test_the_exact_distribution_function(pair):
    imputation = _core.Imputation(pair.compiled, False, 8, SEED)
    for row in range(ROWS):
        t = thresholds(pair.outcomes[row]).repeat(2)
        np.testing.assert_allclose(
            imputation.cdf(np.full(len(t), row), t), pair.cdf(row, t), atol=1e-7
        )


def test_one_threshold_at_many_rows(pair):
    rows = np.random.default_rng(0).integers(ROWS, size=2500)
    cdf = _core.Imputation(pair.compiled, False, 8, SEED).cdf(rows, np.full(len(rows), 0.1))
    np.testing.assert_allclose(cdf, [pair.cdf(row, 0.1) for row in rows], atol=1e-7)


@pytest.mark.parametrize(
    ("independent", "kappa"),
    [(False, 1), (False, 7), (False, 64), *((True, k) for k in [1, 3, 200, 1024, 1025, 5003])],
)
def test_draws_and_their_moments(pair, independent, kappa):
    imputation = _core.Imputation(pair.compiled, independent, kappa, SEED)
    expected = plain_draws(pair, kappa, independent)
    np.testing.assert_array_equal(imputation.draws(0, ROWS), expected)
    np.testing.assert_array_equal(imputation.draws(5, 3), expected[5:8])
    moments = np.column_stack([expected.mean(axis=1), expected.var(axis=1)])
    np.testing.assert_allclose(imputation.moments(True), moments, atol=1e-12)
    np.testing.assert_allclose(imputation.moments(False), moments[:, :1], atol=1e-12)


def test_the_noise_of_draws_is_their_mean_less_that_of_the_strata(pair):
    drawn, strata = plain_draws(pair, 2500, True), plain_draws(pair, STRATA, False)
    noise = _core.Imputation(pair.compiled, True, 2500, SEED).noise()
    np.testing.assert_allclose(noise, drawn.mean(axis=1) - strata.mean(axis=1), atol=1e-12)


def test_quantiles_at_given_levels(pair):
    levels = np.random.default_rng(0).random((ROWS - 2, 9))
    expected = [pair.quantiles(2 + k, u) for k, u in enumerate(levels)]
    np.testing.assert_array_equal(pair.compiled.quantiles(2, levels), expected)


@pytest.mark.parametrize(
    "shape",
    [np.round, np.zeros_like, lambda z: np.exp(9 * z), lambda z: 1e-320 * z, lambda z: 4e307 * z],
    ids=["tied", "constant", "skewed", "tiny", "huge"],
)
def test_outcomes_are_found_however_they_are_spread(shape):
    outcomes, reach = (
        np.sort(shape(np.random.default_rng(0).normal(size=700))),
        _core.RankLaw.LARGEST_SCORE,
    )
    uniform = _core.RankLaw(outcomes, np.array([[-reach, reach]]), [0.0], [1.0], [0])
    t = thresholds(outcomes)
    cdf = _core.Imputation(uniform, False, 1, SEED).cdf(np.zeros(len(t), np.int64), t)
    np.testing.assert_allclose(cdf, np.searchsorted(outcomes, t, "right") / 700, atol=1e-12)


@pytest.mark.parametrize("kappa", [1, 37, 2051])
def test_the_distribution_function_of_draws_counts_them(pair, kappa):
    imputation = _core.Imputation(pair.compiled, True, kappa, SEED)
    for row, draws in enumerate(plain_draws(pair, kappa, independent=True)):
        t = thresholds(pair.outcomes[row])
        shares = np.mean(draws <= t[:, None], axis=1)
        np.testing.assert_allclose(imputation.cdf(np.full(len(t), row), t), shares, atol=1e-15)


@pytest.mark.parametrize("make", [rank_pair, cell_pair])
def test_a_law_with_few_atoms_is_integrated_exactly(make):
    pair = make(decimals=0)
    imputation = _core.Imputation(pair.compiled, False, 32, SEED)
    chances = np.diff(pair.cumulative, prepend=0)
    mean = np.sum(chances * pair.outcomes, axis=1)
    variance = np.sum(chances * pair.outcomes**2, axis=1) - mean**2
    np.testing.assert_array_equal(imputation.draws(0, 1)[0], np.unique(pair.outcomes))
    np.testing.assert_allclose(imputation.moments(True), np.c_[mean, variance], atol=1e-6)


def shared_law(outcomes, rows):
    return _core.CellLaw(outcomes, np.array([0, len(outcomes)]), np.ones((rows, 1), np.float32))


def test_draws_are_uniform_and_unrelated_across_draws_rows_and_seeds():
    law = shared_law(np.linspace(0, 1, 100_000), 300)
    draws, other = (_core.Imputation(law, True, 300, seed).draws(0, 300) for seed in (0, 1))
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    neighbours = [np.roll(draws, 1, axis=0), *(np.roll(draws, k, axis=1) for k in range(1, 6))]
    for neighbour in [*neighbours, other]:
        assert abs(np.corrcoef(draws.ravel(), neighbour.ravel())[0, 1]) < 4 / 300


def test_stratified_nodes_keep_the_tails():
    outcomes = np.exp(stats.norm.ppf((np.arange(5000) + 0.5) / 5000))
    nodes = _core.Imputation(shared_law(outcomes, 20_000), False, 16, SEED).draws(0, 20_000)
    assert np.mean(nodes**2) == pytest.approx(np.mean(outcomes**2), rel=0.05)


@pytest.mark.parametrize("kappa", [100, 3000])
def test_a_large_shift_costs_the_variance_no_digits(kappa):
    plain, shifted = (
        _core.Imputation(shared_law(np.arange(50.0) + shift, 3), True, kappa, SEED).moments(True)
        for shift in (0, 1e12)
    )
    np.testing.assert_allclose(shifted[:, 1], plain[:, 1], rtol=1e-12)


def test_a_pickled_law_gives_the_same_draws(pair):
    copy = pickle.loads(pickle.dumps(pair.compiled))
    draws = _core.Imputation(copy, True, 50, SEED).draws(0, ROWS)
    np.testing.assert_array_equal(draws, plain_draws(pair, 50, independent=True))
