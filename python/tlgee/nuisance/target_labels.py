"""The nuisances under which the target's own labels are used."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tlgee._typing import Bools, Floats
from tlgee.data import Samples, target_labels
from tlgee.data.outcomes import Outcomes
from tlgee.nuisance.features import FeatureStore
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.ratio import DefaultRatio, KnownRatio, as_ratios
from tlgee.nuisance.split import Split


@dataclass(frozen=True, eq=False)
class TargetLabels:
    """``outcomes`` are at all N rows of the ``given`` nuisances, which know none of the labels."""

    given: Nuisances
    outcomes: Outcomes

    @cached_property
    def rows(self) -> Bools:
        return target_labels.labelled_rows(self.given.samples, self.outcomes)

    @cached_property
    def alone(self) -> Nuisances:
        """Their learners are never fitted."""
        target_labels.require_random(self.given.samples, self.rows)
        return self._unlearned(target_labels.alone(self.given.samples, self.outcomes))

    @cached_property
    def alone_in_hand(self) -> Nuisances:
        """For the target's own rows only the choice of labels is chance, and that had no strata."""
        return self._unlearned(replace(self.alone.samples, given_strata=None))

    def _unlearned(self, samples: Samples) -> Nuisances:
        folds, seed = np.zeros(len(samples.weights), np.int64), self.given.splits[0].root_seed
        learning = replace(self.given.learning, ratio=DefaultRatio(), imputer=Imputer())
        return learning.on_splits([Split(samples, folds, 1, seed, FeatureStore(samples))])

    @cached_property
    def pooled(self) -> Nuisances:
        """Each row keeps its fold."""
        given, learning = self.given.samples, self.given.learning
        samples = target_labels.pooled(given, self.outcomes)
        if isinstance(learning.ratio, KnownRatio):
            share = samples.weights[given.n : samples.n].sum() / samples.n
            ratio = KnownRatio(partial(_to_the_mixture, learning.ratio.function, share))
            learning = replace(learning, ratio=ratio)
        features = FeatureStore(samples)
        return learning.on_splits(
            [
                replace(
                    each,
                    samples=samples,
                    features=features,
                    folds=np.append(each.folds, each.folds[given.n :]),
                )
                for each in self.given.splits
            ]
        )


def _to_the_mixture(function: Callable[[Any], Any], share: float, X: Any) -> Floats:
    """The ratio to a source of which this share was drawn from the target."""
    ratio = np.minimum(as_ratios(function(X), len(X), "KnownRatio's function"), 1e100)
    return ratio / (1 - share + share * ratio)
