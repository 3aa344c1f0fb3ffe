"""What a learner is asked to do: minimise a loss over some rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlgee import _core
from tlgee._typing import Floats, Ints

# Numerical bounds on a logit or a log ratio, and on a mean at the end of its range, in its unit.
MAX_LOGIT = 15.0
_MIN_MEAN = 1e-4


@dataclass(frozen=True)
class Scale:
    """y = origin + unit × link⁻¹(fit). No shift or rescaling of y changes the fit.

    ``loss`` is "squared", "bernoulli" (logit link), "poisson" (log link), or a divergence's name.
    """

    loss: str
    origin: float = 0.0
    unit: float = 1.0

    def mean(self, fit: Floats) -> Floats:
        if self.loss != "squared":
            fit = np.exp(fit) if self.loss == "poisson" else 1 / (1 + np.exp(-fit))
        return self.origin + self.unit * fit

    def link(self, mean: Floats) -> Floats:
        values = (mean - self.origin) / self.unit
        if self.loss == "squared":
            return values
        values = np.maximum(values, _MIN_MEAN)
        if self.loss == "bernoulli":
            values = np.minimum(values, 1 - _MIN_MEAN)
            values /= 1 - values
        return np.log(values)


@dataclass(frozen=True, eq=False)
class Task:
    """A loss over the first ``len(labels)`` rows, for a fit that stays within ``bounds``.

    ``labels`` are in the user's own units and type. ``groups`` is empty if rows are independent.
    A learner may keep to the ``enough`` rows, if there are any, with those factors on the weights.
    """

    scale: Scale
    labels: NDArray[Any]
    weights: Floats
    groups: Ints
    bounds: tuple[float, float]
    enough: tuple[Ints, Floats] | None = None

    @cached_property
    def thinned(self) -> Task:
        if self.enough is None:
            return self
        rows, factors = self.enough
        groups = self.groups[rows] if len(self.groups) else self.groups
        return Task(
            self.scale, self.labels[rows], self.weights[rows] * factors, groups, self.bounds
        )

    @cached_property
    def compiled(self) -> _core.Task:
        name = self.scale.loss
        find = _core.divergence_loss if name in _core.divergence_names() else _core.regression_loss
        response = (np.asarray(self.labels, np.float64) - self.scale.origin) / self.scale.unit
        return _core.Task(find(name), response, self.weights, self.groups, *self.bounds)
