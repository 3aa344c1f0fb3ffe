"""The plot of a model's metrics over time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tlgee import _canvas as canvas
from tlgee._arguments import position_of
from tlgee._canvas import KNOWN, TRANSFERRED, UNTRANSFERRED
from tlgee.diagnostics.monitor import Monitor
from tlgee.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_TICKS = 16, 12


def monitor(study: Monitor, name: str | int | None = None, *, ax: Any = None) -> Any:
    """Draw a parameter over the batches, with its band, the reference and any real values.

    With no ``name``, several parameters get a panel each. ``ax`` and the result are then lists.
    """
    canvas.require(study, Monitor, "study", "what tlgee.monitor returns")
    positions = range(len(study.names)) if name is None else [position_of(study.names, name)]
    if len(positions) > _MOST_PANELS:
        raise InputError(f"There are {len(positions)} parameters. Choose one with name=.")
    given = [ax] if ax is not None and len(positions) == 1 else ax
    panels = canvas.panels(given, len(positions), None, "ax", stacked=True)
    for position, panel in zip(positions, panels, strict=True):
        _draw(study, position, panel)
    entries = {
        label: h for p in panels for h, label in zip(*p.get_legend_handles_labels(), strict=True)
    }
    canvas.legend_above(
        panels[0], [(handle, label) for label, handle in entries.items()], len(entries)
    )
    return panels[0] if len(panels) == 1 else panels


def _draw(study: Monitor, position: int, ax: "Axes") -> None:
    from matplotlib import dates

    places: Any = np.arange(len(study.groups), dtype=np.float64)
    if study.keys.dtype.kind == "M":
        places, locator = dates.date2num(study.keys), dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        step = -(-len(places) // _MOST_TICKS)
        labels = [canvas.literal(group) for group in study.groups[::step]]
        ax.set_xticks(places[::step], labels, rotation=30 * (max(map(len, labels)) > 6))
    estimates, observed = study.estimates[:, position], study.observed[:, position]
    ax.plot(places, estimates, ".-", color=TRANSFERRED, label="estimate")
    ax.axhline(study.reference[position], color=UNTRANSFERRED, linestyle="--", label="reference")
    if not np.isnan(observed).all():
        ax.plot(places, observed, "x", color=KNOWN, markersize=5, label="real value")
    if (declined := np.isnan(estimates)).any():
        floor, edge = np.full(declined.sum(), 0.04), ax.get_xaxis_transform()
        ax.plot(places[declined], floor, "v", color="grey", transform=edge, label="no answer")
    # Each batch has a block of its own, so one between two that were declined still shows.
    ends, width = study.intervals[:, position], np.diff(np.sort(places)).min(initial=np.inf)
    finite = np.isfinite(ends)
    ax.update_datalim(np.column_stack([places[finite.nonzero()[0]], ends[finite]]))
    ax.autoscale_view()
    limits = ax.get_ylim()
    low, high = np.clip(ends, min(limits), max(limits))[~declined].T
    label, width = f"{canvas.percent(study.alpha)} interval", 1.0 if width == np.inf else width
    ax.bar(places[~declined], high - low, width, low, color=TRANSFERRED, alpha=0.25, label=label)
    ax.set(ylim=limits, ylabel=canvas.literal(study.names[position]))
