"""Measures the error of a transfer on groups whose labels are known."""

from typing import Any, Literal

import numpy as np

from tlgee._arguments import one_of, probability
from tlgee._runtime import Runtime, counted
from tlgee._typing import Floats, Ints
from tlgee.diagnostics.backtest import Backtest, describe_estimands
from tlgee.errors import InputError, OverlapError, TlgeeError
from tlgee.estimands.base import Estimands, as_estimands
from tlgee.estimands.scorer import SCOPES
from tlgee.inference.result import Result
from tlgee.nuisance.ratio import KnownRatio
from tlgee.studies.sites import Sites
from tlgee.transfer import Transfer


def backtest(
    X: Any,
    y: Any,
    groups: Any,
    estimand: Estimands,
    *,
    period: str | None = None,
    transfer: Transfer | None = None,
    covariates: Any = None,
    categorical: Any = None,
    weights: Any = None,
    clusters: Any = None,
    scope: Literal["population", "sample"] = "population",
    alpha: float = 0.05,
) -> Backtest:
    """Transfer to each labelled group from the others, and compare with the group's own labels.

    Args:
        X, y: The rows of all the groups, and their outcomes.
        groups: A column of X, or a label for each row. The column is never a covariate.
        estimand: As for ``Transfer.estimate``.
        period: If ``groups`` holds dates: "hour", "day", "week", "month", "quarter" or "year".
        transfer: The settings for each fit. It is not changed. None is ``Transfer()``.
        covariates, categorical: As for ``Transfer.fit``.
        weights, clusters: A column of X, or a value for each row.
        scope: Of each group's plain interval. "sample" is for the value that its own rows have.
        alpha: The chance of missing, for each group's plain interval.
    """
    estimands, alpha = as_estimands(estimand), probability(alpha, "alpha")
    worker = unfitted_copy(transfer)
    one_of(scope, "scope", SCOPES)
    with Runtime(worker.n_threads, worker.progress).running("backtesting"):
        sites = Sites(X, y, groups, covariates, categorical, weights, clusters, period)

        def own_estimate(rows: Ints) -> Result:
            return sites.fit(unshifted(), rows, rows).estimate(estimands, "source")

        names = own_estimate(np.arange(len(sites.codes))).names
        observed, estimates, baseline = np.full((3, len(sites.labels), len(names)), np.nan)
        intervals = np.full((*observed.shape, 2), np.nan)
        failures: dict[str, TlgeeError] = {}
        for code, label in enumerate(counted(sites.labels)):
            others, own = np.flatnonzero(sites.codes != code), np.flatnonzero(sites.codes == code)
            try:
                observed[code] = _params(own_estimate(own), names)
                baseline[code] = _params(own_estimate(others), names)
                result = sites.fit(worker, others, own).estimate(estimands, scope=scope)
                estimates[code], intervals[code] = _params(result, names), result.conf_int(alpha)
            except TlgeeError as error:
                # A traceback would keep the group's whole fit alive.
                failures[label] = error.with_traceback(None)
    errors = list(failures.values())
    if len(errors) == len(sites.labels) and not any(isinstance(e, OverlapError) for e in errors):
        raise errors[0]
    return Backtest(
        sites.labels,
        names,
        np.bincount(sites.codes),
        observed,
        estimates,
        intervals,
        baseline,
        alpha,
        {label: note_on(error) for label, error in failures.items()},
        describe_estimands(estimands),
    )


def unshifted() -> Transfer:
    """One that learns nothing, for what labelled rows show by themselves."""
    return Transfer(ratio=KnownRatio(_one), n_folds=1, corrections=False, progress=False)


def _one(X: Any) -> float:
    return 1.0


def unfitted_copy(transfer: Any) -> Transfer:
    if not isinstance(transfer, Transfer | None):
        raise InputError(f"transfer must be a Transfer, not {transfer!r}.")
    return Transfer() if transfer is None else type(transfer)(**transfer.get_params())


def note_on(error: TlgeeError) -> str:
    return f"{'Refused for overlap' if isinstance(error, OverlapError) else 'No answer'}. {error}"


def _params(result: Result, names: list[str]) -> Floats:
    if result.names != names:
        raise InputError(f"Its parameters are {result.names}, where all the rows give {names}.")
    return result.params
