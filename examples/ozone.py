"""Spring ozone at one of Beijing's stations, estimated from the other eleven.

    python examples/ozone.py DATA_FOLDER [--station Wanliu] [--year 2016] [--quick] [--figures DIR]

DATA_FOLDER holds the twelve PRSA_Data_*.csv files of Beijing Multi-Site Air Quality: Chen, S.
(2017), UCI Machine Learning Repository, dataset 501, https://doi.org/10.24432/C5RK5G. The Beijing
Municipal Environmental Monitoring Center measured the pollutants, and the China Meteorological
Administration the weather. These are not the four cities of Yan and Chen's case study.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import tlgee
from tlgee.diagnostics.backtest import Backtest

COVARIATES = ["PM2.5", "PM10", "SO2", "NO2", "CO", "TEMP", "PRES", "DEWP", "RAIN", "WSPM", "hour"]
QUARTILES = [0.25, 0.5, 0.75]
SPRING = [3, 4, 5]


def read_springs(folder: Path) -> pd.DataFrame:
    """Return every station's hours from March to May that have an ozone reading."""
    files = sorted(folder.glob("PRSA_Data_*.csv"))
    if not files:
        raise SystemExit(f"{folder} has no PRSA_Data_*.csv files.")
    hours = pd.concat(map(pd.read_csv, files), ignore_index=True)
    hours = hours[hours["month"].isin(SPRING) & hours["O3"].notna()]
    return hours.assign(
        date=pd.to_datetime(hours[["year", "month", "day"]]),
        time=pd.to_datetime(hours[["year", "month", "day", "hour"]]),
    )


def hold_back(hours: pd.DataFrame, station: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the other stations' rows, and this one's."""
    return hours[hours["station"] != station], hours[hours["station"] == station]


def fit(source: pd.DataFrame, target: pd.DataFrame, clusters: str | None) -> tlgee.Transfer:
    unlabelled = target.drop(columns="O3")
    return tlgee.Transfer().fit(
        source, source["O3"], unlabelled, covariates=COVARIATES, clusters=clusters
    )


def backtest(source: pd.DataFrame, estimand: object) -> Backtest:
    return tlgee.backtest(
        source, source["O3"], "station", estimand, covariates=COVARIATES, clusters="date"
    )


def print_row(label: str, cells: list[str]) -> None:
    print((label.ljust(21) + "".join(cell.ljust(27) for cell in cells)).rstrip(), flush=True)


def report(label: str, estimates: np.ndarray, ends: np.ndarray, truth: np.ndarray) -> None:
    cells = [
        f"{estimate:5.1f} [{low:5.1f}, {high:5.1f}] {'' if low <= true <= high else 'MISS'}"
        for estimate, (low, high), true in zip(estimates, ends, truth, strict=True)
    ]
    print_row(label, cells)


def draw(
    folder: Path,
    transfer: tlgee.Transfer,
    target: pd.DataFrame,
    results: dict[str, tlgee.Result],
    study: Backtest,
    truth: np.ndarray,
) -> None:
    from matplotlib import dates, pyplot

    folder.mkdir(parents=True, exist_ok=True)
    figure, panels = pyplot.subplots(2, 2, figsize=(9, 5), sharey=True, layout="constrained")
    for position, ax in enumerate(panels.flat):
        tlgee.plot.intervals(results, position, truth=truth[position], ax=ax)
        if position:
            ax.get_legend().remove()

    band = tlgee.plot.imputation(transfer, target["O3"], x=target["time"], kappa=200)
    last = target["time"].max()
    band.set(xlim=(last - pd.Timedelta(days=14), last), ylabel="ozone, µg/m³")
    band.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
    band.xaxis.set_major_locator(dates.DayLocator(interval=2))

    stations = tlgee.plot.backtest(study, "mean")
    stations.set_xlabel("mean ozone, µg/m³")
    for name, each in [("intervals", figure), ("band", band.figure), ("backtest", stations.figure)]:
        each.savefig(folder / f"ozone-{name}.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--station", default="Wanliu", help="the station to hold back")
    parser.add_argument("--year", type=int, default=2016, choices=range(2013, 2017))
    parser.add_argument("--quick", action="store_true", help="every fifth hour, and 20 refits")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save three plots here")
    options = parser.parse_args()

    hours = read_springs(options.folder)
    hours = hours[hours["year"] == options.year].iloc[:: 5 if options.quick else 1]
    source, target = hold_back(hours, options.station)
    if target.empty:
        parser.error(f"--station must be one of {', '.join(hours['station'].unique())}")
    estimand = [tlgee.Mean(), tlgee.Quantile(QUARTILES)]
    truth = np.array(
        [target["O3"].mean(), *np.quantile(target["O3"], QUARTILES, method="inverted_cdf")]
    )

    # Hours of one day share their weather, at every station, so a day is one cluster.
    transfer, n_boot = fit(source, target, "date"), 20 if options.quick else 200
    results = {
        "no transfer": transfer.estimate(estimand, "source"),
        "MI": transfer.estimate(estimand, "mi", n_boot=n_boot),
        "DRW": transfer.estimate(estimand, "drw", n_boot=n_boot),
        "DRW-MI": transfer.estimate(estimand),
        "DRW-MI, no clusters": fit(source, target, None).estimate(estimand),
    }
    result, study = results["DRW-MI"], backtest(source, estimand)

    print(f"Ozone (µg/m³) at {options.station}, spring {options.year}, with 95% intervals")
    print(f"{len(target):,} hours there, and {len(source):,} at the other stations\n")
    print_row("", [f"{name:>5}" for name in result.names])
    print_row("true value", [f"{true:5.1f}" for true in truth])
    for label, each in results.items():
        report(label, each.params, each.conf_int(), truth)
    report("DRW-MI, backtested", result.params, study.conf_int(result), truth)

    low, high = np.quantile(transfer.impute(200), [0.025, 0.975], axis=1, method="inverted_cdf")
    held = target["O3"].between(low, high).mean()
    print(f"\nThe 95% band of 200 imputations holds {held:.1%} of the station's readings.\n")
    print(study.summary())
    if options.figures:
        draw(options.figures, transfer, target, results, study, truth)


if __name__ == "__main__":
    main()
