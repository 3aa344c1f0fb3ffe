"""The density ratio ρ: the target's covariate density over the source's."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlgee import _arguments, _core
from tlgee._arguments import Configurable, as_floats, one_of
from tlgee._typing import Floats
from tlgee._watch import agree, changed
from tlgee.data import Samples, Table
from tlgee.data.calibration import calibration_factors, likelihood
from tlgee.errors import InputError
from tlgee.nuisance.crossfit import BuiltinLearner, Recalibration
from tlgee.nuisance.learners import DEFAULT_LEARNER, as_learner
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import MAX_LOGIT, Scale, Task

# A divergence is minimised with log ρ bounded by the log of this multiple of the truncation level,
# as the theory of Yan and Chen (2024) requires some bound.
TRAINING_BOUND_MULTIPLE = 1.5


@dataclass(frozen=True, eq=False)
class RatioFit:
    """One split's ratio.

    Attributes:
        source: At the source's rows, as the score uses it.
        untouched: The same as the learner gave it, before any calibration.
        log_ratio: Calibrated but not capped, at all N rows.
        learned: False if it is known.
        held_out: False if a learner that can memorise rows was fitted on those it predicts.
    """

    source: Floats
    untouched: Floats
    log_ratio: Floats
    learned: bool
    held_out: bool = True


class Ratio(Configurable, ABC):
    """A value for ``Transfer(ratio=...)``."""

    divergence, learned = "kl", True

    @abstractmethod
    def cross_fit(self, split: Split) -> RatioFit:
        """Cross-fit the ratio."""

    def snapshot(self, samples: Samples) -> Ratio:
        """Return a copy that no later change to this object reaches."""
        return copy.deepcopy(self)

    @property
    def takes_any_columns(self) -> bool:
        """Whether more covariates can be given to it than the user meant it for."""
        return True


def odds_task(split: Split) -> Task:
    """Return the likelihood of which sample each row is in. Its log odds are log ρ + log(m / n).

    With unequal samples it uses the rows better than a loss that weights both samples alike.
    """
    in_target = np.repeat([0, 1], [split.samples.n, split.samples.m])
    task = split.task(Scale("bernoulli"), in_target, -MAX_LOGIT, MAX_LOGIT)
    return replace(task, enough=split.enough_rows)


def ratio_task(split: Split, divergence: str, bound: float = MAX_LOGIT) -> Task:
    """Return the loss mean_source ℓ₁(ρ) − mean_target ℓ₂(ρ), times N / 2."""
    task, sizes = odds_task(split), [split.samples.n, split.samples.m]
    weights = task.weights * np.repeat(np.divide(sum(sizes) / 2, sizes), sizes)
    return replace(task, scale=Scale(divergence), weights=weights, bounds=(-bound, bound))


def estimate_divergence(split: Split, fit: RatioFit, divergence: str) -> float:
    """Return minus the loss of the held-out ratio."""
    bound = np.log(compute_max_ratio(split.samples))
    log_ratio = np.clip(fit.log_ratio, -bound, bound) if fit.learned else fit.log_ratio
    losses = ratio_task(split, divergence).compiled.evaluate(
        np.clip(log_ratio, -MAX_LOGIT, MAX_LOGIT)
    )[0]
    return float(-2 * losses.mean())


def compute_max_ratio(samples: Samples) -> float:
    """√n for n labelled rows, as in truncated importance sampling (Ionides, 2008)."""
    return float(np.sqrt(samples.n_labelled))


def truncate_ratio(samples: Samples, log_ratio: Floats) -> Floats:
    """Return the truncated ratio at the source's rows, normalized to weighted mean 1."""
    ratio: Floats = np.exp(np.minimum(log_ratio[: samples.n], np.log(compute_max_ratio(samples))))
    ratio /= np.mean(ratio * samples.weights[: samples.n])
    return ratio


def recalibrated(split: Split, log_ratio: Floats, may_memorise: bool = True) -> RatioFit:
    """Undo a learner's shrinkage or overconfidence on held-out rows, and make the mean ratio 1."""
    samples, n = split.samples, split.samples.n
    calibrated = Recalibration.fit(log_ratio, odds_task(split), n)[1] + np.log(n / samples.m)
    ratio = truncate_ratio(samples, calibrated)
    untouched = np.exp(np.clip(log_ratio[:n], -MAX_LOGIT, MAX_LOGIT))
    return RatioFit(ratio, untouched, calibrated, True, split.n_folds > 1 or not may_memorise)


class DefaultRatio(Ratio):
    """The sieve as a logistic regression of the sample on the covariates.

    It never sees the fitted outcome: that fit's noise would then be in both nuisances, and the
    product of their errors would no longer average out.
    """

    def cross_fit(self, split: Split) -> RatioFit:
        [fit] = DEFAULT_LEARNER.cross_fit(split, {"ratio": odds_task(split)})
        prior = np.log(split.samples.m / split.samples.n)
        return recalibrated(split, fit.predict(split) - prior, may_memorise=False)


class DivergenceRatio(Ratio):
    """The ratio that minimises mean_source ℓ₁(ρ) − mean_target ℓ₂(ρ) (Yan and Chen, 2024).

    Args:
        learner: ``Sieve()`` (the default) or ``Network()``, as a model of log ρ.
        divergence: "kl", "reverse-kl", "pearson", "hellinger" or "logistic".
    """

    def __init__(self, learner: BuiltinLearner | None = None, divergence: str = "kl") -> None:
        as_learner(learner)
        self.learner = learner
        self.divergence = one_of(divergence, "divergence", _core.divergence_names())

    def cross_fit(self, split: Split) -> RatioFit:
        task = ratio_task(
            split, self.divergence, loss_bound(self.divergence, split.samples.n_labelled)
        )
        [fit] = as_learner(self.learner).cross_fit(split, {"ratio": task})
        return recalibrated(split, fit.predict(split))


def loss_bound(divergence: str, rows: int) -> float:
    """The bound on |log ρ| in training. Only the logistic loss has a minimum without one."""
    return (
        MAX_LOGIT
        if divergence == "logistic"
        else float(np.log(TRAINING_BOUND_MULTIPLE * rows**0.5))
    )


class KnownRatio(Ratio):
    """A ratio that is known. ``function(X)`` returns it for each row, and it is used as it is."""

    learned = False

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = _arguments.function(function, "KnownRatio's function")
        self._at_source: Floats | None = None

    def snapshot(self, samples: Samples) -> Ratio:
        own = KnownRatio(self.function)
        own._at_source = self._evaluate(samples.source)
        return own

    def cross_fit(self, split: Split) -> RatioFit:
        source, target = split.samples.source, split.samples.target
        ratio = self._evaluate(source)
        if self._at_source is not None and not agree(ratio, self._at_source):
            raise changed("KnownRatio's function")
        if not np.isfinite(ratio).all() or not ratio.any():
            raise InputError("KnownRatio's function must be finite on X_source, and not all zero.")
        with np.errstate(divide="ignore"):
            log_ratio = np.log(np.concatenate([ratio, self._evaluate(target)]))
        return RatioFit(ratio, ratio, log_ratio, learned=False)

    def _evaluate(self, table: Table) -> Floats:
        return as_ratios(self.function(table.native), len(table), "KnownRatio's function")


class MarginsRatio(Ratio):
    """The factors by which empirical likelihood brings the source to the target's margins."""

    learned = False

    def cross_fit(self, split: Split) -> RatioFit:
        samples = split.samples
        assert samples.margins is not None
        ratio = calibration_factors(samples.margins, samples.weights[: samples.n], likelihood)
        return RatioFit(ratio, ratio, np.tile(np.log(ratio), 2), learned=False)


def as_ratios(result: Any, rows: int, origin: str) -> Floats:
    values = as_floats(result, f"The result of {origin}")
    if values.shape not in [(), (rows,), (rows, 1)]:
        raise InputError(f"{origin} returned shape {values.shape} for {rows} rows; give one each.")
    if not (values >= 0).all():
        raise InputError(f"{origin} returned a negative or NaN ratio.")
    return np.full(rows, values.ravel())
