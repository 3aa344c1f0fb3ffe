"""The ratio of each arm of a treatment, and of a target that is some of the source's own rows.

With e(x) the chance that a source row is in an arm, the arm's ratio is ρ(x) × mean(e) / e(x). So
all arms share one ρ, and in a randomised trial there is nothing more to learn. A target of the
source's own rows has ρ(x) = e(x) / mean(e), with the chance of being among them.
"""

from dataclasses import dataclass, replace

import numpy as np

from tlgee._typing import Bools, Floats
from tlgee.nuisance.crossfit import Recalibration
from tlgee.nuisance.learners import DEFAULT_LEARNER
from tlgee.nuisance.ratio import Ratio, RatioFit, truncate_ratio
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import MAX_LOGIT, Scale


@dataclass(frozen=True, eq=False)
class _Propensity:
    """Held-out log odds: at all N rows, before and after calibration."""

    learned: Floats
    calibrated: Floats

    @classmethod
    def fit(cls, split: Split, members: Bools) -> _Propensity:
        task = split.task(Scale("bernoulli"), members, -MAX_LOGIT, MAX_LOGIT)
        [fit] = DEFAULT_LEARNER.cross_fit(split, {"propensity": task})
        learned = fit.predict(split)
        return cls(learned, Recalibration.fit(learned, task, len(members))[1])


def _log_densities(split: Split, members: Bools) -> list[Floats]:
    """log(e(x) / mean(e)), before and after calibration. Its complement shares the fit."""
    counted = split.samples.labelled
    if members[counted].all():
        rows = len(split.folds)
        return [np.zeros(rows), np.zeros(rows)]
    flipped = bool(members[counted.argmax()])
    key = _Propensity, np.packbits((members != flipped) & counted).tobytes()
    if key not in split.predictions:
        split.predictions[key] = _Propensity.fit(split, members != flipped)
    own, share = split.predictions[key], np.mean(members * split.samples.weights[: len(members)])
    forms = own.learned, own.calibrated
    return [-np.logaddexp(0, odds if flipped else -odds) - np.log(share) for odds in forms]


def compute_propensities(split: Split) -> Floats:
    """Return the held-out e(x) / mean(e) at all N rows, for each arm but the first."""
    arms = split.samples.arms
    assert arms is not None
    return np.exp([_log_densities(split, arms.codes == arm)[0] for arm in range(1, len(arms))])


class OwnRowsRatio(Ratio):
    def cross_fit(self, split: Split) -> RatioFit:
        learned, log_ratio = _log_densities(split, split.samples.in_target)
        ratio = np.exp(log_ratio[: split.samples.n])
        ratio /= np.mean(ratio * split.samples.weights[: len(ratio)])
        return RatioFit(ratio, np.exp(learned[: len(ratio)]), log_ratio, True)


class ArmRatio(Ratio):
    """``shared`` has the whole source's ratio for the split of each repeat."""

    def __init__(self, shared: dict[Split, RatioFit]) -> None:
        self.shared = shared

    def cross_fit(self, split: Split) -> RatioFit:
        assert split.whole is not None
        whole, n = self.shared[split.whole], split.samples.n
        learned, own = _log_densities(split.whole, split.samples.labelled)
        log_ratio = np.clip(whole.log_ratio, -2 * MAX_LOGIT, 2 * MAX_LOGIT) - own
        ratio = truncate_ratio(split.samples, log_ratio)
        untouched = whole.untouched * np.exp(-learned[:n])
        return replace(whole, source=ratio, untouched=untouched, log_ratio=log_ratio, learned=True)
