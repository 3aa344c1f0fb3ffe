"""Coverage of every estimand at default settings, and the over-identification test's size.

The covariates are normal, and the target's mean is shifted. The outcome is curved and
heteroscedastic, so no regression here is the true model and its coefficients differ between the
samples. The truth is each estimand's value in a million labelled rows of the target.
"""

import argparse
from functools import partial

import numpy as np
from scipy.special import expit, ndtr
from scipy.stats import gamma, poisson

import tlgee

SHIFT = np.array([0.5, -0.4, 0.3, 0, 0, 0.2])
TRUTH_ROWS = 1_000_000


def normals(rng, shape, clusters, shared):
    """Standard normal values, of whose variance the share `shared` is common to a cluster."""
    if clusters is None:
        return rng.standard_normal(shape)
    common = rng.standard_normal((clusters.max() + 1, *shape[1:]))[clusters]
    return shared**0.5 * common + (1 - shared) ** 0.5 * rng.standard_normal(shape)


def population(rng, rows, outcome, in_target, clusters=None):
    """Column 3 is unrelated to the rest, column 4 an instrument for column 0, column 5 a group."""
    X = normals(rng, (rows, 6), clusters, 0.1) + SHIFT * in_target
    X[:, 4], X[:, 5] = 0.7 * X[:, 0] + 0.7 * X[:, 4], X[:, 5] > 0
    return X, outcome(signal_of(X), X, normals(rng, (rows,), clusters, 0.2))


def signal_of(X):
    return X[:, 0] + 0.4 * X[:, 0] ** 2 - X[:, 1] + 0.5 * X[:, 1] * X[:, 2] + 0.5 * X[:, 5]


def continuous(signal, X, noise):
    return signal + (1 + 0.3 * np.tanh(X[:, 0])) * noise


def binary(signal, X, noise):
    return (ndtr(noise) < expit(signal - 1)).astype(float)


def counts(signal, X, noise):
    return poisson.ppf(ndtr(noise), 0.5 + 5 * expit(signal - 1))


def positive(signal, X, noise):
    return gamma.ppf(ndtr(noise), 3) * np.exp(np.tanh(signal / 3))


def related(signal, X, noise):
    return continuous(signal, X, noise) + 0.2 * X[:, 3]


def plain(rng, size, outcome):
    return *population(rng, size, outcome, False), population(rng, size, outcome, True)[0]


def weighted(rng, size, outcome):
    """Each sample keeps rows with unequal chances, which in the source depend on y itself."""
    (X, y), (Z, _) = (population(rng, 2 * size, outcome, side) for side in (False, True))
    chances = [0.15 + 0.7 * expit(value) for value in (y - 1 + X[:, 2], Z[:, 1])]
    source, target = (rng.random(2 * size) < chance for chance in chances)
    return (
        X[source],
        y[source],
        Z[target],
        {"weights": (1 / chances[0][source], 1 / chances[1][target])},
    )


def clustered(count, rng, size, outcome):
    """`count` clusters of unequal sizes in each sample."""
    labels = [rng.choice(count, size, p=rng.dirichlet(np.full(count, 8))) for _ in range(2)]
    X, y = population(rng, size, outcome, False, labels[0])
    Z, _ = population(rng, size, outcome, True, labels[1])
    return X, y, Z, {"clusters": (labels[0], count + labels[1])}


def correct(X, y):
    return (X[:, 0] - X[:, 1] > 0.5) == y


def huber(X, y, theta):
    return np.clip(y - theta[0], -1.5, 1.5)


def mean_and_median(X, y, theta):
    return np.column_stack([y - theta[0], (y <= theta[1]) - 0.5])


def unrelated_to_column_3(X, y, theta):
    return (y - theta[0])[:, None] * np.column_stack(
        [np.ones(len(y)), X[:, 3], np.cos(2 * X[:, 3])]
    )


TERMS = [0, 1]
BASIC = [tlgee.Mean(), tlgee.Quantile(0.5), tlgee.OLS(TERMS)]
OVERIDENTIFIED = [tlgee.Moment(unrelated_to_column_3, [1], names=["over-identified mean"])]
STUDIES = {
    "summaries": (
        plain,
        continuous,
        [tlgee.Mean(), tlgee.Variance(), tlgee.Quantile([0.1, 0.5, 0.9]), tlgee.Cdf([0, 3])],
    ),
    "ols": (plain, continuous, [tlgee.OLS([*TERMS, 5])]),
    "iv": (plain, continuous, [tlgee.IV(TERMS, [4, 1])]),
    "quantile-regression": (
        plain,
        continuous,
        [tlgee.QuantileRegression(TERMS, q) for q in (0.5, 0.8)],
    ),
    "binomial": (plain, binary, [tlgee.GLM(TERMS, "binomial")]),
    "accuracy-and-recall": (
        plain,
        binary,
        [tlgee.Mean(correct), tlgee.Mean(correct, lambda X, y: y == 1)],
    ),
    "poisson": (plain, counts, [tlgee.GLM(TERMS, "poisson")]),
    "discrete-quantiles": (plain, counts, [tlgee.Quantile([0.25, 0.5, 0.9])]),
    "gamma": (plain, positive, [tlgee.GLM(TERMS, "gamma")]),
    "custom": (
        plain,
        continuous,
        [
            tlgee.Moment(huber, [0], names=["huber"]),
            tlgee.Moment(mean_and_median, [0, 0], names=["mean", "median"]),
        ],
    ),
    "subgroups": (plain, continuous, BASIC[:2]),
    "weights": (weighted, continuous, BASIC),
    "40-clusters": (partial(clustered, 40), continuous, BASIC),
    "20-clusters": (partial(clustered, 20), continuous, BASIC),
    "5-clusters": (partial(clustered, 5), continuous, BASIC),
    "over-identified": (plain, continuous, OVERIDENTIFIED),
    "over-identified-false": (plain, related, OVERIDENTIFIED),
}


def value_in(in_target, outcome, estimands, by):
    X, y = population(np.random.default_rng(1), TRUTH_ROWS, outcome, in_target)
    transfer = tlgee.Transfer(ratio=tlgee.KnownRatio(lambda X: 1), corrections=False).fit(
        X, y, X[:1000]
    )
    return transfer.estimate(estimands, method="source", by=by).params


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--size", type=int, default=2000, help="rows in each sample")
    parser.add_argument("--reps", type=int, default=1000)
    args = parser.parse_args()
    print("| Study | Coverage of 95% intervals | Failed |\n| --- | --- | --- |")
    for name in args.names or STUDIES:
        sample, outcome, estimands = STUDIES[name]
        by = 5 if name == "subgroups" else None
        draw = partial(sample, size=args.size, outcome=outcome)
        truth = value_in(True, outcome, estimands, by)
        study = tlgee.simulate(draw, estimands, truth, reps=args.reps, by=by)
        coverage = zip(study.names, study.performance["coverage"][0], strict=True)
        cells = [f"{parameter} {value:.3f}" for parameter, value in coverage]
        if name.startswith("over-identified"):
            cells = cells if outcome is continuous else []
            cells.append(f"the 5% test rejects {np.mean(study.overid_pvalues < 0.05):.3f}")
        print(f"| {name} | {', '.join(cells)} | {study.failed.any(axis=2).sum()} |", flush=True)


if __name__ == "__main__":
    main()
