"""Size and power of the 5% test of many parameters at once.

Each sample has 4,000 rows. Power is against values that are each two standard errors off, with
alternating signs.
"""

import argparse
import sys
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import tlgee

ROWS, MOST_SIZE = 4000, 0.08
COUNTS = (2, 10, 50, 200)
NOISE = {
    "normal": lambda rng: rng.normal(size=ROWS),
    "skewed": lambda rng: rng.exponential(size=ROWS) - 1,
    "log-normal": lambda rng: rng.lognormal(size=ROWS) - np.exp(0.5),
    "yes or no": lambda rng: (rng.random(ROWS) < 0.3) - 0.3,
}


def subgroups(rng, count, noise="normal", clusters=None):
    """Every subgroup's mean is 0.3 times the slope."""
    source, target = (
        np.column_stack([rng.normal(shift, 1, ROWS), rng.integers(count, size=ROWS)])
        for shift in (0, 0.3)
    )
    slope, labels = 0.5 * (noise != "yes or no"), None
    y = slope * source[:, 0] + NOISE[noise](rng)
    if clusters:
        labels = rng.integers(clusters, size=ROWS), clusters + rng.integers(clusters, size=ROWS)
        y += 0.3 * rng.normal(size=clusters)[labels[0]]
    transfer = tlgee.Transfer(n_threads=1).fit(source, y, target, categorical=[1], clusters=labels)
    return transfer.estimate(tlgee.Mean(), by=1), np.full(count, 0.3 * slope)


def differences(rng, count):
    result, _ = subgroups(rng, count + 1, "log-normal")
    return result.contrast(np.diff(np.eye(count + 1), axis=0)), np.zeros(count)


def regression(rng, count):
    source, target = rng.normal(size=(2, ROWS, count - 1))
    target[:, 0] += 0.3
    transfer = tlgee.Transfer(n_threads=1).fit(source, source[:, 0] + NOISE["normal"](rng), target)
    return transfer.estimate(tlgee.OLS(range(count - 1))), np.eye(count)[1]


def curve(rng, count):
    source, target = rng.normal(size=ROWS), rng.normal(0.3, 1, ROWS)
    levels = np.linspace(0.1, 0.9, count)
    points = 0.3 + 2**0.5 * special.ndtri(levels)
    transfer = tlgee.Transfer(n_threads=1).fit(source, source + NOISE["normal"](rng), target)
    return transfer.estimate(tlgee.Cdf(points)), levels


STUDIES = {
    **{f"Subgroups' means, {name}": partial(subgroups, noise=name) for name in NOISE},
    "Subgroups' means, 300 clusters": partial(subgroups, clusters=300),
    "Differences between subgroups, log-normal": differences,
    "Terms of a regression": regression,
    "Points of a distribution function": curve,
}


def rejects(study, count, seed):
    result, truth = study(np.random.default_rng([count, seed]), count)
    truth = np.where(np.isnan(result.params), np.nan, truth)
    wrong = truth + 2 * result.bse * (-1) ** np.arange(count)
    return [result.test(values).pvalue < 0.05 for values in (truth, wrong)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=400)
    args, sizes = parser.parse_args(), []
    print("| Size / power |", " | ".join(f"{count} parameters" for count in COUNTS), "|")
    print("| --- " * (1 + len(COUNTS)) + "|")
    for name, study in STUDIES.items():
        cells = []
        for count in COUNTS:
            runs = Parallel(-1)(delayed(rejects)(study, count, seed) for seed in range(args.reps))
            size, power = np.mean(runs, axis=0)
            sizes.append(size)
            cells.append(f"{size:.3f} / {power:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return max(sizes) >= MOST_SIZE


if __name__ == "__main__":
    sys.exit(int(main()))
