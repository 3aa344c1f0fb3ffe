"""Coverage of every estimand, crossed with by=, where= and the options of a fit.

The eight fits are an orthogonal array: any two of the five options occur in all four ways. Each
estimand is asked of the whole target and by subgroup, and some of them within a domain. The
populations are those of estimands.py.
"""

import argparse
import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import tlgee
from estimands import (
    SHIFT,
    TERMS,
    binary,
    continuous,
    correct,
    huber,
    population,
    signal_of,
    value_in,
)

LEAST, MOST = 0.92, 0.985
GROUP, CLUSTERS, MOVED = 5, 40, 0.25
FITS = [
    set(),
    {"trim", "repeats"},
    {"clusters", "known", "repeats"},
    {"clusters", "trim", "known"},
    {"weights", "known"},
    {"weights", "trim", "known", "repeats"},
    {"weights", "clusters", "repeats"},
    {"weights", "clusters", "trim"},
]


def counts(signal, X, noise):
    return np.floor(5 * special.expit(signal - 1) * np.exp(0.4 * noise) + special.ndtr(noise))


def domain(X, y):
    return X[:, 2] > 0.4


def median_in_domain(X, y, theta):
    return domain(X, y) * ((y <= theta[0]) - 0.5)


def line_in_domain(X, y, theta):
    residual = domain(X, y) * (y - theta[0] - theta[1] * X[:, 0])
    return np.column_stack([residual, residual * X[:, 0]])


ESTIMANDS = {
    continuous: {
        "Mean": tlgee.Mean(),
        "Variance": tlgee.Variance(),
        "Quantile": tlgee.Quantile([0.5, 0.8]),
        "Cdf": tlgee.Cdf(1),
        "OLS": tlgee.OLS(TERMS),
        "IV": tlgee.IV(TERMS, [4, 1]),
        "QuantileRegression": tlgee.QuantileRegression([0]),
        "Moment": tlgee.Moment(huber, [0]),
        "Mean, where": tlgee.Mean(where=domain),
        "Moment of a median, where": tlgee.Moment(median_in_domain, [0]),
        "Moment of a line, where": tlgee.Moment(line_in_domain, [0, 0]),
    },
    binary: {
        "Mean of a yes or no": tlgee.Mean(),
        "GLM, binomial": tlgee.GLM(TERMS, "binomial"),
        "Recall, where": tlgee.Mean(correct, lambda X, y: y == 1),
    },
    counts: {
        "GLM, poisson": tlgee.GLM(TERMS, "poisson"),
        "Quantile of a count": tlgee.Quantile(0.5),
    },
}


def known_learners(outcome, covered):
    def ratio(X):
        shift, ones = SHIFT[:3], special.ndtr(SHIFT[GROUP])
        values = np.exp(X[:, :3] @ shift - shift @ shift / 2)
        values *= 2 * np.where(X[:, GROUP], ones, 1 - ones)
        return np.where(X[:, 3] > 10, np.inf, covered * values)

    def sampler(X, size, rng):
        noise = rng.standard_normal((size, len(X)))
        return outcome(signal_of(X), X, noise).T

    return {"ratio": tlgee.KnownRatio(ratio), "imputer": tlgee.SamplerImputer(sampler), "kappa": 32}


def fitted(rng, size, outcome, options):
    rows, labels = size * (1 + ("weights" in options)), [None, None]
    if "clusters" in options:
        labels = [rng.choice(CLUSTERS, rows, p=rng.dirichlet([8] * CLUSTERS)) for _ in range(2)]
    X, y = population(rng, rows, outcome, False, labels[0])
    Z, _ = population(rng, rows, outcome, True, labels[1])
    settings, keywords, kept = {"n_threads": 1}, {}, [slice(None)] * 2
    if "weights" in options:  # in the source, the chance of being sampled depends on y itself
        chances = [0.15 + 0.7 * special.expit(value) for value in (y - 1 + X[:, 2], Z[:, 1])]
        kept = [rng.random(rows) < chance for chance in chances]
        keywords["weights"] = [1 / chance[own] for chance, own in zip(chances, kept, strict=True)]
    if "clusters" in options:
        keywords["clusters"] = labels[0][kept[0]], CLUSTERS + labels[1][kept[1]]
    if "trim" in options:
        Z[:, 3] += 20 * (rng.random(rows) < MOVED)
        settings["overlap"] = "trim"
    if "known" in options:
        settings |= known_learners(outcome, 1 - MOVED * ("trim" in options))
    if "repeats" in options:
        settings["n_repeats"] = 3
    return tlgee.Transfer(**settings).fit(X[kept[0]], y[kept[0]], Z[kept[1]], **keywords)


def replicate(seed, size, options, truths):
    """Return, for each estimand and by=, whether each interval holds. A refusal is a miss."""
    held = {}
    for outcome, estimands in ESTIMANDS.items():
        transfer = fitted(np.random.default_rng(seed), size, outcome, options)
        for name, estimand in estimands.items():
            for by in (None, GROUP):
                truth = truths[name, by]
                try:
                    low, high = transfer.estimate(estimand, by=by).conf_int().T
                except tlgee.TlgeeError:
                    low = high = np.nan
                held[name, by] = (low <= truth) & (truth <= high)
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="rows in each sample")
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--fits", type=int, nargs="*", default=range(len(FITS)))
    args = parser.parse_args()
    truths = {
        (name, by): value_in(True, outcome, [estimand], by)
        for outcome, estimands in ESTIMANDS.items()
        for name, estimand in estimands.items()
        for by in (None, GROUP)
    }
    fits, coverage = [FITS[k] for k in args.fits], []
    for k, options in zip(args.fits, fits, strict=True):
        jobs = (delayed(replicate)([k, r], args.size, options, truths) for r in range(args.reps))
        runs = Parallel(-1)(jobs)
        coverage.append({key: np.mean([run[key] for run in runs], axis=0) for key in truths})

    print("| Estimand |", " | ".join(", ".join(sorted(each)) or "plain" for each in fits), "|")
    print("| --- " * (1 + len(fits)) + "|")
    cells = misses = 0
    for name in dict.fromkeys(name for name, _ in truths):
        line = []
        for found in coverage:
            values = np.concatenate([found[name, None], found[name, GROUP]])
            outside = (values < LEAST) | (values > MOST) & (name != "Quantile of a count")
            cells, misses = cells + len(values), misses + outside.sum()
            mark = " MISS" if outside.any() else ""
            line.append(f"{100 * values.min():.1f}-{100 * values.max():.1f}{mark}")
        print(f"| {name} | {' | '.join(line)} |")
    print(f"\n{cells - misses} of {cells} parameters cover {LEAST:.0%} to {MOST:.1%}")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
