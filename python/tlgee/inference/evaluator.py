"""The orthogonal score and its Jacobian at a θ that the user chooses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from tlgee._typing import Floats
from tlgee.errors import InputError
from tlgee.estimands.base import Estimand, EstimatingEquations, inverse, questions_of
from tlgee.estimands.scorer import Scorer, method_for
from tlgee.inference.balance import balanced
from tlgee.inference.blocks import over_rows, pilot_root
from tlgee.nuisance.nuisances import Nuisances


class Evaluator:
    """Keeps the last regression's equation, because callers go through many θ for one estimand."""

    def __init__(self, nuisances: Nuisances) -> None:
        self._nuisances = nuisances
        self._last: dict[str, list[EstimatingEquations]] = {}

    def scores(self, estimands: list[Estimand], theta: Floats) -> Floats:
        blocks = [system.equation.scores(at) for system, at in self._at(estimands, theta)]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def jacobian(self, estimands: list[Estimand], theta: Floats) -> Floats:
        blocks = []
        for system, at in self._at(estimands, theta):
            slope = over_rows(system).jacobian(at)
            blocks.append(slope if system.basis is None else slope @ system.inverse_basis)
        total: Floats = blocks[0] if len(blocks) == 1 else scipy.linalg.block_diag(*blocks)
        return total / len(self._nuisances.samples.weights)

    def _at(
        self, estimands: list[Estimand], theta: Floats
    ) -> Iterator[tuple[EstimatingEquations, Floats]]:
        systems = [system for estimand in estimands for system in self._systems(estimand)]
        count = sum(system.size for system in systems)
        if len(theta) != count:
            raise InputError(f"theta has {len(theta)} values for {count} parameters.")
        for system in systems:
            yield system, system.to_working(theta[: system.size])
            theta = theta[system.size :]

    def _systems(self, estimand: Estimand) -> list[EstimatingEquations]:
        """The estimand's equations, with the moments as the user wrote them."""
        key = repr((type(estimand), vars(estimand)))
        if systems := self._last.get(key):
            return systems
        systems, base = [], self._nuisances
        for question in questions_of([estimand], base.samples, None):
            if question.comparison is not None:
                raise InputError("An Effect has no scores of its own. Ask for its estimand's.")
            nuisances = base.in_arm(question.arm)
            nuisances = nuisances if question.outcome is None else nuisances.about(question.outcome)
            scorer = Scorer(nuisances, method_for("drw-mi", base.samples))
            for system in question.systems(scorer, pilot_root):
                if not isinstance(system, EstimatingEquations):
                    raise system
                systems.append(balanced(system, scorer)[0])
                if system.moment_basis is not None:
                    system.equation.mix_sources(len(scorer.rows), inverse(system.moment_basis).T)
        if any(system.moment_basis is not None for system in systems):
            self._last = {key: systems}
        return systems

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self._nuisances,)
