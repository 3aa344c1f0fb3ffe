"""The law of an outcome whose levels have no order: a model of each level against the rest."""

from dataclasses import replace

import numpy as np

from tlgee import _core
from tlgee._arguments import require_memory
from tlgee._typing import Floats
from tlgee.data.outcomes import Outcome
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.residual_model import ResidualModel
from tlgee.nuisance.split import Split, kept_by_split


class LevelImputer(Imputer):
    """``imputer`` learns each level's chance, as the mean of a yes or no."""

    def __init__(self, imputer: Imputer) -> None:
        self.imputer = imputer

    @property
    def takes_any_columns(self) -> bool:
        return self.imputer.takes_any_columns

    def fit_adjusted_mean(self, split: Split, adjusts: bool) -> LevelChances:
        return LevelChances(self.imputer, split, adjusts)

    def fit_law(self, split: Split, mean: LevelChances) -> LevelChances:
        return mean


class LevelChances:
    def __init__(self, imputer: Imputer, split: Split, adjusts: bool) -> None:
        self._values = np.unique(split.samples.y)
        shape = len(split.folds), len(self._values)
        require_memory(shape, "The levels' chances", "Merge some levels.")
        self._models = [imputer.fit_adjusted_mean(s, adjusts) for s in self._by_level(split)]

    @kept_by_split
    def _by_level(self, split: Split) -> list[Split]:
        samples = split.samples
        outcomes = (Outcome(None, 1.0 * (samples.y == value)) for value in self._values)
        return [replace(split, samples=samples.about(each)) for each in outcomes]

    def select_residual_model(self, split: Split) -> tuple[ResidualModel, Split] | None:
        """Return the residual model that explains the most, with the split about its level."""
        pairs = zip(self._models, self._by_level(split), strict=True)
        fitted = [(model, level) for model, level in pairs if isinstance(model, ResidualModel)]
        return max(fitted, key=lambda pair: pair[0].explained_fraction, default=None)

    def _chances(self, split: Split) -> Floats:
        """Levels × N."""
        pairs = zip(self._models, self._by_level(split), strict=True)
        chances = np.clip([model.mean(each) for model, each in pairs], 1e-9, 1)
        chances /= chances.sum(axis=0)
        return chances

    @kept_by_split
    def mean(self, split: Split) -> Floats:
        mean: Floats = np.sum(self._chances(split) * self._values[:, None], axis=0)
        return mean

    def distribution(self, split: Split) -> _core.Law:
        cumulative = np.minimum(self._chances(split).cumsum(axis=0), 1)
        cumulative[-1] = 1
        return _core.CellLaw(self._values, np.arange(len(self._values) + 1), cumulative.T)
