"""Both nuisances for one pair of samples and one outcome, over every repeat of the split."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tlgee._rules import Rule
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.data.names import Names
from tlgee.data.outcomes import Outcome
from tlgee.data.strata import multipliers
from tlgee.errors import InputError
from tlgee.nuisance.arms import ArmRatio, OwnRowsRatio
from tlgee.nuisance.estimators import require_methods
from tlgee.nuisance.features import FeatureStore
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.law import ConditionalLaw, OutcomeModels
from tlgee.nuisance.levels import LevelChances, LevelImputer
from tlgee.nuisance.outcome_mean import BoundedMean
from tlgee.nuisance.plugged import is_classifier
from tlgee.nuisance.plugged_imputer import OwnImputer
from tlgee.nuisance.plugged_ratio import OwnRatio
from tlgee.nuisance.ratio import DefaultRatio, MarginsRatio, Ratio, RatioFit, estimate_divergence
from tlgee.nuisance.residual_model import ResidualModel
from tlgee.nuisance.sampler import DrawingImputer
from tlgee.nuisance.second_order import (
    SecondOrderCorrection,
    estimate_nuisance_variance,
    estimate_second_order_bias,
)
from tlgee.nuisance.shared_mean import SharedMean
from tlgee.nuisance.skipping import skipping_factors
from tlgee.nuisance.split import Split, derive_seed, draw_splits


def as_ratio(ratio: Any) -> Ratio:
    if ratio is None or isinstance(ratio, Ratio):
        return ratio or DefaultRatio()
    if is_classifier(ratio):
        raise InputError("ratio is a classifier. Wrap it: ratio=ClassifierRatio(classifier).")
    if not hasattr(ratio, "fit"):
        raise InputError(
            "ratio must be a DivergenceRatio, a ClassifierRatio, a KnownRatio or an object with "
            f"fit(X_source, X_target) and predict(X), not {ratio!r}."
        )
    return OwnRatio(require_methods(ratio, "ratio", "predict"))


def as_imputer(imputer: Any) -> Imputer:
    if imputer is None or isinstance(imputer, Imputer):
        return imputer or Imputer()
    if not hasattr(imputer, "sample"):
        raise InputError(
            "imputer must be a DensityRatioImputer, a KernelImputer, a ModelImputer (which wraps a "
            "scikit-learn model), a SamplerImputer or an object with fit(X, y) and "
            f"sample(X, size, rng), not {imputer!r}."
        )
    return OwnImputer(require_methods(imputer, "imputer", "fit"))


@dataclass(frozen=True, eq=False)
class Learning:
    """How the nuisances are to be learned. ``rules`` is empty for the paper's estimator."""

    ratio: Ratio
    imputer: Imputer
    kappa: int | str | None
    rules: frozenset[Rule]

    @property
    def takes_any_columns(self) -> bool:
        return self.ratio.takes_any_columns and self.imputer.takes_any_columns

    def on(self, samples: Samples, n_folds: int, n_repeats: int, seed: int) -> Nuisances:
        seeds = [derive_seed(seed, f"repeat/{k}") for k in range(n_repeats)]
        return self.on_splits(draw_splits(samples, n_folds, seeds))

    def on_splits(
        self,
        splits: list[Split],
        ratio: RatioValues | None = None,
        models: list[OutcomeModels] | None = None,
    ) -> Nuisances:
        """Either part may be given, to be used again. Nothing is fitted until it is needed."""
        kappa = len(splits[0].folds) if isinstance(self.kappa, str) else self.kappa
        adjusts = Rule.RESIDUAL_MODEL in self.rules
        models = models or [OutcomeModels(self.imputer, split, adjusts) for split in splits]
        laws = [self.imputer.law_at(*pair, kappa) for pair in zip(models, splits, strict=True)]
        return Nuisances(
            self, ratio or RatioValues(self.ratio_for(splits[0].samples), splits), laws
        )

    def ratio_for(self, samples: Samples) -> Ratio:
        if samples.margins is not None:
            return MarginsRatio()
        own = samples.origins is not None and samples.arms is not None
        return OwnRowsRatio() if own and isinstance(self.ratio, DefaultRatio) else self.ratio

    def suited_to(self, samples: Samples) -> Learning:
        """Return the same for the samples' outcome."""
        assert samples.outcome is not None
        several = samples.outcomes.several or samples.arms is not None
        if not self.imputer.learned and (several or samples.outcome.is_text):
            raise InputError(
                "SamplerImputer gives the law of one numeric outcome in one arm. Fit each by "
                "itself, as numbers, or use an imputer that is learned."
            )
        plain = (
            isinstance(self.imputer, DrawingImputer | LevelImputer) or not samples.outcome.by_level
        )
        if plain or len(np.unique(samples.y)) < 3:
            return self
        return replace(self, imputer=LevelImputer(self.imputer))


@dataclass(frozen=True, eq=False)
class RatioValues:
    """The ratio at the rows of each repeat. It knows no outcome, so any number can share it.

    ``known`` holds a known ratio's values, so that its function is not called again.
    """

    learner: Ratio
    splits: list[Split]
    known: RatioFit | None = None

    @cached_property
    def fits(self) -> list[RatioFit]:
        return [self.known or self.learner.cross_fit(split) for split in self.splits]

    @cached_property
    def log_ratio(self) -> Floats:
        """At all N rows, averaged over the repeats."""
        values: Floats = np.mean([fit.log_ratio for fit in self.fits], axis=0)
        return values

    @cached_property
    def divergence(self) -> float:
        pairs, name = zip(self.splits, self.fits, strict=True), self.learner.divergence
        return float(np.mean([estimate_divergence(*pair, name) for pair in pairs]))


@dataclass(frozen=True, eq=False)
class Nuisances:
    """``laws`` has one for each repeat. A tilt has its own ratios, and the ``untilted`` ones.

    ``earlier`` are those of another target, whose models of each outcome are used again.
    ``tilted_arms`` stand in for each arm's.
    """

    learning: Learning
    ratio: RatioValues
    laws: list[ConditionalLaw]
    tilted_ratios: Floats | None = None
    untilted: Nuisances | None = None
    earlier: Nuisances | None = None
    tilted_arms: tuple[Nuisances, ...] = ()
    _by_arm: dict[int, Nuisances] = field(default_factory=dict, init=False)
    _refits: dict[Names, Nuisances] = field(default_factory=dict, init=False)
    _by_outcome: dict[Outcome, Nuisances] = field(default_factory=dict, init=False)
    _ratios: dict[bytes, RatioValues] = field(default_factory=dict, init=False)

    @property
    def splits(self) -> list[Split]:
        return [law.split for law in self.laws]

    @property
    def samples(self) -> Samples:
        return self.laws[0].split.samples

    @property
    def corrected(self) -> bool:
        return bool(self.rules)

    @property
    def rules(self) -> frozenset[Rule]:
        return self.learning.rules

    @property
    def learned(self) -> bool:
        """Whether the ratio was."""
        return self.ratio.learner.learned

    @cached_property
    def ratios(self) -> Floats:
        """At the source's rows, as the score uses them: n × repeats."""
        if self.tilted_ratios is not None:
            return self.tilted_ratios
        fits = self.ratio.fits
        is_calibrated = Rule.RATIO_CALIBRATION in self.rules
        return np.array([fit.source if is_calibrated else fit.untouched for fit in fits]).T

    @cached_property
    def mean_adjustment(self) -> Floats | None:
        """What the residual model adds to the mean at the N rows, averaged over the repeats."""
        adjustments = [
            model.mean(law.split) - model.base.mean(law.split)
            for law in self.laws
            if isinstance(model := law.models.mean, ResidualModel)
        ]
        return np.mean(adjustments, axis=0) if np.any(adjustments) else None

    @cached_property
    def trend_gap(self) -> tuple[Floats, float] | None:
        """That of the first repeat's mean; see ``BoundedMean.compute_trend_gap``."""
        mean = self.laws[0].models.mean
        mean = mean.base if isinstance(mean, ResidualModel) else mean
        mean = mean.own if isinstance(mean, SharedMean) else mean
        return mean.compute_trend_gap(self.splits[0]) if isinstance(mean, BoundedMean) else None

    @cached_property
    def _residual_models(self) -> list[tuple[ResidualModel, Split]]:
        """One for each repeat, if both nuisances are learned and held out; otherwise none."""
        split = self.splits[0]
        is_learned = self.learned and self.learning.imputer.learned
        if not is_learned or split.n_folds == 1 or not split.features.encoder.width:
            return []
        return list(map(_get_or_fit_residual_model, self.laws))

    @cached_property
    def second_order(self) -> SecondOrderCorrection | None:
        """The correction for the product of the nuisances' errors, averaged over the repeats."""
        if self.untilted is not None:
            return self.untilted.second_order
        if Rule.RESIDUAL_MODEL not in self.rules or not self._residual_models:
            return None
        pairs = zip(self._residual_models, self.ratios.T, strict=True)
        corrections = [estimate_second_order_bias(*fit, ratio) for fit, ratio in pairs]
        return SecondOrderCorrection.average(corrections, self.ratios)

    @cached_property
    def nuisance_variance(self) -> float:
        """That of the product of the nuisances' errors, over the residual variance."""
        if self.untilted is not None:
            return self.untilted.nuisance_variance
        if Rule.NUISANCE_VARIANCE not in self.rules or not self._residual_models:
            return 0.0
        pairs = zip(self._residual_models, self.ratio.fits, strict=True)
        return float(np.mean([estimate_nuisance_variance(*fit, ratio) for fit, ratio in pairs]))

    def in_arm(self, arm: int | None) -> Nuisances:
        """Return those of one arm, or for None these. A user's ratio learner fits each afresh."""
        if arm is None or self.tilted_arms:
            return self if arm is None else self.tilted_arms[arm]
        if arm not in self._by_arm:
            samples, learner = self.samples.in_arm(arm), self.ratio.learner
            splits = [replace(split, samples=samples, whole=split) for split in self.splits]
            if isinstance(learner, DefaultRatio | OwnRowsRatio) or not self.learned:
                learner = ArmRatio(dict(zip(self.splits, self.ratio.fits, strict=True)))
            own = self.learning.on_splits(splits, RatioValues(learner, splits))
            self._by_arm[arm] = replace(own, earlier=self.earlier and self.earlier.in_arm(arm))
        return self._by_arm[arm]

    @property
    def each_arm(self) -> list[Nuisances]:
        """Without a treatment, just these."""
        arms = self.samples.arms
        return [self] if arms is None else [self.in_arm(arm) for arm in range(len(arms))]

    def about(self, outcome: Outcome) -> Nuisances:
        """Return those of an outcome. Outcomes that the same rows have answered share a ratio."""
        own = self.samples.outcome
        if self.untilted is not None and (own is None or own.values is not outcome.values):
            raise InputError("A sensitivity analysis tilts one outcome, and this reads others.")
        if outcome is own or self.untilted is not None:
            return self
        if outcome in self._by_outcome:
            return self._by_outcome[outcome]
        refits = self.learned or self.samples.margins is not None
        factors = skipping_factors(self.splits[0], outcome, refits)
        samples = self.samples.about(outcome, factors)
        splits = [replace(split, samples=samples) for split in self.splits]
        ratio, models = self.ratio, None
        if samples.weights is not self.samples.weights and refits:
            ratio = RatioValues(self.ratio.learner, splits)
            if factors is None:
                ratio = self._ratios.setdefault(np.packbits(samples.labelled).tobytes(), ratio)
        if self.earlier is not None and outcome.column is not None:
            models = [law.models for law in self.earlier.about(outcome).laws]
        nuisances = self.learning.suited_to(samples).on_splits(splits, ratio, models)
        if outcome.column is not None:  # the others belong to one question
            self._by_outcome[outcome] = nuisances
        return nuisances

    def retarget(self, samples: Samples, known: RatioFit | None = None) -> Nuisances:
        if samples.margins or self.samples.margins:  # the covariates may differ
            seeds = [split.root_seed for split in self.splits]
            return self.learning.on_splits(draw_splits(samples, self.splits[0].n_folds, seeds))
        features = FeatureStore(samples)
        splits = [split.retarget(samples, features) for split in self.splits]
        ratio = RatioValues(self.learning.ratio_for(samples), splits, known)
        nuisances = self.learning.on_splits(splits, ratio, [law.models for law in self.laws])
        return replace(nuisances, earlier=self.earlier or self)

    def trimmed(self, rows: Ints, share: float) -> Nuisances:
        """Return those of a target that is these rows of the present one, with this share of it."""
        n, fit, known = self.samples.n, self.ratio.fits[0], None
        if not self.learned:
            log_ratio = np.concatenate([fit.log_ratio[:n], fit.log_ratio[n + rows]]) - np.log(share)
            known = RatioFit(fit.source / share, fit.source / share, log_ratio, learned=False)
        return self.retarget(self.samples.with_target_rows(rows), known)

    def refitted(self, covariates: Names) -> Nuisances:
        """Return those with these carried columns as further covariates."""
        if not covariates:
            return self
        if covariates not in self._refits:
            samples = self.samples.with_covariates(covariates)
            seeds = [split.root_seed for split in self.splits]
            self._refits[covariates] = self._on(draw_splits(samples, self.splits[0].n_folds, seeds))
        return self._refits[covariates]

    @cached_property
    def block_held_out_mean(self) -> Floats:
        """The conditional mean at the N rows, with runs of successive source rows held out whole.

        Under random folds, a learner can predict a row's noise from its dependent neighbours.
        """
        split = self.splits[0]
        if not self.learning.imputer.learned or split.n_folds == 1:
            return self.laws[0].exact_mean
        samples = self.samples.split_source_into_blocks(split.n_folds**2)
        try:
            splits = draw_splits(samples, split.n_folds, [split.root_seed])
            return self.learning.on_splits(splits).laws[0].exact_mean
        except InputError:  # the labelled rows are in too few blocks
            return self.laws[0].exact_mean

    def resampled(self, replicate: int) -> Nuisances:
        """Return a Bayesian bootstrap replicate: each row or cluster gets a random weight.

        Rows stay in their folds, so no copy of a row can sit on both sides of a split.
        """
        samples, purpose = self.samples, f"bootstrap/{replicate}"
        rng = self.splits[0].rng(purpose)
        weights = samples.weights * multipliers(
            samples.strata, samples.clusters, samples.unit_rows, rng
        )
        source, target = np.split(weights, [samples.n])
        total = samples.total * float(target.mean())
        source /= source.mean()
        target /= target.mean()
        samples = replace(samples, weights=weights, weighted=True, total=total)
        return self._on(
            [replace(s, samples=samples, root_seed=s.seed(purpose)) for s in self.splits]
        )

    def _on(self, splits: list[Split]) -> Nuisances:
        """Return unfitted nuisances for the same rows."""
        known = None if self.learned else self.ratio.fits[0]
        return self.learning.on_splits(splits, RatioValues(self.ratio.learner, splits, known))


@dataclass(frozen=True, eq=False)
class _FixedMean:
    values: Floats

    def mean(self, split: Split) -> Floats:
        return self.values


def _get_or_fit_residual_model(law: ConditionalLaw) -> tuple[ResidualModel, Split]:
    """Return the imputer's own, or else one that leaves its mean as it is."""
    mean = law.models.mean
    if isinstance(mean, ResidualModel):
        return mean, law.split
    if isinstance(mean, LevelChances) and (selected := mean.select_residual_model(law.split)):
        return selected
    return ResidualModel(_FixedMean(law.exact_mean), law.split, adjusts_mean=False), law.split
