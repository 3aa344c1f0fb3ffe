"""Measures how often the backtest's and the sensitivity analysis's intervals hold.

    python bench/trust.py DATA_FOLDER [--only stations|tilt] [--reps 1000]

DATA_FOLDER is as for examples/ozone.py. docs/backtest.md and docs/sensitivity.md give the results.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special

import tlgee

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
import ozone

ROWS = 2000
GAMMA = 0.5
TARGET_MEAN = np.array([0.5, -0.3, 0.3, 0.0, 0.0])


def coverage(records: list[dict[str, object]], by: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(records).eval(
        """
        held = (low <= truth) & (truth <= high)
        width = high - low
        error = estimate - truth
        """
    )
    return table.groupby(by, sort=False).agg(
        held=("held", "sum"),
        of=("held", "size"),
        mean_width=("width", "mean"),
        bias=("error", "mean"),
        rms_error=("error", lambda errors: np.sqrt(np.mean(errors**2))),
    )


def record(estimate: float, ends: np.ndarray, truth: float, **labels: object) -> dict[str, object]:
    return {**labels, "estimate": estimate, "low": ends[0], "high": ends[1], "truth": truth}


def stations(folder: Path) -> None:
    """Hold back each station in each spring. Its backtest sees only the other eleven."""
    records, mean, unanswered = [], tlgee.Mean(), 0
    for year, hours in ozone.read_springs(folder).groupby("year"):
        for station in hours["station"].unique():
            source, target = ozone.hold_back(hours, station)
            transfer, study = ozone.fit(source, target, "date"), ozone.backtest(source, mean)
            result, truth = transfer.estimate(mean), target["O3"].mean()
            plain = {
                "no transfer, day clusters": transfer.estimate(mean, "source"),
                "DRW-MI, no clusters": ozone.fit(source, target, None).estimate(mean),
                "DRW-MI, day clusters": result,
            }
            for label, each in plain.items():
                records.append(record(each.params[0], each.conf_int()[0], truth, interval=label))
            low, high = ends = study.conf_int(result)[0]
            records.append(record(result.params[0], ends, truth, interval="DRW-MI, backtested"))
            unanswered += len(study.notes)
            if not low <= truth <= high:
                print(f"Missed {station} in {year}: {truth:.1f}, not in [{low:.1f}, {high:.1f}]")
    print(f"Groups that the backtests could not answer: {unanswered}")
    print(coverage(records, ["interval"]).round(2).to_string(), flush=True)


def location(X: np.ndarray) -> np.ndarray:
    return X[:, 0] + np.sin(X[:, 1]) + 0.5 * X[:, 0] * X[:, 2]


def scale(X: np.ndarray) -> np.ndarray:
    return 0.7 + 0.6 * special.expit(2 * X[:, 2])


def tilted_truths() -> dict[str, list[float]]:
    """The target's mean and median. The tilt adds γσ² to a normal mean, and γ to log odds."""
    X = np.random.default_rng(0).standard_normal((4_000_000, len(TARGET_MEAN))) + TARGET_MEAN
    spread = scale(X)
    centre = location(X) + GAMMA * spread**2
    median = optimize.brentq(lambda t: special.ndtr((t - centre) / spread).mean() - 0.5, -5, 5)
    share = special.expit(location(X) + GAMMA).mean()
    return {"continuous": [centre.mean(), median], "binary": [share, float(share > 0.5)]}


def tilt(reps: int) -> None:
    """The target follows a known tilt of the source's law. Ask at that γ, and at 0."""
    records, estimand = [], [tlgee.Mean(), tlgee.Quantile(0.5)]
    for outcome, truths in tilted_truths().items():
        for rep in range(reps):
            rng = np.random.default_rng([1, rep])
            X, X_target = rng.standard_normal((2, ROWS, len(TARGET_MEAN)))
            if outcome == "binary":
                y = rng.random(ROWS) < special.expit(location(X))
            else:
                y = rng.normal(location(X), scale(X))
            transfer = tlgee.Transfer(random_state=rep).fit(X, y, X_target + TARGET_MEAN)
            try:
                analysis = transfer.sensitivity(estimand, [GAMMA, 0])
            except tlgee.InputError as error:
                print(f"Refused replication {rep} of the {outcome} outcome. {error}")
                continue
            for k, j in np.ndindex(analysis.params.shape):
                labels = {"y": outcome, "name": analysis.names[j], "gamma": analysis.gamma[k]}
                ends = analysis.conf_int()[k, j]
                records.append(record(analysis.params[k, j], ends, truths[j], **labels))
    print(coverage(records, ["y", "gamma", "name"]).round(4).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--only", choices=["stations", "tilt"], help="run one study")
    parser.add_argument("--reps", type=int, default=1000, help="replications under the known tilt")
    options = parser.parse_args()
    if options.only != "tilt":
        stations(options.folder)
    if options.only != "stations":
        tilt(options.reps)


if __name__ == "__main__":
    main()
