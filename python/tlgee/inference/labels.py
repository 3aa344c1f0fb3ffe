"""What each of a result's parameters is: its name, and its row of a tidy table."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlgee.data import Samples
from tlgee.data.column import Column
from tlgee.data.names import label
from tlgee.estimands.base import SCALES, Comparison, Question
from tlgee.inference.subgroups import Subgroups, distinct


@dataclass(frozen=True, eq=False)
class Line:
    """One of each subgroup's parameters: entry ``index`` of a question, at ``position``.

    An effect is that against the parameter at ``reference``.
    """

    question: Question
    index: int
    position: int
    reference: int | None = None

    @property
    def comparison(self) -> Comparison | None:
        return None if self.reference is None else self.question.comparison


def lines_of(questions: list[Question]) -> list[Line]:
    pairs = [(question, k) for question in questions for k in range(len(question.names))]
    return [Line(*pair, position) for position, pair in enumerate(pairs)]


class Labels:
    """Parameters go by subgroup, and within one, line by line."""

    def __init__(self, samples: Samples, subgroups: Subgroups, lines: list[Line]) -> None:
        self._samples, self.subgroups, self.lines = samples, subgroups, lines
        self.within = distinct(list(map(self._name, lines)))
        self.names = [each.prefix + name for each in subgroups.each for name in self.within]

    def _name(self, line: Line) -> str:
        question, arms, comparison = line.question, self._samples.arms, line.comparison
        name = question.names[line.index]
        if self._samples.outcomes.several and question.subject:
            name = f"{question.subject.label}: {name}"
        if arms is None or question.arm is None:
            return name
        if comparison is None:
            return f"{arms.names[question.arm]}: {name}"
        if comparison.named and len(arms) == 2:
            return name
        pair = arms.names[question.arm], arms.names[comparison.reference]
        return f"{SCALES[comparison.scale].format(*pair)}: {name}"

    def reported(self) -> Labels:
        """Those that the user asked for, with effects in place of the arms that they compare."""
        compares = any(line.question.comparison for line in self.lines)
        return Labels(self._samples, self.subgroups, list(self._effects())) if compares else self

    def _effects(self) -> Iterator[Line]:
        for line in self.lines:
            question = line.question
            if question.comparison is None or question.arm is None:
                yield line
            elif steps := question.comparison.reference - question.arm:  # arms are adjacent
                yield replace(line, reference=line.position + steps * len(question.names))

    def columns(self, taken: list[str]) -> dict[str, Any]:
        """Return the columns that tell the rows of a tidy table apart, in the user's own values."""
        repeats = len(self.subgroups.each)
        columns: dict[str, Any] = {}
        own = {key: _one_type(values) * repeats for key, values in self._own_columns()}
        for j, (name, levels) in enumerate(self.subgroups.levels.items()):
            key = label(name)
            while key in [*taken, *own, *columns]:
                key += "_"
            codes = np.repeat([each.codes[j] for each in self.subgroups.each], len(self.lines))
            values = Column(levels.kind, levels.values, codes).rows()
            columns[key] = _one_type(values.tolist()) if values.dtype == object else values
        return columns | own

    def _own_columns(self) -> Iterator[tuple[str, list[Any]]]:
        arms, several = self._samples.arms, self._samples.outcomes.several
        asked = [(line.question, line.index) for line in self.lines]
        if arms is not None:
            values, comparisons = arms.values, [line.comparison for line in self.lines]
            yield "arm", [values[question.arm or 0] for question, _ in asked]
            if any(comparisons):
                yield "reference", [each and values[each.reference] for each in comparisons]
                yield "scale", [each and each.scale for each in comparisons]
        if several:
            yield "outcome", [question.subject and question.subject.name for question, _ in asked]
        if several or self.subgroups.levels or arms is not None:
            yield "parameter", [question.names[k] for question, k in asked]
        if any(question.levels is not None for question, _ in asked):
            yield "level", [None if q.levels is None else q.levels.values.item(k) for q, k in asked]


def _one_type(values: list[Hashable]) -> list[Hashable]:
    """A table's column cannot mix text with numbers, so a mix is spelt out."""
    if len({type(each) for each in values if each is not None}) < 2:
        return values
    return [each if each is None else str(each) for each in values]
