"""Ratios learned by other libraries' models, or by the user's own."""

from typing import Any

import numpy as np

from tlgee._runtime import counted
from tlgee.data import Samples
from tlgee.nuisance.crossfit import Learner
from tlgee.nuisance.estimators import blaming, fresh_copy, require_methods, resampled, unfitted_copy
from tlgee.nuisance.model_inputs import ModelInputs
from tlgee.nuisance.plugged import as_list, plugged_in
from tlgee.nuisance.ratio import Ratio, RatioFit, as_ratios, odds_task, recalibrated
from tlgee.nuisance.split import Split
from tlgee.nuisance.task import MAX_LOGIT


class ClassifierRatio(Ratio):
    """The ratio from the odds of a classifier that tells target rows from source rows.

    The classifier follows scikit-learn's conventions and has ``predict_proba`` or
    ``decision_function``. It is cloned, seeded, cross-fitted and recalibrated.
    A list of them, which may hold ``Sieve()`` and ``Network()``, is blended by held-out loss.
    """

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier
        for each in as_list(classifier):
            scorer = "decision_function" if hasattr(each, "decision_function") else "predict_proba"
            if not isinstance(each, Learner):
                require_methods(each, "The classifier", "fit", scorer)

    def snapshot(self, samples: Samples) -> Ratio:
        return ClassifierRatio(unfitted_copy(self.classifier))

    @property
    def takes_any_columns(self) -> bool:
        return plugged_in(self.classifier).takes_any_columns

    def cross_fit(self, split: Split) -> RatioFit:
        task = odds_task(split)
        [fit] = plugged_in(self.classifier).cross_fit(split, {"ratio": task})
        # Odds are the ratio times the prior odds, which uneven clusters make differ by fold.
        folds = range(split.n_folds)
        sizes = np.array(
            [np.bincount(task.labels, task.weights * split.training(k)) for k in folds]
        )
        return recalibrated(
            split, fit.predict(split) - np.log(sizes[:, 1] / sizes[:, 0])[split.folds]
        )


class OwnRatio(Ratio):
    """Adapts an object with ``fit(X_source, X_target)`` and ``predict(X)``."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def snapshot(self, samples: Samples) -> Ratio:
        return OwnRatio(unfitted_copy(self.model))

    @property
    def takes_any_columns(self) -> bool:
        return False

    def cross_fit(self, split: Split) -> RatioFit:
        samples = split.samples
        inputs, ratio = ModelInputs(samples), np.empty(len(split.folds))
        for fold in counted(range(split.n_folds)):
            model, rng = fresh_copy(self.model, split.seed(f"ratio/{fold}")), split.rng(f"{fold}")
            rows, own = np.flatnonzero(split.training(fold)), np.flatnonzero(split.folds == fold)
            halves = np.split(rows, [np.searchsorted(rows, samples.n)])
            with blaming(model, "fit", inputs.advice):
                model.fit(*(inputs.at(resampled(half, samples.weights, rng)) for half in halves))
            origin = f"{type(model).__name__}.predict"
            ratio[own] = as_ratios(inputs.ask(model, "predict", own), len(own), origin)
        return recalibrated(split, np.log(np.clip(ratio, np.exp(-MAX_LOGIT), np.exp(MAX_LOGIT))))
