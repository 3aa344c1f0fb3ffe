"""The second-order bias of the orthogonal score: its estimate, and the variance of what remains.

With imbalance uⱼ = 1/m on target rows and −ρⱼ/n on source rows, the bias is −Σ uⱼ δ(xⱼ), where δ is
the error of the conditional mean. The residual model predicts δ(xⱼ) without row j, so putting its
prediction for δ gives a second-order influence function (Robins, Li, Tchetgen and van der Vaart,
2008). The correction is a factor on each source row's ratio, and so applies to every estimand.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.nuisance.ratio import RatioFit
from tlgee.nuisance.residual_model import OPTIONS, ResidualModel, make_smoother_input
from tlgee.nuisance.shrinkage import compute_shrinkage_weight
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import Scale

# Once a bias is detected, the part that is too fine to detect has this mean, in standard errors of
# the source's term, and this variance over its squared mean. See docs/benchmarks.md#constants.
UNDETECTED_BIAS = 3.0
UNDETECTED_BIAS_DISPERSION = 0.7
# The ridge and the network leave this multiple of the bias that they remove. Set on 200 weak linear
# effects, where the ridge retains four fifths of the signal.
LEARNER_SHRINKAGE = 0.25
# The estimation errors of the two nuisances add a variance of this over n², times the residual
# variance, under a strong shift. Set so that the designs cover 94% with 300 rows a sample.
ESTIMATION_VARIANCE = 600.0
# This many of those standard errors are added to the noise of the test for a bias, so that a
# significant but negligible one is not extrapolated. See docs/benchmarks.md#constants.
NEGLIGIBLE_BIAS = 0.15
_MIN_FACTOR_MAGNITUDE = 1e-6  # a numerical floor: the scores are later divided by the factors


@dataclass(frozen=True, eq=False)
class SecondOrderCorrection:
    """The correction of one outcome's scores.

    Attributes:
        factors: They multiply the ratio at the source's rows.
        variance: That of the bias that remains, as a fraction of the residual variance.
        shrinkage_weight: The fraction of the estimated bias that is removed.
        columns: The covariates in which the residuals have structure.
    """

    factors: Floats
    variance: float
    shrinkage_weight: float
    columns: Sequence[Hashable]

    @classmethod
    def average(cls, repeats: Sequence[Self], ratios: Floats) -> Self:
        """``ratios`` are those that the factors multiply, n × repeats."""
        if len(repeats) == 1:
            return repeats[0]
        factors = np.transpose([repeat.factors for repeat in repeats])
        return cls(
            np.average(factors, axis=1, weights=ratios),
            float(np.mean([repeat.variance for repeat in repeats])),
            float(np.mean([repeat.shrinkage_weight for repeat in repeats])),
            list(dict.fromkeys(name for repeat in repeats for name in repeat.columns)),
        )


def compute_imbalance(split: Split, ratio: Floats) -> Floats:
    samples = split.samples
    return samples.weights * np.append(-ratio / samples.n, np.full(samples.m, 1 / samples.m))


def estimate_second_order_bias(
    model: ResidualModel, split: Split, ratio: Floats
) -> SecondOrderCorrection:
    """``ratio`` is the held-out ratio at the source's rows."""
    n, mean, std = split.samples.n, model.mean(split), model.compute_std(split)
    imbalance = compute_imbalance(split, ratio)
    errors = split.samples.y - mean[:n]
    residuals = model.standardize(split, errors)
    effects, weights = _undo_shrinkage(model, split, residuals, imbalance * std)
    masses, winsorized = -imbalance[:n], std[:n] * residuals
    std_error = np.sqrt(split.sum_unit_squares((masses * winsorized)[:, None])[0])

    # Undoing the shrinkage adds noise, which can hide a bias that the fitted effects show.
    fitted = mean - model.base.mean(split)
    terms = np.column_stack([fitted, fitted + std * effects]) * imbalance[:, None]
    variances = split.sum_unit_squares(terms) + (NEGLIGIBLE_BIAS * std_error) ** 2
    z = max(terms.sum(axis=0) / np.sqrt(variances + 1e-300), key=abs)
    shrinkage_weight = compute_shrinkage_weight(z)

    # Tilting the source's weights by the residuals shifts every estimand as it shifts y.
    learner_shift = np.sum(imbalance * std * model.predict_learner_effects(split))
    undetected = np.hypot(UNDETECTED_BIAS * std_error, LEARNER_SHRINKAGE * learner_shift)
    tilt = np.sign(z) * undetected / (np.sum(masses * winsorized * residuals) or np.inf)
    # The weights are for winsorized residuals, and the score does not winsorize.
    scales = masses * np.maximum(std[:n], np.abs(errors) / OPTIONS.max_residual)
    added = np.divide(weights, scales, out=np.zeros(n), where=masses > 0)
    increments = added + tilt * residuals
    factors = 1 + shrinkage_weight * increments
    factors[np.abs(factors) < _MIN_FACTOR_MAGNITUDE] = _MIN_FACTOR_MAGNITUDE
    # Model averaging of the full correction and none (Burnham and Anderson, 2002).
    full_shift = np.sum(masses * increments * errors)
    within = UNDETECTED_BIAS_DISPERSION * undetected**2
    variance = shrinkage_weight * (within + (1 - shrinkage_weight) * full_shift**2)
    variance /= np.sum(masses * np.square(winsorized)) or np.inf
    return SecondOrderCorrection(factors, variance, shrinkage_weight, model.list_columns(split))


def _undo_shrinkage(
    model: ResidualModel, split: Split, residuals: Floats, coefficients: Floats
) -> tuple[Floats, Floats]:
    """Smooth the remaining ``residuals`` on the stack's grids, rescaled to keep a constant.

    Returns:
        The effects at all N rows, and the w for which wᵀ residuals = coefficientsᵀ effects.
    """
    samples, n = split.samples, split.samples.n
    rows = make_smoother_input(split, model.weights)
    smoothed, weights = np.zeros((len(coefficients), 2)), np.zeros(n)
    for smoother, weight in model.grid_weights:
        smoothed += weight * _core.apply_smoother(smoother, rows, residuals, len(coefficients))
        weights += weight * _core.apply_smoother_transpose(smoother, rows, coefficients)
    retained = np.mean(samples.weights[n:] * smoothed[n:, 1]) or np.inf
    weights -= model.weights * (weights.sum() / model.weights.sum())
    return smoothed[:, 0] / retained, weights / retained


def estimate_nuisance_variance(model: ResidualModel, split: Split, ratio: RatioFit) -> float:
    """Return the variance of the product of the nuisances' errors, over the residual variance.

    The first term multiplies the variance of the structure that the ratio misses by 1 / √n, the
    order of the variance that the residual model cannot detect. The second is for estimation error.
    """
    samples, row_count = split.samples, split.samples.n_labelled
    second_moment = np.mean(samples.weights[: samples.n] * np.square(ratio.source))
    structure = _estimate_ratio_error(model.forest, split, ratio.log_ratio) / row_count**0.5
    return float(structure + ESTIMATION_VARIANCE * max(1 - 1 / second_moment, 0) / row_count**2)


def _estimate_ratio_error(forest: _core.Smoother, split: Split, log_ratio: Floats) -> float:
    """Return the variance of the log ratio's error, less one standard error.

    It is a moment estimate, from the residuals of the sample indicator within the forest's cells.
    """
    samples, sizes = split.samples, [split.samples.n_labelled, split.samples.m]
    # Each sample has the weight of its size, as in the likelihood of the sample indicator.
    weights = samples.weights * np.repeat([sizes[0] / samples.n, 1], [samples.n, samples.m])
    probabilities = Scale("bernoulli").mean(log_ratio + np.log(sizes[1] / sizes[0]))
    residuals = np.repeat([0, 1], [samples.n, samples.m]) - probabilities
    curvatures = probabilities * (1 - probabilities)
    rows = make_smoother_input(split, weights)
    terms, scales = (
        weights * values * _core.apply_smoother(forest, rows, values, len(values))[:, 0]
        for values in (residuals, curvatures)
    )
    covariance = terms.sum() - np.sqrt(2 * split.sum_unit_squares(terms[:, None])[0])
    return float(max(covariance, 0) / (scales.sum() or np.inf))
