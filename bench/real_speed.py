"""The rows of speed.py that run on real tables, hard problems and very unequal samples.

They need a folder that has the problems' modules in scenarios/ and their tables in data/.
"""

import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from timing import row, seconds, show

import monitoring
import tlgee

CORES = os.cpu_count()


def beside_doubleml(job, problems, sizes, goal):
    """Show the problem with the worst ratio at each size, and the median ratio."""
    for size in sizes:
        times = {}
        for name, problem in problems.items():
            data = problem.draw(size, size, 0)
            coded = peers.as_numbers(*data)
            times[name] = (
                seconds(lambda d=data: tlgee.Transfer().fit(*d).estimate(tlgee.Mean()).conf_int()),
                seconds(lambda d=coded: peers.doubleml_mean(*d, threads=CORES)),
            )
        ratios = {name: other / own for name, (own, other) in times.items()}
        worst, median = min(ratios, key=ratios.get), np.median(list(ratios.values()))
        label = f"Mean, {len(times)} {job}, n = m = {size:,}: median {median:.1f} ×; {worst}"
        row(label, times[worst][0], "DoubleML", times[worst][1], goal)


def problems_in(folder, module, name):
    sys.path.insert(0, str(folder / "scenarios"))
    return getattr(import_module(module), name)


def designs(folder):
    beside_doubleml("designs", problems_in(folder, "designs", "DESIGNS"), (2000, 50_000), 20)


def real_tables(folder):
    problems = problems_in(folder, "populations", "POPULATIONS")
    beside_doubleml("real tables", problems, (2000, 10_000, 50_000), 10)


def intricate(folder):
    problems = problems_in(folder, "intricate", "INTRICATE")
    beside_doubleml("intricate shifts", problems, (2000, 20_000), 5)


def acic(folder):
    x = pd.read_csv(folder / "data/acic_2016/x.csv")
    sets, coded = np.load(folder / "data/acic_2016/outcomes.npz"), peers.as_numbers(x, None, x)[0]
    own = other = 0
    for treated, y in zip(sets["treated"][::20], sets["y"][::20].astype(float), strict=True):
        start = time.perf_counter()
        transfer = tlgee.Transfer().fit(x, y, "treated", treatment=treated)
        transfer.estimate(tlgee.Effect(), scope="sample").conf_int()
        own += time.perf_counter() - start
        other += seconds(lambda t=treated, y=y: peers.doubleml_on_treated(coded, t, y, CORES), 0)
    row("Effect on the treated, ten ACIC data sets", own, "DoubleML", other, 10)


def monitor(folder):
    reference, y, traffic, _ = monitoring.read_census(folder / "data/census_employment")
    asked = [tlgee.metrics.Accuracy("prediction"), tlgee.metrics.F1("prediction")]
    start = time.process_time()
    transfer = tlgee.Transfer(n_threads=1)
    tlgee.monitor(reference, y, traffic, np.arange(len(traffic)) // 5000, asked, transfer=transfer)
    own = time.process_time() - start
    *_, other = monitoring.cbpe(reference, y, traffic, ["accuracy", "f1"])
    row("`monitor`, accuracy and F1, 41 census batches, CPU time", own, "CBPE", other, 1 / 3)


HUGE_TARGET = """
import numpy as np, timing, tlgee
def memory(key):
    return 1024 * int(next(line.split()[1] for line in open("/proc/self/status") if key in line))
X, y, _ = timing.shifted(10**4, 10)
Z = np.random.default_rng(1).normal(0.1, 1, (10**7, 10))
before = memory("VmRSS")
own = timing.seconds(lambda: tlgee.Transfer().fit(X, y, Z).estimate(tlgee.Mean()).conf_int())
print(own, timing.seconds(lambda: Z.sum(axis=0)), (memory("VmHWM") - before) / Z.nbytes)
"""


def huge_target(_):
    printed = subprocess.check_output(
        [sys.executable, "-c", HUGE_TARGET], cwd=Path(__file__).parent
    )
    own, other, memory = map(float, printed.split())
    extra = f"extra memory {memory:.1f} × the input, goal 1.5{' (missed)' * (memory > 1.5)}"
    row(f"Mean, n = 10⁴, m = 10⁷, 10 covariates; {extra}", own, "NumPy's sums", other, 1 / 20)


def install(_):
    """The README's first command, less its example, in a fresh clone. Downloads are included."""
    root = Path(__file__).parents[1]
    command = next(line for line in (root / "README.md").open() if ".[examples]" in line)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", root, folder], check=True)
        steps = command.rpartition("&&")[0]
        took = seconds(lambda: subprocess.check_output(steps, shell=True, cwd=folder), 0)
    print(f"| The README's install | {show(took)} | | | 95 s{' (missed)' * (took > 95)} |")


SECTIONS = [designs, real_tables, intricate, acic, monitor, huge_target, install]
