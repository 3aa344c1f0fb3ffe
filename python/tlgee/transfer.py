"""The front door: fit the nuisances once, then ask about the target."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tlgee._arguments import Configurable, numbers, one_of, require_memory, seed_of, whole_number
from tlgee._rules import parse_rules
from tlgee._runtime import Progress, Runtime
from tlgee._typing import Floats
from tlgee.data import read_samples, retargeted
from tlgee.data.target_labels import read_target_labels
from tlgee.diagnostics.report import Diagnostics
from tlgee.errors import InputError, OverlapError
from tlgee.estimands.base import Estimands, as_estimands
from tlgee.estimands.scorer import METHODS, method_for
from tlgee.fitted import POLICIES, Fitted, with_labels
from tlgee.inference.analysis import Recipe
from tlgee.inference.base import HypothesisTest
from tlgee.inference.drift import drift_test
from tlgee.inference.pipeline import analyse
from tlgee.inference.result import Result, result_of
from tlgee.nuisance.nuisances import Learning, Nuisances, as_imputer, as_ratio
from tlgee.nuisance.weights import calibrated_weights

if TYPE_CHECKING:
    from tlgee.studies.sensitivity.sweep import Sensitivity

_MOST_DRAWS = 10**8
_MOST_THREADS = 1024


class Transfer(Configurable):
    """Carries what a labelled source says about Y given X over to an unlabelled target.

    Args:
        ratio: How to learn the density ratio. None is the default sieve.
        imputer: How to learn the law of Y given X. None is the default sieve.
        n_folds: Folds for cross-fitting. 1 fits on all rows, as the paper does.
        n_repeats: How many splits each row's score is averaged over.
        kappa: None integrates over Y exactly, or by stratified draws. A number, or "N", takes
            that many independent draws for each row.
        overlap: When the source does not cover the target, "require" raises ``OverlapError``,
            "trim" answers for the covered part, and "extrapolate" answers for all of it.
        corrections: False gives the paper's estimator as printed: the learned ratio untouched, and
            the plain χ² interval. A list of rule names applies only those rules.
            ``Result.corrections`` lists the effect of each.
        random_state: Seeds the folds, the learners and the draws. None takes a fresh seed.
        n_threads: None uses OpenMP's default. Results do not depend on it.
        progress: Whether long calls show progress. "auto" does on a terminal or in a notebook.
    """

    def __init__(
        self,
        *,
        ratio: Any = None,
        imputer: Any = None,
        n_folds: int = 5,
        n_repeats: int = 1,
        kappa: int | Literal["N"] | None = None,
        overlap: Literal["require", "trim", "extrapolate"] = "require",
        corrections: bool | Collection[str] = True,
        random_state: int | np.random.Generator | None = 0,
        n_threads: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.ratio, self.imputer, self.n_folds, self.n_repeats = ratio, imputer, n_folds, n_repeats
        self.kappa, self.overlap, self.random_state = kappa, overlap, random_state
        self.corrections, self.n_threads, self.progress = corrections, n_threads, progress
        self._fit: Fitted | None = None
        self._check()

    def _check(self) -> None:
        as_ratio(self.ratio), as_imputer(self.imputer)
        whole_number(self.n_folds, "n_folds"), whole_number(self.n_repeats, "n_repeats")
        one_of(self.overlap, "overlap", POLICIES)
        parse_rules(self.corrections)
        if self.kappa is not None and self.kappa != "N":
            whole_number(self.kappa, 'kappa, unless None or "N",', most=_MOST_DRAWS)
        if self.n_threads is not None:
            whole_number(self.n_threads, "n_threads", most=_MOST_THREADS)
        if not isinstance(self.progress, bool):
            one_of(self.progress, "progress, unless True or False,", ["auto"])
        if not isinstance(self.random_state, np.random.Generator | None):
            seed_of(self.random_state)

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.n_threads, self.progress)

    @property
    def _fitted(self) -> Fitted:
        if self._fit is None:
            raise InputError("This Transfer is not fitted. Call fit(X_source, y_source, X_target).")
        return self._fit

    @property
    def _nuisances(self) -> Nuisances:
        return self._fitted.nuisances

    def fit(
        self,
        X_source: Any,
        y_source: Any,
        X_target: Any,
        *,
        covariates: Any = None,
        categorical: Any = None,
        weights: Any = None,
        clusters: Any = None,
        strata: Any = None,
        counts: Any = None,
        treatment: Any = None,
        y_target: Any = None,
    ) -> Transfer:
        """Learn the nuisances, and return self. A fit that fails leaves the earlier one in place.

        Args:
            X_source, X_target: Arrays, or pandas, polars or Arrow tables. Columns match by name.
                The target may be ``Margins`` instead; or with a treatment, the source's own
                "treated", "controls" or "all".
            y_source: The source's outcome, or a table of several. A missing value is a skipped
                question, and leaves its row out of that outcome alone.
            covariates: The columns that the nuisances use. Others are carried along for estimands.
            categorical: Columns of numbers that stand for categories.
            weights: Sampling weights: a column name, or a (source, target) pair.
            clusters: Labels of dependent rows, in the same way. One sample may have none.
            strata: Labels of the strata within which rows or clusters were drawn, in the same way.
            counts: A column of the target, whose rows are then cells of that many people.
            treatment: The source's column of arms, or its values. Each arm is then answered.
            y_target: Labels of a random part of the target, and NaN or None elsewhere. Answers
                then hold even if the law of Y given X is not the source's.
        """
        self._check()
        with self._runtime.running("fitting"):
            samples = read_samples(
                X_source,
                y_source,
                X_target,
                covariates=covariates,
                categorical=categorical,
                weights=weights,
                clusters=clusters,
                strata=strata,
                counts=counts,
                treatment=treatment,
            )
            labels = read_target_labels(samples, X_target, y_target)
            ratio, imputer = as_ratio(self.ratio), as_imputer(self.imputer)
            learners = ratio.snapshot(samples), imputer.snapshot(samples)
            learning = Learning(*learners, self.kappa, parse_rules(self.corrections))
            nuisances = learning.on(
                samples, self.n_folds, self.n_repeats, seed_of(self.random_state)
            )
            self._fit = with_labels(nuisances, labels, self.overlap, self._runtime)
        return self

    def retarget(
        self,
        X_target: Any,
        *,
        weights: Any = None,
        clusters: Any = None,
        strata: Any = None,
        counts: Any = None,
        y_target: Any = None,
    ) -> Transfer:
        """Return a new ``Transfer`` for another target. It reuses the imputer and refits the ratio.

        The options are the new target's. Those of its design default to the last target's columns.
        """
        other = copy.copy(self)
        with self._runtime.running("fitting"):
            samples = retargeted(
                self._nuisances.samples,
                X_target,
                weights=weights,
                clusters=clusters,
                strata=strata,
                counts=counts,
            )
            labels = read_target_labels(samples, X_target, y_target)
            nuisances = self._nuisances.retarget(samples)
            other._fit = with_labels(nuisances, labels, self._fitted.policy, self._runtime)
        return other

    def estimate(
        self,
        estimand: Estimands,
        method: str = "drw-mi",
        *,
        by: Any = None,
        outcome: Any = None,
        scope: Literal["population", "sample"] = "population",
        n_boot: int = 200,
    ) -> Result:
        """Return the estimate of a parameter of the target, with its tests and intervals.

        Args:
            estimand: Such as ``Mean()``. A list gives one result with a joint covariance, and a
                dict names them too.
            method: "drw-mi" is the orthogonal score. The baselines are "drw" (the ratio alone),
                "mi" (imputation alone) and "source" (no transfer). With ``y_target``, "drw-mi"
                rests on those labels, and the source only narrows it. "labels" is without the
                source, and "pooled" adds them to the source, as if both had one law.
            by: A column, or a list of them, whose values are subgroups, each answered separately.
            outcome: A column of ``y_source``, or a list. None is all that each estimand suits.
            scope: "population" answers for the one that the target was drawn from, and "sample"
                for the values that the target's own rows have.
            n_boot: For "drw" and "mi", the bootstrap refits behind an interval.
        """
        with self._runtime.running("estimating"):
            recipe = self._recipe(estimand, method, by, n_boot, outcome, scope)
            try:
                return result_of(analyse(recipe))
            except OverlapError as error:
                error.report = self._fitted.report
                raise

    def _recipe(
        self,
        estimand: Any,
        method: str = "drw-mi",
        by: Any = None,
        n_boot: int = 200,
        outcome: Any = None,
        scope: str = "population",
    ) -> Recipe:
        fitted = self._fitted.for_method(one_of(method, "method", METHODS), scope, self._runtime)
        samples = fitted.nuisances.samples
        transfers = method_for(method, samples, scope).transfers
        return Recipe(
            fitted.nuisances,
            as_estimands(estimand),
            method,
            None if outcome is None else samples.outcomes.pick(outcome),
            list(by) if isinstance(by, list) else by,
            whole_number(n_boot, "n_boot", least=2),
            self._runtime,
            fitted.policy == "extrapolate",
            fitted.remarks if transfers else (),
            scope,
            labels=self._fitted.labels,
        )

    def drift_test(self, *, outcome: Any = None) -> HypothesisTest:
        """Test that the target's labels follow the source's law of Y given X.

        It looks at the outcome's level and scatter, and at how they go with the covariates.
        ``outcome`` is a column of ``y_source``, or a list. None tests all of them together.
        """
        labels = self._fitted.labels
        if labels is None:
            raise InputError("drift_test needs labels in the target: fit(..., y_target=).")
        outcomes = labels.given.samples.outcomes
        with self._runtime.running("testing"):
            return drift_test(
                labels, list(outcomes.each) if outcome is None else outcomes.pick(outcome)
            )

    def sensitivity(
        self,
        estimand: Estimands,
        gamma: Any = None,
        *,
        s: Any = None,
        by: Any = None,
        outcome: Any = None,
        scope: Literal["population", "sample"] = "population",
    ) -> "Sensitivity":
        """Return the answers if the target's law of Y given X is the source's × exp(γ s(y)).

        With a treatment, the other arms are tilted against the reference.

        Args:
            estimand, by, scope: As for ``estimate``.
            gamma: The values of γ. None takes a grid around 0.
            s: A function of an array of outcomes. None is y itself.
            outcome: The one to tilt, if ``y_source`` has several.
        """
        from tlgee.studies.sensitivity.sweep import Sensitivity

        samples, purpose = self._nuisances.samples, "A sensitivity analysis"
        if samples.only_weighted:
            raise InputError(f"{purpose} needs the target's rows, and Margins have none.")
        if self._fitted.labels is not None:
            raise InputError(f"{purpose} is for a target with no labels. Leave out y_target.")
        chosen = samples.outcomes.one(outcome, purpose)
        recipe = replace(self._recipe(estimand, by=by, scope=scope), outcomes=[chosen])
        return Sensitivity(recipe, gamma, s)

    def scores(self, estimand: Estimands, theta: Any) -> Floats:
        """Return the orthogonal score Ψ at θ: N × r, source rows first."""
        with self._runtime.running("scoring"):
            return self._fitted.covered().evaluator.scores(
                as_estimands(estimand), numbers(theta, "theta")
            )

    def jacobian(self, estimand: Estimands, theta: Any) -> Floats:
        """Return Γ, the mean of ∂Ψ/∂θ, r × p. Where Ψ jumps, it is a wide difference."""
        with self._runtime.running("scoring"):
            return self._fitted.covered().evaluator.jacobian(
                as_estimands(estimand), numbers(theta, "theta")
            )

    def impute(self, kappa: int = 200, *, outcome: Any = None, arm: Any = None) -> NDArray[Any]:
        """Return κ independent draws of Y for each target row, m × κ. Text is drawn as text.

        With a treatment, they are under one ``arm``.
        """
        samples, kappa = self._fitted.covered().nuisances.samples, whole_number(kappa, "kappa")
        if samples.margins is not None:
            raise InputError("impute needs the target's rows, and Margins have none.")
        if samples.arms is None and arm is not None:
            raise InputError("arm needs a treatment. Name its column: fit(..., treatment=).")
        place = None if samples.arms is None else samples.arms.place(arm, "arm")
        with self._runtime.running("fitting"):
            nuisances = self._nuisances.in_arm(place).about(samples.outcomes.one(outcome, "impute"))
        samples = nuisances.samples
        require_memory((samples.m, kappa), "The draws", "Ask for a smaller kappa.")
        with self._runtime.running("imputing"):
            draws = nuisances.laws[0].target_draws(kappa)[samples.given_target_rows]
        assert samples.outcome is not None
        return samples.outcome.as_given(draws)

    def calibrated_weights(self) -> Floats:
        """Return a positive weight for each source row, for use in other tools.

        They add up to the target's total, and match its covariates' means and shares. Rows with
        the same covariates and sampling weight have the same one. With a treatment, each arm's
        weights do all that by themselves.
        """
        with self._runtime.running("calibrating"):
            return calibrated_weights(self._fitted.covered().nuisances)

    def diagnostics(self) -> Diagnostics:
        """Return the report on overlap, weights, balance, calibration and dependence."""
        return self._fitted.report

    @property
    def ratio_(self) -> Floats:
        """The held-out density ratio at each source row, averaged over the repeats.

        With a treatment, it is that of the target to the row's own arm.
        """
        each, arms = self._nuisances.each_arm, self._nuisances.samples.arms
        ratios = np.array([own.ratios.mean(axis=1) for own in each])
        own: Floats = ratios[0 if arms is None else arms.codes, np.arange(ratios.shape[1])]
        return own

    @property
    def divergence_(self) -> float:
        """The held-out estimate of the ratio's divergence; Kullback-Leibler unless it names one."""
        return self._nuisances.ratio.divergence
