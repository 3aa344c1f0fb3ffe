"""Plots of what happens when the law of Y given X is not the same in the target."""

from typing import TYPE_CHECKING

import numpy as np

from tlgee import _canvas as canvas
from tlgee._arguments import position_of
from tlgee._canvas import KNOWN, TRANSFERRED, UNTRANSFERRED
from tlgee.diagnostics.backtest import Backtest
from tlgee.errors import ConvergenceError
from tlgee.studies.sensitivity.sweep import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def backtest(study: Backtest, name: str | int | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each group's transferred interval beside its own estimate and the baseline."""
    canvas.require(study, Backtest, "study", "what tlgee.backtest returns")
    position, ax = position_of(study.names, name), canvas.axes(ax, len(study.groups))
    labels = [f"{group} (no answer)" if group in study.notes else group for group in study.groups]
    heights = canvas.label_lines(ax, labels)
    ax.plot(study.observed[:, position], heights, "x", color=KNOWN, zorder=3, label="own labels")
    ax.plot(study.baseline[:, position], heights, "s", color=UNTRANSFERRED, label="no transfer")
    estimates, ends = study.estimates[:, position], study.intervals[:, position]
    label = f"transfer, {canvas.percent(study.alpha)} interval"
    canvas.draw_intervals(ax, heights, estimates, ends, label)
    ax.set_xlabel(canvas.literal(study.names[position]))
    canvas.legend_above(ax)
    return ax


def sensitivity(
    analysis: Sensitivity,
    name: str | int | None = None,
    *,
    value: float | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the estimate and its interval against γ, and where that interval reaches ``value``."""
    canvas.require(analysis, Sensitivity, "analysis", "what Transfer.sensitivity returns")
    position, order = position_of(analysis.names, name), np.argsort(analysis.gamma)
    gamma, (low, high) = analysis.gamma[order], analysis.conf_int(alpha)[order, position].T
    try:
        tipping = None if value is None else analysis.tipping_point(value, position, alpha)
    except ConvergenceError:
        tipping = None

    ax = canvas.axes(ax)
    label = f"{canvas.percent(alpha)} interval"
    ax.plot(gamma, analysis.params[order, position], ".-", color=TRANSFERRED, label="estimate")
    ax.fill_between(gamma, low, high, color=TRANSFERRED, alpha=0.25, linewidth=0, label=label)
    ax.axvline(0, color=KNOWN, linewidth=0.8)
    if value is not None:
        ax.axhline(value, color=KNOWN, linestyle="--", linewidth=1)
        if tipping is not None:
            ax.plot(tipping, value, "D", color=UNTRANSFERRED, label=f"tips at γ = {tipping:.3g}")
    ax.set(xlabel="tilt γ", ylabel=canvas.literal(analysis.names[position]))
    canvas.legend_above(ax)
    return ax
