"""The compiled core, at the highest instruction level that this processor runs.

``TLGEE_ISA`` (baseline, avx2 or avx512) sets a ceiling. A level is never tried to see whether it
works, because a wrong one kills the process.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from tlgee._native import cpu

_ALL_LEVELS = ("baseline", "avx2", "avx512")

AVAILABLE_LEVELS = tuple(
    name for name in _ALL_LEVELS[: cpu.level() + 1] if find_spec(f"tlgee._native.{name}")
)


def _choose_level() -> str:
    ceiling = os.environ.get("TLGEE_ISA", "").strip().lower() or _ALL_LEVELS[-1]
    if ceiling not in _ALL_LEVELS:
        raise ImportError(f"TLGEE_ISA must be one of {', '.join(_ALL_LEVELS)}, not {ceiling!r}.")
    allowed = _ALL_LEVELS[: _ALL_LEVELS.index(ceiling) + 1]
    usable = [name for name in AVAILABLE_LEVELS if name in allowed]
    if not usable:
        raise ImportError(f"This build of tlgee has no core for this processor up to {ceiling}.")
    return usable[-1]


if sys.platform == "darwin":
    # Other wheels bundle their own OpenMP library, and LLVM's aborts if it finds a second.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")

LEVEL = _choose_level()
globals().update(
    (name, value)
    for name, value in vars(import_module(f"tlgee._native.{LEVEL}")).items()
    if not name.startswith("_")
)
