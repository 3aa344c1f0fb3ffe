"""Jobs spread over joblib's workers."""

from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from typing import Any

import joblib
import numpy as np
from joblib.parallel import LokyBackend, get_active_backend

from tlgee.errors import InputError


def checked_jobs(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


def as_they_finish[Job, Outcome](
    run: Callable[[Job], Outcome], jobs: Iterable[Job], n_jobs: int | None
) -> Generator[Outcome]:
    """joblib batches the jobs, and reads them lazily."""
    backend = get_active_backend()[0]
    if not backend.supports_return_generator:
        raise InputError(
            f"joblib's {type(backend).__name__} cannot return results as they finish. "
            'Use the back end "loky", "threading" or "dask".'
        )
    n_jobs = n_jobs or joblib.Parallel().n_jobs
    # Only loky can limit the threads of other libraries. Dask's own workers start with one.
    limited = isinstance(backend, LokyBackend)
    with joblib.parallel_config("loky", inner_max_num_threads=1) if limited else nullcontext():
        # What the jobs share travels in the function. As an argument Dask could scatter it to one
        # worker, and it would be lost with that worker.
        calls = map(joblib.delayed(run), jobs)
        finished = joblib.Parallel(n_jobs, return_as="generator_unordered")(calls)
    yield from finished
