"""The effect on the treated rows in hand, in the data sets of the ACIC 2016 competition.

The folder has x.csv, the covariates of the R package aciccomp2016, and outcomes.npz, whose arrays
"treated", "y" and "effect" have a row for each data set. Figures are in standard deviations of y.
"""

import argparse
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import tlgee


def answer(x, treated, y, effect):
    start = process_time()
    transfer = tlgee.Transfer(n_threads=1).fit(x, y, "treated", treatment=treated)
    result = transfer.estimate(tlgee.Effect(), scope="sample")
    errors = (np.append(result.params, result.conf_int()) - effect) / y.std()
    return *errors, process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    x, sets = pd.read_csv(folder / "x.csv"), np.load(folder / "outcomes.npz")
    each = zip(sets["treated"], sets["y"].astype(float), sets["effect"], strict=True)
    error, low, high, seconds = np.transpose(Parallel(-1)(delayed(answer)(x, *own) for own in each))
    print(
        f"{len(error)} data sets: RMSE {np.mean(error**2) ** 0.5:.4f}, coverage "
        f"{np.mean((low <= 0) & (high >= 0)):.3f}, length {np.mean(high - low):.4f} (median "
        f"{np.median(high - low):.4f}), CPU time {seconds.mean():.2f} s"
    )
