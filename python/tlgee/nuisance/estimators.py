"""Copying, seeding and weighting objects that follow scikit-learn's conventions."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np

from tlgee._arguments import arguments_of
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError, TlgeeError

_WEIGHT = "sample_weight"


def require_methods(model: Any, role: str, *methods: str) -> Any:
    if isinstance(model, type):
        raise InputError(f"{role} must be an instance: write {model.__name__}().")
    for method in methods:
        if not hasattr(model, method):
            raise InputError(f"{role} needs a {method} method, which {model!r} lacks.")
    return model


@contextmanager
def blaming(model: Any, method: str, advice: Callable[[], str] = str) -> Iterator[None]:
    """Report a model's own failure as such."""
    try:
        yield
    except MemoryError, TlgeeError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(model).__name__}.{method} failed with {type(error).__name__}: {error}{advice()}"
        ) from error


def parts_of(model: Any) -> list[Any]:
    """Return the model and everything nested in it."""
    return [model, *(model.get_params().values() if hasattr(model, "get_params") else [])]


def steps_of(model: Any) -> list[tuple[str, Any]]:
    """Return a Pipeline's named steps, and none for any other model."""
    return list(model.steps) if hasattr(model, "named_steps") else []


def unfitted_copy(model: Any) -> Any:
    if isinstance(model, list | tuple):
        return list(map(unfitted_copy, model))
    if hasattr(model, "__sklearn_clone__"):
        return model.__sklearn_clone__()
    if hasattr(model, "get_params"):
        own = {name: value for name, value in model.get_params().items() if "__" not in name}
        with suppress(TypeError):  # its parameters are not those of its constructor
            return type(model)(**copy.deepcopy(own))
    return copy.deepcopy(model)


def fresh_copy(model: Any, seed: int) -> Any:
    """Return an unfitted copy, with every random_state that the user left unset seeded."""
    clone = unfitted_copy(model)
    seed %= 2**31
    if hasattr(clone, "get_params") and hasattr(clone, "set_params"):
        unset = [
            name
            for name, value in clone.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        clone.set_params(**dict.fromkeys(unset, seed))
    for part in parts_of(clone):  # a plain object, such as a shuffling splitter, has no set_params
        if not hasattr(part, "set_params") and getattr(part, "random_state", 0) is None:
            part.random_state = seed
    return clone


def resampled(rows: Ints, weights: Floats, rng: np.random.Generator) -> Ints:
    """Repeat rows in proportion to their weights, by systematic sampling."""
    edges = np.cumsum(weights[rows])
    points = (np.arange(len(rows)) + rng.random()) * (edges[-1] / len(rows))
    repeated: Ints = rows[np.searchsorted(edges[:-1], points, side="right")]
    return repeated


def fit_with_weights(model: Any, X: Any, y: Any, weights: Floats) -> bool:
    """Fit the model, unless it cannot pass weights to all its predictors. Return whether it did."""
    predictors = [each for each in parts_of(model) if _predicts(each) and not _wraps(each)]
    if not _wraps(model):
        if _takes_weights(model):
            model.fit(X, y, sample_weight=weights)
        return _takes_weights(model)
    if not all(map(_takes_weights, predictors)):
        return False
    for routed, keyword in _routes(model):
        with suppress(TypeError, ValueError, NotImplementedError), _routing(routed):
            model.fit(X, y, **{keyword: weights})
            return True
    return False


def _routes(model: Any) -> Iterator[tuple[bool, str]]:
    """Whether to route metadata, and the keyword: as the user set it up, as asked, or by name."""
    if hasattr(model, "get_metadata_routing"):
        if sys.modules["sklearn"].get_config()["enable_metadata_routing"]:
            yield True, _WEIGHT
        with _routing(True):
            for part in filter(_takes_weights, parts_of(model)[1:]):
                with suppress(
                    AttributeError, TypeError
                ):  # it is not scikit-learn's, or only routes
                    part.set_fit_request(sample_weight=_predicts(part))
                    part.set_score_request(sample_weight=True)
        yield True, _WEIGHT
    yield False, _keyword(model)


def _keyword(model: Any) -> str:
    if steps := steps_of(model):
        return f"{steps[-1][0]}__{_keyword(steps[-1][1])}"
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return _WEIGHT if inner is None or _takes_weights(model) else _keyword(inner)


def _routing(enabled: bool) -> Any:
    sklearn = sys.modules.get("sklearn")
    known = sklearn is not None and "enable_metadata_routing" in sklearn.get_config()
    return (
        sklearn.config_context(enable_metadata_routing=enabled)
        if sklearn and known
        else nullcontext()
    )


def _takes_weights(model: Any) -> bool:
    return hasattr(model, "fit") and _WEIGHT in arguments_of(model.fit)


def _predicts(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "predict")


def _wraps(model: Any) -> bool:
    return any(map(_predicts, parts_of(model)[1:]))
