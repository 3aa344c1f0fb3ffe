"""The comparison of a treatment's arms."""

import copy
from dataclasses import replace
from typing import Any

from tlgee._arguments import one_of
from tlgee.data import Samples
from tlgee.data.names import Names
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError
from tlgee.estimands.base import (
    SCALES,
    Comparison,
    Estimand,
    Estimands,
    Question,
    as_estimands,
)
from tlgee.estimands.mean import Mean

_MEAN = Mean()


class Effect(Estimand):
    """Each arm's value of an estimand, against the reference arm's.

    Args:
        estimand: What to compare, such as ``Mean()`` or ``Quantile(0.5)``; or a list or dict.
        scale: "difference", "ratio" or "odds-ratio".
        reference: An arm, by its value in the treatment's column. None is the first.
    """

    def __init__(
        self, estimand: Estimands = _MEAN, scale: str = "difference", reference: Any = None
    ) -> None:
        if any(isinstance(each, Effect) for each in as_estimands(estimand)):
            raise InputError("An Effect cannot hold another. Compare effects with Result.contrast.")
        self.estimand = Mean() if estimand is _MEAN else estimand
        self.scale, self.reference = one_of(scale, "scale", SCALES), reference
        self._copies: list[Estimand] = []

    def snapshot(self) -> Effect:
        own = copy.copy(self)
        own._copies = self._copies or as_estimands(self.estimand)
        return own

    def model_columns(self, samples: Samples) -> Names:
        return tuple(name for each in self._copies for name in each.model_columns(samples))

    def bind(self, samples: Samples) -> Question:
        raise TypeError("An Effect's questions are those of its estimand.")

    def questions(self, samples: Samples, outcomes: list[Outcome] | None) -> list[Question]:
        if samples.arms is None:
            raise InputError("Effect compares arms. Name their column: fit(..., treatment=).")
        reference = 0 if self.reference is None else samples.arms.place(self.reference, "reference")
        comparison = Comparison(self.scale, reference, self.label is not None)
        return [
            replace(question, comparison=comparison)
            for estimand in self._copies
            for question in estimand.named_questions(samples, outcomes)
        ]
