"""The errors that a backtest measured, and the intervals that they imply for a new group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from tlgee._arguments import probability
from tlgee._tables import Summary, data_frame
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError
from tlgee.estimands.base import Estimand
from tlgee.inference.result import Result

_MIN_GROUPS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What ``backtest`` returns. Arrays are G groups × p parameters, with NaN for no answer.

    Attributes:
        groups: The label of each group.
        names: The name of each parameter.
        rows: How many rows each group has.
        observed: Each group's estimate from its own labels.
        estimates: Its estimate by transfer from the other groups.
        intervals: The G × p × 2 plain intervals of those estimates, at level 1 − ``alpha``.
        baseline: The other groups' own estimate, with no transfer.
        notes: Why, for each group that lacks an answer.
    """

    groups: list[str]
    names: list[str]
    rows: Ints
    observed: Floats
    estimates: Floats
    intervals: Floats
    baseline: Floats
    alpha: float
    notes: dict[str, str]
    _estimands: list[str]

    @property
    def errors(self) -> Floats:
        """The transfer's estimates minus the groups' own."""
        return self.estimates - self.observed

    def conf_int(self, result: Result, alpha: float = 0.05) -> Floats:
        """Return p × 2 intervals that allow for the error between groups, for a new group.

        With G errors of mean b and standard deviation s, each end lies at
        √(t² s² (1 + 1/G) + h²) from the estimate − b. Here t is Student's quantile with G − 1
        degrees of freedom, and h is the reach of the result's own interval on that side.
        The answer always contains that interval.

        Args:
            result: The same estimand, estimated by transfer to the new group.
            alpha: The chance of missing.
        """
        alpha = probability(alpha, "alpha")
        self._require_match(result)
        counts = np.isfinite(self.errors).sum(axis=0)
        if counts.min() < _MIN_GROUPS:
            raise InputError(
                f"An interval for a new group needs the errors of {_MIN_GROUPS} or more groups. "
                f"For {self.names[counts.argmin()]!r}, {counts.min()} of {len(self.groups)} "
                "were answered."
            )
        bias, spread = np.nanmean(self.errors, axis=0), np.nanstd(self.errors, axis=0, ddof=1)
        margin = -scipy.special.stdtrit(counts - 1, alpha / 2) * spread * np.sqrt(1 + 1 / counts)
        (low, high), centre = result.conf_int(alpha).T, result.params - bias
        ends = [
            np.minimum(low, centre - np.hypot(margin, result.params - low)),
            np.maximum(high, centre + np.hypot(margin, high - result.params)),
        ]
        return np.column_stack([result.analysis.tidy(end) for end in ends])

    def _require_match(self, result: Any) -> None:
        if not isinstance(result, Result):
            raise InputError(f"result must come from Transfer.estimate, not {result!r}.")
        if result.method != "drw-mi":
            raise InputError(
                f"The backtest measured the errors of 'drw-mi', but result is by {result.method!r}."
            )
        if result.names != self.names or result.is_contrast:
            raise InputError(
                f"result has the {'contrasts' if result.is_contrast else 'parameters'} "
                f"{result.names}, but the backtest has the parameters {self.names}."
            )
        asked = describe_estimands(result.analysis.recipe.estimands)
        if asked != self._estimands:
            raise InputError(
                f"result estimates {', '.join(asked)}, but the backtest measured "
                f"{', '.join(self._estimands)}. Give both the same estimand."
            )

    def _columns(self) -> dict[str, Any]:
        arrays = {
            "observed": self.observed,
            "estimate": self.estimates,
            "lower": self.intervals[..., 0],
            "upper": self.intervals[..., 1],
            "error": self.errors,
            "baseline": self.baseline,
        }
        return {
            "name": [name for name in self.names for _ in self.groups],
            "group": self.groups * len(self.names),
            "rows": np.tile(self.rows, len(self.names)),
            **{key: values.T.ravel() for key, values in arrays.items()},
            "note": [self.notes.get(group, "") for group in self.groups] * len(self.names),
        }

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return a row for each parameter and group, as a "pandas", "polars" or "pyarrow" table."""
        return data_frame(self._columns(), backend)

    def summary(self) -> Summary:
        """Return a table of each group's transferred and own estimates, with the typical errors."""
        columns = self._columns()
        labels = columns["group"]
        if len(self.names) > 1:
            labels = [f"{a}: {b}" for a, b in zip(columns["name"], labels, strict=True)]
        table = {
            "": labels,
            "rows": columns["rows"],
            "observed": columns["observed"],
            "transfer": columns["estimate"],
            f"[{self.alpha / 2:g}": columns["lower"],
            f"{1 - self.alpha / 2:g}]": columns["upper"],
            "no transfer": columns["baseline"],
        }
        return Summary(
            f"Backtest of {len(self.groups)} groups, each by transfer from the others",
            [self._verdict(position) for position in range(len(self.names))],
            table,
            [f"{group}: {note}" for group, note in self.notes.items()],
        )

    def _verdict(self, position: int) -> str:
        name, answered = self.names[position], np.isfinite(self.errors[:, position])
        if not answered.any():
            return f"{name}: no group was answered"
        observed, (low, high) = (
            self.observed[answered, position],
            self.intervals[answered, position].T,
        )
        transfer, baseline = (
            np.sqrt(np.mean(np.square(values[answered, position] - observed)))
            for values in (self.estimates, self.baseline)
        )
        return (
            f"{name}: RMS error {transfer:.3g} by transfer, {baseline:.3g} with none; intervals "
            f"hold {np.sum((low <= observed) & (observed <= high))} of {answered.sum()}"
        )

    def __repr__(self) -> str:
        return f"<Backtest of {len(self.groups)} groups. {self._verdict(0)}>"


def describe_estimands(estimands: list[Estimand]) -> list[str]:
    """Spell out each estimand. Functions cannot be compared, so only their presence counts."""

    def spelt(value: Any) -> str:
        return "a function" if callable(value) else str(np.array(value, object).squeeze().tolist())

    def arguments(estimand: Estimand) -> str:
        given = estimand.get_params().items()
        return ", ".join(f"{key}={spelt(value)}" for key, value in given if value is not None)

    return [f"{type(estimand).__name__}({arguments(estimand)})" for estimand in estimands]
