"""What ``simulate`` returns."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tlgee._arguments import numbers
from tlgee._tables import Summary, data_frame
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError
from tlgee.studies.simulation import measures, plots, warp_speed
from tlgee.studies.simulation.measures import Measure
from tlgee.studies.simulation.records import Records
from tlgee.studies.simulation.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERRORS_SHOWN = 3


def as_null(null: Any, settings: Settings) -> Floats:
    values, count = numbers(settings.truth if null is None else null, "null"), len(settings.truth)
    if len(values) not in (1, count):
        raise InputError(f"null has {len(values)} values, and truth has {count}.")
    return np.full(count, values)


class Study:
    """The replications of a Monte-Carlo study. What a method did not give is NaN.

    Attributes:
        methods, names: The labels of the methods and of the p parameters.
        replications: The number of each replication.
        truth, null: p values each.
        alpha, random_state: As the study was run.
        estimates, lower, upper: methods × reps × p.
        failed: methods × reps × p; where the estimate or its interval is missing.
        statistics, df, pvalues: methods × reps; the method's joint test of the truth.
        el_statistics: methods × reps; the likelihood ratio at the truth, DRW's included.
        overid_pvalues: methods × reps; of the over-identification test.
        errors: methods × reps; the text of each failure, or "".
    """

    def __init__(self, settings: Settings, records: Records, chosen: Ints, null: Floats) -> None:
        self._settings, self._rows = settings, records.rows[:, chosen]
        self.methods, self.truth, self.null = settings.methods, np.array(settings.truth), null
        self.names = settings.names or [f"theta{k}" for k in range(len(self.truth))]
        self.alpha, self.random_state = settings.alpha, settings.random_state
        self.replications, self.errors = chosen, records.errors[:, chosen]
        self.estimates, self.lower, self.upper = self._copies("estimate", "lower", "upper")
        self.statistics, self.df, self.pvalues = self._copies("statistic", "df", "pvalue")
        self.el_statistics, self.overid_pvalues = self._copies("el_statistic", "overid_pvalue")
        for k, rows in enumerate(self._rows):
            if settings.is_warp_speed(self.methods[k]):
                self.lower[k], self.upper[k] = warp_speed.intervals(rows, self.alpha)
                tests = warp_speed.tests(rows, self.truth)
                self.statistics[k], self.df[k], self.pvalues[k] = tests
        self.failed = ~np.isfinite(self.estimates) | np.isnan(self.lower) | np.isnan(self.upper)
        self.lower[self.failed] = self.upper[self.failed] = np.nan

    def _copies(self, *fields: str) -> list[Floats]:
        return [self._rows[field].copy() for field in fields]

    @property
    def reps(self) -> int:
        return len(self.replications)

    @cached_property
    def performance(self) -> dict[str, Floats]:
        """Bias, sd, rmse, coverage, width and rejection, each methods × p.

        Each has its Monte-Carlo standard error under a key such as "bias_se".
        """
        shape = len(self.methods), len(self.names)
        cells = [self._measures(*cell) for cell in np.ndindex(shape)]
        return {
            name + suffix: np.reshape([cell[name][part] for cell in cells], shape)
            for name in cells[0]
            for part, suffix in enumerate(["", "_se"])
        }

    def _measures(self, method: int, k: int) -> dict[str, Measure]:
        def of_intervals(lower: Floats, upper: Floats) -> dict[str, Measure]:
            return measures.of_intervals(lower[:, k], upper[:, k], self.truth[k], self.null[k])

        answered = ~self.failed[method, :, k]
        found = of_intervals(self.lower[method], self.upper[method])
        if self._settings.is_warp_speed(self.methods[method]) and answered.any():
            # The pooled quantile is an estimate too: move its level by a standard error each way.
            step = np.sqrt(self.alpha * (1 - self.alpha) / answered.sum())
            wide, narrow = (
                of_intervals(*warp_speed.intervals(self._rows[method], self.alpha + change))
                for change in (-step, step)
            )
            found = {
                name: (value, float(np.hypot(error, (wide[name][0] - narrow[name][0]) / 2)))
                for name, (value, error) in found.items()
            }
        return measures.of_estimates(self.estimates[method, answered, k] - self.truth[k]) | found

    def summary(self) -> Summary:
        """Return a table of each method's performance, which prints as text or in a notebook."""
        table = self.performance
        columns: dict[str, Any] = {
            "": [f"{method}: {name}" for method in self.methods for name in self.names]
        }
        for name in [name for name in table if not name.endswith("_se")]:
            pairs = zip(table[name].flat, table[f"{name}_se"].flat, strict=True)
            columns[name] = [_with_error(*pair) for pair in pairs]
        columns["failed"] = self.failed.sum(axis=1).ravel()
        rejected = "the truth" if (self.null == self.truth).all() else str(self.null.tolist())
        facts = [
            f"Replications: {self.reps:,}   Intervals: {100 * (1 - self.alpha):g}%   "
            f"Rejection of: {rejected}",
            "Monte-Carlo standard errors are in brackets.",
        ]
        return Summary("Simulation study", facts, columns, self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if pooled := list(filter(self._settings.is_warp_speed, self.methods)):
            notes.append(f"{', '.join(pooled)}: intervals by the warp-speed bootstrap.")
        tests = {"over-identification test": self.overid_pvalues}
        if len(self.names) > 1:
            tests["joint test of the truth"] = self.pvalues
        for k, method in enumerate(self.methods):
            for test, pvalues in tests.items():
                if len(known := pvalues[k][~np.isnan(pvalues[k])]):
                    rate = _with_error(*measures.average(known < self.alpha))
                    notes.append(f"{method}: the {test} rejects at the rate {rate}.")
            counts = Counter(filter(None, self.errors[k]))
            for error, count in counts.most_common(_ERRORS_SHOWN):
                notes.append(f"{method}, in {count:,} of {self.reps:,}: {error}")
            if len(counts) > _ERRORS_SHOWN:
                notes.append(
                    f"{method}: to_frame() has {len(counts) - _ERRORS_SHOWN:,} more errors."
                )
        if self.failed.any():
            notes.append("A failure counts against coverage, and is left out of the other columns.")
        return notes

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return a row for each method, replication and parameter.

        ``backend`` is "pandas", "polars" or "pyarrow".
        """
        columns = {
            "method": np.array(self.methods, object)[:, None, None],
            "replication": self.replications[:, None],
            "name": np.array(self.names, object),
            "truth": self.truth,
            "estimate": self.estimates,
            "lower": self.lower,
            "upper": self.upper,
            "covered": (self.lower <= self.truth) & (self.truth <= self.upper),
            "statistic": self.statistics[..., None],
            "df": self.df[..., None],
            "pvalue": self.pvalues[..., None],
            "el_statistic": self.el_statistics[..., None],
            "overid_pvalue": self.overid_pvalues[..., None],
            "error": self.errors[..., None],
        }
        flat = {
            name: np.broadcast_to(values, self.estimates.shape).flatten()
            for name, values in columns.items()
        }
        return data_frame(
            {name: each.tolist() if each.dtype == object else each for name, each in flat.items()},
            backend,
        )

    def plot_coverage(self, axes: Any = None) -> "tuple[Axes, Axes]":
        """Plot coverage and mean width by method on a pair of axes, and return the pair."""
        return plots.coverage(self, axes)

    def plot_statistic(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the quantiles of the EL statistic at the truth against χ²'s, and return the axes."""
        return plots.statistic(self, ax)

    def __repr__(self) -> str:
        return f"<Study of {', '.join(self.methods)}: {self.reps:,} replications>"


def _with_error(value: float, error: float) -> str:
    """Show two digits of the error, and the value to the same place."""
    if np.isnan(value):
        return ""
    if not 1e-14 * abs(value) < error < np.inf:
        return f"{value:.4g}"
    decimals = int(1 - np.floor(np.log10(error)))
    if not -9 < decimals < 9:
        return f"{value:.4g} ({error:.2g})"
    return f"{value:.{max(decimals, 0)}f} ({error:.{max(decimals, 0)}f})"
