"""Each learner recovers a known truth."""

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression

import tlgee
from nuisance.known import SHIFT, shifted, true_ratio, true_sampler
from tlgee import DensityRatioImputer, KernelImputer, Network, Sieve, Transfer


def twice_jensen_shannon():
    def density(x):
        source, target = stats.norm.pdf(x), stats.norm.pdf(x, SHIFT)
        return 2 * source * np.log(2 * source / (source + target))

    return integrate.quad(density, -10, 10)[0]


DIVERGENCES = {
    "kl": SHIFT**2 / 2,
    "reverse-kl": SHIFT**2 / 2,
    "pearson": np.expm1(SHIFT**2),
    "hellinger": -2 * np.expm1(-(SHIFT**2) / 8),
    "logistic": twice_jensen_shannon(),
}
DENSITY_IMPUTERS = [
    DensityRatioImputer(learner, name) for learner in (Sieve(), Network()) for name in DIVERGENCES
]
GRID = np.linspace(-4, 4, 81)


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("learner", [Sieve(), Network()], ids=repr)
def test_the_ratio_and_the_divergence(learner, divergence):
    def errors(rows, seed):
        source, y, target = shifted(rows, seed)
        ratio = tlgee.DivergenceRatio(learner, divergence)
        transfer = Transfer(ratio=ratio, n_folds=2).fit(source, y, target)
        return (
            np.mean(np.abs(transfer.ratio_ - true_ratio(source))),
            abs(transfer.divergence_ / DIVERGENCES[divergence] - 1),
        )

    small, large = (np.mean([errors(rows, k) for k in range(3)], axis=0) for rows in (250, 8000))
    assert np.all(large < [0.1, 0.15])  # a constant ratio has errors of 0.47 and 1
    assert np.all(large < small / 2)


def heteroscedastic(X):
    return X[:, :1], X[:, :1], 0.5 * np.exp(0.9 * X[:, 1:])


def bimodal(X):
    return 1.5 + 0.7 * X[:, :1], -1.5 - 0.7 * X[:, :1], 0.3


def distance_from(law, imputer, rows):
    """Return the mean Kolmogorov distance from an even mixture of two normal laws."""
    rng = np.random.default_rng(0)
    source, target = rng.uniform(-1, 1, (rows, 2)), rng.uniform(-1, 1, (150, 2))
    first, second, spread = law(source)
    y = rng.normal(np.where(rng.random((rows, 1)) < 0.5, first, second), spread)
    draws = Transfer(imputer=imputer, n_folds=2).fit(source, y, target).impute(2000)
    first, second, spread = law(target)
    truth = (stats.norm.cdf(GRID, first, spread) + stats.norm.cdf(GRID, second, spread)) / 2
    estimate = np.array([np.searchsorted(row, GRID, "right") for row in np.sort(draws)]) / 2000
    return np.abs(estimate - truth).max(axis=1).mean()


@pytest.mark.parametrize(
    "imputer",
    [None, tlgee.ModelImputer(LinearRegression()), KernelImputer(), *DENSITY_IMPUTERS],
    ids=repr,
)
def test_a_heteroscedastic_law(imputer):
    small, large = (distance_from(heteroscedastic, imputer, rows) for rows in (200, 6000))
    assert large < min(0.11, 0.8 * small)  # ignoring X gives 0.35


@pytest.mark.parametrize("imputer", [KernelImputer(), *DENSITY_IMPUTERS], ids=repr)
def test_a_bimodal_law(imputer):
    small, large = (distance_from(bimodal, imputer, rows) for rows in (200, 6000))
    assert large < min(0.11, 0.8 * small)  # ignoring X gives 0.2


@pytest.mark.parametrize(
    ("ratio", "sampler", "misled"),
    [
        (lambda X: np.ones(len(X)), true_sampler, "drw"),
        (true_ratio, lambda X, size, rng: rng.normal(-X[:, 1:], 2, (len(X), size)), "mi"),
    ],
    ids=["wrong ratio", "wrong law"],
)
@pytest.mark.parametrize("estimand", [tlgee.Mean(), tlgee.Quantile(0.5)], ids=["mean", "median"])
def test_one_true_nuisance_is_enough(ratio, sampler, misled, estimand):
    transfer = Transfer(
        ratio=tlgee.KnownRatio(ratio), imputer=tlgee.SamplerImputer(sampler), kappa=20
    ).fit(*shifted(40_000))
    assert transfer.estimate(estimand).params[0] == pytest.approx(SHIFT, abs=0.04)
    assert abs(transfer.estimate(estimand, misled).params[0] - SHIFT) > 0.5
