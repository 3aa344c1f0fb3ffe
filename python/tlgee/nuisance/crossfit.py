"""The protocol that all learners share, and its form for those in the compiled core."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tlgee import _core
from tlgee._arguments import Configurable
from tlgee._typing import Floats, Ints
from tlgee.nuisance.features import CovariateEncoder, Encoder
from tlgee.nuisance.split import Split, kept_by_split
from tlgee.nuisance.task import Task

_NO_FOLDS: Ints = np.empty(0, np.int64)


class CrossFit(ABC):
    """A model for each fold. It holds no rows."""

    @abstractmethod
    def predict(self, split: Split) -> Floats:
        """Return the held-out fit, on the link's scale, at the N rows of a split of its source."""


class Learner(Configurable, ABC):
    """A way to minimise a task's loss over functions of the covariates."""

    @abstractmethod
    def cross_fit(self, split: Split, tasks: Mapping[str, Task]) -> Sequence[CrossFit]:
        """Return a fit for each task. Its key names its purpose, which seeds it."""

    @property
    def takes_any_columns(self) -> bool:
        """Whether more covariates can be given to it than the user meant it for."""
        return True


@dataclass(frozen=True, eq=False)
class BinnedFit(CrossFit):
    encoder: CovariateEncoder
    guide_encoder: Encoder
    models: list[_core.Model]

    @kept_by_split
    def predict(self, split: Split, guides: Sequence[Floats] = ()) -> Floats:
        features = split.features.encoded_by(self.encoder).join(self.guide_encoder.encode(guides))
        return _core.cross_predict(self.models, features, split.folds)

    def predict_rows(self, split: Split, rows: Ints) -> Floats:
        """Return the fit of the first fold's model at ``rows``. There must be no guides."""
        features = split.features.encoded_by(self.encoder).take(rows)
        return _core.cross_predict(self.models[:1], features, _NO_FOLDS)


class BuiltinLearner(Learner):
    """A function class of the compiled core. Each takes every loss."""

    @abstractmethod
    def compiled(self, guides: int) -> _core.Learner:
        """Return the core's learner, for features whose last ``guides`` are earlier fits."""

    def cross_fit(
        self, split: Split, tasks: Mapping[str, Task], guides: Sequence[Floats] = ()
    ) -> list[BinnedFit]:
        return self._fit_folds(split, tasks, split.held_out, guides)

    def fit_first_fold(self, split: Split, tasks: Mapping[str, Task]) -> list[BinnedFit]:
        """Return pilot fits, which have only the first fold's model."""
        return self._fit_folds(split, tasks, split.held_out[:1])

    def complete(self, split: Split, pilot: BinnedFit, purpose: str, task: Task) -> BinnedFit:
        """Add the other folds' models to a pilot fit of ``task``."""
        [others] = self._fit_folds(split, {purpose: task}, split.held_out[1:])
        return replace(pilot, models=pilot.models + others.models)

    def _fit_folds(
        self,
        split: Split,
        tasks: Mapping[str, Task],
        held_out: list[int],
        guides: Sequence[Floats] = (),
    ) -> list[BinnedFit]:
        encoder = split.features.encoder
        of_guides = Encoder.of_guides(guides, split.samples.n)
        features, folds = (
            split.features.encoded_by(encoder).join(of_guides.encode(guides)),
            split.folds,
        )
        if enough := next(iter(tasks.values())).enough:
            features, folds = features.take(enough[0]), folds[enough[0]]
        fits = _core.cross_fit(
            self.compiled(of_guides.width),
            features,
            [task.thinned.compiled for task in tasks.values()],
            folds,
            held_out,
            [*map(split.seed, tasks)],
        )
        return [BinnedFit(encoder, of_guides, models) for models in fits]


class Recalibration:
    """A curve in a held-out fit, fitted on all rows: too small a model to overfit."""

    def __init__(self, encoder: Encoder, models: list[_core.Model]) -> None:
        self._encoder, self._models = encoder, models

    @classmethod
    def fit(cls, fit: Floats, task: Task, first_rows: int) -> tuple[Recalibration, Floats]:
        """Return the curve, and its values at the rows that it was fitted on."""
        encoder = Encoder.of_guides([fit], first_rows)
        sieve, features = _core.Sieve(_core.Sieve.BY_TESTS, encoder.width), encoder.encode([fit])
        some = features if task.enough is None else features.take(task.enough[0])
        folds = np.zeros(len(fit), np.int64)
        [models] = _core.cross_fit(sieve, some, [task.thinned.compiled], folds, [1], [0])
        return cls(encoder, models), _core.cross_predict(models, features, _NO_FOLDS)

    def predict(self, fit: Floats) -> Floats:
        return _core.cross_predict(self._models, self._encoder.encode([fit]), _NO_FOLDS)
