"""How a call runs: on how many threads, and with what sign of progress."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from tlgee import _core

Progress = bool | Literal["auto"]

QUIET_SECONDS = 1.5
_EXIT_SECONDS = 3.0

_exiting = threading.Event()
_calling: list[threading.Thread] = []


class _Display:
    """A line that appears only once a call has run for a while, so short calls never load tqdm."""

    def __init__(self, label: str, delay: float) -> None:
        self.label, self.due = label, time.monotonic() + delay
        self.done = 0
        self.total: int | None = None
        self.bar: Any = None

    def refresh(self) -> None:
        layout = None if self.total else "{desc} [{elapsed}]"
        if self.bar is None:
            if time.monotonic() < self.due:
                return
            from tqdm.auto import tqdm

            self.bar = tqdm(
                desc=f"tlgee: {self.label}",
                total=self.total,
                initial=self.done,
                bar_format=layout,
                leave=False,
                miniters=0,
            )
        self.bar.bar_format, self.bar.total = layout, self.total
        self.bar.update(self.done - self.bar.n)


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


def shows_progress(progress: Progress) -> bool:
    """Resolve "auto": a terminal or a notebook shows progress, and a log file does not."""
    if progress != "auto":
        return bool(progress)
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except AttributeError, ValueError:  # no stream, a logger's stand-in for one, or a closed one
        return False


@cache
def keep_within_quota() -> None:
    """OpenMP counts the machine's cores, of which a container may be allowed only a few."""
    if "OMP_NUM_THREADS" not in os.environ:
        import joblib  # slow to import

        if (quota := joblib.cpu_count()) < (os.cpu_count() or 1):
            _core.set_thread_quota(quota)


@dataclass(frozen=True)
class Runtime:
    n_threads: int | None = None
    progress: Progress = "auto"

    @contextmanager
    def running(self, label: str) -> Iterator[None]:
        keep_within_quota()
        threads = _core.thread_count()
        outermost = _display.get() is None and shows_progress(self.progress)
        display = _Display(label, QUIET_SECONDS * (self.progress == "auto"))
        token = _display.set(display) if outermost else None
        _calling.append(threading.current_thread())
        try:
            if self.n_threads is not None:
                _core.set_thread_count(self.n_threads)
            tick()
            yield
        finally:
            _calling.remove(threading.current_thread())
            if self.n_threads is not None:
                _core.set_thread_count(threads)
            if token is not None:
                _display.reset(token)
            if display.bar is not None:
                display.bar.close()


def tick() -> None:
    """Refresh the display. The core calls this each time that it looks for Ctrl-C."""
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit
    display = _display.get()
    if display is not None:
        display.refresh()


_core.set_tick(tick)


@atexit.register
def _end_calls() -> None:
    """A daemon thread that Python ends inside C++, NumPy's included, can abort the process."""
    _exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(map(threading.Thread.is_alive, list(_calling))) and time.monotonic() < deadline:
        time.sleep(0.005)


def counted[Item](items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, and count them on the display unless an outer loop is being counted."""
    display = _display.get()
    if display is None or display.total is not None or len(items) < 2:
        yield from items
        return
    display.total = len(items)
    try:
        for display.done, item in enumerate(items):
            display.refresh()
            yield item
    finally:
        display.total = None
