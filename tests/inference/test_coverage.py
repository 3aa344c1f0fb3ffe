"""Coverage rates, quickly. bench/crossed.py is the full study.

Most of the intervals are at 80%, where too wide is as easy to see as too narrow.
"""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import tlgee
from tlgee import OLS, Cdf, Mean, Moment, Quantile, Variance

ROWS, REPS, SHIFT, CLUSTERS = 700, 60, 0.4, 50
SPREAD = 2**0.5  # of y in the target, which is normal with mean SHIFT


def domain(X, y):
    return X[:, 1] > 0


QUESTIONS = [
    (Mean(), [SHIFT]),
    (Variance(), [2]),
    (Quantile(0.7), [stats.norm.ppf(0.7, SHIFT, SPREAD)]),
    (Cdf(0), [stats.norm.cdf(0, SHIFT, SPREAD)]),
    (OLS([0]), [0, 1]),
    (Mean(where=domain), [SHIFT]),
    (Moment(lambda X, y, theta: domain(X, y) * np.tanh(y - theta[0]), [0]), [SHIFT]),
]
FITS = ["plain", "weights repeats", "clusters trim", "known trim", "known weights clusters"]


def fitted(rng, options):
    X, Z = rng.normal(size=(2, ROWS, 3))
    X[:, 2], Z[:, 2] = rng.random((2, ROWS)) < 0.4
    Z[:, 0] += SHIFT
    noise, settings, keywords = rng.normal(size=ROWS), {"n_threads": 1}, {}
    if "clusters" in options:
        labels = rng.integers(CLUSTERS, size=(2, ROWS))
        noise = 0.8 * noise + 0.6 * rng.normal(size=CLUSTERS)[labels[0]]
        keywords["clusters"] = labels[0], CLUSTERS + labels[1]
    if "weights" in options:
        keywords["weights"] = tuple(rng.uniform(0.2, 2, (2, ROWS)))
    if "trim" in options:
        Z[:, 1] += 30 * (rng.random(ROWS) < 0.4)
        settings["overlap"] = "trim"
    if "repeats" in options:
        settings["n_repeats"] = 2
    if "known" in options:
        covered = 0.6 if "trim" in options else 1
        settings["ratio"] = tlgee.KnownRatio(
            lambda X: np.where(
                X[:, 1] > 15, np.inf, covered * np.exp(SHIFT * (X[:, 0] - SHIFT / 2))
            )
        )
        settings["imputer"] = tlgee.SamplerImputer(
            lambda X, size, rng: rng.normal(X[:, :1], 1, (len(X), size))
        )
        settings["kappa"] = 16
    return tlgee.Transfer(**settings).fit(X, X[:, 0] + noise, Z, **keywords)


@cache
def errors(options):
    """By level: each error, as a share of its interval's reach on that side."""
    estimands, truth = [each for each, _ in QUESTIONS], np.concatenate([t for _, t in QUESTIONS])
    found = {0.8: [], 0.95: []}
    for seed in range(REPS):
        transfer = fitted(np.random.default_rng([FITS.index(options), seed]), options)
        result = transfer.estimate(estimands, by=2 if seed % 2 else None)
        error = np.resize(truth, len(result.params)) - result.params
        for level, shares in found.items():
            low, high = result.conf_int(1 - level).T - result.params
            shares.extend(error / np.where(error > 0, high, low))
    return {level: np.array(shares) for level, shares in found.items()}


def is_calibrated(options, widening):
    coverage = {level: np.mean(shares <= widening) for level, shares in errors(options).items()}
    return 0.73 <= coverage[0.8] <= 0.88 and 0.91 <= coverage[0.95] <= 0.985


@pytest.mark.parametrize("options", FITS)
def test_intervals_cover_as_often_as_they_say(options):
    assert is_calibrated(options, 1)


@pytest.mark.parametrize("options", FITS)
@pytest.mark.parametrize("widening", [1 / 1.5, 1.5])
def test_the_check_would_see_wider_or_narrower_intervals(options, widening):
    assert not is_calibrated(options, widening)
