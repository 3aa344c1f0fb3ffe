"""The mean of a function that reads several of a respondent's answers.

With v = where and u = where × (of − c), it is c + E u / E v. Each of u and v is imputed from the
covariates as an outcome of its own, so the answers need no joint model.
"""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee._watch import agree
from tlgee.data import Samples, Table
from tlgee.data.limits import MIN_TARGET_ROWS
from tlgee.data.outcomes import Outcome, with_stand_ins
from tlgee.errors import InputError
from tlgee.estimands.base import EstimatingEquations, Question, TooLittleSupport
from tlgee.estimands.response import Observed, Response
from tlgee.estimands.row_function import OfRows, RowFunction, chosen_values, one_each, read_among
from tlgee.estimands.scorer import Scorer, at_rows
from tlgee.estimands.summaries import plain_mean, range_of_mean, ratio_system
from tlgee.nuisance.nuisances import Nuisances

_MAX_DONORS = 8


class SkipsMatter(InputError):
    """A function asks which questions were skipped."""


@dataclass(frozen=True, eq=False)
class Reader:
    """A user's function, and the outcomes that it reads. ``given`` makes its y from source rows."""

    function: OfRows
    reads: tuple[Outcome, ...]
    given: Callable[[Ints], Any]

    @classmethod
    def of_table(cls, function: OfRows, name: str, samples: Samples) -> Reader:
        """Find the answers that it reads, or raise if it does not take the table of them."""
        outcomes, table = samples.outcomes, samples.outcomes.filled

        def on(answers: Table) -> Floats:
            with np.errstate(all="ignore"):
                return one_each(function(samples.source.native, answers.native), name, samples.n)

        def reads_any(names: list[Hashable]) -> bool:
            try:
                return not agree(on(table.shuffled(names, order)), values)
            except Exception:  # it cannot take the row that the shuffle made up
                return True

        values, order = on(table), np.random.default_rng(0).permutation(samples.n)
        names = read_among(list(table.names), reads_any)
        reads = [each for each in outcomes.each if each.name in names]
        rows, unfilled = _answered(reads, samples.n), values
        with suppress(Exception):
            unfilled = on(outcomes.table)
        if not agree(np.where(np.isnan(unfilled), values, unfilled)[rows], values[rows]):
            raise SkipsMatter(
                f"{name} depends on whether a question was skipped, but such rows are left out. "
                "Fill in the answer that a skip stands for, or make the skip an outcome."
            )
        return cls(function, tuple(reads), lambda rows: table.take(rows).native)

    @classmethod
    def of_one(cls, function: OfRows, outcome: Outcome) -> Reader:
        values = outcome.as_given(outcome.values[with_stand_ins(outcome.answered)])
        return cls(function, (outcome,), values.__getitem__)

    def __call__(self, X: Any, rows: Floats) -> Any:
        return self.function(X, self.given(rows.astype(np.int64)))

    def of_columns(self, X: Any, y: Any) -> Any:
        """Its values, if it reads no answer."""
        return self(X, np.zeros(len(y)))


def takes(function: OfRows, samples: Samples, outcome: Outcome) -> bool:
    """Whether a function gives a value for each row of this one outcome."""
    try:
        with np.errstate(all="ignore"):
            values = Reader.of_one(function, outcome)(
                samples.source.native, np.arange(samples.n, dtype=np.float64)
            )
        one_each(values, "It", samples.n)
    except Exception:
        return False
    return True


def _answered(outcomes: Iterable[Outcome], rows: int) -> Bools:
    answered: Bools = np.all([np.ones(rows, bool), *(each.answered for each in outcomes)], axis=0)
    return answered


def mean_of_answers(samples: Samples, of: Reader, where: Reader | None) -> Question:
    # In place of outcomes, the functions are given the positions of the rows that have them.
    numbered = replace(samples, y=np.arange(samples.n, dtype=np.float64))
    name = "of" if where is None else "of or where"
    own = RowFunction(name, lambda X, rows: chosen_values(of, where, X, rows), numbered)
    placed = samples.labelled & _answered(() if where is None else where.reads, samples.n)
    values, asked = own.values[:, 0], placed & (own.values[:, 1] == 1)
    chosen = asked & _answered(of.reads, samples.n)
    if not chosen.any():
        return Question(["mean"], lambda scorer, _: [_too_few(0)], function=lambda _: own)
    bounds = range_of_mean(values[chosen])
    if where is None:
        return Question(
            ["mean"],
            lambda scorer, _: [plain_mean(scorer, bounds)],
            function=lambda _: own,
            outcome=Outcome(None, np.where(chosen, values, np.nan)),
        )
    ratio = _Ratio(values, chosen, _domain(samples, where, chosen), bounds)
    # Those whom ``where`` leaves out need no other answer: they may never have been asked.
    centred = np.where(chosen, values - ratio.centre, np.where(placed & ~asked, 0, np.nan))
    return Question(
        ["mean"],
        lambda scorer, _: [ratio.system(scorer)],
        function=lambda _: own,
        outcome=Outcome(None, centred, asked=asked),
    )


def _too_few(count: int) -> EstimatingEquations:
    raise TooLittleSupport(f"Too few rows: {count} source rows have the answers that it asks for.")


def _domain(samples: Samples, where: Reader, chosen: Bools) -> Bools:
    """The N rows that ``where`` picks if they give the answers of some of those that it did."""
    donors, domain = np.flatnonzero(chosen), np.zeros(len(samples.weights), bool)
    for donor in donors[:: -(-len(donors) // _MAX_DONORS)]:
        for table, own in zip(
            [samples.source, samples.target], np.split(domain, [samples.n]), strict=True
        ):
            with np.errstate(all="ignore"):
                own |= (
                    one_each(where(table.native, np.full(len(own), donor)), "where", len(own)) == 1
                )
        if domain.all():
            break
    # If it picked some other row, those answers do not show all that it can pick.
    return domain if domain[donors].all() else np.ones_like(domain)


class _Ratio:
    """``values`` and ``chosen`` are for the source's rows, and ``domain`` for all N."""

    def __init__(
        self, values: Floats, chosen: Bools, domain: Bools, bounds: tuple[float, float]
    ) -> None:
        self._values, self._chosen, self._domain, self._bounds = (
            values,
            chosen.astype(np.float64),
            domain,
            bounds,
        )
        self.centre = float(values[chosen].mean())
        self._choices: WeakKeyDictionary[Nuisances, Nuisances] = WeakKeyDictionary()

    def system(self, scorer: Scorer) -> EstimatingEquations:
        chosen, domain = self._chosen[scorer.source_rows], self._domain[scorer.members]
        if chosen.sum() < MIN_TARGET_ROWS:
            _too_few(int(chosen.sum()))
        if scorer.nuisances not in self._choices:
            choice = Outcome(None, self._chosen)
            self._choices[scorer.nuisances] = scorer.nuisances.about(choice)
        means = [law.mean * self._domain for law in scorer.laws]
        laws = self._choices[scorer.nuisances].laws[: len(means)]
        chances = [np.clip(law.mean, 0, 1) * self._domain for law in laws]
        outcome, mass = (
            scorer.score_of(values, [at_rows(each, scorer.rows) for each in imputed])
            for values, imputed in [(scorer.samples.y, means), (self._chosen, chances)]
        )
        # A row's g varies with its answers as the root of its chance of being chosen.
        stakes = np.sqrt(chances[0][scorer.members]) if chances else domain.astype(np.float64)
        if not chances:
            stakes[: len(chosen)] = chosen
        possible = self._values[self._chosen == 1]
        observed = Observed(self._values[scorer.source_rows], chosen[:, None], lambda: possible)
        response = Response([stakes[:, None]], float(possible.std()), 1, domain, observed)
        return ratio_system(outcome, mass, self.centre, bounds=self._bounds, response=response)
