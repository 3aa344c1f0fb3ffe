"""Times tlgee beside its peers, through the public API, with both free to use every core.

Each time is the least of repeated runs. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import peers
import real_speed
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.neural_network import MLPClassifier
from statsmodels.emplike.descriptive import DescStat
from timing import row, seconds, shifted, show

import tlgee
from tlgee._core import AVAILABLE_LEVELS

HERE = Path(__file__).parent
CORES = os.cpu_count()


def dual():
    shapes = [(10**4, 1), (10**4, 5), (10**4, 8), (10**5, 2), (10**5, 5), (10**6, 5), (10**6, 8)]
    shapes += [(10**4, 20), (10**5, 20), (10**4, 50), (10**5, 50)]
    heavy = [(10**4, 2), (10**5, 5), (10**5, 8), (10**4, 24), (10**5, 24)]
    for rows, r, tails in [(*s, "") for s in shapes] + [(*s, ", t₃ tails") for s in heavy]:
        rng = np.random.default_rng(0)
        scores = 0.01 + (rng.standard_t(3, (rows, r)) if tails else rng.normal(size=(rows, r)))

        def theirs(scores=scores, r=r):
            return (
                DescStat(scores).mv_test_mean(np.zeros(r))
                if r > 1
                else DescStat(scores).test_mean(0)
            )

        other = seconds(theirs)
        own = seconds(lambda scores=scores: tlgee.el.solve(scores))
        row(f"`el.solve`, {rows:,} × {r}{tails}", own, "statsmodels", other, 20 if r <= 8 else 10)


def numpy_draws(rows, reduce):
    """Inverse-CDF draws from a table, κ = N for each row, in blocks that stay in cache."""
    rng, table = np.random.default_rng(0), np.linspace(-3, 3, 1024)
    return [
        reduce(table[(rng.random((4, rows)) * len(table)).astype(np.intp)])
        for _ in range(rows // 4)
    ]


def draws():
    data, transfer = shifted(10_000, 5), tlgee.Transfer(kappa="N")
    for name, estimand, reduce in [
        ("mean", tlgee.Mean(), lambda y: y.mean(axis=1)),
        ("quantile", tlgee.Quantile(0.5), lambda y: np.count_nonzero(y <= 1, axis=1)),
    ]:
        own = seconds(
            lambda e=estimand: transfer.scores(e, 1.0), 1, lambda: transfer.fit(*data).impute(1)
        )
        other = seconds(lambda reduce=reduce: numpy_draws(20_000, reduce))
        row(f"Draws for a {name}, κ = N = 20,000", own, "NumPy", other, 15)


def scores():
    X, y, Z = shifted(50_000, 9)
    y, theta = (y > 1).astype(float), np.full(10, 0.1)
    transfer, design = (
        tlgee.Transfer().fit(X, y, Z),
        np.column_stack([np.ones(10**5), np.vstack([X, Z])]),
    )
    ratio, imputed, n = transfer.ratio_, np.full(10**5, 0.5), len(y)

    def plain(logistic):
        index = design @ theta
        mean = expit(index) if logistic else index
        residuals = 2 * np.concatenate([ratio * (y - imputed[:n]), imputed[n:] - mean[n:]])
        weighted = design[n:] * (mean * (1 - mean))[n:, None] if logistic else design[n:]
        return design * residuals[:, None], -2 * weighted.T @ design[n:]

    terms = list(range(9))
    for name, estimand in [("OLS", tlgee.OLS(terms)), ("logistic", tlgee.GLM(terms, "binomial"))]:
        other = seconds(lambda name=name: plain(name == "logistic"))
        own = seconds(lambda e=estimand: (transfer.scores(e, theta), transfer.jacobian(e, theta)))
        row(f"Ψ and Jacobian, {name}, 100,000 × 10", own, "NumPy", other, 5)


def analyse(data, estimand, **options):
    return tlgee.Transfer(**options).fit(*data).estimate(estimand).conf_int()


def end_to_end():
    for size, columns in [(2000, 3), (2000, 20), (10_000, 8), (50_000, 3), (50_000, 20)]:
        data, where = shifted(size, columns), f"n = m = {size:,}, {columns} covariates"
        other = seconds(lambda data=data: peers.doubleml_mean(*data, threads=CORES), 1.5)
        row(
            f"Mean, {where}",
            seconds(lambda d=data: analyse(d, tlgee.Mean()), 1),
            "DoubleML",
            other,
            20,
        )
        own = seconds(lambda d=data: analyse(d, tlgee.Quantile([0.25, 0.5, 0.75])), 1)
        row(f"Quartiles, {where}", own, "DoubleML's mean", other, 4)
        if (size, columns) == (50_000, 3):
            other = seconds(lambda data=data: peers.ppi_median(*data, threads=CORES))
            row(f"Quartiles, {where}", own, "ppi-python's median", other, 10)


def hard_outcomes():
    """The sieve takes longest where there is much to learn, and fits a skewed outcome twice."""
    for size in (2000, 10_000, 50_000):
        X, y, Z = shifted(size, 9)
        curves = np.sin(2 * X[:, :8] + X[:, 1:]).sum(axis=1)
        for name, data in [
            ("almost no noise", tlgee.designs.kang_schafer(size, size).draw(0)),
            ("skewed and intricate", (X, np.exp(0.3 * curves + 0.1 * y), Z)),
        ]:
            other = seconds(lambda data=data: peers.doubleml_mean(*data, threads=CORES), 1.5)
            own = seconds(lambda data=data: analyse(data, tlgee.Mean()), 1)
            row(f"Mean, n = m = {size:,}, {name}", own, "DoubleML", other, 10)


def network():
    data = shifted(10_000, 20)
    X, labels = np.vstack([data[0], data[2]]), np.repeat([0, 1], 10_000)
    for width, depth in [(32, 1), (64, 2)]:
        learner = tlgee.Network(width, depth, epochs=20, patience=None, batch_size=200)
        transfer = tlgee.Transfer(ratio=tlgee.DivergenceRatio(learner, "logistic"), n_folds=1)
        model = MLPClassifier([width] * depth, max_iter=20, n_iter_no_change=20, batch_size=200)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            other = seconds(lambda model=model: model.fit(X, labels), 1)
        own = seconds(lambda transfer=transfer: transfer.fit(*data), 1)
        row(f"`Network({width}, {depth})`, 20 epochs, 20,000 × 20", own, "scikit-learn", other, 3)


def threads():
    data = shifted(100_000, 10)
    one, two = (seconds(lambda k=k: analyse(data, tlgee.Mean(), n_threads=k), 3) for k in (1, 2))
    row("Fit and mean on two threads, N = 200,000", two, "one thread", one, 1.7)
    data, times = shifted(50_000, 5), []
    for count in (1, 2):
        transfer = tlgee.Transfer(kappa="N", n_threads=count).fit(*data)
        transfer.impute(1)
        times.append(seconds(lambda transfer=transfer: transfer.scores(tlgee.Mean(), 0), 0))
    row("Draws on two threads, κ = N = 100,000", times[1], "one thread", times[0], 1.7)
    data, times = shifted(5000, 5), []
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            for count in (1, 2):
                start = time.perf_counter()
                for _ in range(200):
                    analyse(data, tlgee.Mean(), n_threads=count)
                times.append((time.perf_counter() - start) / 200)
        finally:
            rival.kill()
    row(
        "Fit and mean on two threads beside a busy core, on average",
        times[1],
        "one thread",
        times[0],
        0.8,
    )


def simulation():
    design, reps, few = tlgee.designs.wavy(1000, 1000), 10_000, 60

    def study(count, jobs):
        return (
            seconds(
                lambda: tlgee.simulate(
                    design.draw, tlgee.Mean(), design.mean(), reps=count, n_jobs=jobs
                ),
                0,
            )
            / count
        )

    own = study(reps, 2)
    row("Replication, two workers, n = m = 1,000", own, "one worker", study(reps // 5, 1), 1.8)
    with Parallel(2) as pool:
        pool(delayed(peers.doubleml_mean)(*design.draw(k)) for k in range(4))
        other = (
            seconds(lambda: pool(delayed(peers.doubleml_mean)(*design.draw(k)) for k in range(few)))
            / few
        )
    row(f"Replication in a study of {reps:,}", own, "DoubleML under joblib", other, 10)


def profiles():
    X, y, Z = shifted(50_000, 49)
    for r in (10, 50):
        terms = list(range(r - 1))
        times = []
        for outcome, estimand in [
            (y, tlgee.OLS(terms)),
            (y > 1, tlgee.GLM(terms, "binomial")),
            (y, tlgee.QuantileRegression(terms, 0.5)),
        ]:
            transfer = tlgee.Transfer().fit(X[:, terms], outcome, Z[:, terms])
            times.append(seconds(lambda t=transfer, e=estimand: t.estimate(e).conf_int(), 0))
        for name, took in zip(["GLM", "QuantileRegression"], times[1:], strict=True):
            job = f"`{name}`, {r} terms, N = 100,000, the imputer and all intervals"
            row(job, took, "`OLS`", times[0], 1 / 5)


ALONE = """
import timing, tlgee
data = timing.shifted({size}, 10)
fit = lambda: tlgee.Transfer(kappa={kappa!r}).fit(*data)
took = timing.seconds(lambda: fit().estimate({estimand}).conf_int(), 5)
print(took, next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def scale():
    print(
        "\n| Fit and interval, 10 covariates | Time | Peak memory | Goal |\n" + "| --- " * 4 + "|"
    )

    def measure(size, estimand, kappa=None):
        code = ALONE.format(size=size, kappa=kappa, estimand=estimand)
        took, peak = subprocess.check_output([sys.executable, "-c", code], cwd=HERE).split()
        return float(took), float(peak) / 1024

    def line(job, took, peak, goal=""):
        print(f"| {job} | {show(took)} | {peak:,.0f} MB | {goal} |", flush=True)

    median = "tlgee.Quantile(0.5)"
    small, large = measure(10**5, median), measure(10**6, median)
    growth = large[0] / small[0]
    verdict = "" if growth <= 12 and large[1] < 1500 else " (missed)"
    line("Median, n = m = 100,000", *small)
    goal = f"12 × that time, and 1,500 MB{verdict}. It is {growth:.1f} ×"
    line("Median, n = m = 1,000,000", *large, goal)
    line(
        "Mean and median, κ = N, n = m = 10,000", *measure(10**4, f"[tlgee.Mean(), {median}]", "N")
    )


def kernels():
    print(
        "\n| Kernel, one thread | Level | Rows or draws | Bare loop | Share |\n"
        + "| --- " * 5
        + "|",
        flush=True,
    )
    for level in AVAILABLE_LEVELS[1:] or AVAILABLE_LEVELS:
        subprocess.run(
            [sys.executable, HERE / "kernels.py"], env=os.environ | {"TLGEE_ISA": level}, check=True
        )


SECTIONS = {
    job.__name__: job
    for job in [
        dual,
        draws,
        scores,
        end_to_end,
        hard_outcomes,
        network,
        threads,
        simulation,
        profiles,
        scale,
        kernels,
    ]
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=", ".join([*(job.__name__ for job in real_speed.SECTIONS), *SECTIONS]),
    )
    parser.add_argument("--problems", type=Path, default=HERE.parents[1] / "shared")
    arguments = parser.parse_args()
    if arguments.problems.exists():
        SECTIONS = {
            job.__name__: partial(job, arguments.problems) for job in real_speed.SECTIONS
        } | SECTIONS
    chosen = arguments.sections or SECTIONS
    tlgee.show_config()
    print("\n| Job | tlgee | Beside | Ratio | Goal |\n" + "| --- " * 5 + "|")
    for section in chosen:
        SECTIONS[section]()
