"""One labelled table whose rows fall into groups, any of which can play the target."""

from typing import Any

from tlgee._typing import Ints
from tlgee.data import read_samples
from tlgee.data.groups import read_groups
from tlgee.data.names import as_keys, is_key, locate
from tlgee.data.vectors import Given
from tlgee.errors import InputError
from tlgee.transfer import Transfer

_MAX_GROUPS = 1000


class Sites:
    """``labels`` names the groups, and ``codes`` gives each row's position among them."""

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any,
        covariates: Any,
        categorical: Any,
        weights: Any,
        clusters: Any,
        period: str | None,
    ) -> None:
        given = Given.read(X, "X")
        levels, self.codes = read_groups(given, groups, period, "groups")
        self.labels = levels.labels()
        if not 2 <= len(levels) <= _MAX_GROUPS:
            raise InputError(
                f"A backtest needs 2 to {_MAX_GROUPS:,} groups, and there are {len(levels):,}."
            )
        outcome = given.beside(y, "y")
        outcome.refuse(outcome.column.missing, "missing (NaN)", "Drop those rows or fill them in.")
        own = [locate(given.table.names, groups, "X", "groups=")] if is_key(groups) else []
        self._categorical = [*([] if categorical is None else as_keys(categorical))]
        self._categorical += own if period is None else []
        self.samples = read_samples(
            X,
            y,
            X,
            covariates=covariates,
            categorical=self._categorical,
            weights=_for_both(weights, "weights", given),
            clusters=_for_both(clusters, "clusters", given),
        )
        names = self.samples.covariates.names
        self._covariates = [name for name in names if name not in own]
        if covariates is not None and len(self._covariates) < len(names):
            raise InputError(
                f"The groups column {own[0]!r} cannot be a covariate: no other group has a "
                "target's value of it. Leave it out of covariates=."
            )
        if not self._covariates:
            raise InputError("X has no covariates besides the groups column.")

    def fit(self, transfer: Transfer, source: Ints, target: Ints) -> Transfer:
        """Fit from these rows to those."""
        samples, rows = self.samples, (source, target)
        weights, clusters = samples.weights, samples.clusters
        return transfer.fit(
            samples.source.take(source).native,
            samples.outcomes.table.take(source).native,
            samples.source.take(target).native,
            covariates=self._covariates,
            categorical=self._categorical or None,
            weights=tuple(weights[each] for each in rows) if samples.weighted else None,
            clusters=None if clusters is None else tuple(clusters[each] for each in rows),
        )


def _for_both(value: Any, option: str, given: Given) -> Any:
    """Turn one table's option into the name or pair that two samples take."""
    if value is None or is_key(value):
        return value
    given.beside(value, option)
    return value, value
