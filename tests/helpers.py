"""Seeded data for the tests, and plain versions of the method to check tlgee against."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

import tlgee

SHIFT = 0.4
NODES = 16


class Data(NamedTuple):
    """The three arguments of ``Transfer.fit``."""

    source: pd.DataFrame
    y: np.ndarray
    target: pd.DataFrame


def signal(X):
    return np.asarray(1 + X["a"] - 0.5 * X["b"], dtype=float)


# Each kind of outcome, from the signal and a standard normal error.
OUTCOMES = {
    "normal": lambda signal, error: signal + error,
    "binary": lambda signal, error: (signal + 1.5 * error > 1).astype(float),
    "count": lambda signal, error: np.floor(np.exp(0.4 * signal + 0.6 * error)),
    "positive": lambda signal, error: np.exp(0.3 * signal + 0.5 * error),
    "rounded": lambda signal, error: np.round(signal + error),
    "zero-heavy": lambda signal, error: np.maximum(signal + error - 2.2, 0),
}


def covariates(rows, rng, shift=0.0):
    """Numbers a (shifted), b and z (which goes with b), and a text column with three levels."""
    a, b, noise = rng.standard_normal((3, rows))
    group = rng.choice(["east", "north", "west"], rows)
    return pd.DataFrame({"a": a + shift, "b": b, "z": 0.8 * b + 0.6 * noise, "group": group})


def shifted(n=400, m=300, outcome="normal", seed=0):
    """With the normal outcome, the target's y has mean and median 1.4, and variance 2.25."""
    rng = np.random.default_rng(seed)
    source, target = covariates(n, rng), covariates(m, rng, SHIFT)
    return Data(source, OUTCOMES[outcome](signal(source), rng.standard_normal(n)), target)


def true_ratio(X):
    return np.exp(SHIFT * np.asarray(X["a"], dtype=float) - SHIFT**2 / 2)


def nodes(X, outcome="normal", size=NODES):
    """Evenly spaced quantiles of the true law of y: a row of them for each row of X."""
    errors = special.ndtri((np.arange(size) + 0.5) / size)
    return OUTCOMES[outcome](signal(X)[:, None], errors)


def oracle(outcome="normal", kappa=NODES, **options):
    """An unfitted Transfer with the true ratio, whose imputations are exactly ``nodes``."""
    imputer = tlgee.SamplerImputer(lambda X, size, rng: nodes(X, outcome, size))
    return tlgee.Transfer(
        ratio=tlgee.KnownRatio(true_ratio), imputer=imputer, kappa=kappa, **options
    )


def design(X, *columns):
    return np.column_stack([np.ones(len(X)), *(X[column] for column in columns)])


def plain_scores(g, theta, data, outcome="normal"):
    """The orthogonal score under ``oracle``'s nuisances, straight from its formula."""

    def at(X, y):
        return np.asarray(g(X, y, np.asarray(theta, dtype=float)), dtype=float).reshape(len(y), -1)

    def imputed(X):
        return np.mean([at(X, y) for y in nodes(X, outcome).T], axis=0)

    source, y, target = data
    tau = len(target) / (len(source) + len(target))
    residual = true_ratio(source)[:, None] * (at(source, y) - imputed(source))
    return np.vstack([residual / (1 - tau), imputed(target) / tau])


def plain_statistic(scores):
    """2ℓ by Newton steps that stay in the domain, which suffice if 0 is well inside the hull."""
    multiplier = np.zeros(scores.shape[1])
    for _ in range(100):
        scaled = scores / (1 + scores @ multiplier)[:, None]
        step = np.linalg.lstsq(scaled, np.ones(len(scores)), rcond=None)[0]
        while (scores @ (multiplier + step)).min() <= -1:
            step /= 2
        multiplier += step
        if np.abs(scores @ step).max() < 1e-10:
            return 2 * np.log1p(scores @ multiplier).sum()
    raise AssertionError("0 is not inside the hull")


def plain_profile(scores_at, start, fixed=()):
    """Return the least 2ℓ and its θ, with the positions ``fixed`` held at their start."""
    theta = np.array(start, dtype=float)
    free = np.setdiff1d(np.arange(len(theta)), fixed)

    def statistic(moves):
        theta[free] = np.asarray(start)[free] + 0.02 * moves
        return plain_statistic(scores_at(theta))

    moves = np.zeros(len(free))
    if len(free):
        moves = optimize.minimize(statistic, moves, method="BFGS", tol=1e-5).x
    return statistic(moves), theta


def covers(result, truth, alpha=0.001):
    low, high = result.conf_int(alpha).T
    return bool(np.all((low <= truth) & (truth <= high)))


def factors(result, position=0):
    """Each rule's factor on the width of one parameter's interval."""
    return {each.rule: each.factor for each in result.corrections[result.names[position]]}


def held(ask, truth, reps, position=-1):
    """Return how many of the intervals of ``ask(rng)`` hold the truth, and their median width."""
    ends = np.array([ask(np.random.default_rng(seed)).conf_int()[position] for seed in range(reps)])
    return int(np.sum((ends[:, 0] <= truth) & (truth <= ends[:, 1]))), np.median(np.diff(ends))
