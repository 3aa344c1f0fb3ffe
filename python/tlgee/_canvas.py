"""What the plots share: axes, colours, literal text, and intervals drawn one to a line."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlgee._typing import Floats
from tlgee.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


# Blue and orange stay apart for colour-blind readers.
TRANSFERRED, UNTRANSFERRED, KNOWN = "#0072b2", "#e69f00", "#222222"


def axes(ax: "Axes | None", lines: int | None = None) -> "Axes":
    """Return ``ax``, or new axes that are tall enough for this many labelled lines."""
    return panels(None if ax is None else [ax], 1, lines, "ax")[0]


def panels(
    given: Any, count: int, lines: int | None, argument: str, stacked: bool = False
) -> "list[Axes]":
    """The same for several axes, side by side or else stacked."""
    try:
        from matplotlib.axes import Axes
    except ImportError:
        raise ImportError('Plots need matplotlib: pip install "tlgee[plot]".') from None
    if given is None:
        from matplotlib import pyplot

        size = 4.8 + 1.6 * count, 3.8 if lines is None else min(1.5 + 0.27 * lines, 40)
        figure = pyplot.figure(
            figsize=(8, 1.4 + 1.7 * count) if stacked else size, layout="constrained"
        )
        shape = (count, 1) if stacked else (1, count)
        return list(figure.subplots(*shape, sharex=stacked, sharey=not stacked, squeeze=False).flat)
    wanted = (
        "one matplotlib Axes"
        if count == 1
        else f"{'a pair of' if count == 2 else count} matplotlib axes"
    )
    members = list(given) if np.shape(given) == (count,) or count == 1 else [given, None]
    return [require(ax, Axes, argument, wanted) for ax in members]


def require[Kind](value: Any, kind: type[Kind], argument: str, description: str) -> Kind:
    if not isinstance(value, kind):
        raise InputError(f"{argument} must be {description}, not {type(value).__name__}.")
    return value


def literal(text: object) -> str:
    """Keep matplotlib from reading what lies between dollar signs as mathematics."""
    from matplotlib import rcParams

    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def label_lines(ax: "Axes", labels: Sequence[object]) -> Floats:
    """Name a line for each label, from the top down, and return their heights."""
    heights = np.arange(len(labels), dtype=np.float64)
    ax.set_yticks(heights, [literal(label) for label in labels])
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    return heights


def draw_intervals(
    ax: "Axes", heights: Floats, estimates: Floats, ends: Floats, label: str
) -> None:
    """Draw them last: an infinite end runs to the edge that everything else has set."""
    ax.plot(estimates, heights, "o", color=TRANSFERRED, label=label)
    finite = np.isfinite(ends)
    ax.update_datalim(np.column_stack([ends[finite], heights[finite.nonzero()[0]]]))
    ax.autoscale_view(scaley=False)
    limits = ax.get_xlim()
    ax.hlines(heights, *np.clip(ends, min(limits), max(limits)).T, color=TRANSFERRED)
    ax.set_xlim(limits)


def legend_above(ax: "Axes", entries: Sequence[tuple[Any, str]] = (), columns: int = 3) -> None:
    """Outside the frame, a legend can hide no data. ``entries`` are labelled by the user's text."""
    legend = ax.legend(
        *([[handle for handle, _ in entries], ["label"] * len(entries)] if entries else []),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
    )
    # The text is set afterwards, since some versions drop a label that starts with an underscore.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=False):
        text.set_text(literal(label))


def percent(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"
