"""Coverage and median width of the 95% interval where few units or row order decide it."""

import argparse
from functools import partial

import numpy as np
from scipy import signal

import tlgee
from tlgee import OLS, Mean, Quantile, Variance

SHIFT = 0.3


def fit(*data, **options):
    return tlgee.Transfer(n_threads=1).fit(*data, **options)


def draw_clusters(rng, count, estimand, expected, method="drw-mi", concentration=50, rows=400):
    labels = [rng.choice(count, rows, p=rng.dirichlet([concentration] * count)) for _ in range(2)]
    x, target = rng.normal(size=(2, rows))
    y = x + rng.normal(size=rows) + 0.5 * rng.normal(size=count)[labels[0]]
    target += SHIFT + 0.5 * rng.normal(size=count)[labels[1]]
    transfer = fit(x, y, target, clusters=(labels[0], count + labels[1]))
    return transfer.estimate(estimand, method), expected


def draw_rows(rng, rows, estimand, expected, method="drw-mi", shift=SHIFT, is_skewed=False):
    x, noise = rng.normal(size=(2, rows))
    noise = np.exp(noise) - np.exp(0.5) if is_skewed else noise
    y = (0 if method == "source" else x) + noise
    return fit(x, y, rng.normal(shift, 1, rows)).estimate(estimand, method), expected


def draw_autoregression(rng, rows, correlation):
    series = signal.lfilter(
        [(1 - correlation**2) ** 0.5], [1, -correlation], rng.normal(size=rows + 200)
    )
    return series[200:]


def draw_series(
    rng, rows, correlation, scope="population", strata=None, is_flexible=False, has_time=False
):
    x, noise, target, unseen = (draw_autoregression(rng, rows, correlation) for _ in range(4))
    source, target = x[:, None], target[:, None] + SHIFT
    if is_flexible:  # smooth covariates identify a row's neighbours, so random folds could leak
        source, target = (
            np.column_stack([X, *(draw_autoregression(rng, rows, 0.95) for _ in range(5))])
            for X in (source, target)
        )
    if has_time:
        source, target = (np.column_stack([X, np.arange(rows)]) for X in (source, target))
    labels = strata and (np.arange(rows) * strata // rows,) * 2
    result = fit(source, x + noise, target, strata=labels).estimate(Mean(), scope=scope)
    return result, np.mean(target[:, 0] + unseen) if scope == "sample" else SHIFT


def draw_groups(rng, size, share, rows=1500):
    x = rng.normal(size=rows)
    effects = share**0.5 * rng.normal(size=rows // size).repeat(size)
    y = x + effects + (1 - share) ** 0.5 * rng.normal(size=rows)
    return fit(x, y, rng.normal(SHIFT, 1, rows)).estimate(Mean()), SHIFT


PROBLEMS = {
    "units": {
        "6 clusters": partial(draw_clusters, count=6, estimand=Mean(), expected=SHIFT),
        "12 clusters": partial(draw_clusters, count=12, estimand=Mean(), expected=SHIFT),
        "8 clusters, source": partial(
            draw_clusters, count=8, estimand=Mean(), expected=0, method="source"
        ),
        "16 clusters, source": partial(
            draw_clusters, count=16, estimand=Mean(), expected=0, method="source"
        ),
        "30 unequal clusters": partial(
            draw_clusters, count=30, estimand=Mean(), expected=SHIFT, concentration=1
        ),
        "8 clusters, median": partial(
            draw_clusters, count=8, estimand=Quantile(0.5), expected=SHIFT
        ),
        "20 skewed rows, source": partial(
            draw_rows, rows=20, estimand=Mean(), expected=0, method="source", is_skewed=True
        ),
        "60 skewed rows, source": partial(
            draw_rows, rows=60, estimand=Mean(), expected=0, method="source", is_skewed=True
        ),
        "150 skewed rows": partial(
            draw_rows, rows=150, estimand=Mean(), expected=SHIFT, is_skewed=True
        ),
        "60 rows, slope": partial(draw_rows, rows=60, estimand=OLS([0]), expected=1),
        "200 rows, variance": partial(draw_rows, rows=200, estimand=Variance(), expected=2),
        "500 rows, shift 1.2": partial(
            draw_rows, rows=500, estimand=Mean(), expected=1.2, shift=1.2
        ),
    },
    "order": {
        "AR 0.3": partial(draw_series, rows=1500, correlation=0.3),
        "AR 0.8": partial(draw_series, rows=1500, correlation=0.8),
        "AR 0.8, 300 rows": partial(draw_series, rows=300, correlation=0.8),
        "AR 0.97": partial(draw_series, rows=1500, correlation=0.97),
        "AR 0.8, 4 strata": partial(draw_series, rows=1500, correlation=0.8, strata=4),
        "AR 0.8, sample scope": partial(draw_series, rows=1500, correlation=0.8, scope="sample"),
        "AR 0.9, smooth covariates": partial(
            draw_series, rows=1500, correlation=0.9, is_flexible=True
        ),
        "AR 0.8, time as a covariate": partial(
            draw_series, rows=1500, correlation=0.8, has_time=True
        ),
        "Groups of 30, ICC 0.36": partial(draw_groups, size=30, share=0.36),
        "Groups of 30, ICC 0.1": partial(draw_groups, size=30, share=0.1),
    },
}


def measure_problem(problem, reps):
    """Return the coverage and the median width, among the replications that were answered."""
    records = []
    for seed in range(reps):
        try:
            result, expected = problem(np.random.default_rng(seed))
        except tlgee.TlgeeError:
            continue
        low, high = result.conf_int()[-1]
        if not np.isnan(low):
            records.append((low <= expected <= high, high - low))
    covered, widths = np.transpose(records)
    return covered.mean(), np.median(widths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--reps", type=int, default=400)
    args = parser.parse_args()
    print("| Problem | Coverage / width |\n| --- | --- |")
    for group in args.groups:
        for name, problem in PROBLEMS[group].items():
            coverage, width = measure_problem(problem, args.reps)
            print(f"| {name} | {coverage:.3f} / {width:.3g} |", flush=True)


if __name__ == "__main__":
    main()
