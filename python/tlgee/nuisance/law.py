"""The law of Y given X, as the rest of tlgee sees it."""

from functools import cached_property
from typing import Any, Protocol

from tlgee import _core
from tlgee._typing import Floats
from tlgee.nuisance.split import Split

STRATIFIED_NODES = 32
_STRATA = 1024


class MeanModel(Protocol):
    def mean(self, split: Split) -> Floats:
        """Return the held-out conditional mean at the N rows of a split of its source."""


class LawModel(Protocol):
    def distribution(self, split: Split) -> _core.Law:
        """Return the held-out conditional law at the same rows."""


class _Imputer(Protocol):
    def fit_adjusted_mean(self, split: Split, adjusts: bool) -> MeanModel: ...

    def fit_law(self, split: Split, mean: Any) -> LawModel: ...


class OutcomeModels:
    """Fits each of an imputer's models on first use, so a question pays only for what it needs.

    ``adjusts`` is whether the residual model is added to the mean.
    """

    def __init__(self, imputer: _Imputer, split: Split, adjusts: bool) -> None:
        self._imputer, self.split, self._adjusts = imputer, split, adjusts

    @cached_property
    def mean(self) -> MeanModel:
        return self._imputer.fit_adjusted_mean(self.split, self._adjusts)

    @cached_property
    def law(self) -> LawModel:
        return self._imputer.fit_law(self.split, self.mean)


class ConditionalLaw:
    """The models at the rows of one split, integrated exactly or by κ draws a row."""

    def __init__(self, models: OutcomeModels, split: Split, kappa: int | None) -> None:
        self.models, self.split, self.kappa = models, split, kappa

    @cached_property
    def exact_mean(self) -> Floats:
        return self.models.mean.mean(self.split)

    @cached_property
    def distribution(self) -> _core.Law:
        return self.models.law.distribution(self.split)

    @cached_property
    def imputation(self) -> _core.Imputation:
        """The nodes that m averages over, and the distribution function that goes with them."""
        return self._nodes(self.kappa is not None, self.kappa or STRATIFIED_NODES)

    @cached_property
    def mean(self) -> Floats:
        if self.kappa is None:
            return self.exact_mean
        # The mean is a fit of its own, so the draws are centred on it: their average then tends to
        # the exact form as κ grows.
        if self.kappa >= _STRATA:
            return self.exact_mean + self.imputation.noise()
        centre = self._nodes(False, max(self.kappa, STRATIFIED_NODES)).moments(False)
        return self.exact_mean + (self.imputation.moments(False) - centre)[:, 0]

    @cached_property
    def variance(self) -> Floats:
        return self.imputation.moments(True)[:, 1]

    @cached_property
    def one_draw(self) -> Floats:
        return self._nodes(True, 1).moments(False)[:, 0]

    def target_draws(self, kappa: int) -> Floats:
        return self._nodes(True, kappa).draws(self.split.samples.n, self.split.samples.m)

    def _nodes(self, independent: bool, count: int) -> _core.Imputation:
        return _core.Imputation(self.distribution, independent, count, self.split.seed("draws"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "imputation"}
