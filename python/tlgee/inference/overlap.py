"""Whether the source covers the target, according to the fit's support measure."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data import Covariate
from tlgee.data.limits import MIN_SUPPORT_ROWS
from tlgee.inference.regions import (
    MAX_ROW_SHARE,
    compute_unit_maxima,
    get_support_measure,
)
from tlgee.nuisance.nuisances import Nuisances

# Between Beijing's stations (at most 0.65, answered) and NSW to CPS (at least 0.75, refused).
MAX_UNSUPPORTED_SHARE = 0.7
# Half of the share of a new level that is refused by specification, which is a tenth.
MAX_OUTSIDE_SHARE = 0.05
# By specification: a column that most of the target lacks, and the source has, is refused.
MAX_EXTRA_MISSING_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Overlap:
    """The evidence on overlap. Shares are of the target's weight.

    Attributes:
        beyond_reach: The share whose held-out ratio is above the threshold for trimming.
        outside: By column, the share in a level that the source lacks, or beyond the source's
            range padded by a quarter. Columns with none are left out.
        failures: By column, why it fails. The key None is for the covariates taken together.
        uncovered: The target rows that ``overlap="trim"`` leaves out.
    """

    beyond_reach: float
    outside: dict[Hashable, float]
    failures: dict[Hashable, str]
    uncovered: Bools


def of_all_arms(by_arm: list[Overlap]) -> Overlap:
    """The worst that any of them shows."""
    outside = [pair for each in by_arm for pair in each.outside.items()]
    return Overlap(
        max(each.beyond_reach for each in by_arm),
        {name: max(own for key, own in outside if key == name) for name, _ in outside},
        {name: reason for each in by_arm for name, reason in each.failures.items()},
        np.any([each.uncovered for each in by_arm], axis=0),
    )


def assess_overlap(nuisances: Nuisances) -> Overlap:
    """Return the evidence on one arm's overlap, and the reasons to refuse its target."""
    samples = nuisances.samples
    uncovered = np.zeros(samples.m, bool)
    if samples.observes_target:
        return Overlap(0.0, {}, {}, uncovered)
    measure = get_support_measure(nuisances)
    failures: dict[Hashable, str] = {}
    for name, outside in measure.outside.items():
        if outside.excess > MAX_OUTSIDE_SHARE:
            location = _describe_outside(samples.covariate(name), outside.rows)
            failures[name] = f"{outside.share:.0%} of the target {location}"
            uncovered[outside.rows - samples.n] = True
    for name, (in_source, in_target) in measure.missing_shares.items():
        if in_target - in_source > MAX_EXTRA_MISSING_SHARE:
            failures[name] = (
                f"{in_target:.0%} of the target is missing, against {in_source:.0%} of the source"
            )
            uncovered |= np.isnan(samples.covariate(name).values[samples.n :])
    outside_shares = {name: outside.share for name, outside in measure.outside.items()}
    if not nuisances.ratio.fits[0].held_out:
        return Overlap(0.0, outside_shares, failures, uncovered)

    log_ratio = nuisances.ratio.log_ratio
    source = compute_unit_maxima(log_ratio, np.flatnonzero(samples.labelled), samples.clusters)
    source = np.sort(source)[::-1]
    target = log_ratio[samples.n :]
    shares = samples.weights[samples.n :] / samples.m
    share = compute_unrepresented_share(source, target, shares)
    if share > MAX_UNSUPPORTED_SHARE + MIN_SUPPORT_ROWS / len(source):
        failures[None] = f"{share:.0%} of the target lies where the source has almost no rows"
    threshold = max(source[:MIN_SUPPORT_ROWS][-1], np.log1p(MAX_ROW_SHARE * samples.n_labelled))
    is_beyond = target > threshold
    return Overlap(float(shares[is_beyond].sum()), outside_shares, failures, uncovered | is_beyond)


def compute_unrepresented_share(source: Floats, target: Floats, shares: Floats) -> float:
    """Return the target's share that is left if no source unit represents more than its limit.

    That is max over k of Q(ratio > the source's (k + 1)-th highest) − k × limit, where the
    limit is 1 / n in a small source and ``MAX_ROW_SHARE`` in a large one.
    ``source`` is in decreasing order.
    """
    unit_limit = float(np.hypot(1 / len(source), MAX_ROW_SHARE))
    thresholds = source[: int(1 / unit_limit) + 1]
    is_high = target > thresholds[-1]
    ranks = np.searchsorted(-thresholds, -target[is_high], side="right")
    shares_above = np.cumsum(np.bincount(ranks, shares[is_high], len(thresholds)))
    return float(np.max(shares_above - unit_limit * np.arange(len(thresholds))))


def _describe_outside(column: Covariate, rows: Ints) -> str:
    if column.levels is None:
        return "lies well beyond the source's range"
    mode = column.levels[int(np.bincount(column.get_level_codes(rows)).argmax()) - 1]
    return f"is in levels that the source lacks, such as {mode!r}"
