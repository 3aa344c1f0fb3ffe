"""Plots of estimates and their intervals."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tlgee import _canvas as canvas
from tlgee._arguments import numbers, position_of
from tlgee._canvas import KNOWN, TRANSFERRED
from tlgee.errors import InputError
from tlgee.inference.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROFILE_POINTS = 81


def profile(
    result: Result, name: str | int | None = None, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Draw the empirical likelihood ratio of one parameter, with the others profiled out."""
    canvas.require(result, Result, "result", "a Result")
    position = position_of(result.names, name)
    if result.analysis.inference.name != "el":
        raise InputError(
            f"A result by {result.method!r} has no likelihood ratio. Use method='drw-mi'."
        )
    name, estimate = result.names[position], result.params[position]
    if name in result.notes:
        raise InputError(f"{name!r} has no estimate. {result.notes[name]}")
    ends = result.conf_int(alpha)[position]
    margins = np.abs(ends - estimate)
    # An interval of one tied value, or with no ends, sets no scale.
    margin = margins[np.isfinite(margins)].max(initial=0) or max(abs(estimate), 1.0) / 2
    values = estimate + 1.6 * margin * np.linspace(-1, 1, _PROFILE_POINTS)
    statistics = [result.test({position: value}).statistic for value in values]

    ax = canvas.axes(ax)
    low, high = np.clip(ends, values[0], values[-1])
    label = f"{canvas.percent(alpha)} interval"
    ax.axvspan(low, high, color=TRANSFERRED, alpha=0.15, linewidth=0, label=label)
    ax.axvline(estimate, color=KNOWN, linewidth=0.8, label="estimate")
    ax.plot(values, statistics, color=TRANSFERRED)
    ax.set(xlabel=canvas.literal(name), ylabel="−2 log likelihood ratio", ylim=(0, None))
    canvas.legend_above(ax)
    return ax


def intervals(
    results: Result | Sequence[Result] | Mapping[str, Result],
    name: str | int | None = None,
    *,
    truth: float | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one parameter's interval from each result, and its true value if that is known.

    ``results`` is a list, labelled by method, or a dict from labels to results. A single result is
    drawn as a table: all its parameters, or with a ``name`` such as "mean", that of each subgroup.
    """
    if isinstance(results, Result) and (table := _table(results, name)):
        labels, positions, name = table
        picks = [(results, position) for position in positions]
    else:
        given = list(results.values()) if isinstance(results, Mapping) else results
        members = [
            canvas.require(each, Result, "Each of results", "a Result")
            for each in (given if isinstance(given, list | tuple) and given else [given])
        ]
        labels = list(results) if isinstance(results, Mapping) else [*map(_method, members)]
        name = members[0].names[position_of(members[0].names, name)]
        picks = [(each, position_of(each.names, name)) for each in members]
    estimates = np.array([each.params[position] for each, position in picks])
    ends = np.array([each.conf_int(alpha)[position] for each, position in picks])
    truths = [] if truth is None else numbers(truth, "truth").tolist()

    ax = canvas.axes(ax, len(labels))
    for value in truths:
        ax.axvline(value, color=KNOWN, linestyle="--", linewidth=1, label="true value")
    label = f"estimate, {canvas.percent(alpha)} interval"
    canvas.draw_intervals(ax, canvas.label_lines(ax, labels), estimates, ends, label)
    ax.set_xlabel(canvas.literal(name))
    canvas.legend_above(ax)
    return ax


def _table(result: Result, name: str | int | None) -> tuple[list[str], range, str] | None:
    """Return the lines' labels, their positions and the axis's label, if it is a table."""
    labels, count = result.labels, len(result.names)
    if labels is not None and labels.subgroups.levels:
        name = labels.within[0] if name is None and len(labels.within) == 1 else name
        if isinstance(name, str) and name in labels.within:
            lines = [each.prefix.removesuffix(": ") for each in labels.subgroups.each]
            return lines, range(labels.within.index(name), count, len(labels.within)), name
    return (result.names, range(count), "") if name is None and count > 1 else None


def _method(result: Result) -> str:
    return "no transfer" if result.method == "source" else result.method.upper()
