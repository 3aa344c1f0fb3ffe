"""One call of ``estimate``: the estimands, in each subgroup, under one method."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._rules import Rule
from tlgee._runtime import Runtime, counted
from tlgee._typing import Floats
from tlgee._watch import Watch
from tlgee.data.names import Names, listing
from tlgee.data.outcomes import Outcome
from tlgee.errors import ConvergenceError, InputError, OverlapError, TlgeeError
from tlgee.estimands.base import (
    Estimand,
    EstimatingEquations,
    Question,
    TooLittleSupport,
    questions_of,
)
from tlgee.estimands.scorer import Method, method_for
from tlgee.inference.answer import Answer
from tlgee.inference.auxiliary import check_omitted_columns, find_auxiliary_columns
from tlgee.inference.balance import balanced
from tlgee.inference.base import HypothesisTest, Inference
from tlgee.inference.blocks import Estimate, pilot_root, point_estimate, solve
from tlgee.inference.bootstrap import BootstrapInference
from tlgee.inference.contrasts import Contrast, Contrasts, pick, themselves, values_of
from tlgee.inference.controls import narrowed
from tlgee.inference.effects import Effects
from tlgee.inference.events import Limits, joint_margins, limits_pvalue
from tlgee.inference.group import Group, Groups
from tlgee.inference.joint import allowing_for_skewness, bonferroni, combined
from tlgee.inference.labels import Labels, lines_of
from tlgee.inference.likelihood import LikelihoodInference
from tlgee.inference.subgroups import Subgroup, Subgroups
from tlgee.inference.support import Support
from tlgee.inference.units import Units
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.target_labels import TargetLabels


@dataclass(frozen=True, eq=False)
class Refit:
    """Records that some questions got auxiliary columns, named in ``detail``."""

    rule: Rule
    detail: str


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that determines a result.

    If the target has ``labels``, the ``controls`` that narrow them go by the parameters' names.
    """

    nuisances: Nuisances
    estimands: list[Estimand]
    method: str
    outcomes: list[Outcome] | None
    by: Any
    n_boot: int
    runtime: Runtime
    extrapolates: bool = False
    remarks: tuple[str, ...] = ()
    scope: str = "population"
    refits: tuple[Refit, ...] = ()
    labels: TargetLabels | None = None
    controls: dict[str, Floats] = field(default_factory=dict)

    @property
    def scoring(self) -> Method:
        return method_for(self.method, self.nuisances.samples, self.scope)


@dataclass(frozen=True)
class QuestionColumns:
    """The columns that one question reads beside the covariates.

    Its nuisances get the ``model`` and ``auxiliary`` ones. The learners reject the ``omitted``.
    """

    model: Names = ()
    auxiliary: Names = ()
    omitted: Names = ()


class Analysis:
    """The parameters are listed subgroup by subgroup, and within one, estimand by estimand.

    A parameter that cannot be answered is NaN, with the reason in ``errors``.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._request, samples = recipe, recipe.nuisances.samples
        by_estimand = [questions_of([item], samples, recipe.outcomes) for item in recipe.estimands]
        self.questions = [question for questions in by_estimand for question in questions]
        self.subgroups = Subgroups(samples, recipe.by)
        self.columns = {
            question: self._select_columns(question, estimand.model_columns(samples))
            for estimand, questions in zip(recipe.estimands, by_estimand, strict=True)
            for question in questions
        }
        self.recipe = _add_columns(recipe, list(self.columns.values()))
        self.labels = Labels(samples, self.subgroups, lines_of(self.questions))
        self.names, self.reported = self.labels.names, self.labels.reported()
        self.effects = Effects(self.labels, self.reported)
        method, size = recipe.scoring, len(self.names)
        self.answers, self.errors = self._solve(point_estimate if method.bootstrapped else solve)
        self.bounds = np.tile([-np.inf, np.inf], (size, 1))
        for answer in self.answers:
            self.bounds[answer.span] = np.transpose(answer.estimate.system.bounds)
            self._judge(answer)
        self.inference: Inference
        if method.bootstrapped:
            self.inference = BootstrapInference(self.answers, size, self._replicate, recipe.n_boot)
        else:
            self.inference = LikelihoodInference(self.answers, size)
        self.functions = list(self._functions())
        self.inference.params[list(self.errors)] = np.nan
        self.params = self._rescaled(self.tidy(self.inference.params))
        if not self.effects.linear:
            self.errors |= self.effects.infinite(self.params, self.bounds)
            self.params[list(self.errors)] = np.nan
        self._limits: dict[Contrast, list[Limits]] = {}

    @property
    def reported_bounds(self) -> Floats:
        return self.effects.bounds(self.bounds)

    @cached_property
    def _cells(self) -> list[tuple[Subgroup, Question, int]]:
        """Each subgroup with each question, and the position of their first parameter."""
        pairs = [(each, question) for each in self.subgroups.each for question in self.questions]
        firsts = np.cumsum([0] + [len(question.names) for _, question in pairs])
        return [(*pair, int(first)) for pair, first in zip(pairs, firsts, strict=False)]

    def _select_columns(self, question: Question, model_columns: Names) -> QuestionColumns:
        """A model's output summarises what its features say of y, so it needs no rule."""
        nuisances = self._request.nuisances
        is_tilted = nuisances.untilted is not None or bool(nuisances.tilted_arms)
        if not self._request.scoring.transfers or is_tilted:
            return QuestionColumns()
        names: Names = ()
        if Rule.AUXILIARY_COVARIATES in nuisances.rules:
            names = find_auxiliary_columns(nuisances, question, self.subgroups.levels)
        if not nuisances.learning.takes_any_columns:
            return QuestionColumns(omitted=names)
        covariates = nuisances.samples.covariates.names
        model = tuple(name for name in dict.fromkeys(model_columns) if name not in covariates)
        return QuestionColumns(model, tuple(name for name in names if name not in model))

    def check_auxiliary_columns(self) -> None:
        """Raise if an answer needs a column that its learners cannot take."""
        omitted = dict.fromkeys(
            (answer.scorer.nuisances, self.get_columns(answer.first).omitted)
            for answer in self.answers
            if answer.scorer.method.transfers
        )
        for nuisances, names in omitted:
            check_omitted_columns(nuisances, names)

    def get_columns(self, position: int) -> QuestionColumns:
        """Return those of the question that a parameter belongs to."""
        index = bisect_right(self._cells, position, key=lambda cell: cell[2]) - 1
        return self.columns[self._cells[index][1]]

    def _solve(
        self,
        solver: Callable[[EstimatingEquations, Units], Estimate],
        judged: bool = True,
        replicate: int | None = None,
        uses_auxiliary: bool = True,
    ) -> tuple[list[Answer], dict[int, TlgeeError]]:
        """Return the systems that have an estimate, and the error of each other parameter."""
        answers: list[Answer] = []
        errors: dict[int, TlgeeError] = {}

        @cache
        def make_groups(names: Names) -> Groups:
            nuisances = self._request.nuisances.refitted(names)
            nuisances = nuisances if replicate is None else nuisances.resampled(replicate)
            return Groups(nuisances, self.recipe.scoring, judged and nuisances.corrected)

        for subgroup, question, first in counted(self._cells):
            columns = self.columns[question]
            groups = make_groups(columns.model + (columns.auxiliary if uses_auxiliary else ()))
            try:
                group = groups.of(subgroup, question)
                found = list(_solve_cell(group, question, first, solver, groups.judged))
                answers += [each for each in found if isinstance(each, Answer)]
                errors.update(each for each in found if not isinstance(each, Answer))
            except (InputError, ConvergenceError, OverlapError) as error:
                errors.update(dict.fromkeys(range(first, first + len(question.names)), error))
        return list(map(self._narrowed, answers)) if self.recipe.controls else answers, errors

    def _narrowed(self, answer: Answer) -> Answer:
        """If the search fails with the control variates, the labels alone still answer."""
        nothing, alone = np.zeros(len(answer.scorer.rows)), answer.estimate
        columns = (self.recipe.controls.get(name, nothing) for name in self.names[answer.span])
        controls = np.array([own if len(own) == len(nothing) else nothing for own in columns]).T
        if (system := narrowed(alone, answer.scorer, controls)) is not None:
            with suppress(ConvergenceError, InputError):
                estimate = solve(system, alone.units)
                if np.isfinite(estimate.params).all():
                    return replace(answer, estimate=estimate, alone=alone)
        return answer

    def _judge(self, answer: Answer) -> None:
        if answer.support is not None:
            gain = answer.estimate.gain
            answer.support.add_extreme_units(gain, answer.estimate.residuals)
            reasons = answer.support.declined(gain, self.recipe.extrapolates)
            self.errors.update({answer.first + k: reason for k, reason in reasons.items()})

    def _functions(self) -> Iterator[Watch]:
        """Each user's function at an estimate, where every part of it is in play."""
        for question in self.questions:
            spans = [
                slice(first, first + len(question.names))
                for _, asked, first in self._cells
                if asked is question
            ]
            found = [
                theta for span in spans if np.isfinite(theta := self.inference.params[span]).all()
            ]
            if question.function is not None and found:
                yield question.function(found[0].copy())

    def require_an_answer(self) -> None:
        """Raise if no parameter is left, or if an estimand is at fault in every subgroup."""
        subgroups = self.subgroups.each
        largest = int(np.argmax([0 if each.rows is None else len(each.rows) for each in subgroups]))
        for question in self.questions:
            firsts = [first for _, asked, first in self._cells if asked is question]
            error = self.errors.get(firsts[largest])
            at_fault = error is not None and not isinstance(error, TooLittleSupport | OverlapError)
            if error is not None and at_fault and all(first in self.errors for first in firsts):
                raise error
        if len(self.errors) == len(self.names):
            raise self.errors[largest * len(self.names) // len(subgroups)]
        if np.isnan(self.effects(self.params)).all():
            first = largest * len(self.effects.arms) // len(subgroups)
            arm, reference = int(self.effects.arms[first]), int(self.effects.references[first])
            position = arm if arm in self.errors else reference
            raise type(self.errors[position])(self.reason(position, True))

    def reason(self, position: int, named: bool) -> str:
        """Why a parameter has no estimate. In a comparison, that must say which arm it is."""
        error = self.errors[position]
        named = named and self.recipe.nuisances.samples.arms is not None
        return f"For {self.names[position]!r}: {error}" if named else str(error)

    def require_unchanged(self) -> None:
        for function in self.functions:
            function.require_unchanged()

    @cached_property
    def auxiliary_effects(self) -> Floats:
        """2 × 2 × p: without and with the auxiliary columns, the estimates and their plain errors.

        The errors are NaN under a bootstrap.
        """
        is_bootstrapped = self.recipe.scoring.bootstrapped
        solver = point_estimate if is_bootstrapped else solve
        stages = self._solve(solver, judged=False, uses_auxiliary=False)[0], self.answers
        effects = np.full((2, 2, len(self.names)), np.nan)
        for (params, errors), answers in zip(effects, stages, strict=True):
            for answer in answers:
                estimate = answer.estimate
                params[answer.span] = estimate.params
                if not is_bootstrapped:
                    influence = _core.multiply(estimate.residuals, estimate.gain)
                    errors[answer.span] = np.linalg.norm(influence, axis=0) * estimate.scale
        return effects

    def _replicate(self, index: int) -> Floats:
        params = np.full(len(self.names), np.nan)
        for answer in self._solve(point_estimate, judged=False, replicate=index)[0]:
            params[answer.span] = answer.estimate.params
        return params

    def resample_error(self) -> Floats:
        """Return θ* − θ̂ for one bootstrap replicate, for the parameters that are reported."""
        error: Floats = self.effects(self._replicate(0)) - self.effects(self.inference.params)
        return error

    def likelihood_test(self, positions: list[int], values: Floats) -> HypothesisTest:
        """Test a bootstrapped method's own scores, uncorrected, as DRW-MI's are tested."""
        answers, errors = self._solve(solve, judged=False)
        for position in errors.keys() & positions:
            raise errors[position]
        return LikelihoodInference(answers, len(self.names)).test(themselves(positions), values)

    def limits(self, contrast: Contrast) -> list[Limits]:
        """The exact limits of each system in a contrast that has few events behind it."""
        if contrast not in self._limits:
            found = (s.answer.limits(s.coefficients[0]) for s in self.inference.shares([contrast]))
            self._limits[contrast] = [each for each in found if each is not None]
        return self._limits[contrast]

    @cached_property
    def _clipped(self) -> Floats:
        clipped: Floats = np.clip(self.inference.params, *self.bounds.T)
        return clipped

    def widened(self, contrasts: Contrasts, ends: Floats, alpha: float) -> Floats:
        ends = ends.copy()
        for k, contrast in enumerate(contrasts):
            if limits := self.limits(contrast):
                margins = joint_margins(limits, alpha) * [-1, 1]
                low, high = values_of([contrast], self._clipped) + margins
                ends[k] = min(ends[k, 0], low), max(ends[k, 1], high)
        return ends

    def intervals(
        self, contrasts: Contrasts, alpha: float, simultaneous: bool, wald: bool
    ) -> Floats:
        """The inference's intervals, widened where events are few."""
        ends = self.inference.intervals(contrasts, alpha, simultaneous, wald)
        each = alpha / len(contrasts) if simultaneous else alpha
        return ends if wald else self.widened(contrasts, ends, each)

    def test(self, contrasts: Contrasts, values: Floats) -> HypothesisTest:
        """A test that accepts all that ``intervals`` holds."""
        test = self._test(contrasts, values)
        if len(contrasts) == 1 or Rule.DEGREES_OF_FREEDOM not in self.recipe.nuisances.rules:
            return test
        skewness = np.zeros(len(contrasts))
        for share in self.inference.shares(contrasts):
            if share.support is not None:
                own = share.support.squared_skewness(share.directions())
                skewness[share.used] = np.maximum(skewness[share.used], own)
        return allowing_for_skewness(test, float(skewness.mean()))

    def _test(self, contrasts: Contrasts, values: Floats) -> HypothesisTest:
        if len(contrasts) == 1:
            test, limits = self.inference.test(contrasts, values), self.limits(contrasts[0])
            if not limits:
                return test
            pvalue = limits_pvalue(limits, values[0] - values_of(contrasts, self._clipped)[0])
            return replace(test, pvalue=max(test.pvalue, pvalue))
        sets = self.inference.independent_sets(contrasts)
        if len(sets) > 1:
            return combined([self._test(pick(contrasts, rows), values[rows]) for rows in sets])
        if any(map(self.limits, contrasts)):
            return bonferroni(self._test, contrasts, values)
        return self.inference.test(contrasts, values)

    def tidy(self, values: Floats) -> Floats:
        """Clip a value for each parameter to its range, and sort quantiles and Cdf values."""
        values = np.clip(values, self.bounds[:, 0], self.bounds[:, 1])
        for _, question, first in self._cells:
            known = first + question.rising[~np.isnan(values[first + question.rising])]
            values[known] = np.sort(values[known])
        return values

    def _rescaled(self, params: Floats) -> Floats:
        """Shares that were clipped must still add up to 1."""
        for _, question, first in self._cells:
            own = params[first : first + len(question.names)]
            if question.levels is not None and own.sum() > 1 + 1e-12:
                own /= own.sum()
        return params

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiled equations are rebuilt, which is deterministic, instead of being stored.
        self.require_unchanged()
        return _rebuilt, (self._request, [function.values for function in self.functions])


def _add_columns(recipe: Recipe, columns: list[QuestionColumns]) -> Recipe:
    """Return the recipe with unfitted nuisances that have every question's columns.

    No answer is computed from them here. ``sensitivity`` and ``monitor`` build on them.
    """
    auxiliary = tuple(dict.fromkeys(name for item in columns for name in item.auxiliary))
    names = dict.fromkeys([*(name for item in columns for name in item.model), *auxiliary])
    refits = (Refit(Rule.AUXILIARY_COVARIATES, listing(auxiliary)),) if auxiliary else ()
    return replace(recipe, nuisances=recipe.nuisances.refitted(tuple(names)), refits=refits)


def _solve_cell(
    group: Group,
    question: Question,
    first: int,
    solver: Callable[[EstimatingEquations, Units], Estimate],
    judged: bool,
) -> Iterator[Answer | tuple[int, TlgeeError]]:
    """Yield each system's answer, or the position of a parameter that is declined, and why."""
    if group.scorer.subgroup is not None:
        group.require_rows()
    for system in question.systems(group.scorer, pilot_root):
        try:
            if isinstance(system, TooLittleSupport):
                raise system
            assert system.response is not None
            if system.response.domain is not None and system.response.domain.any():
                group.require_rows(system.response.domain)
        except TooLittleSupport as error:
            size = system.size if isinstance(system, EstimatingEquations) else 1
            yield from ((first + k, error) for k in range(size))
            first += size
            continue
        system, mixing = balanced(system, group.scorer)
        estimate = solver(system, group.units)
        assert system.response is not None
        support = Support(group, system.response, mixing) if judged else None
        yield Answer(first, group.scorer, estimate, support, mixing)
        first += system.size


def _rebuilt(recipe: Recipe, values: list[Floats]) -> Analysis:
    with recipe.runtime.running("estimating"):
        analysis = Analysis(recipe)
    for function, expected in zip(analysis.functions, values, strict=False):
        function.values = expected
    analysis.require_unchanged()
    return analysis
