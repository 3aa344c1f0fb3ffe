"""The errors that tlgee raises."""

from typing import Any


class TlgeeError(Exception):
    """Base class of every error that tlgee raises."""


class InputError(TlgeeError, ValueError):
    """An argument or the data cannot be used; the message names the cause and the way out."""


class OverlapError(TlgeeError, ValueError):
    """The source does not cover the target. ``report`` holds the evidence."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class ConvergenceError(TlgeeError):
    """A search for an estimate or an interval failed."""
