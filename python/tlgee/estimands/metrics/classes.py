"""Reads a classifier's output in terms of the outcome's classes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.data.column import Column, from_array
from tlgee.data.names import Names, listing
from tlgee.data.outcomes import MAX_LEVELS, Outcome
from tlgee.errors import InputError
from tlgee.estimands.metrics.base import read_numbers, read_output, refuse_rows

_SUM_TOLERANCE = 0.02  # probabilities are often saved with two or three digits


@dataclass(frozen=True, eq=False)
class Classes:
    """In scikit-learn's order, which is sorted.

    Attributes:
        keys: Each as a number, or as its spelling if the outcome is text.
        values: Each as the outcome's values have it; NaN for one that is only predicted.
    """

    keys: list[Any]
    values: Floats
    are_text: bool

    @classmethod
    def of(cls, outcome: Outcome) -> Classes:
        keys = _keys(outcome.levels, outcome.is_text)
        own = cls(keys, outcome.level_values, outcome.is_text)
        return own.including([0.0, 1.0] if set(keys) < {0, 1} else [])

    def including(self, keys: list[Any]) -> Classes:
        values = dict.fromkeys(keys, np.nan) | dict(zip(self.keys, self.values, strict=True))
        ordered = sorted(values)
        return Classes(ordered, np.array([values[key] for key in ordered]), self.are_text)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def names(self) -> list[str]:
        return [key if self.are_text else f"{key:.12g}" for key in self.keys]

    def key_of(self, value: Any) -> Any:
        return _keys(from_array(np.array([value], object)), self.are_text)[0]

    def place(self, value: Any, argument: str) -> int:
        if not isinstance(value, Hashable) or self.key_of(value) not in self.keys:
            raise InputError(f"{argument} is {value!r}, and the classes are {self.listing}.")
        return self.keys.index(self.key_of(value))

    @property
    def listing(self) -> str:
        return listing(self.names, 12)

    def positive(self, pos_label: Any, later_by_default: bool) -> int:
        """Return the class that a single column is about."""
        if pos_label is not None:
            return self.place(pos_label, "pos_label")
        if len(self) != 2:
            raise InputError(
                f"The outcome's classes are {self.listing}. Give a column for each, as a list or "
                "a dict, or name the one that this column is about with pos_label=."
            )
        if later_by_default:
            return 1
        if 1 not in self.keys:
            raise InputError(f"Say which of {self.listing} is the positive class, by pos_label=.")
        return self.keys.index(1)


def _keys(levels: Column, as_text: bool) -> list[Any]:
    return levels.labels() if as_text or levels.kind == "text" else levels.numbers().tolist()


def has_classes(outcome: Outcome) -> bool:
    values = outcome.values[outcome.answered]
    return bool(np.all(values % 1 == 0)) and len(outcome.levels) <= MAX_LEVELS


def read_probability(samples: Samples, name: Hashable) -> Floats:
    values = read_numbers(samples, name)
    outside = (values < 0) | (values > 1)
    refuse_rows(samples, name, outside, "is outside 0 to 1", "This metric needs probabilities.")
    return values


def read_by_class(
    samples: Samples, classes: Classes, column: Any, names: Names, probabilities: bool
) -> tuple[Classes, Floats]:
    """Return the classes, with any more that a dict names, and their scores: classes × N."""
    if isinstance(column, Mapping):
        keys = list(map(classes.key_of, column))
        if not all(isinstance(key, str) == classes.are_text for key in keys):
            raise InputError(
                f"column has the keys {list(column)}; the classes are {classes.listing}."
            )
        classes = classes.including(keys)
        by_key = dict(zip(keys, names, strict=True))
        names = tuple(by_key[key] for key in classes.keys if key in by_key)
    if len(names) != len(classes):
        raise InputError(
            f"There are {len(names)} columns for the classes {classes.listing}. Give one for "
            "each: a list in that order, or a dict from class to column."
        )
    read = read_probability if probabilities else read_numbers
    scores = np.array([read(samples, name) for name in names])
    if probabilities:
        faulty = np.abs(scores.sum(axis=0) - 1) > _SUM_TOLERANCE
        refuse_rows(samples, names[0], faulty, "and the others do not add up to 1", "Rescale them.")
    return classes, scores


def read_predictions(
    samples: Samples, classes: Classes, name: Hashable, threshold: float | None, pos_label: Any
) -> tuple[Classes, Ints]:
    """Return the classes, with any that are only predicted, and each row's place among them."""
    column = read_output(samples, name)
    is_score = column.kind == "numbers" and not np.all(column.numbers() % 1 == 0)
    if is_score or threshold is not None:
        if len(classes) != 2:
            raise InputError(
                f"Column {name!r} holds scores, and the outcome's classes are {classes.listing}. "
                "Give the predicted class, or a column of scores for each class."
            )
        scores, positive = read_numbers(samples, name), classes.positive(pos_label, True)
        if threshold is None:
            outside = (scores < 0) | (scores > 1)
            refuse_rows(samples, name, outside, "is no probability", "Give a threshold=.")
        above = scores >= (0.5 if threshold is None else threshold)
        return classes, np.where(above, positive, 1 - positive)
    levels, codes = column.levels()
    keys = _keys(levels, classes.are_text)
    if set(keys).isdisjoint(classes.keys):
        raise InputError(
            f"Column {name!r} predicts {listing(levels.labels())}, and the outcome's classes are "
            f"{classes.listing}. Code both alike."
        )
    classes = classes.including(keys)
    if len(classes) > MAX_LEVELS:
        raise InputError(f"Column {name!r} has {len(keys):,} values; the limit is {MAX_LEVELS}.")
    return classes, np.array(list(map(classes.keys.index, keys)))[codes]
