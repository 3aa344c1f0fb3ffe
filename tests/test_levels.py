"""Runs the kernels' tests again at each other instruction level that this machine has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tlgee import _core

KERNEL_TESTS = ["el", "impute", "learn", "estimands"]


@pytest.mark.parametrize("level", [name for name in _core.AVAILABLE_LEVELS if name != _core.LEVEL])
def test_kernels_pass_at_level(level):
    folders = [Path(__file__).with_name(name) for name in KERNEL_TESTS]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *folders],
        env=os.environ | {"TLGEE_ISA": level},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-4000:]
