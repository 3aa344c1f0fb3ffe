"""What the questions about one fit, or one subgroup of it, have in common."""

from functools import cached_property

import numpy as np

from tlgee._typing import Bools
from tlgee.data.limits import MIN_TARGET_ROWS
from tlgee.data.outcomes import Outcome
from tlgee.estimands.base import Question, TooLittleSupport
from tlgee.estimands.scorer import Method, Scorer, method_in
from tlgee.inference.subgroups import Subgroup
from tlgee.inference.thresholds import MIN_COUNT
from tlgee.inference.units import Units, units_of
from tlgee.nuisance.nuisances import Nuisances


class Group:
    """What the systems of one subgroup share.

    ``units`` are given if another outcome's group has them already.
    """

    def __init__(self, scorer: Scorer, units: Units | None = None) -> None:
        self.scorer = scorer
        self.units = units or units_of(scorer.samples, scorer.rows)
        self.sources = len(scorer.source_rows)
        self.counted: Bools = scorer.samples.weights[scorer.members] > 0
        if scorer.method.calibrated:
            for margin in scorer.samples.margins or ():
                self.counted &= ~margin.excluded[scorer.members % scorer.samples.n]

    @cached_property
    def member_units(self) -> Units:
        scorer = self.scorer
        same = len(scorer.members) == len(scorer.rows)
        return self.units if same else units_of(scorer.samples, scorer.members)

    def require_rows(self, domain: Bools | None = None) -> None:
        counted = self.counted if domain is None else self.counted & domain
        needs = [(self.scorer.samples.source_name, counted[: self.sources], MIN_COUNT)]
        if self.scorer.method.transfers:
            needs.append(("target", counted[self.sources :], MIN_TARGET_ROWS))
        for sample, rows, fewest in needs:
            if rows.sum() < fewest:
                raise TooLittleSupport(
                    f"Too few rows: the {sample} has {rows.sum()}, and {fewest} are needed."
                )


class Groups:
    """Gives each subgroup's group for each arm and outcome. It keeps only the latest subgroup's."""

    def __init__(self, nuisances: Nuisances, method: Method, judged: bool) -> None:
        self._nuisances, self._method, self.judged = nuisances, method, judged
        self._known: dict[tuple[int | None, Outcome], Nuisances] = {}
        self._subgroup: Subgroup | None = None
        self._groups: dict[Nuisances, Group] = {}

    def of(self, subgroup: Subgroup, question: Question) -> Group:
        if subgroup is not self._subgroup:
            self._subgroup, self._groups = subgroup, {}
        if (nuisances := self._about(question.arm, question.outcome)) not in self._groups:
            method = method_in(nuisances.samples, self._method)
            alike = (each for each in self._groups.values() if each.scorer.method == method)
            units = next((each.units for each in alike), None)
            self._groups[nuisances] = Group(Scorer(nuisances, method, subgroup.rows), units)
        return self._groups[nuisances]

    def _about(self, arm: int | None, outcome: Outcome | None) -> Nuisances:
        nuisances = self._nuisances.in_arm(arm)
        if outcome is None:
            return nuisances
        if (arm, outcome) not in self._known:
            split = nuisances.splits[0]
            folds = split.folds[: split.samples.n][split.samples.labelled & outcome.answered]
            if len(folds) < MIN_COUNT or (split.n_folds > 1 and np.ptp(folds) == 0):
                raise TooLittleSupport(
                    f"Too few rows: {len(folds)} of the {split.samples.source_name} answered it, "
                    f"and {MIN_COUNT} are needed"
                    + (", in two or more folds." if split.n_folds > 1 else ".")
                )
            self._known[arm, outcome] = nuisances.about(outcome)
        return self._known[arm, outcome]
