"""The contract between an estimand and inference."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from tlgee import _core
from tlgee._arguments import Configurable
from tlgee._typing import Floats, Ints
from tlgee._watch import Watch
from tlgee.data import Samples
from tlgee.data.column import Column
from tlgee.data.names import Names, listing
from tlgee.data.outcomes import Outcome
from tlgee.errors import InputError
from tlgee.estimands.response import Response
from tlgee.estimands.scorer import Scorer

NOTHING: Floats = np.empty(0)

# How each scale's comparison of two arms is written.
SCALES = {"difference": "{} - {}", "ratio": "{} / {}", "odds-ratio": "odds({}) / odds({})"}

_MAX_SCALE = 1e60  # a variance's variance takes the fourth power


@dataclass(frozen=True, eq=False)
class Search:
    """What helps to find a root.

    Attributes:
        start: Where to begin, in working coordinates.
        exact: Whether that is the root, as it is for a mean.
        jumps_at: Sorted values at which a single equation may jump; None if it is smooth.
        stride: The first step of the search for such an equation's change of sign.
        advice: What to add to the message if it fails.
    """

    start: Floats
    exact: bool = False
    jumps_at: Floats | None = None
    stride: float = 1.0
    advice: str = ""


@dataclass(frozen=True, eq=False)
class EstimatingEquations:
    """A system that is solved as one, in working coordinates that keep it well conditioned.

    Attributes:
        equation: The scores, as a function of the working parameters.
        moments: Their number, r.
        origin, basis: The user's parameters are origin + basis @ working. No basis means I.
        moment_basis: The scores are the user's @ this. None means I.
        bounds: The least and greatest values of each parameter.
        response: How the scores depend on each row's outcome; None if they are not of rows.
        sizes: For a total, each row's part in the size that multiplies the mean.
    """

    equation: _core.Equation
    search: Search
    moments: int = 1
    origin: Floats | float = 0.0
    basis: Floats | None = None
    moment_basis: Floats | None = None
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    response: Response | None = None
    sizes: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.search.start)

    @property
    def fits_exactly(self) -> bool:
        """Whether the scores at the start are only rounding errors."""
        rounding = 1e-13 * np.abs(self.search.start).max() + 5e-16 * np.abs(self.origin).max()
        return bool(np.abs(self.equation.scores(self.search.start)).mean() <= rounding)

    @cached_property
    def inverse_basis(self) -> Floats:
        return np.eye(self.size) if self.basis is None else inverse(self.basis)

    def to_user(self, working: Floats) -> Floats:
        return self.origin + (working if self.basis is None else self.basis @ working)

    def to_working(self, theta: Floats) -> Floats:
        return self.inverse_basis @ (theta - self.origin)

    def started(self, start: Floats) -> EstimatingEquations:
        return replace(self, search=replace(self.search, start=start))


# Gives the working root of a cheap system, from which a dear one can start; None if it finds none.
Pilot = Callable[[EstimatingEquations], Floats | None]


@dataclass(frozen=True)
class Comparison:
    """Of each other arm with the ``reference``. ``named`` says whether the user named it."""

    scale: str
    reference: int
    named: bool


@dataclass(frozen=True, eq=False)
class Question:
    """An estimand bound to the columns of one pair of samples.

    ``systems`` gives the equations under a scorer; their parameters, in order, are ``names``.
    An error among them stands for one parameter that has none.
    ``rising`` lists the positions of parameters that cannot fall along that list.
    ``columns`` are those that it names, and ``function`` gives a user's function at some θ.
    ``levels`` are those whose shares the parameters are. The scorer's y must be the ``outcome``,
    which may be worked out from several of the user's. ``subject`` is the one that it is about.
    With a treatment it is about one ``arm``, and may be reported only through a ``comparison``.
    """

    names: list[str]
    systems: Callable[[Scorer, Pilot], Sequence[EstimatingEquations | TooLittleSupport]]
    rising: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    columns: tuple[Hashable, ...] = ()
    function: Callable[[Floats], Watch] | None = None
    levels: Column | None = None
    outcome: Outcome | None = None
    subject: Outcome | None = None
    arm: int | None = None
    comparison: Comparison | None = None


class TooLittleSupport(InputError):
    """The data say too little about some parameters. The others can still be answered."""


class Estimand(Configurable, ABC):
    """A parameter of the target that estimating equations define."""

    label: str | None = None  # the user's name for it

    @abstractmethod
    def bind(self, samples: Samples) -> Question:
        """Return the question about the samples' own outcome."""

    def suits(self, outcome: Outcome) -> bool:
        """Whether it is asked of this outcome when none is named."""
        return not outcome.is_text

    def model_columns(self, samples: Samples) -> Names:
        """The columns that hold a model's output, which the learners are always given."""
        return ()

    def require_suited(self, outcome: Outcome) -> None:
        if outcome.is_text and not self.suits(outcome):
            subject = f"y_source (column {outcome.name!r})" if outcome.name else "y_source"
            raise InputError(
                f"{subject} holds text, such as {listing(outcome.levels.labels())}, and "
                f"{type(self).__name__} needs numbers. Use Share(), or code it as numbers, such "
                "as y == 'yes' for a proportion."
            )

    def ask(self, samples: Samples, outcome: Outcome) -> Question:
        self.require_suited(outcome)
        own = samples if outcome is samples.outcome else about(samples, outcome)
        require_ordinary_scale(own.y, "y_source")
        return replace(self.bind(own), outcome=outcome)

    def questions(self, samples: Samples, outcomes: list[Outcome] | None) -> list[Question]:
        """Return one for each of these outcomes. None is for all that it suits."""
        every = samples.outcomes.each
        if outcomes is None and len(every) > 1:
            outcomes = list(filter(self.suits, every))
            if not outcomes:
                raise InputError(
                    f"{type(self).__name__} suits no column of y_source. Share() is for text and "
                    "other outcomes of few values, and the others are for numbers. Name a column "
                    "with outcome= to ask all the same."
                )
        return [replace(self.ask(samples, each), subject=each) for each in outcomes or every]

    def named_questions(self, samples: Samples, outcomes: list[Outcome] | None) -> list[Question]:
        """The same, under any name that the user gave."""
        found, label = self.questions(samples, outcomes), self.label
        return found if label is None else [_named(each, label) for each in found]

    def snapshot(self) -> Estimand:
        """Return a copy that no later change reaches. Functions are shared, and watched."""
        functions = {
            id(value): value
            for value in vars(self).values()
            if callable(value) or isinstance(value, scipy.LowLevelCallable)
        }
        return copy.deepcopy(self, functions)


Estimands = Estimand | Sequence[Estimand] | Mapping[Any, Estimand]


def questions_of(
    estimands: list[Estimand], samples: Samples, outcomes: list[Outcome] | None
) -> list[Question]:
    """Return them estimand by estimand, then outcome by outcome, then arm by arm."""
    if samples.arms is None:
        return [own for each in estimands for own in each.named_questions(samples, outcomes)]
    arms = [samples.in_arm(arm) for arm in range(len(samples.arms))]
    return [
        replace(question, arm=arm)
        for each in estimands
        for alike in zip(*(each.named_questions(own, outcomes) for own in arms), strict=True)
        for arm, question in enumerate(alike)
    ]


def _named(question: Question, label: str) -> Question:
    names = [f"{label}: {name}" for name in question.names]
    return replace(question, names=[label] if len(names) == 1 else names)


def about(samples: Samples, outcome: Outcome) -> Samples:
    """An arm that never answered borrows the others' rows, to name what will be declined."""
    if samples.arms is not None and not np.any(samples.labelled & outcome.answered):
        samples = replace(samples, weights=np.ones(len(samples.weights)))
    return samples.about(outcome)


def require_ordinary_scale(values: Floats, name: str) -> None:
    if np.abs(values).max() > _MAX_SCALE or 0 < np.ptp(values) < 1 / _MAX_SCALE:
        raise InputError(
            f"{name} runs from {values.min():.3g} to {values.max():.3g}, a scale whose powers "
            "floating point cannot hold. Change its units."
        )


def inverse(basis: Floats) -> Floats:
    return np.linalg.inv(basis).astype(np.float64)


def as_names(names: Any) -> list[str]:
    single = isinstance(names, str) or not np.iterable(names)
    return [str(name) for name in ([names] if single else names)]


def as_estimands(estimand: Any) -> list[Estimand]:
    """Return copies of one estimand, a list of them, or a dict of them by name."""
    given = list(estimand.values()) if isinstance(estimand, Mapping) else estimand
    estimands = list(given) if isinstance(given, list | tuple) else [given]
    for each in estimands or [estimand]:
        if isinstance(each, type) and issubclass(each, Estimand):
            raise InputError(f"estimand must be an instance: write {each.__name__}().")
        if not isinstance(each, Estimand):
            raise InputError(
                "estimand must be such as Mean(), Quantile(0.5) or Moment(g, start), or a list "
                f"or dict of them, not {each!r}."
            )
    copies = [each.snapshot() for each in estimands]
    for each, label in zip(copies, estimand if isinstance(estimand, Mapping) else (), strict=False):
        each.label = str(label)
    return copies
