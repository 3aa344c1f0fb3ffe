"""Plots of the fitted nuisances."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tlgee import _canvas as canvas
from tlgee._arguments import as_floats, probability, whole_number
from tlgee._canvas import KNOWN, TRANSFERRED, UNTRANSFERRED
from tlgee.diagnostics.report import Diagnostics
from tlgee.errors import InputError
from tlgee.transfer import Transfer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 40
_LARGEST_LOG10_RATIO = 6


def _report(fit: Transfer | Diagnostics) -> Diagnostics:
    if isinstance(fit, Transfer):
        return fit.diagnostics()
    return canvas.require(fit, Diagnostics, "fit", "a fitted Transfer or its diagnostics")


def overlap(fit: Transfer | Diagnostics, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out density ratio in each sample. Target rows right of the source lack support.

    ``fit`` may be the ``report`` of an ``OverlapError``, or that of one arm.
    """
    report = _report(fit)
    (source, target), ax = report.weights, canvas.axes(ax)
    logs = np.concatenate(report.log_ratios) / np.log(10)
    logs = np.clip(logs, -_LARGEST_LOG10_RATIO, _LARGEST_LOG10_RATIO)
    edges = np.linspace(min(logs.min(), -0.5), max(logs.max(), 0.5), _BINS + 1)
    for label, rows, weights, colour in [
        ("source", slice(len(source)), source, UNTRANSFERRED),
        ("target", slice(len(source), None), target, TRANSFERRED),
    ]:
        shares = np.histogram(logs[rows], edges, weights=weights)[0] / len(logs[rows])
        ax.stairs(shares, 10**edges, fill=True, alpha=0.55, color=colour, label=label)
    ax.set(xscale="log", xlabel="density ratio, target over source", ylabel="share of the sample")
    canvas.legend_above(ax)
    return ax


def balance(fit: Transfer | Diagnostics, *, most: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Draw the gaps between the samples' means before and after weighting: the ``most`` largest.

    With a treatment, each has a line for each arm.
    """
    report = _report(fit)
    arms = {f", {name}": own.balance for name, own in report.by_name().items()}
    arms = arms or {"": report.balance}
    names = list(next(iter(arms.values())))
    gaps = np.reshape([[own[name] for name in names] for own in arms.values()], (len(arms), -1, 2))
    order = np.argsort(-np.abs(gaps).max(axis=(0, 2)), kind="stable")[: whole_number(most, "most")]
    lines = [names[k] + arm for k in order for arm in arms]
    before, after = gaps[:, order].transpose(2, 1, 0).reshape(2, -1)
    ax = canvas.axes(ax, len(lines))
    heights = canvas.label_lines(ax, lines)
    ax.axvline(0, color=KNOWN, linewidth=0.8)
    ax.hlines(heights, before, after, color="0.8")
    ax.plot(before, heights, "s", color=UNTRANSFERRED, label="before weighting")
    ax.plot(after, heights, "o", color=TRANSFERRED, label="after weighting")
    ax.set_xlabel("target mean − source mean, in standard deviations")
    canvas.legend_above(ax)
    return ax


def imputation(
    transfer: Transfer,
    y_target: Any,
    *,
    x: Any = None,
    kappa: int = 200,
    alpha: float = 0.05,
    outcome: Any = None,
    arm: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the central band of the imputations for each target row, against its known outcome.

    Args:
        transfer: A fitted ``Transfer``.
        y_target: An outcome for each row of X_target. NaN stands for one that is not known.
        x: A number or time for each row. None ranks the rows by their mean imputation.
        kappa: How many imputations each row takes.
        alpha: The share of them that the band leaves out.
        outcome: Which, if ``y_source`` has several.
        arm: Under which, if there is a treatment.
        ax: Where to draw.
    """
    kept = canvas.require(transfer, Transfer, "transfer", "a fitted Transfer").diagnostics().kept
    alpha, y = probability(alpha, "alpha"), as_floats(y_target, "y_target")
    for argument, values in [("y_target", y), ("x", y if x is None else x)]:
        if np.shape(values) != kept.shape:
            raise InputError(
                f"{argument} has shape {np.shape(values)}, but X_target has {len(kept):,} rows."
            )
    y, draws = y[kept], transfer.impute(kappa, outcome=outcome, arm=arm)
    if np.isnan(y).all():
        raise InputError("y_target has no known outcome to compare with.")
    mean = draws.mean(axis=1)
    low, high = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=1, method="inverted_cdf")
    held = np.mean(((low <= y) & (y <= high))[~np.isnan(y)])
    order = np.argsort(mean if x is None else np.asarray(x)[kept], kind="stable")
    places = np.arange(len(y)) if x is None else np.asarray(x)[kept][order]

    ax = canvas.axes(ax)
    band = f"{canvas.percent(alpha)} band, holding {held:.0%}"
    ax.fill_between(
        places, low[order], high[order], color=TRANSFERRED, alpha=0.25, lw=0, label=band
    )
    ax.plot(places, mean[order], color=TRANSFERRED, linewidth=1, label="mean imputation")
    ax.plot(places, y[order], ".", color=KNOWN, markersize=2.5, label="known outcome")
    ax.set(xlabel="target rows, by mean imputation" if x is None else "", ylabel="outcome")
    canvas.legend_above(ax)
    return ax
