"""Survey weights: the ratio, raked to the target's margins."""

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.data.calibration import calibration_factors, raking
from tlgee.data.column import dense_codes
from tlgee.data.margins import observed_margins
from tlgee.nuisance.nuisances import Nuisances

_LEAST_RATIO = 1e-6


def calibrated_weights(nuisances: Nuisances) -> Floats:
    """With a treatment, each arm stands for the whole target."""
    weights: Floats = np.sum([_of_one_arm(each) for each in nuisances.each_arm], axis=0)
    return weights


def _of_one_arm(nuisances: Nuisances) -> Floats:
    samples, n = nuisances.samples, nuisances.samples.n
    weights = samples.weights[:n] * _among_equals(samples, nuisances.ratios.mean(axis=1))
    if not samples.only_weighted:
        target = samples.weights[n:]
        margins = [m for column in samples.covariates for m in observed_margins(column, n, target)]
        weights *= calibration_factors(margins, weights, raking) if margins else 1
    scaled: Floats = weights * ((n if np.isnan(samples.total) else samples.total) / weights.sum())
    return scaled


def _among_equals(samples: Samples, ratio: Floats) -> Floats:
    """Average over rows with equal covariates, whose folds gave them different ratios."""
    if samples.only_weighted:
        return ratio
    labels = np.zeros(samples.n, np.int64)
    for column in samples.covariates:
        labels = _core.joint_labels(labels, dense_codes(column.values[: samples.n]))
    means: Floats = np.maximum(np.bincount(labels, ratio) / np.bincount(labels), _LEAST_RATIO)
    return means[labels]
