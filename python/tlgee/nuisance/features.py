"""The covariates as the built-in learners see them: scaled, tamed in the tails, and binned."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.data import Samples

_YEAR = 365.2425
# A date's parts: the days that the source must span for it to recur, its levels, and its values.
_DATE_PARTS: dict[str, tuple[float, int, Callable[[Floats], Floats]]] = {
    "hour": (2, 0, lambda days: np.round(days % 1 * 24, 4)),
    "weekday": (14, 7, lambda days: np.floor(days) % 7),
    "season": (1.2 * _YEAR, 0, lambda days: np.floor(days % _YEAR)),
}


class Encoder:
    """How columns become features, planned on the rows first given. It keeps none of them."""

    def __init__(
        self, values: Floats, first_rows: int, levels: Sequence[int], untamed: Sequence[int] = ()
    ) -> None:
        self.encodings = _core.BinnedFeatures.plan(values, first_rows, levels, untamed=untamed)

    @classmethod
    def of_guides(cls, guides: Sequence[Floats], first_rows: int) -> Encoder:
        """Guides are columns made of earlier fits."""
        return cls(_matrix(guides), first_rows, [0] * len(guides))

    @property
    def width(self) -> int:
        return len(self.encodings)

    def encode(self, columns: Sequence[Floats] | Floats) -> _core.BinnedFeatures:
        values = columns if isinstance(columns, np.ndarray) else _matrix(columns)
        return _core.BinnedFeatures(values, self.encodings)


class CovariateEncoder(Encoder):
    """Adds the parts of dates."""

    def __init__(self, samples: Samples) -> None:
        covariates = samples.covariates
        self._parts = [
            (j, part)
            for j, name in enumerate(covariates.names)
            if name in covariates.dates
            for part, (days, _, _) in _DATE_PARTS.items()
            if np.fmax.reduce(own := covariates.values[: samples.n, j]) - np.fmin.reduce(own) > days
        ]
        self._origins = [*range(len(covariates.names)), *(j for j, _ in self._parts)]
        levels = [0 if names is None else len(names) for names in covariates.levels]
        levels += [_DATE_PARTS[part][1] for _, part in self._parts]
        super().__init__(self.columns(samples), samples.n, levels)

    def columns(self, samples: Samples) -> Floats:
        values = samples.covariates.values
        parts = [_DATE_PARTS[part][2](values[:, j]) for j, part in self._parts]
        return np.asfortranarray(np.vstack([values.T, *parts]).T if parts else values)

    def covariate_of(self, feature: int) -> int:
        return self._origins[self.encodings[feature].covariate]


def _matrix(columns: Sequence[Floats]) -> Floats:
    return np.array(columns).T if len(columns) else np.empty((0, 0))


class FeatureStore:
    """One pair of samples' covariates, encoded once for all repeats, resamples and outcomes."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._encoded: dict[CovariateEncoder, _core.BinnedFeatures] = {}

    @cached_property
    def encoder(self) -> CovariateEncoder:
        return CovariateEncoder(self._samples)

    @cached_property
    def columns(self) -> Floats:
        """What its own encoder reads."""
        return self.encoder.columns(self._samples)

    def encoded_by(self, encoder: CovariateEncoder) -> _core.BinnedFeatures:
        if encoder not in self._encoded:
            self._encoded[encoder] = encoder.encode(encoder.columns(self._samples))
        return self._encoded[encoder]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_encoded": {}}
