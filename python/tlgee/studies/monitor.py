"""Answers for each batch of a model's traffic, from one labelled reference."""

from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tlgee._arguments import probability
from tlgee._runtime import QUIET_SECONDS, shows_progress
from tlgee._typing import Ints
from tlgee.data.column import Column
from tlgee.data.groups import read_groups
from tlgee.data.limits import MIN_LARGE_SAMPLE_ROWS
from tlgee.data.names import as_keys, is_key, locate
from tlgee.data.table import Table
from tlgee.data.vectors import Given
from tlgee.diagnostics.backtest import Backtest
from tlgee.diagnostics.monitor import Monitor
from tlgee.errors import InputError, OverlapError, TlgeeError
from tlgee.estimands.base import Estimands, TooLittleSupport, as_estimands
from tlgee.inference.corrections import Correction
from tlgee.inference.result import Result
from tlgee.studies.backtest import note_on, unfitted_copy, unshifted
from tlgee.studies.workers import as_they_finish, checked_jobs
from tlgee.transfer import Transfer

_MAX_BATCHES = 10_000
_MAX_PLACEHOLDER_ROWS = 2000


def monitor(
    X_reference: Any,
    y_reference: Any,
    X: Any,
    batches: Any,
    estimand: Estimands,
    *,
    transfer: Transfer | None = None,
    period: str | None = None,
    y_target: Any = None,
    backtest: Backtest | None = None,
    covariates: Any = None,
    categorical: Any = None,
    weights: Any = None,
    clusters: Any = None,
    by: Any = None,
    outcome: Any = None,
    alpha: float = 0.05,
    n_jobs: int | None = None,
) -> Monitor:
    """Estimate the value that each batch's own rows have. The reference is learned once.

    Args:
        X_reference, y_reference: Labelled rows that the model was not trained on.
        X: The traffic.
        batches: A column of X, or a label for each row. The column is never a covariate.
        estimand: As for ``Transfer.estimate``, such as a list of ``tlgee.metrics``.
        transfer: The settings. It is not changed. None is ``Transfer()``.
        period: If ``batches`` holds dates: "hour", "day", "week", "month", "quarter" or "year".
        y_target: The labels of X that have arrived, and NaN or None elsewhere. A batch that has
            them all shows its real value. One with 30 or more, at random, is answered from them.
        backtest: Of the same estimand over labelled periods. Intervals then allow for its errors.
        covariates, categorical: As for ``Transfer.fit``.
        weights, clusters: Names of columns.
        by, outcome: As for ``Transfer.estimate``.
        alpha: The chance of missing, for each interval.
        n_jobs: joblib's number of workers. None is 1, unless ``joblib.parallel_config`` sets it.
    """
    as_estimands(estimand)
    alpha, n_jobs = probability(alpha, "alpha"), n_jobs if n_jobs is None else checked_jobs(n_jobs)
    if not isinstance(backtest, Backtest | None):
        raise InputError(f"backtest must be what tlgee.backtest returns, not {backtest!r}.")
    settings = unfitted_copy(transfer).get_params()
    reference, traffic = Given.read(X_reference, "X_reference"), Given.read(X, "X")
    levels, codes = _read_batches(traffic, batches, period)
    labels = None if y_target is None else traffic.paired(y_target, "y_target")
    design = {"weights": weights, "clusters": clusters}
    options = {
        "covariates": _covariates(reference, traffic, batches, covariates, design),
        "categorical": categorical,
        **design,
    }
    # Some of the reference's own rows stand in for a target until the first batch comes.
    step = 1 if clusters is not None else len(reference.table) // _MAX_PLACEHOLDER_ROWS + 1
    samples = (
        X_reference,
        y_reference,
        reference.table.take(np.arange(0, len(reference.table), step)).native,
    )
    question = {"estimand": estimand, "by": by, "outcome": outcome}
    plain = unshifted().fit(*samples, **options)
    usual = plain.estimate(method="source", **question)
    learned = _Reference(**settings).set_params(progress=False)
    learned.fit(*samples, **options)
    settled = learned.settle(question)
    if backtest is not None and settled is not None:
        backtest.conf_int(settled, alpha)  # raises now if it is of something else

    run = _Watcher(learned, None if labels is None else plain, question, backtest, alpha)
    jobs = as_they_finish(run, _batches(traffic.table, labels, codes), n_jobs)
    quiet, delay = not shows_progress(settings["progress"]), settings["progress"] == "auto"
    with closing(jobs):
        shown = tqdm(
            jobs, "tlgee: batches", len(levels), False, disable=quiet, delay=QUIET_SECONDS * delay
        )
        answers = sorted(shown, key=lambda each: each.code)
    errors = [each.error for each in answers if each.error is not None]
    if len(errors) == len(answers) and not any(isinstance(e, OverlapError) for e in errors):
        raise errors[0]
    refits = () if settled is None else settled.analysis.recipe.refits
    remarks = [Correction(each.rule, detail=each.detail).reason for each in refits]
    return _gathered(answers, usual, levels, codes, alpha, remarks, backtest is not None)


def _read_batches(traffic: Given, batches: Any, period: str | None) -> tuple[Column, Ints]:
    levels, codes = read_groups(traffic, batches, period, "batches")
    if len(levels) > min(_MAX_BATCHES, max(len(codes) // 2, 1)):
        remedy = 'Give a period, such as period="day".' if levels.kind == "dates" else "Merge them."
        raise InputError(
            f"There are {len(levels):,} batches for {len(codes):,} rows. A batch needs several "
            f"rows, and the limit is {_MAX_BATCHES:,}. {remedy}"
        )
    return levels, codes


def _covariates(
    reference: Given, traffic: Given, batches: Any, covariates: Any, design: dict[str, Any]
) -> list[Hashable]:
    header = reference.table.names
    own = [locate(traffic.table.names, batches, "X", "batches=")] if is_key(batches) else []
    for option, column in design.items():
        if column is not None and not is_key(column):
            raise InputError(f"{option} must be the name of a column of X_reference and X.")
    if covariates is None:
        own += [locate(header, key, "X_reference") for key in design.values() if key is not None]
        return [name for name in header if name not in own]
    names = [locate(header, key, "X_reference", "covariates=") for key in as_keys(covariates)]
    if own and own[0] in names:
        raise InputError(
            f"The batches column {own[0]!r} cannot be a covariate. Leave it out of covariates=."
        )
    return names


class _Reference(Transfer):
    def settle(self, question: dict[str, Any]) -> Result | None:
        """Keep the fit that the question leads to, with any columns taken in and rows in blocks."""
        with suppress(TooLittleSupport, OverlapError):
            result = self.estimate(scope="sample", **question)
            self._fit = replace(self._fitted, nuisances=result.analysis.recipe.nuisances)
            return result
        return None


@dataclass(frozen=True, eq=False)
class _Batch:
    code: int
    rows: Table
    labels: Table | None


def _batches(traffic: Table, labels: Table | None, codes: Ints) -> Iterator[_Batch]:
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for code, rows in enumerate(members):
        yield _Batch(code, traffic.take(rows), labels and labels.take(rows))


@dataclass(eq=False)
class _Answer:
    """``figures`` has each parameter's estimate and its interval's ends."""

    code: int
    labelled: int = 0
    figures: dict[str, list[float]] = field(default_factory=dict)
    observed: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: TlgeeError | None = None


@dataclass(frozen=True, eq=False)
class _Watcher:
    learned: Transfer
    plain: Transfer | None
    question: dict[str, Any]
    backtest: Backtest | None
    alpha: float

    def __call__(self, batch: _Batch) -> _Answer:
        answer = _Answer(batch.code)
        try:
            result, widens = self._from_labels(batch, answer), False
            if result is None:
                result, widens = self._estimate(self.learned, batch), True
            ends = result.conf_int(self.alpha)
            if self.backtest is not None and widens:
                ends = self.backtest.conf_int(result, self.alpha)
            figures = np.column_stack([result.params, ends]).tolist()
            answer.figures = dict(zip(result.names, figures, strict=True))
            answer.notes += [f"{name}: {note}" for name, note in result.notes.items()]
        except TlgeeError as error:
            # Its traceback or report would keep the batch's whole fit alive.
            answer.error = type(error)(str(error))
            answer.notes.append(note_on(error))
        return answer

    def _estimate(
        self, transfer: Transfer, batch: _Batch, labels: Any = None, method: str = "drw-mi"
    ) -> Result:
        own = transfer.retarget(batch.rows.native, y_target=labels)
        return own.estimate(method=method, scope="sample", **self.question)

    def _from_labels(self, batch: _Batch, answer: _Answer) -> Result | None:
        """Record what the labels show, and return the result if they are to give it."""
        if batch.labels is None or self.plain is None:
            return None
        labels = batch.labels
        missing = np.array([labels.column(name, "y_target").missing for name in labels.names])
        answer.labelled = int(np.count_nonzero(~missing.all(axis=0)))
        try:
            if not missing.any():
                real = self._estimate(self.plain, batch, labels.native, "labels")
                answer.observed = dict(zip(real.names, real.params.tolist(), strict=True))
            elif answer.labelled >= MIN_LARGE_SAMPLE_ROWS:
                return self._estimate(self.learned, batch, labels.native)
        except TlgeeError as error:
            answer.notes.append(f"Its labels were not used. {error}")
        return None


def _gathered(
    answers: list[_Answer],
    usual: Result,
    levels: Column,
    codes: Ints,
    alpha: float,
    remarks: list[str],
    backtested: bool,
) -> Monitor:
    """A batch may lack a subgroup or a bin that others have, so parameters match by name."""
    names = list(dict.fromkeys(chain(usual.names, *(each.figures for each in answers))))
    figures = np.array(
        [[each.figures.get(name, [np.nan] * 3) for name in names] for each in answers]
    )
    return Monitor(
        groups=levels.labels(),
        names=names,
        rows=np.bincount(codes),
        estimates=figures[..., 0],
        intervals=figures[..., 1:],
        reference=np.append(usual.params, [np.nan] * (len(names) - len(usual.names))),
        observed=np.array(
            [[each.observed.get(name, np.nan) for name in names] for each in answers]
        ),
        labelled=np.array([each.labelled for each in answers]),
        alpha=alpha,
        notes={
            k: " ".join(each.notes)
            for k, each in zip(levels.labels(), answers, strict=True)
            if each.notes
        },
        keys=levels.values,
        backtested=backtested,
        remarks=remarks,
    )
