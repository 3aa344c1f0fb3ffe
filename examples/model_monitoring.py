"""How well does a deployed model do on traffic whose labels come late, or never?

A classifier of employment was validated on one year of the American Community Survey (US Census
Bureau), and then scored three more. NannyML prepared the data and the predictions.

Usage: python examples/model_monitoring.py FOLDER

The folder holds the three employment_MA files of nannyml/datasets/data in the nannyml package.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlgee
from tlgee.metrics import AUC, F1, Accuracy


def main(folder: Path, batches: int = 41):
    reference, traffic, later = (
        pd.read_parquet(folder / f"employment_MA_{part}.pq").drop(columns="id")
        for part in ("reference", "analysis", "analysis_target")
    )
    y, reference, traffic = (
        reference.pop("employed"),
        reference.drop(columns="year"),
        traffic[: 5000 * batches],
    )
    metrics = [Accuracy("prediction"), F1("prediction"), AUC("predicted_probability")]

    # The older batches have all their labels by now, and the newest has a random tenth.
    batch = np.arange(len(traffic)) // 5000
    newest, audited = batch == batches - 1, np.random.default_rng(0).random(len(traffic)) < 0.1
    labels = later["employed"][: len(traffic)].where((batch < 0.75 * batches) | (newest & audited))

    # Five labelled parts of the reference show how far an estimate errs when nothing is wrong.
    past = tlgee.backtest(reference, y, np.arange(len(y)) * 5 // len(y), metrics, scope="sample")
    study = tlgee.monitor(reference, y, traffic, batch, metrics, y_target=labels, backtest=past)
    print(study.summary())
    tlgee.plot.monitor(study)

    transfer = tlgee.Transfer().fit(reference, y, traffic[newest], y_target=labels[newest])
    print(f"\nHas the law of the outcome changed? p = {transfer.drift_test().pvalue:.2g}\n")
    print(transfer.estimate(metrics, by="SEX", scope="sample").summary())
    return study


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    plt.show()
