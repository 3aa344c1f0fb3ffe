"""Times every public call at several sizes. A time includes the fit unless it says "then"."""

import argparse
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from lightgbm import LGBMClassifier, LGBMRegressor
from timing import seconds, shifted, show

import tlgee
from tlgee import metrics


def whole(data, estimand, design=None, **options):
    return lambda: (
        tlgee.Transfer(**options).fit(*data, **design or {}).estimate(estimand).conf_int()
    )


def with_levels(data, levels):
    rng, names = np.random.default_rng(1), np.array([f"level {k}" for k in range(levels)])
    tables = [
        pd.DataFrame(X).add_prefix("x").assign(text=rng.choice(names, len(X))) for X in data[::2]
    ]
    return tables[0], data[1], tables[1]


def calls(size):
    """Yield each call's name, and a function that prepares it."""
    X, y, Z = data = shifted(size // 2, 6)
    mean, median, terms = tlgee.Mean(), tlgee.Quantile(0.5), [0, 1, 2]
    yield "Mean, arrays", lambda: whole(data, mean)
    for name, table in [("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("Arrow", pa.table)]:
        source, target = (table({f"x{j}": A[:, j] for j in range(6)}) for A in (X, Z))
        yield f"Mean, {name}", lambda tables=(source, y, target): whole(tables, mean)
    yield "Mean, 100 covariates", lambda: whole(shifted(size // 2, 100), mean)
    yield "Mean, 5,000 text levels", lambda: whole(with_levels(data, min(5000, size // 4)), mean)
    yield "Mean, binary outcome", lambda: whole((X, y > 1, Z), mean)
    yield "Mean, skewed outcome", lambda: whole((X, np.exp(y / 2), Z), mean)
    weights = np.random.default_rng(2).uniform(0.5, 2, (2, len(y)))
    clusters = np.arange(2 * len(y)).reshape(2, -1) // 4
    yield "Mean, weights", lambda: whole(data, mean, {"weights": tuple(weights)})
    yield "Mean, clusters of 4", lambda: whole(data, mean, {"clusters": tuple(clusters)})
    yield "Mean, 200 draws a row", lambda: whole(data, mean, kappa=200)
    many = y[:, None] + np.random.default_rng(3).normal(size=(len(y), 20)) * np.linspace(0.1, 1, 20)
    yield "Mean, 20 outcomes", lambda: whole((X, many, Z), mean)
    yield "Share, 4 levels", lambda: whole((X, np.digitize(y, [0, 1, 2]), Z), tlgee.Share())
    design = {"clusters": tuple(clusters), "strata": tuple(clusters // 5)}
    yield "Total, strata of 5 clusters", lambda: whole(data, tlgee.Total(), design)
    cells, counts = np.unique(Z[:, :3].round().clip(-2, 2), axis=0, return_counts=True)
    coarse = X[:, :3].round().clip(-2, 2), y, cells
    yield "Mean, census cells", lambda: whole(coarse, mean, {"counts": 1000 * counts})
    margins = tlgee.Margins(dict(enumerate(Z.mean(axis=0))))
    yield "Mean, margins", lambda: whole((X, y, margins), mean)
    arms = {"treatment": np.random.default_rng(4).logistic(size=len(y)) < X[:, 0]}
    yield "Effect, another sample", lambda: whole(data, tlgee.Effect(), arms)
    yield "Effect on the treated", lambda: whole((X, y, "treated"), tlgee.Effect(), arms)
    odds = tlgee.Effect(scale="odds-ratio")
    yield "Odds ratio, all rows", lambda: whole((X, y > 1, "all"), odds, arms)
    yield "Median", lambda: whole(data, median)
    sites = np.arange(len(y)) % 4
    yield "backtest of Mean, 4 sites", lambda: lambda: tlgee.backtest(X, y, sites, mean).summary()
    labels = np.where(np.arange(len(Z)) % 4 == 0, Z[:, 0] + y, np.nan)
    yield "Mean, a quarter of the target labelled", lambda: whole(data, mean, {"y_target": labels})
    batches, accuracy = np.arange(len(Z)) % 4, metrics.Accuracy(0, threshold=0)
    yield (
        "monitor of Accuracy, 4 batches",
        lambda: lambda: tlgee.monitor(X, y > 1, Z, batches, accuracy).summary(),
    )
    ratios = {
        "DivergenceRatio(Sieve())": tlgee.DivergenceRatio(tlgee.Sieve()),
        "DivergenceRatio(Network())": tlgee.DivergenceRatio(tlgee.Network()),
        "ClassifierRatio(LightGBM)": tlgee.ClassifierRatio(LGBMClassifier(verbose=-1)),
        "KnownRatio": tlgee.KnownRatio(lambda X: np.exp(0.5 * X[:, 0])),
    }
    imputers = {
        "DensityRatioImputer(Sieve())": tlgee.DensityRatioImputer(tlgee.Sieve()),
        "DensityRatioImputer(Network())": tlgee.DensityRatioImputer(tlgee.Network()),
        "KernelImputer()": tlgee.KernelImputer(),
        "ModelImputer(LightGBM)": tlgee.ModelImputer(LGBMRegressor(verbose=-1)),
        "SamplerImputer": tlgee.SamplerImputer(
            lambda X, k, rng: rng.normal(X[:, :1], 1, (len(X), k))
        ),
    }
    for name, ratio in ratios.items():
        yield f"Mean, {name}", lambda ratio=ratio: whole(data, mean, ratio=ratio)
    for name, imputer in imputers.items():
        yield f"Median, {name}", lambda imputer=imputer: whole(data, median, imputer=imputer)

    grouped = [np.column_stack([A, np.digitize(A[:, 3], [-0.7, 0, 0.7])]) for A in (X, Z)]
    fitted = tlgee.Transfer().fit(grouped[0], y, grouped[1])
    fitted.impute(1)
    estimands = {
        "Mean": mean,
        "Mean(of=)": tlgee.Mean(lambda X, y: (y - X[:, 0]) ** 2),
        "Variance": tlgee.Variance(),
        "9 quantiles": tlgee.Quantile(np.arange(1, 10) / 10),
        "9 Cdf values": tlgee.Cdf(np.linspace(-1, 3, 9)),
        "OLS": tlgee.OLS(terms),
        "IV": tlgee.IV([0], [0, 1, 2]),
        "QuantileRegression": tlgee.QuantileRegression(terms, 0.5),
        "Moment, smooth": tlgee.Moment(lambda X, y, theta: np.clip(y - theta[0], -1, 1), [0]),
        "Moment, with a jump": tlgee.Moment(lambda X, y, theta: (y <= theta[0]) - 0.5, [0]),
    }
    for name, estimand in estimands.items():
        yield f"then {name}", lambda e=estimand: lambda: fitted.estimate(e).conf_int()
    yield (
        "then Mean, the sample's",
        lambda: lambda: fitted.estimate(mean, scope="sample").conf_int(),
    )
    binary = tlgee.Transfer().fit(X, y > 1, Z)
    binary.impute(1)
    yield "then GLM", lambda: lambda: binary.estimate(tlgee.GLM(terms, "binomial")).conf_int()
    for metric in (metrics.F1(0, threshold=0), metrics.AUC(0), metrics.AveragePrecision(0)):
        name = type(metric).__name__
        yield f"then {name}", lambda e=metric: lambda: binary.estimate(e).conf_int()
    yield "then RMSE", lambda: lambda: fitted.estimate(metrics.RMSE(0)).conf_int()
    audited = tlgee.Transfer().fit(*data, y_target=labels)
    audited.estimate(mean)
    yield "then drift_test", lambda: audited.drift_test
    ols = fitted.estimate(tlgee.OLS(terms))
    yield "then a test in OLS", lambda: lambda: ols.test({1: ols.params[1] + ols.bse[1]})
    yield "then a contrast in OLS", lambda: lambda: ols.contrast([0, 1, -1, 0]).conf_int()
    yield "then a ratio in OLS", lambda: lambda: ols.transform(lambda p: p[1] / p[0]).conf_int()
    amounts = tlgee.Transfer().fit(X, np.exp(y / 4), Z)
    amounts.impute(1)
    yield "then Gini", lambda: lambda: amounts.estimate(tlgee.Gini()).conf_int()
    yield "then calibrated_weights", lambda: amounts.calibrated_weights
    for name, options in [("Wald", {"method": "wald"}), ("simultaneous", {"simultaneous": True})]:
        yield (
            f"then OLS, {name}",
            lambda o=options: lambda: fitted.estimate(tlgee.OLS(terms)).conf_int(**o),
        )
    yield "then Mean by 4 subgroups", lambda: lambda: fitted.estimate(mean, by=6).summary()
    if size <= 10**5:  # beyond that it takes many minutes
        yield (
            "then Mean by DRW, 200 refits",
            lambda: lambda: fitted.estimate(mean, "drw").conf_int(),
        )
    yield "then impute(200)", lambda: fitted.impute
    yield (
        "then retarget and diagnostics",
        lambda: lambda: fitted.retarget(grouped[1]).diagnostics().summary(),
    )
    yield "then sensitivity of Mean", lambda: lambda: fitted.sensitivity(mean).conf_int()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[400, 10**4, 10**6], help="N")
    parser.add_argument("--only", default="", help="time the calls whose name has this text")
    args, times = parser.parse_args(), {}
    for size in args.sizes:
        for name, prepare in calls(size):
            if args.only in name:
                times.setdefault(name, []).append(seconds(prepare(), 0.2))
    print("| Call |", " | ".join(f"N = {size:,}" for size in args.sizes), "|")
    print("| --- " * (len(args.sizes) + 1) + "|")
    for name, row in times.items():
        print(f"| {name} |", " | ".join(map(show, row)), "|")
    for module in ("numpy", "tlgee"):
        took = seconds(
            lambda m=module: subprocess.run([sys.executable, "-c", f"import {m}"], check=True), 1
        )
        print(f"\nStarting Python and importing {module}: {show(took)}")
