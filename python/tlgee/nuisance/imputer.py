"""What an imputer is, and the default: a sieve for the mean, and a law on ranks around it."""

import copy
from typing import Any

from tlgee._arguments import Configurable
from tlgee.data import Samples
from tlgee.nuisance.law import ConditionalLaw, LawModel, MeanModel, OutcomeModels
from tlgee.nuisance.learners import DEFAULT_LEARNER
from tlgee.nuisance.outcome_mean import OutcomeMean
from tlgee.nuisance.ranks import LawAroundMean
from tlgee.nuisance.residual_model import ResidualModel
from tlgee.nuisance.shared_mean import with_other_arms
from tlgee.nuisance.split import Split


class Imputer(Configurable):
    """A value for ``Transfer(imputer=...)``. Subclasses may replace the mean, the law or both."""

    learned = True
    # False if the distribution is not built around the mean, which must then stay as it is.
    has_adjustable_mean = True

    def __init__(self) -> None:
        pass

    def fit_mean(self, split: Split) -> MeanModel:
        return with_other_arms(OutcomeMean(DEFAULT_LEARNER, split), split)

    def fit_adjusted_mean(self, split: Split, adjusts: bool) -> MeanModel:
        """Return ``fit_mean``, plus the residual model if ``adjusts``."""
        mean = self.fit_mean(split)
        if not (adjusts and self.has_adjustable_mean and split.features.encoder.width):
            return mean
        return ResidualModel(mean, split, adjusts_mean=True)

    def fit_law(self, split: Split, mean: Any) -> LawModel:
        """``mean`` is what ``fit_adjusted_mean`` returned."""
        return LawAroundMean(split, mean)

    def law_at(self, models: OutcomeModels, split: Split, kappa: int | None) -> ConditionalLaw:
        return ConditionalLaw(models, split, kappa)

    def snapshot(self, samples: Samples) -> Imputer:
        """Return a copy that no later change to this object reaches."""
        return copy.deepcopy(self)

    @property
    def takes_any_columns(self) -> bool:
        """Whether more covariates can be given to it than the user meant it for."""
        return True
