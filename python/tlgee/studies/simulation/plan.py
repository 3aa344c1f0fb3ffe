"""What a worker needs to run any replication, and how it runs one."""

import copy
import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from tlgee._arguments import as_floats, seed_of
from tlgee._runtime import Runtime
from tlgee.errors import InputError, TlgeeError
from tlgee.estimands.base import Estimand
from tlgee.inference.result import Result
from tlgee.studies.simulation.records import NO_DIGEST, Replication, Rows, blank_rows
from tlgee.studies.simulation.settings import Settings
from tlgee.transfer import Transfer

Data = tuple[tuple[Any, ...], Mapping[str, Any]]
Estimator = Callable[[Any, Any, Any], Any]

_ONE_QUIET_THREAD = Runtime(n_threads=1, progress=False)
_DRAW_STREAM, _FIT_STREAM = 0, 1


class Misuse(InputError):
    """A mistake in the call itself. It stops the study, where other errors fail one replication."""


@dataclass(frozen=True, eq=False)
class Plan:
    """``transfer`` holds the arguments of each replication's ``Transfer``, except its seed."""

    settings: Settings
    draw: Callable[[np.random.Generator], Any]
    estimands: list[Estimand]
    transfer: dict[str, Any]
    by: Hashable | None
    outside: dict[str, Estimator]
    checkpointed: bool

    def _rng(self, index: int, stream: int) -> np.random.Generator:
        seed = np.random.SeedSequence(self.settings.random_state, spawn_key=(index, stream))
        return np.random.default_rng(seed)

    def data(self, index: int) -> Data:
        """Return a replication's positional and keyword arguments for ``fit``."""
        drawn = self.draw(self._rng(index, _DRAW_STREAM))
        size = len(drawn) if isinstance(drawn, tuple | list) else 0
        if size != 3 and not (size == 4 and isinstance(drawn[3], Mapping)):
            raise Misuse(
                "draw must return (X_source, y_source, X_target), optionally followed by a dict of "
                f"fit's keywords. It returned a {type(drawn).__name__}"
                + (f" of {size} items." if size else ".")
            )
        return tuple(drawn[:3]), drawn[3] if size == 4 else {}

    def run(self, index: int) -> Replication:
        methods = self.settings.methods
        rows = blank_rows((len(methods),), len(self.settings.truth))
        errors: dict[str, str] = {}
        names, data, transfer, digest = None, None, None, NO_DIGEST
        own = [method for method in methods if method not in self.outside]
        with _ONE_QUIET_THREAD.running("simulating"):
            with _failing(methods, errors):
                data = self.data(index)
                digest = digest_of(data) if self.checkpointed else NO_DIGEST
            if data is not None and own:
                with _failing(own, errors):
                    transfer = self._fit(index, data)
            for method, row in zip(methods, rows, strict=True):
                with _failing([method], errors):
                    if method in self.outside and data is not None:
                        self._record_outside(method, data, row)
                    elif transfer is not None:
                        n_boot = self.settings.n_boot or 2
                        result = transfer.estimate(
                            self.estimands, method, by=self.by, n_boot=n_boot
                        )
                        names = result.names
                        errors[method] = self._record(result, row)
        return Replication(
            index, rows, [errors.get(method, "") for method in methods], names, digest
        )

    def _fit(self, index: int, data: Data) -> Transfer:
        seed = seed_of(self._rng(index, _FIT_STREAM))
        transfer = Transfer(**self.transfer, random_state=seed, n_threads=1, progress=False)
        return transfer.fit(*data[0], **data[1])

    def _record_outside(self, method: str, data: Data, row: Rows) -> None:
        # A copy, so that an estimator that works in place cannot change what the next one sees.
        answer = self.outside[method](*copy.deepcopy(data[0]))
        count = len(self.settings.truth)
        values = None
        if isinstance(answer, tuple | list | np.ndarray):
            values = [as_floats(part, f"The result of {method}").ravel() for part in answer]
        if values is None or [len(part) for part in values] != [count] * 3:
            raise Misuse(
                f"{method} must return (estimate, low, high), each with as many numbers as truth "
                f"({count}), not {answer!r}."
            )
        row["estimate"], row["lower"], row["upper"] = values
        if np.isnan(values).any() or np.isinf(values[0]).any():
            raise ValueError(f"{method} returned NaN, or an infinite estimate.")

    def _record(self, result: Result, row: Rows) -> str:
        """Fill the row, and return the reasons for any parameters that have no estimate."""
        settings, analysis = self.settings, result.analysis
        names = settings.names or result.names
        if len(names) != len(settings.truth):
            raise Misuse(
                f"truth has {len(settings.truth)} values for the parameters {result.names}. "
                "Give one each, or a dict by name."
            )
        # Subgroups can be absent from a sample, so parameters are matched by name.
        position = {name: k for k, name in enumerate(result.names)}
        found = [k for k, name in enumerate(names) if name in position]
        taken = [position[names[k]] for k in found]
        row["estimate"][found] = result.params[taken]
        warp_speed = settings.is_warp_speed(result.method)
        if warp_speed:
            row["resample_error"][found] = analysis.resample_error()[taken]
        # A warp-speed interval needs all the replications; only its limits are known here.
        ends = analysis.reported_bounds if warp_speed else result.conf_int(settings.alpha)
        row["lower"][found], row["upper"][found] = ends[taken].T

        absent = f"There is no such parameter among {result.names}."
        reasons = [
            f"{name}: {result.notes.get(name, absent)}"
            for name in names
            if name in result.notes or name not in position
        ]
        if not reasons:
            self._record_tests(result, taken, row)
        return " ".join(reasons)

    def _record_tests(self, result: Result, taken: list[int], row: Rows) -> None:
        truth = self.settings.truth
        if not self.settings.is_warp_speed(result.method):
            test = result.test(dict(zip(taken, truth, strict=True)))
            row["statistic"], row["df"], row["pvalue"] = test.statistic, test.df, test.pvalue
        if not result.analysis.recipe.scoring.bootstrapped:
            row["el_statistic"] = row["statistic"]
            with suppress(InputError):  # there is no over-identification
                row["overid_pvalue"] = result.overid_test().pvalue
        elif result.method == "drw" and not result.is_contrast:
            with suppress(TlgeeError):  # DRW's own inference does not rest on it
                row["el_statistic"] = result.analysis.likelihood_test(
                    taken, np.array(truth)
                ).statistic


def digest_of(data: Data) -> int:
    """Equal digests mean equal data. Unequal ones may be only another library's, or last bits."""
    try:
        return int(joblib.hash(data)[:15], 16)
    except pickle.PicklingError, TypeError:
        return NO_DIGEST


@contextmanager
def _failing(methods: list[str], errors: dict[str, str]) -> Iterator[None]:
    """Record the block's exception against these methods, instead of raising it."""
    try:
        yield
    except Misuse:
        raise
    except Exception as error:
        errors.update(dict.fromkeys(methods, f"{type(error).__name__}: {error}"))
