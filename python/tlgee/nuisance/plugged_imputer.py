"""Imputers built on other libraries' models, or on the user's own."""

from functools import partial
from typing import Any

import numpy as np

from tlgee._runtime import counted
from tlgee.data import Samples
from tlgee.nuisance.crossfit import Learner
from tlgee.nuisance.estimators import blaming, require_methods, unfitted_copy
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.model_inputs import ModelInputs
from tlgee.nuisance.outcome_mean import RecalibratedMean
from tlgee.nuisance.plugged import as_list, fit_fold, is_classifier, plugged_in
from tlgee.nuisance.sampler import DrawingImputer, Samplers
from tlgee.nuisance.split import Split


class ModelImputer(Imputer):
    """Builds the law of Y around a regressor's or a classifier's prediction of its mean.

    The model follows scikit-learn's conventions. It is cloned, seeded, cross-fitted and
    recalibrated; the spread around its prediction is learned as the default imputer learns it.
    A list of models, which may hold ``Sieve()`` and ``Network()``, is blended by held-out loss.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        for each in as_list(model):
            if not isinstance(each, Learner):
                require_methods(each, "The model", "fit", "predict")

    def snapshot(self, samples: Samples) -> Imputer:
        for each in filter(is_classifier, as_list(self.model)):
            require_methods(each, "A classifier in ModelImputer", "predict_proba")
        return ModelImputer(unfitted_copy(self.model))

    @property
    def takes_any_columns(self) -> bool:
        return plugged_in(self.model).takes_any_columns

    def fit_mean(self, split: Split) -> RecalibratedMean:
        return RecalibratedMean(plugged_in(self.model), split)


class OwnImputer(DrawingImputer):
    """Adapts an object with ``fit(X, y)`` and ``sample(X, size, rng)``."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def snapshot(self, samples: Samples) -> Imputer:
        return OwnImputer(unfitted_copy(self.model))

    def fit_mean(self, split: Split) -> Samplers:
        inputs, folds = ModelInputs(split.samples), counted(range(split.n_folds))
        models = [fit_fold(self.model, split, fold, inputs, split.samples.y) for fold in folds]
        return Samplers([partial(_sample, model) for model in models], covariates_only=True)


def _sample(model: Any, X: Any, size: int, rng: np.random.Generator) -> Any:
    with blaming(model, "sample"):
        return model.sample(X, size, rng)
