"""What an arm's conditional mean borrows from the other arms."""

from dataclasses import dataclass, replace

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data.covariates import Covariates
from tlgee.nuisance.arms import compute_propensities
from tlgee.nuisance.blend import least_squares_shares
from tlgee.nuisance.features import FeatureStore
from tlgee.nuisance.learners import DEFAULT_LEARNER
from tlgee.nuisance.outcome_mean import OutcomeMean, without_outliers
from tlgee.nuisance.split import Split, kept_by_split


@dataclass(frozen=True, eq=False)
class SharedMean:
    """The arm's own fit, and a ``share`` of one fit to all arms.

    That fit has the arm and the propensity scores as covariates (Hahn, Murray and Carvalho, 2020).
    """

    own: OutcomeMean
    pooled: OutcomeMean
    share: float

    @kept_by_split
    def mean(self, split: Split) -> Floats:
        own = self.own.mean(split)
        return own + self.share * (self.pooled.mean(_under_its_arm(split)) - own)


def with_other_arms(own: OutcomeMean, split: Split) -> OutcomeMean | SharedMean:
    samples, whole, outcome = split.samples, split.whole, split.samples.outcome
    if whole is None or outcome is None or outcome.column is None or np.ptp(samples.y) == 0:
        return own
    all_arms = whole.samples.about(outcome)
    if (key := (SharedMean, outcome)) not in whole.predictions:
        assert samples.arms is not None
        everyone = replace(whole, samples=all_arms)
        arms = np.append(samples.arms.codes, np.zeros(samples.m, np.int64))
        whole.predictions[key] = OutcomeMean(DEFAULT_LEARNER, _with_arms(everyone, whole, arms))
    pooled = whole.predictions[key]
    fits = [pooled.mean(_under_its_arm(split)), own.mean(split)]
    # The fences are those of all arms: a value that is an outlier in one may be common in another.
    y = without_outliers(all_arms.y)
    share = float(least_squares_shares(fits, y, samples.weights)[0])
    return SharedMean(own, pooled, share) if share else own


def _under_its_arm(split: Split) -> Split:
    """Return an arm's split, with that arm as every row's last covariate."""
    if _under_its_arm not in split.predictions:
        assert split.whole is not None
        arms = np.full(len(split.folds), split.samples.arm)
        split.predictions[_under_its_arm] = _with_arms(split, split.whole, arms)
    own: Split = split.predictions[_under_its_arm]
    return own


def _with_arms(split: Split, whole: Split, arms: Ints) -> Split:
    """Append the propensity scores and the arm to the covariates."""
    assert split.samples.arms is not None
    arm, propensities = split.samples.arms.as_covariate(arms), compute_propensities(whole)
    names = tuple(("propensity", index) for index in range(len(propensities)))
    scores = Covariates(names, propensities.T, (None,) * len(names))
    covariates = split.samples.covariates.followed_by(scores).followed_by(arm)
    samples = replace(split.samples, covariates=covariates)
    return replace(split, samples=samples, features=FeatureStore(samples))
