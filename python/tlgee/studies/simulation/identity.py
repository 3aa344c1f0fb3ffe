"""Whether a checkpoint belongs to the study that is being run.

Code cannot be compared: a lambda's bytes change with Python's version, and say nothing of the
globals that it reads. So functions are known by what they give, on replications that are run again.
"""

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

import numpy as np

from tlgee._arguments import arguments_of
from tlgee._typing import Ints
from tlgee.studies.simulation.plan import Plan, digest_of
from tlgee.studies.simulation.records import BY_PARAMETER, NO_DIGEST, Records, Replication, may_pass
from tlgee.studies.simulation.settings import Settings

# Processors differ in their last bits, and searches stop within a tolerance.
_TOLERANCE = 1e-6
# A change that touches 3% of the replications passes unseen in 200 of them once in 400 times.
_MAX_REDRAWN = 200
_MAX_RERUN = 4
_MAX_SUSPECTS = 32


def describe(value: Any) -> Any:
    """Return a description in JSON's types that is the same in every process.

    Arguments at their defaults are left out, so a release that adds one changes no description.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not np.isfinite(value):
        return repr(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple | range):
        return [describe(each) for each in value]
    if isinstance(value, Mapping):
        return {str(key): describe(each) for key, each in value.items()}
    if hasattr(value, "get_params") and not isinstance(value, type):
        declared = arguments_of(type(value))
        given = describe(value.get_params(deep=False))
        changed = {
            name: each
            for name, each in given.items()
            if name not in declared or each != describe(declared[name].default)
        }
        return {type(value).__name__: changed}
    if value is inspect.Parameter.empty:
        return "<required>"
    return "<function>" if callable(value) else f"<{type(value).__name__}>"


def changed_setting(stored: Settings, given: Settings) -> str | None:
    """Name the first difference. Names that the caller left to the estimand cannot differ."""
    theirs, ours = asdict(stored), asdict(given)
    ours["names"] = given.names or stored.names
    # A computed truth can differ in its last bits between processors.
    if len(given.truth) == len(stored.truth) and np.allclose(given.truth, stored.truth, 1e-12, 0):
        ours["truth"] = stored.truth
    for name, value in ours.items():
        if value != theirs[name]:
            return f"it has {name}={theirs[name]!r}, and this call has {value!r}"
    return None


def changed_result(plan: Plan, records: Records) -> str | None:
    """Run again each method's first success, a few others, and those whose data look changed."""
    finished = np.flatnonzero(records.done)
    sound = [records.done & (errors == "") for errors in records.errors]
    firsts = [int(np.argmax(each)) for each in sound if each.any()]
    suspects = (
        k for k in _spread(finished, _MAX_REDRAWN) if _digest(plan, k) != records.digests[k]
    )
    chosen = chain(firsts, _spread(finished, _MAX_RERUN), islice(suspects, _MAX_SUSPECTS))
    for index in dict.fromkeys(chosen):
        replication = plan.run(index)
        if (method := _changed_method(replication, records, plan.settings.names)) is None:
            continue
        if records.digests[index] not in (NO_DIGEST, replication.digest):
            return f"draw now gives other data in replication {index}"
        return f"replication {index} now gives another result by {plan.settings.methods[method]}"
    return None


def _spread(indices: Ints, most: int) -> list[int]:
    """Pick at random, since evenly spaced replications could miss a change that is periodic."""
    return list(np.random.default_rng(0).permutation(indices)[:most].tolist())


def _digest(plan: Plan, index: int) -> int:
    try:
        return digest_of(plan.data(index))
    except Exception:  # running the replication shows whether that is new
        return NO_DIGEST


def _changed_method(replication: Replication, records: Records, names: Any) -> int | None:
    before, now = (
        np.array([rows[field] for field in BY_PARAMETER])
        for rows in (records.rows[:, replication.index], replication.rows)
    )
    # An estimate near zero is judged on the scale of its interval.
    scale = np.where(np.isfinite(before), np.abs(before), 0).max(axis=0)
    scale += scale == 0
    same = np.isclose(before / scale, now / scale, 0, _TOLERANCE, equal_nan=True).all(axis=(0, 2))
    same |= may_pass([records.errors[:, replication.index], replication.errors], names).any(axis=0)
    return None if same.all() else int(np.argmin(same))
