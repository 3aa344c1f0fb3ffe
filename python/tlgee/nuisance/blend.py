"""Blends any number of fits, in the shares that have the least held-out loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.nuisance.crossfit import CrossFit, Learner
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import Task

_NEWTON_STEPS, _EXCHANGES_PER_FIT = 6, 50


def least_squares_shares(fits: Sequence[Floats], y: Floats, weights: Floats) -> Floats:
    """Return the shares, none negative and 1 in all, whose blend is nearest to y."""
    errors = np.array([fit[: len(y)] - y for fit in fits]).T
    errors /= np.abs(errors).max() or 1.0
    gram = _core.cross(errors * weights[: len(y), None], errors)
    shares: Floats = np.eye(len(fits))[np.diag(gram).argmin()]
    # Each exchange moves the best amount from the worst fit in use to the most helpful one.
    for _ in range(_EXCHANGES_PER_FIT * len(fits)):
        slopes = (gram * shares).sum(axis=1)
        best, worst = slopes.argmin(), np.where(shares > 0, slopes, -np.inf).argmax()
        curvature = gram[best, best] + gram[worst, worst] - 2 * gram[best, worst]
        amount = min((slopes[worst] - slopes[best]) / max(curvature, 1e-300), shares[worst])
        if amount < 1e-9:
            break
        shares[[best, worst]] += amount, -amount
    return shares


def best_shares(fits: Sequence[Floats], task: Task) -> Floats:
    """The same under any loss, by Fisher scoring."""
    fits = [fit[: len(task.labels)] for fit in fits]
    shares = np.full(len(fits), 1 / len(fits))
    for _ in range(1 if task.scale.loss == "squared" else _NEWTON_STEPS):
        blend = blended(fits, shares)
        _, slopes, curvatures = task.compiled.evaluate(blend)
        shares = least_squares_shares(fits, blend - slopes / (curvatures + 1e-12), curvatures)
    return shares


def blended(fits: Sequence[Floats], shares: Floats) -> Floats:
    total: Floats = np.sum([share * fit for share, fit in zip(shares, fits, strict=True)], axis=0)
    return total


@dataclass(frozen=True, eq=False)
class BlendedFit(CrossFit):
    fits: Sequence[CrossFit]
    shares: Floats

    def predict(self, split: Split) -> Floats:
        return blended([fit.predict(split) for fit in self.fits], self.shares)


class Blend(Learner):
    def __init__(self, learners: Sequence[Learner]) -> None:
        self.learners = learners

    @property
    def takes_any_columns(self) -> bool:
        return all(learner.takes_any_columns for learner in self.learners)

    def cross_fit(self, split: Split, tasks: Mapping[str, Task]) -> list[CrossFit]:
        by_task = zip(*(each.cross_fit(split, tasks) for each in self.learners), strict=True)
        return [
            BlendedFit(fits, best_shares([fit.predict(split) for fit in fits], task))
            for fits, task in zip(by_task, tasks.values(), strict=True)
        ]
