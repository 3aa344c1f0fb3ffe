"""The version, and how this copy runs."""

import platform

import numpy as np

from tlgee import _core
from tlgee._runtime import keep_within_quota

__version__ = "0.2.0"


def show_config() -> None:
    """Print the version, the instruction level in use and the default number of threads."""
    keep_within_quota()
    print(f"tlgee {__version__}")
    print(f"instruction level: {_core.LEVEL} (available: {', '.join(_core.AVAILABLE_LEVELS)})")
    print(f"threads: {_core.thread_count()}")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.platform()}")
