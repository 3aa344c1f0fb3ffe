"""``simulate``: check the call, start or resume the study, and collect its replications."""

import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tlgee._arguments import function, numbers, one_of, probability, seed_of, whole_number
from tlgee._runtime import Progress, shows_progress
from tlgee._typing import Ints
from tlgee.errors import InputError
from tlgee.estimands.base import Estimands, as_estimands
from tlgee.estimands.scorer import METHODS
from tlgee.studies.simulation import identity
from tlgee.studies.simulation.checkpoint import Checkpoint, as_path, locked, read, write
from tlgee.studies.simulation.plan import Estimator, Plan
from tlgee.studies.simulation.records import Records
from tlgee.studies.simulation.settings import Settings
from tlgee.studies.simulation.study import Study, as_null
from tlgee.studies.workers import as_they_finish, checked_jobs
from tlgee.transfer import Transfer

_MAX_PILOTS = 10
_SECONDS_BETWEEN_SAVES = 1.0
_WORK_PER_SAVE = 50  # a large checkpoint is saved less often, to keep saving at 2% of the time


def simulate(
    draw: Callable[[np.random.Generator], Any],
    estimand: Estimands,
    truth: Any,
    *,
    reps: int,
    transfer: Transfer | None = None,
    methods: str | Sequence[str | tuple[str, Estimator]] = ("drw-mi",),
    by: Any = None,
    alpha: float = 0.05,
    null: Any = None,
    n_boot: int | None = None,
    n_jobs: int = -1,
    random_state: int | np.random.Generator | None = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = "auto",
) -> Study:
    """Run a Monte-Carlo study. Its results do not depend on the workers or their order.

    Args:
        draw: ``draw(rng)`` returns ``fit``'s three arguments, optionally followed by a dict of its
            keywords. It must take all its randomness from ``rng``.
        estimand, by: As for ``Transfer.estimate``.
        truth: The true value of each parameter, in order or as a dict by name.
        reps: The number of replications.
        transfer: Its settings are used, with a seed for each replication and one thread.
        methods: "drw-mi", "drw", "mi", "source", or (name, function) pairs, where
            ``function(X_source, y_source, X_target)`` returns (estimate, low, high).
        alpha: One minus the level of the intervals.
        null: The values whose rejection rate is reported. None is the truth.
        n_boot: For "drw" and "mi", the bootstrap refits in each replication. None takes one, and
            pools them over the replications (the warp-speed bootstrap).
        n_jobs: joblib's number of workers; −1 is all cores, or all of a Dask cluster.
        random_state: Seeds every replication. None takes the checkpoint's seed, or a fresh one.
        checkpoint: A file in which finished replications are saved, and from which they resume.
        progress: Whether to show the time left. "auto" does on a terminal or in a notebook.
    """
    reps = whole_number(reps, "reps")
    n_jobs = checked_jobs(n_jobs)
    if not isinstance(progress, bool):
        one_of(progress, "progress, unless True or False,", ["auto"])
    path = None if checkpoint is None else as_path(checkpoint)
    stored = read(path) if path is not None and path.exists() else None
    if random_state is None and stored is not None:
        random_state = stored.settings.random_state

    estimands, template = as_estimands(estimand), _template(transfer)
    labels, outside = _methods(methods)
    by_name = isinstance(truth, Mapping)
    settings = Settings(
        methods=labels,
        names=list(map(str, truth)) if by_name else None,
        truth=numbers(list(truth.values()) if by_name else truth, "truth").tolist(),
        alpha=probability(alpha, "alpha"),
        random_state=seed_of(random_state),
        n_boot=None if n_boot is None else whole_number(n_boot, "n_boot", least=2),
        estimand=identity.describe(estimands),
        transfer=identity.describe(Transfer(**template)),
        by=identity.describe(by),
    )
    null = as_null(null, settings)
    plan = Plan(
        settings, function(draw, "draw"), estimands, template, by, outside, path is not None
    )

    finished = stored is not None and not len(stored.pending(reps))
    with nullcontext() if path is None or finished else locked(path):
        state, left = _open(plan, reps, path)
        if len(left):
            bar = _progress_bar(reps, len(left), progress)
            state = _finish(replace(plan, settings=state.settings), state, left, n_jobs, path, bar)

    study = Study(state.settings, state.records, np.arange(reps), null)
    for method, failed, errors in zip(labels, study.failed, study.errors, strict=True):
        if failed.all(axis=0).any():
            warnings.warn(f"Every replication of {method} failed. {errors[0]}", stacklevel=2)
    return study


def load(checkpoint: str | os.PathLike[str], *, null: Any = None) -> Study:
    """Return the finished replications in a checkpoint, without running anything."""
    stored = read(as_path(checkpoint))
    finished = np.flatnonzero(stored.records.done)
    return Study(stored.settings, stored.records, finished, as_null(null, stored.settings))


def _template(transfer: Any) -> dict[str, Any]:
    if not isinstance(transfer, Transfer | None):
        raise InputError(f"transfer must be a Transfer(...), not {transfer!r}.")
    params = (transfer or Transfer()).get_params()
    return {
        name: params[name] for name in params.keys() - {"random_state", "n_threads", "progress"}
    }


def _methods(methods: Any) -> tuple[list[str], dict[str, Estimator]]:
    """Return the names of all the methods, and the outside estimators by name."""
    labels: list[str] = []
    outside: dict[str, Estimator] = {}
    for entry in methods if isinstance(methods, list | tuple) else [methods]:
        if isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str):
            if entry[0] in METHODS:
                raise InputError(f"{entry[0]!r} names a built-in method. Give yours another name.")
            outside[entry[0]] = function(entry[1], f"The estimator {entry[0]!r}")
            labels.append(entry[0])
        else:
            labels.append(one_of(entry, "A method, unless a (name, function) pair,", METHODS))
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"methods must name one or more methods, each once, not {labels}.")
    return labels, outside


def _start(plan: Plan, reps: int) -> Checkpoint:
    """Run replications here until one names the parameters, so a mistake shows at once."""
    settings = plan.settings
    records = Records.blank(len(settings.methods), reps, len(settings.truth))
    for index in range(min(reps, _MAX_PILOTS)):
        replication = plan.run(index)
        records.add(replication)
        names = settings.names or replication.names
        if names or len(plan.outside) == len(settings.methods):
            break
    return Checkpoint(replace(settings, names=names), records)


def _open(plan: Plan, reps: int, path: Path | None) -> tuple[Checkpoint, Ints]:
    """Return the study so far, and the replications that are left."""
    if path is None or not path.exists():
        state = _start(plan, reps)
        if path is not None:
            write(path, state)
        return state, np.flatnonzero(~state.records.done)
    stored = read(path)  # afresh, now that no other study can write it
    difference = identity.changed_setting(stored.settings, plan.settings) or (
        identity.changed_result(replace(plan, settings=stored.settings), stored.records)
    )
    if difference:
        raise InputError(
            f"The checkpoint {path} is of a different study: {difference}. It is left untouched. "
            "Choose another path, or read it with tlgee.simulation.load."
        )
    return replace(stored, records=stored.records.with_room_for(reps)), stored.pending(reps)


def _finish(
    plan: Plan, state: Checkpoint, left: Ints, n_jobs: int, path: Path | None, bar: Any
) -> Checkpoint:
    """Add the replications that are left. Whatever stops it, those finished are saved."""
    due = time.monotonic() + _SECONDS_BETWEEN_SAVES
    try:
        with bar, closing(as_they_finish(plan.run, map(int, left), n_jobs)) as finished:
            for replication in finished:
                state.records.add(replication)
                if state.settings.names is None and replication.names:  # all before it had failed
                    state = replace(
                        state, settings=replace(state.settings, names=replication.names)
                    )
                bar.update()
                if path is not None and (began := time.monotonic()) >= due:
                    _save(path, state)
                    cost = time.monotonic() - began
                    due = began + max(_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * cost)
    finally:
        if path is not None:
            _save(path, state)
    return state


def _save(path: Path, state: Checkpoint) -> None:
    try:
        write(path, state)
    except InputError as error:
        message = f"{error} The file keeps its last save, and the study that is returned is whole."
        warnings.warn(message, stacklevel=4)


def _progress_bar(reps: int, left: int, progress: Progress) -> Any:
    return tqdm(
        desc="tlgee: simulating",
        total=reps,
        initial=reps - left,
        unit="rep",
        smoothing=0,  # batches arrive in bursts, so only the overall rate predicts the time left
        disable=not shows_progress(progress),
    )
