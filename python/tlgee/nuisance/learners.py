"""The function classes that the built-in nuisances are fitted over."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tlgee import _core
from tlgee._arguments import one_of, positive_number, whole_number
from tlgee.errors import InputError
from tlgee.nuisance.crossfit import BuiltinLearner


class Sieve(BuiltinLearner):
    """An adaptive linear sieve over products of up to three lines, hinges, steps and level sets.

    Args:
        size: The most terms beside the intercept. None chooses it by cross-validation on the
            training folds. "test" keeps each term that passes a score test, which is about twenty
            times faster and is what ``Transfer()`` uses.
    """

    def __init__(self, size: int | Literal["test"] | None = None) -> None:
        if isinstance(size, str):
            one_of(size, "size", ["test"])
        elif size is not None:
            whole_number(size, "size", least=0)
        self.size = size

    def compiled(self, guides: int) -> _core.Learner:
        if self.size is None:
            return _core.Sieve(_core.Sieve.BY_CROSS_VALIDATION, guides)
        if self.size == "test":
            return _core.Sieve(_core.Sieve.BY_TESTS, guides)
        return _core.Sieve(_limit(self.size, "size", least=0), guides)


class Network(BuiltinLearner):
    """A fully connected ReLU network, trained by Adam on mini-batches with early stopping.

    Args:
        width: Units in each hidden layer, or a list to choose from. None chooses 16 or 64.
        depth: Hidden layers, or a list to choose from. None chooses 1 or 2. The choice goes to the
            least loss on a fifth of the training rows, which also stops the training.
        epochs: The most passes over the training rows.
        patience: Epochs without a better held-out loss before it stops. None never stops early.
        batch_size: Rows in a mini-batch.
        learning_rate: Adam's step size.
        weight_decay: Each step shrinks the weights by this times the learning rate.
    """

    def __init__(
        self,
        width: int | Sequence[int] | None = None,
        depth: int | Sequence[int] | None = None,
        *,
        epochs: int = 300,
        patience: int | None = 10,
        batch_size: int = 128,
        learning_rate: float = 0.005,
        weight_decay: float = 0.1,
    ) -> None:
        self.width, self.depth, self.epochs, self.patience = width, depth, epochs, patience
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.weight_decay = weight_decay
        self.compiled(0)

    def compiled(self, guides: int) -> _core.Learner:
        rate = positive_number(self.learning_rate, "learning_rate")
        decay = self.weight_decay
        decay = (
            0.0 if np.ndim(decay) == 0 and decay == 0 else positive_number(decay, "weight_decay")
        )
        if rate >= 1 or rate * decay >= 1:
            raise InputError(
                "learning_rate, and its product with weight_decay, must be below 1, not "
                f"{rate:g} and {rate * decay:g}."
            )
        return _core.Network(
            _choices(self.width, "width", [16, 64], most=4096),
            _choices(self.depth, "depth", [1, 2], most=32),
            _limit(self.epochs, "epochs"),
            0 if self.patience is None else _limit(self.patience, "patience"),
            _limit(self.batch_size, "batch_size"),
            rate,
            decay,
        )


def _limit(value: Any, name: str, least: int = 1) -> int:
    """Return an upper limit as the core takes it. One beyond 2³¹ is never reached."""
    return min(whole_number(value, name, least), 2**31)


def _choices(value: Any, name: str, default: list[int], most: int) -> list[int]:
    if value is None:
        return default
    values = [whole_number(each, name) for each in (value if np.ndim(value) else [value])]
    if not values or max(values) > most:
        raise InputError(f"{name} must be from 1 to {most}, not {value!r}.")
    return values


def as_learner(learner: Any) -> BuiltinLearner:
    if learner is None:
        return Sieve()
    if not isinstance(learner, BuiltinLearner):
        raise InputError(
            f"learner must be Sieve() or Network(), not {learner!r}. "
            "A scikit-learn model goes in ClassifierRatio or ModelImputer."
        )
    return learner


DEFAULT_LEARNER = Sieve("test")
