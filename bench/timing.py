"""What the timing scripts share."""

import time

import numpy as np
from scipy.special import expit


def seconds(job, budget=0.5, prepare=lambda: None):
    """Return the least wall time of `job()` over as many runs as fit in the budget."""
    times, began = [], time.perf_counter()
    while not times or time.perf_counter() - began < budget:
        prepare()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def show(duration):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if duration >= 0.9995 * size or unit == "µs":
            return f"{duration / size:.3g} {unit}"


def shifted(size, columns, seed=0):
    """Return X_source, y_source and X_target, with a curved outcome and a curved shift."""
    rng = np.random.default_rng(seed)

    def sample(in_target):
        kept = []
        while sum(map(len, kept)) < size:
            X = rng.standard_normal((min(size, 100_000), columns))
            tilt = 0.5 * X[:, 0] + 0.6 * np.cos(2 * X[:, 1]) - 0.4 * np.tanh(X[:, 1] * X[:, 2])
            kept.append(X[(rng.random(len(X)) < expit(tilt)) == in_target])
        return np.concatenate(kept)[:size]

    X = sample(False)
    signal = np.sin(2 * X[:, 0]) + np.abs(X[:, 1]) + 0.7 * X[:, 0] * X[:, 2] + 0.3 * X[:, -1]
    return X, signal + rng.standard_normal(size), sample(True)


def row(job, own, peer, other, goal):
    """A goal below 0.5 is for how many times longer than the peer tlgee may take."""
    ratio = other / own
    shown, wanted = f"{ratio:.{1 + (goal < 2)}f} ×", f"{goal:g} ×"
    if goal < 0.5:
        shown, wanted = f"{1 / ratio:.1f} times as long", f"{1 / goal:g} times"
    verdict = wanted + ("" if ratio >= goal else " (missed)")
    print(f"| {job} | {show(own)} | {peer} {show(other)} | {shown} | {verdict} |", flush=True)
