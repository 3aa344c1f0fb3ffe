"""A random-effects model of the held-out residuals of a conditional mean.

Each component predicts a row's standardized residual without that row's own unit. The components
are stacked by non-negative least squares (Breiman, 1996), and the result is added to the mean.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.nuisance.crossfit import BinnedFit, BuiltinLearner, Recalibration
from tlgee.nuisance.law import MeanModel
from tlgee.nuisance.learners import Network
from tlgee.nuisance.outcome_mean import mean_task, without_outliers
from tlgee.nuisance.split import Split, kept_by_split
from tlgee.nuisance.task import Scale


@dataclass(frozen=True)
class ResidualOptions:
    """The hyperparameters of the residual model.

    Attributes:
        max_residual: Standardized residuals are winsorized at this value.
        max_log_variance_ratio: The bound on the log of a row's variance over the mean variance.
        penalty: The standard errors subtracted from a component's covariance with the residuals.
        search_penalty: The same for a component that was selected on those residuals.
        stacking_ridge: The ridge on the stacking weights, relative to each component's variance.
        min_network_z: The network is dropped if its z statistic on the first fold is lower.
        max_network_rows: The network trains on a sample of this many rows.
    """

    max_residual: float = 3.0
    max_log_variance_ratio: float = 2.3
    penalty: float = 1.0
    search_penalty: float = 1.5
    stacking_ridge: float = 0.02
    network: Network = Network(32, 1, patience=3, learning_rate=0.03)  # noqa: RUF009
    min_network_z: float = 2.5
    max_network_rows: int = 2**15


OPTIONS = ResidualOptions()


class _Ridge(BuiltinLearner):
    def compiled(self, guides: int) -> _core.Learner:
        return _core.Ridge()


def make_smoother_input(split: Split, weights: Floats) -> _core.SmootherInput:
    """``weights`` are those of the training rows, which are the first rows of the split."""
    store = split.features
    weights = weights * (np.count_nonzero(weights) / weights.sum())
    features, clusters = store.encoded_by(store.encoder), split.groups(slice(None))
    return _core.SmootherInput(features, store.columns, weights, np.ascontiguousarray(clusters))


@dataclass(frozen=True, eq=False)
class _GridEffects:
    smoother: _core.Smoother

    def predict(self, model: ResidualModel, split: Split, row_count: int) -> Floats:
        rows = make_smoother_input(split, model.weights)
        return _core.apply_smoother(self.smoother, rows, model.residuals, row_count)[:, 0]


@dataclass(frozen=True, eq=False)
class _LinearEffects:
    fit: BinnedFit

    def predict(self, model: ResidualModel, split: Split, row_count: int) -> Floats:
        return self.fit.predict(split, [model.compute_guide(split)])[:row_count]


@dataclass(frozen=True, eq=False)
class _NetworkEffects:
    """The network is fitted to y, so that it can replace the estimation error of the mean too."""

    fit: BinnedFit
    scale: Scale

    def predict(self, model: ResidualModel, split: Split, row_count: int) -> Floats:
        difference = self.scale.mean(self.fit.predict(split)) - model.base.mean(split)
        return _winsorize(difference / model.compute_std(split))[:row_count]


type _Component = _GridEffects | _LinearEffects | _NetworkEffects


class ResidualModel:
    """The mean ``base``, plus the predicted effects if ``adjusts_mean``.

    Attributes:
        residuals: The source's residuals of ``base``: standardized, winsorized and centred.
        forest: Random grids, which depend on the residuals only through ``base``.
        explained_fraction: The fraction of the variance of ``residuals`` that the stack predicts.
    """

    def __init__(self, base: MeanModel, split: Split, adjusts_mean: bool) -> None:
        samples, n = split.samples, split.samples.n
        self.base, self.adjusts_mean, self.weights = base, adjusts_mean, samples.weights[:n]
        self._range = samples.y.min(), samples.y.max()
        errors = samples.y - base.mean(split)[:n]
        self._variance, self._variance_curve = _fit_variance(split, base.mean(split), errors)
        self.residuals = self.standardize(split, errors)
        fit = self._centre(base.mean(split)[:n] / self._variance**0.5)
        rows = make_smoother_input(split, self.weights)
        self.forest = _core.draw_forest(rows, fit, split.seed("forest"))
        searched = _core.search_grid_effects(rows, self.residuals, split.seed("search"))
        levels = _core.list_level_effects(rows, self.residuals)
        components: list[_Component] = [*map(_GridEffects, [*searched, *levels, self.forest])]
        components += self._fit_learners(split) if adjusts_mean else []
        penalties = np.full(len(components), OPTIONS.penalty)
        penalties[: len(searched)] = OPTIONS.search_penalty
        predictions = np.array([component.predict(self, split, n) for component in components])
        means = np.einsum("ki,i->k", predictions, self.weights) / self.weights.sum()
        weights, self.explained_fraction = self._stack(split, predictions.T - means, penalties)
        self._intercept = -float(weights @ means)
        self._stack_weights = {c: w for c, w in zip(components, weights.tolist(), strict=True) if w}

    def _centre(self, values: Floats) -> Floats:
        return values - np.sum(self.weights * values) / self.weights.sum()

    def standardize(self, split: Split, errors: Floats) -> Floats:
        """Divide the source's ``errors`` by their standard deviations, winsorize and centre."""
        return self._centre(
            _winsorize(self._centre(errors / self.compute_std(split)[: len(errors)]))
        )

    @kept_by_split
    def compute_std(self, split: Split) -> Floats:
        """Return the residual standard deviation at all N rows, as a function of the mean."""
        return np.sqrt(self._variance * np.exp(self._variance_curve.predict(self.base.mean(split))))

    def compute_guide(self, split: Split) -> Floats:
        """The mean on the scale of the residuals. As a regressor, it lets the ridge replace it."""
        return (self.base.mean(split) - self._range[0]) / self.compute_std(split)

    def _fit_learners(self, split: Split) -> list[_Component]:
        if split.n_folds == 1:  # their predictions would not be held out
            return []
        bound = OPTIONS.max_residual
        task = split.task(Scale("squared"), self.residuals, -2 * bound, 2 * bound)
        [ridge] = _Ridge().cross_fit(split, {"ridge": task}, [self.compute_guide(split)])
        return [_LinearEffects(ridge), *self._fit_network(split)]

    def _fit_network(self, split: Split) -> list[_Component]:
        samples, y = split.samples, without_outliers(split.samples.y)
        scale = Scale("squared", float(y.mean()), float(y.std()) or 1.0)
        draws = split.rng("network").random(samples.n) * samples.n_labelled
        task = mean_task(split, scale, y)
        task = replace(task, weights=task.weights * (draws < OPTIONS.max_network_rows))
        [pilot] = OPTIONS.network.fit_first_fold(split, {"network": task})
        rows = split.first_fold_rows
        differences = scale.mean(pilot.predict_rows(split, rows)) - self.base.mean(split)[rows]
        terms = _winsorize(differences / self.compute_std(split)[rows])
        terms *= self.weights[rows] * self.residuals[rows]
        if not terms.sum() > OPTIONS.min_network_z * np.sqrt(np.square(terms).sum()):
            return []
        return [_NetworkEffects(OPTIONS.network.complete(split, pilot, "network", task), scale)]

    def _stack(self, split: Split, predictions: Floats, penalties: Floats) -> tuple[Floats, float]:
        """Return the weights of the centred ``predictions``, and their explained fraction."""
        weighted = predictions * self.weights[:, None]
        gram = _core.cross(weighted, predictions)
        terms = weighted * self.residuals[:, None]
        products = terms.sum(axis=0)
        # Each pair of rows enters the sum twice, which doubles its variance.
        std_errors = np.sqrt(2 * split.sum_unit_squares(terms))
        gram += OPTIONS.stacking_ridge * np.diag(np.diag(gram))
        weights = _core.solve_nonnegative(gram, products - penalties * std_errors)
        total = np.sum(self.weights * np.square(self.residuals))
        return weights, float(weights @ products / (total or np.inf))

    @kept_by_split
    def mean(self, split: Split) -> Floats:
        base = self.base.mean(split)
        if not self.adjusts_mean or not self._stack_weights:
            return base
        effects = np.full(len(base), self._intercept)
        for component, weight in self._stack_weights.items():
            effects += weight * component.predict(self, split, len(base))
        lower, upper = np.minimum(base, self._range[0]), np.maximum(base, self._range[1])
        mean: Floats = np.clip(base + self.compute_std(split) * effects, lower, upper)
        return mean

    def predict_learner_effects(self, split: Split) -> Floats:
        """Return what the ridge and the network add to the standardized mean, at all N rows."""
        effects = np.zeros(len(split.folds))
        for component, weight in self._stack_weights.items():
            if not isinstance(component, _GridEffects):
                effects += weight * component.predict(self, split, len(effects))
        return effects

    @property
    def grid_weights(self) -> list[tuple[_core.Smoother, float]]:
        """The level effects and searched grids in the stack, with their stacking weights."""
        return [
            (component.smoother, weight)
            for component, weight in self._stack_weights.items()
            if isinstance(component, _GridEffects) and component.smoother is not self.forest
        ]

    def list_columns(self, split: Split) -> Sequence[Hashable]:
        """The covariates in those grids; or all of them, if the stack has no such grid."""
        names, encoder = split.samples.covariates.names, split.features.encoder
        cuts = [cut for smoother, _ in self.grid_weights for cut in smoother.grids[0]]
        return list(dict.fromkeys(names[encoder.covariate_of(cut[0])] for cut in cuts)) or names


def _winsorize(values: Floats) -> Floats:
    return np.clip(values, -OPTIONS.max_residual, OPTIONS.max_residual)


def _fit_variance(split: Split, mean: Floats, errors: Floats) -> tuple[float, Recalibration]:
    """Return the mean squared error, and the log of each row's multiple of it given ``mean``."""
    squares = np.square(without_outliers(errors))
    variance = float(np.average(squares, weights=split.samples.weights[: len(errors)])) or 1.0
    bound = OPTIONS.max_log_variance_ratio
    task = split.task(Scale("poisson", unit=variance), squares, -bound, 2 * bound)
    return variance, Recalibration.fit(mean, task, len(errors))[0]
