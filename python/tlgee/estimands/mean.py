"""The mean of y, or of a user's function, perhaps within a domain."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import function
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.data.limits import MIN_TARGET_ROWS
from tlgee.data.outcomes import Outcome
from tlgee.estimands.answers import Reader, SkipsMatter, mean_of_answers, takes
from tlgee.estimands.base import (
    NOTHING,
    Estimand,
    EstimatingEquations,
    Question,
    TooLittleSupport,
    require_ordinary_scale,
)
from tlgee.estimands.integrand import integrand
from tlgee.estimands.probe import Probe, trial_outcomes
from tlgee.estimands.response import Observed
from tlgee.estimands.row_function import OfRows, RowFunction, chosen_values
from tlgee.estimands.scorer import Scorer
from tlgee.estimands.summaries import (
    UNBOUNDED,
    plain_mean,
    range_of_mean,
    ratio_system,
    share_of_one_side,
)


class Mean(Estimand):
    """The mean of y, or of ``of(X, y)``, among the rows where ``where(X, y)`` is true.

    g = where(X, y) × (of(X, y) − θ). Both functions take k rows and k outcomes, and return k
    values. A model's accuracy is ``Mean(of=lambda X, y: model.predict(X) == y)``, and adding
    ``where=lambda X, y: y == 1`` makes it the recall.

    If ``y_source`` is a table, y is k rows of it. A function that is written for a single outcome
    gets each in turn.
    """

    def __init__(self, of: OfRows | None = None, where: OfRows | None = None) -> None:
        self.of = None if of is None else function(of, "of")
        self.where = None if where is None else function(where, "where")

    def suits(self, outcome: Outcome) -> bool:
        return self.of is not None or super().suits(outcome)

    def questions(self, samples: Samples, outcomes: list[Outcome] | None) -> list[Question]:
        functions = {name: own for name, own in self.get_params().items() if own is not None}
        if not (functions and samples.outcomes.several):
            return super().questions(samples, outcomes)
        readers, failure = {}, None
        for name, own in functions.items():
            try:
                readers[name] = Reader.of_table(own, name, samples)
            except SkipsMatter:
                raise
            except Exception as error:  # it may be meant for a single outcome
                failure = error
        if "of" in readers and failure is None:
            return [mean_of_answers(samples, readers["of"], readers.get("where"))]
        if outcomes is None:
            single = [own for name, own in functions.items() if name not in readers]
            outcomes = [
                each
                for each in filter(self.suits, samples.outcomes.each)
                if all(takes(own, samples, each) for own in single)
            ]
            if not outcomes and failure is not None:
                raise failure
        if not any(reader.reads for reader in readers.values()):
            return Estimand.questions(self._given(readers), samples, outcomes or None)
        return [self._beside(readers, samples, each) for each in outcomes or samples.outcomes.each]

    def _given(self, readers: dict[str, Reader]) -> Mean:
        """Return the same for one outcome, if the functions that take the table read none of it."""
        return Mean(**self.get_params() | {k: own.of_columns for k, own in readers.items()})

    def _beside(self, readers: dict[str, Reader], samples: Samples, outcome: Outcome) -> Question:
        """The question about one outcome, if some of the functions read others too."""
        self.require_suited(outcome)
        of = readers.get("of") or Reader.of_one(self.of or (lambda X, y: y), outcome)
        where = readers.get("where") or (self.where and Reader.of_one(self.where, outcome))
        return replace(mean_of_answers(samples, of, where), subject=outcome)

    def bind(self, samples: Samples) -> Question:
        if self.of is None and self.where is None:
            bounds = range_of_mean(samples.y)
            return Question(["mean"], lambda scorer, _: [plain_mean(scorer, bounds)])
        name = " or ".join(key for key, value in self.get_params().items() if value is not None)
        own = RowFunction(name, partial(self._evaluate, samples.outcome), samples)
        trials = trial_outcomes(samples.y, samples.weights)
        return Question(
            ["mean"],
            lambda scorer, _: [self._system(scorer, own.values, trials)],
            function=lambda _: own,
        )

    def _system(
        self, scorer: Scorer, source: Floats, trials: tuple[Floats, Floats]
    ) -> EstimatingEquations:
        """``source`` is ``_evaluate`` on all the source's rows."""
        values, chosen = source[scorer.source_rows].T
        count = np.count_nonzero(chosen * scorer.samples.weights[scorer.source_rows])
        if count < MIN_TARGET_ROWS:
            raise TooLittleSupport(f"Too few rows: where is true on {count} source rows.")
        require_ordinary_scale(source[source[:, 1] == 1, 0], "of(X, y)")
        centre = float(values[chosen == 1].mean())

        def parts(X: Any, y: Floats, _: Floats) -> Floats:
            both = self._evaluate(scorer.samples.outcome, X, y)
            both[:, 0] -= centre * both[:, 1]
            return both

        probe = Probe(scorer, integrand(scorer.samples, scorer.members, parts, 2), NOTHING, trials)
        polynomial = probe.degrees <= 2
        equation = _core.CustomEquation(
            scorer.score,
            [] if polynomial.all() else scorer.imputations,
            probe.interpolation(polynomial),
            integrand(scorer.samples, scorer.rows, parts, 2),
            _core.Integrand(),
            False,
        )
        outcome, mass = equation.scores(NOTHING).T
        tried = probe.values[:, :, 1] == 1
        domain = np.asarray(tried.any(axis=0))
        domain[: len(chosen)] |= chosen == 1
        ends = (
            extreme(probe.values[:, :, 0], where=tried, initial=0) for extreme in (np.min, np.max)
        )
        imputed = centre + np.array(list(ends))

        def possible_values() -> Floats:
            seen = scorer.samples.y if self.of is None else source[source[:, 1] == 1, 0]
            # If they are all one, only other outcomes show what an event would be.
            return np.append(seen, imputed) if self.of is not None and np.ptp(seen) == 0 else seen

        observed, possible = Observed(values, chosen[:, None], possible_values), possible_values()
        level = share_of_one_side(possible, scorer.samples.y)
        response = replace(probe.response(slice(1), domain), observed=observed, level=level)
        bounds = range_of_mean(possible)
        slack = 1e-9 * (np.ptp(possible) or 1.0)
        if imputed[0] < bounds[0] - slack or imputed[1] > bounds[1] + slack:
            bounds = UNBOUNDED  # the target has values of its own
        return ratio_system(outcome, mass, centre, bounds=bounds, response=response)

    def _evaluate(self, outcome: Outcome | None, X: Any, y: Floats) -> Floats:
        return chosen_values(self.of, self.where, X, y if outcome is None else outcome.as_given(y))
