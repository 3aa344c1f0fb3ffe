"""Coverage of each metric for a batch's own rows, and the census data beside NannyML's CBPE.

Each replication draws a new reference of 5,000 rows and shifted batches. The deployed models are
wrong: they lack an interaction, and the classifiers are overconfident. Real values are
scikit-learn's. The census part needs the folder of NannyML's three employment_MA files.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn import metrics as real
from tally import Tally, coverage

import tlgee
from tlgee import metrics

REFERENCE_ROWS, BATCHES, CLASSES = 5000, (200, 5000), ["p0", "p1", "p2", "p3"]


def covariates(rng, rows, shifted):
    x = rng.normal(size=(rows, 4)) * [1, 1 - 0.2 * shifted, 1, 1] + np.multiply(
        shifted, [0.5, -0.3, 0.3, 0]
    )
    return pd.DataFrame(x, columns=list("abcd")), *x.T


def binary(rng, rows, shifted):
    X, a, b, c, _ = covariates(rng, rows, shifted)
    y = rng.random(rows) < expit(-0.9 + 1.3 * a - 0.8 * b + 0.6 * a * c)
    return X.assign(p=expit(-0.8 + 1.6 * a - b)), y.astype(int)


def multiclass(rng, rows, shifted):
    X, a, b, c, _ = covariates(rng, rows, shifted)
    logits = np.column_stack([0 * a + 0.5, a, b - 0.5 * a, c - 0.5])
    y = (1.2 * logits + np.outer(a * c, [0, 0.5, 0, 0]) + rng.gumbel(size=logits.shape)).argmax(1)
    chances = softmax(1.5 * logits, axis=1)
    return X.assign(**dict(zip(CLASSES, chances.T, strict=True)), label=logits.argmax(1)), y


def regression(rng, rows, shifted):
    X, a, b, c, _ = covariates(rng, rows, shifted)
    y = 2 * a + np.sin(2 * b) + 0.4 * a * c + np.exp(0.3 * a) * rng.standard_t(10, rows)
    return X.assign(f=2 * a + 0.3 * b), y


def curve(y, X):
    bins = np.searchsorted([1 / 3, 2 / 3], X.p)
    return [y[bins == k].mean() for k in range(3)]


# For each kind of model, each metric and its real value.
PROBLEMS = {
    binary: {
        "Accuracy": (metrics.Accuracy("p"), lambda y, X: real.accuracy_score(y, X.p >= 0.5)),
        "Precision": (metrics.Precision("p"), lambda y, X: real.precision_score(y, X.p >= 0.5)),
        "Recall": (metrics.Recall("p"), lambda y, X: real.recall_score(y, X.p >= 0.5)),
        "F1": (metrics.F1("p"), lambda y, X: real.f1_score(y, X.p >= 0.5)),
        "AUC": (metrics.AUC("p"), lambda y, X: real.roc_auc_score(y, X.p)),
        "AveragePrecision": (
            metrics.AveragePrecision("p"),
            lambda y, X: real.average_precision_score(y, X.p),
        ),
        "LogLoss": (metrics.LogLoss("p"), lambda y, X: real.log_loss(y, X.p)),
        "Brier": (metrics.Brier("p"), lambda y, X: real.brier_score_loss(y, X.p)),
        "Calibration, 3 bins": (metrics.Calibration("p", n_bins=3), curve),
    },
    multiclass: {
        "Accuracy": (metrics.Accuracy("label"), lambda y, X: real.accuracy_score(y, X.label)),
        "Precision": (
            metrics.Precision("label"),
            lambda y, X: real.precision_score(y, X.label, average="macro"),
        ),
        "Recall": (
            metrics.Recall("label"),
            lambda y, X: real.recall_score(y, X.label, average="macro"),
        ),
        "F1": (metrics.F1("label"), lambda y, X: real.f1_score(y, X.label, average="macro")),
        "AUC": (
            metrics.AUC(CLASSES),
            lambda y, X: real.roc_auc_score(y, X[CLASSES], multi_class="ovr"),
        ),
        "AveragePrecision": (
            metrics.AveragePrecision(CLASSES),
            lambda y, X: real.average_precision_score(y, X[CLASSES]),
        ),
        "LogLoss": (metrics.LogLoss(CLASSES), lambda y, X: real.log_loss(y, X[CLASSES])),
        "Brier": (metrics.Brier(CLASSES), lambda y, X: real.brier_score_loss(y, X[CLASSES])),
    },
    regression: {
        "RMSE": (metrics.RMSE("f"), lambda y, X: real.root_mean_squared_error(y, X.f)),
        "MAE": (metrics.MAE("f"), lambda y, X: real.mean_absolute_error(y, X.f)),
    },
}


def real_values(problem, X, y):
    return {name: np.ravel(value(y, X)) for name, (_, value) in PROBLEMS[problem].items()}


def replicate(problem, truths, seed):
    rng, found = np.random.default_rng(seed), {}
    estimands = [estimand for estimand, _ in PROBLEMS[problem].values()]
    reference = problem(rng, REFERENCE_ROWS, False)
    transfer = None
    for rows in BATCHES:
        X, y = problem(rng, rows, True)
        transfer = transfer.retarget(X) if transfer else tlgee.Transfer().fit(*reference, X)
        for scope, values in [("sample", real_values(problem, X, y)), ("population", truths)]:
            ends = iter(transfer.estimate(estimands, scope=scope).conf_int())
            for name, own in values.items():
                held = [low <= value <= high for value, (low, high) in zip(own, ends, strict=False)]
                found[name, scope, rows] = held
    return found


def simulated(reps):
    tallies = {"sample": Tally(), "population": Tally()}
    columns = [(scope, rows) for scope in tallies for rows in BATCHES]
    print("| Model | Metric |", " | ".join(f"{scope}, {rows:,}" for scope, rows in columns), "|")
    for stream, problem in enumerate(PROBLEMS):
        truths = real_values(problem, *problem(np.random.default_rng(0), 4_000_000, True))
        shares = coverage(partial(replicate, problem, truths), stream, reps)
        for name in PROBLEMS[problem]:
            cells = [tallies[scope].cell(shares[name, scope, rows]) for scope, rows in columns]
            print(f"| {problem.__name__} | {name} |", " | ".join(cells), "|", flush=True)
    for scope, tally in tallies.items():
        print(f"{scope}: {tally}")
    return tallies["sample"].misses


def read_census(folder):
    """Return the reference, its labels, and 41 batches of traffic with theirs."""
    reference, traffic, labels = (
        pd.read_parquet(folder / f"employment_MA_{part}.pq").drop(
            columns=["id", "year"], errors="ignore"
        )
        for part in ("reference", "analysis", "analysis_target")
    )
    y = reference.pop("employed")
    return reference, y, traffic[:205_000], labels["employed"][:205_000]


def cbpe(reference, y, traffic, names):
    """Return its estimates and their standard errors, batches × metrics, and its CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        reference.assign(employed=y).to_parquet(Path(folder, "reference.pq"))
        traffic.to_parquet(Path(folder, "traffic.pq"))
        script = Path(__file__).with_name("cbpe.py")
        command = [sys.executable, "-m", "uv", "run", "--script", script, folder, *names]
        values, errors, seconds = json.loads(subprocess.check_output(command, cwd=folder))
    return np.transpose(values), np.transpose(errors), seconds


def census(folder):
    reference, y, traffic, labels = read_census(folder)
    estimands = [
        metrics.Accuracy("prediction"),
        metrics.F1("prediction"),
        metrics.AUC("predicted_probability"),
    ]
    batches = np.arange(len(traffic)) // 5000
    study = tlgee.monitor(reference, y, traffic, batches, estimands, y_target=labels)
    answers = {"tlgee": (study.estimates, *study.intervals.transpose(2, 0, 1))}
    values, errors, _ = cbpe(reference, y, traffic, ["accuracy", "f1", "roc_auc"])
    for reach in (1.96, 3):
        answers[f"CBPE ± {reach} errors"] = values, values - reach * errors, values + reach * errors
    print("| Metric | Method | RMSE | Held, of 41 | Mean width | Median width |")
    for k, metric in enumerate(study.names):
        for name, (estimates, low, high) in answers.items():
            truth, widths = study.observed[:, k], (high - low)[:, k]
            error = np.sqrt(np.mean(np.square(estimates[:, k] - truth)))
            held = np.sum((low[:, k] <= truth) & (truth <= high[:, k]))
            figures = f"{error:.4f} | {held} | {widths.mean():.4f} | {np.median(widths):.4f}"
            print(f"| {metric} | {name} | {figures} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--census", type=Path, help="run the census part alone, from this folder")
    arguments = parser.parse_args()
    raise SystemExit(
        census(arguments.census) if arguments.census else int(simulated(arguments.reps) > 0)
    )
