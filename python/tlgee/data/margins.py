"""A target that is known only by some means and shares."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from tlgee._arguments import Configurable, require_memory
from tlgee._typing import Bools, Floats
from tlgee.data.column import from_array
from tlgee.data.covariates import Covariate
from tlgee.data.names import listing
from tlgee.errors import InputError, OverlapError

_SUM_TOLERANCE = 0.02  # of published shares that should add up to 1
_ZERO_TOLERANCE = 1e-9
_MAX_MARGINS = 2000


class Margins(Configurable):
    """An ``X_target`` that is known only by means and shares.

    Args:
        values: For some columns of the source, the mean, or a dict of each level's share:
            ``{"age": 46.2, "sex": {"F": 0.51, "M": 0.49}}``. Levels that it leaves out
            divide what is left.
        size: The number of people behind them. None means that they are exact.
    """

    def __init__(self, values: Any, size: float | None = None) -> None:
        if not hasattr(values, "items") or not len(values):
            raise InputError(
                'Margins takes a dict by column, such as {"age": 46.2, "sex": {"F": 0.51}}, '
                f"not {values!r}."
            )
        self.values = {name: _checked(name, value) for name, value in values.items()}
        if size is not None and not (_is_number(size) and size > 1):
            raise InputError(f"size must be None, or a number of people above 1, not {size!r}.")
        self.size = size


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and abs(float(value)) < np.inf


def _checked(name: Hashable, value: Any) -> float | dict[Any, float]:
    if _is_number(value):
        return float(value)
    shares = dict(value.items()) if hasattr(value, "items") else {}
    if not shares or not all(_is_number(share) and share >= 0 for share in shares.values()):
        raise InputError(
            f"The margin of {name!r} must be a mean, or a dict of shares by level, not {value!r}."
        )
    if sum(shares.values()) > 1 + _SUM_TOLERANCE:
        raise InputError(
            f"The shares of {name!r} add up to {sum(shares.values()):g}. Give fractions of 1, "
            "and not percentages or counts."
        )
    return {level: float(share) for level, share in shares.items()}


@dataclass(frozen=True, eq=False)
class Margin:
    """What the weighted source must match in one column, among the rows that have a value.

    It is a ``mean`` of the ``values``, or else the ``shares`` of the levels that they number.
    """

    name: Hashable
    values: Floats
    mean: float = np.nan
    shares: Floats | None = None
    labels: tuple[str, ...] = ()

    @cached_property
    def excluded(self) -> Bools:
        """The rows in levels that the target does not have."""
        if self.shares is None:
            return np.zeros(len(self.values), bool)
        return np.isin(self.values, np.flatnonzero(self.shares <= _ZERO_TOLERANCE))

    @property
    def width(self) -> int:
        return (
            1 if self.shares is None else int(np.count_nonzero(self.shares > _ZERO_TOLERANCE)) - 1
        )

    def deviations(self) -> Iterator[Floats]:
        """Columns whose weighted means must be 0."""
        known = ~np.isnan(self.values)
        if self.shares is None:
            differences = np.where(known, self.values / 2 - self.mean / 2, 0)
            largest = np.abs(differences).max()
            yield differences / largest if largest > 1e-14 * abs(self.mean) else 0 * differences
            return
        for level in np.flatnonzero(self.shares > _ZERO_TOLERANCE)[1:]:
            yield (self.values == level) - self.shares[level] * known

    def require_within(self, rows: Bools) -> None:
        """Raise if no weights on these rows could match it."""
        values = self.values[rows & ~np.isnan(self.values)]
        if self.shares is not None:
            counts = np.bincount(values.astype(np.int64), minlength=len(self.shares))
            if len(lacking := np.flatnonzero((counts == 0) & (self.shares > _ZERO_TOLERANCE))):
                raise unreachable(
                    [self],
                    f"It has no row in {listing([self.labels[k] for k in lacking])}. Check the "
                    "spelling, or merge such a level with another.",
                )
        elif not len(values):
            raise unreachable([self], "It has no value there.")
        elif not values.min() < self.mean < values.max() and not np.allclose(
            values, self.mean, rtol=1e-14, atol=0
        ):
            span = f"{values.min():g} to {values.max():g}"
            raise unreachable([self], f"Its values run from {span}, and the mean is {self.mean:g}.")


def unreachable(margins: list[Margin], reason: str) -> OverlapError:
    names = listing(list(dict.fromkeys(margin.name for margin in margins)), 12)
    return OverlapError(f"The source cannot reach the target's margins of {names}. {reason}")


def deviations(margins: list[Margin]) -> Floats:
    """Return n × q columns whose weighted means are 0 if the margins are matched."""
    rows, width = len(margins[0].values), sum(margin.width for margin in margins)
    if width > _MAX_MARGINS:
        raise InputError(
            f"There are {width:,} means and shares to match; the limit is {_MAX_MARGINS:,}. "
            "Merge some levels, or use fewer covariates."
        )
    require_memory((rows, width), "The margins", "Merge some levels.")
    matrix = np.zeros((rows, max(width, 1)), order="F")
    for j, column in enumerate(each for margin in margins for each in margin.deviations()):
        matrix[:, j] = column
    return matrix


def stated_margin(column: Covariate, n: int, value: float | dict[Any, float]) -> Margin:
    """Return a user's margin, for the first n rows of a column."""
    values, name = column.values[:n], column.name
    if not isinstance(value, dict):
        if column.levels is not None:
            raise InputError(
                f"Column {name!r} has levels, such as {listing(column.levels)}, so its margin "
                "must be a dict of their shares."
            )
        return Margin(name, values, value)
    keys = from_array(np.fromiter(value, object, len(value)))
    if keys.missing.any():
        raise InputError(
            f"The margin of {name!r} has a share for missing values. Give the shares among those "
            "who have a value, or make missing a level of the column."
        )
    labels = [keys.labels()[k] for k in (range(len(keys)) if keys.codes is None else keys.codes)]
    if column.levels is not None:
        known, wanted = list(column.levels), labels
    else:
        distinct, codes = np.unique(values[~np.isnan(values)], return_inverse=True)
        values = values.copy()
        values[~np.isnan(values)] = codes
        known = list(map(str, distinct))
        wanted = labels if keys.kind == "text" else list(map(str, keys.numbers()))
    places = {label: k for k, label in enumerate(wanted)}
    listed = np.array([places.get(label, len(places)) for label in known] + [np.nan])
    values = listed[np.where(np.isnan(values), -1, values).astype(np.int64)]
    shares = np.array(list(value.values()))
    rest = max(1 - shares.sum(), 0.0)
    if rest <= _SUM_TOLERANCE and not np.any(values == len(shares)):
        rest = 0.0
    shares = np.append(shares, rest) / (shares.sum() + rest)
    return Margin(name, values, shares=shares, labels=(*labels, "any other level"))


def observed_margins(column: Covariate, n: int, weights: Floats) -> Iterator[Margin]:
    """Yield a column's margins in a target that has rows, with these weights."""
    source, target = column.values[:n], column.values[n:]
    known = ~np.isnan(target) & (weights > 0)
    share = float(weights[known].sum() / weights.sum())
    if np.isnan(source).any() and share < 1 - _ZERO_TOLERANCE:
        shares, labels = np.array([share, 1 - share]), ("any value", "missing")
        yield Margin(column.name, 1.0 * np.isnan(source), shares=shares, labels=labels)
    if not known.any():
        return
    if column.levels is None:
        yield Margin(column.name, source, float(np.average(target[known], weights=weights[known])))
    else:
        totals = np.bincount(target[known].astype(np.int64), weights[known], len(column.levels))
        yield Margin(column.name, source, shares=totals / totals.sum(), labels=column.levels)
