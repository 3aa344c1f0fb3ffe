"""Plots. Each draws on ``ax``, or on a new figure if that is None, and returns the axes.

They need matplotlib, which ``pip install "tlgee[plot]"`` brings.
"""

from tlgee.plot.fit import balance, imputation, overlap
from tlgee.plot.monitoring import monitor
from tlgee.plot.results import intervals, profile
from tlgee.plot.trust import backtest, sensitivity

__all__ = [
    "backtest",
    "balance",
    "imputation",
    "intervals",
    "monitor",
    "overlap",
    "profile",
    "sensitivity",
]
