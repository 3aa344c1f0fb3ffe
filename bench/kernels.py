"""The share of a bare loop's speed that each kernel reaches on one thread, at the level in use."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import seconds, shifted

import tlgee
from tlgee._core import LEVEL

FLAGS = {"baseline": [], "avx2": ["-march=x86-64-v3"], "avx512": ["-march=x86-64-v4"]}


def bare_loops(folder):
    source, library = Path(__file__).with_name("bare_loops.cpp"), Path(folder, "bare.so")
    subprocess.run(
        ["c++", "-O3", "-shared", "-fPIC", *FLAGS[LEVEL], source, "-o", library], check=True
    )
    loops = ctypes.CDLL(str(library))

    def call(name, *arguments):
        converted = [ctypes.c_long(x) if isinstance(x, int) else x.ctypes for x in arguments]
        return lambda: getattr(loops, name)(*converted)

    return call


def compare(call):
    rows = 100_000
    scores = np.asfortranarray(np.random.default_rng(0).normal(0.01, 1, (rows, 5)))
    passes = tlgee.el.solve(scores).iterations + 1
    yield (
        "Newton pass, 10⁵ × 5",
        rows,
        seconds(lambda: tlgee.el.solve(scores)) / passes,
        seconds(call("newton_pass", scores, rows, np.full(5, 0.01))),
    )

    data, transfer, count = shifted(10_000, 5), tlgee.Transfer(kappa="N"), 20_000**2
    took = seconds(
        lambda: transfer.scores(tlgee.Mean(), 0), 1, lambda: transfer.fit(*data).impute(1)
    )
    yield (
        "Draws for a mean, κ = N = 20,000",
        count,
        took,
        seconds(call("draws", np.ones(1024), count)),
    )

    transfer, estimand, theta = (
        tlgee.Transfer().fit(*shifted(rows // 2, 9)),
        tlgee.OLS(list(range(9))),
        np.ones(10),
    )
    bare = call("scores", np.ones(10 * rows), rows, np.ones(rows), theta, np.ones(10 * rows))
    yield (
        "Ψ for OLS, 10⁵ × 10",
        rows,
        seconds(lambda: transfer.scores(estimand, theta)),
        seconds(bare),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        for job, items, own, least in compare(bare_loops(directory)):
            rates = " | ".join(f"{items / took / 1e9:.2f} G/s" for took in (own, least))
            print(f"| {job} | {LEVEL} | {rates} | {least / own:.0%} |")
