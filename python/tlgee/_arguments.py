"""Checks of plain arguments, and the parameter handling that scikit-learn users expect."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tlgee._typing import Floats
from tlgee.errors import InputError

# The most that one array asked for by an argument may take.
MOST_BYTES = 8 * 2**30


def whole_number(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if most is not None and value > most:
        raise InputError(f"{name} must be at most {most:,}, not {value:,}.")
    return int(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_floats(value: Any, name: str) -> Floats:
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers: {error}.") from None


def numbers(value: Any, name: str) -> Floats:
    """Return a finite number, or a list of them, as a new vector."""
    values = np.array(as_floats(value, name), ndmin=1)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name} must be a finite number or a list of them, not {value!r}.")
    return values


def probabilities(value: Any, name: str) -> Floats:
    values = numbers(value, name)
    if values.min() <= 0 or values.max() >= 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return values


def probability(value: Any, name: str) -> float:
    if np.ndim(value) != 0:
        raise InputError(f"{name} must be one number between 0 and 1, not {value!r}.")
    return float(probabilities(value, name)[0])


def positive_number(value: Any, name: str) -> float:
    if np.ndim(value) != 0 or numbers(value, name)[0] <= 0:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def function(value: Any, name: str) -> Any:
    if not callable(value):
        raise InputError(f"{name} must be a function, not {value!r}.")
    return value


def position_of(names: Sequence[str], name: str | int | None) -> int:
    """Return the position of a parameter, given by name or position. None means the only one."""
    if name is None and len(names) == 1:
        return 0
    if isinstance(name, str) and name in names:
        return names.index(name)
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    raise InputError(f"name must be one of {list(names)}, or its position, not {name!r}.")


def seed_of(random_state: Any) -> int:
    """Return the whole number that seeds everything. None takes a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return whole_number(random_state, "random_state", least=0)


def require_memory(shape: tuple[int, int], what: str, remedy: str) -> None:
    size = 8 * shape[0] * shape[1]
    if size > MOST_BYTES:
        raise InputError(
            f"{what} would be {shape[0]:,} × {shape[1]:,} numbers, {size / 2**30:,.1f} GiB; "
            f"the limit is {MOST_BYTES // 2**30} GiB. {remedy}"
        )


def arguments_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations may use names that only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


class Configurable:
    """An object that keeps each argument of its constructor in an attribute of the same name."""

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """Return the arguments. With ``deep``, also those inside them, as "imputer__model"."""
        params = {name: getattr(self, name) for name in arguments_of(type(self))}
        for name, value in list(params.items()) if deep else []:
            if hasattr(value, "get_params"):
                params.update({f"{name}__{k}": v for k, v in value.get_params(deep=True).items()})
        return params

    def set_params(self, **params: Any) -> Self:
        own: dict[str, Any] = self.get_params()
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, inner = key.partition("__")
            one_of(name, f"A parameter of {type(self).__name__}", own)
            if inner:
                nested.setdefault(name, {})[inner] = value
            else:
                own[name] = value
        checked = type(self)(**own)
        for name, values in nested.items():
            if not hasattr(own[name], "set_params"):
                raise InputError(f"{name} is {own[name]!r}, which has no parameters to set.")
            own[name].set_params(**values)
        self.__dict__ = checked.__dict__
        return self

    def __repr__(self) -> str:
        defaults = arguments_of(type(self))
        shown = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"
