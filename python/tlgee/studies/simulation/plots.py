"""A study's two plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from tlgee import _canvas as canvas
from tlgee.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tlgee.studies.simulation.study import Study

_BARS = 1.96  # Monte-Carlo standard errors on each side
_MAX_POINTS = 500
_MARKERS = "os^Dv<>P"


def coverage(study: "Study", axes: Any) -> "tuple[Axes, Axes]":
    count = len(study.names)
    left, right = canvas.panels(axes, 2, len(study.methods) * min(1 + count // 2, 7), "axes")
    for ax, measure in [(left, "coverage"), (right, "width")]:
        values, errors = study.performance[measure], study.performance[f"{measure}_se"]
        methods = canvas.label_lines(ax, study.methods)
        handles = [
            ax.errorbar(
                values[:, k],
                methods + 0.7 * (k - (count - 1) / 2) / count,
                xerr=_BARS * errors[:, k],
                fmt=_MARKERS[k % len(_MARKERS)],
                markersize=5,
            )
            for k in range(count)
        ]
    left.axvline(1 - study.alpha, color=canvas.KNOWN, linestyle="--", linewidth=1)
    left.set_xlim(right=min(left.get_xlim()[1], 1.01))
    left.set_xlabel(f"Coverage of {canvas.percent(study.alpha)} intervals")
    right.set_xlabel("Mean width")
    right.set_xlim(0, 1.05 * right.get_xlim()[1])
    canvas.legend_above(right, list(zip(handles, study.names, strict=True)))
    return left, right


def statistic(study: "Study", ax: "Axes | None") -> "Axes":
    if np.isnan(study.el_statistics).all():
        raise InputError('This study has no EL statistic: "drw-mi", "drw" and "source" give one.')
    ax = canvas.axes(ax)
    # Dependent parameters have fewer degrees than their number.
    df = int(np.nan_to_num(study.df).max()) or len(study.names)
    handles, labels = [], []
    for k, (method, values) in enumerate(zip(study.methods, study.el_statistics, strict=True)):
        if len(values := np.sort(values[~np.isnan(values)])):
            ranks = np.unique(np.linspace(0, len(values) - 1, _MAX_POINTS).astype(int))
            expected = scipy.special.chdtri(df, 1 - (ranks + 0.5) / len(values))
            handles += ax.plot(expected, values[ranks], _MARKERS[k % len(_MARKERS)], markersize=3)
            infinite = np.count_nonzero(np.isinf(values))
            labels.append(f"{method} ({infinite:,} infinite)" if infinite else method)
    diagonal = ax.axline((0, 0), slope=1, color=canvas.KNOWN, linestyle="--", linewidth=1)
    ax.set_xlabel(f"Quantile of χ² with {df} degree{'s' * (df > 1)} of freedom")
    ax.set_ylabel("EL statistic at the truth")
    canvas.legend_above(ax, [*zip(handles, labels, strict=True), (diagonal, "χ²")])
    return ax
