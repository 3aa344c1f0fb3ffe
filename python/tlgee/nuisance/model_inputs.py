"""The covariates as another library's model, or the user's own, takes them."""

from typing import Any

import numpy as np

from tlgee._arguments import as_floats
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.nuisance.estimators import blaming, parts_of, steps_of

_MOST_INDICATORS = 64
# Pipeline steps that treat all columns alike and take nothing but numbers.
_NUMERIC_STEPS = frozenset(
    [
        *("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler", "Normalizer"),
        *("PowerTransformer", "QuantileTransformer"),
        *("Nystroem", "PCA", "PolynomialFeatures", "SplineTransformer"),
    ]
)


def reads_own_columns(model: Any) -> bool:
    """Whether it holds a Pipeline with a step that takes more than numbers."""
    steps = (step for part in parts_of(model) for _, step in steps_of(part)[:-1])
    return any(type(step).__name__ not in _NUMERIC_STEPS for step in steps)


class NumericCoding:
    """Indicators for levels, and the source's median with an indicator for missing values."""

    def __init__(self, samples: Samples) -> None:
        self._fills: dict[int, float] = {}
        self._levels: dict[int, Ints] = {}
        self._flagged: list[int] = []
        for j, covariate in enumerate(samples.covariates):
            values = covariate.values[: samples.n]
            known = values[~np.isnan(values)]
            if len(known) < len(values):
                self._flagged.append(j)
            if covariate.levels is None:
                self._fills[j] = float(np.median(known)) if len(known) else 0.0
            else:
                counts = np.bincount(known.astype(np.int64))
                self._levels[j] = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]

    def apply(self, values: Floats) -> Floats:
        blocks = [
            values[:, [j]] == self._levels[j]
            if j in self._levels
            else np.nan_to_num(values[:, [j]], nan=self._fills[j])
            for j in range(values.shape[1])
        ]
        return np.hstack([*blocks, np.isnan(values[:, self._flagged])], dtype=np.float64)


class ModelInputs:
    """The N rows under a coding, or with none, as the user gave them."""

    def __init__(
        self, samples: Samples, coding: NumericCoding | None = None, pipeline: bool = False
    ) -> None:
        self._covariates, self._coding, self._pipeline = samples.covariates, coding, pipeline
        self._table = None if coding else samples.tables.stacked(samples.covariates.names)

    def at(self, rows: Ints) -> Any:
        if self._coding is not None:
            return self._coding.apply(self._covariates.values[rows])
        assert self._table is not None
        table = self._table.take(rows).native
        # Several of scikit-learn's transformers fail on Arrow tables.
        arrow = self._pipeline and type(table).__module__.startswith("pyarrow")
        return table.to_pandas() if arrow else table

    def advice(self) -> str:
        """What to add to the message of a model that failed on them."""
        awkward = [c.name for c in self._covariates if c.levels or np.isnan(c.values).any()]
        if self._coding is not None or not awkward:
            return ""
        return (
            f"\nThis model gets the covariates as they are, and {awkward} hold levels or missing "
            "values. If it does not encode and fill them, add a step that does."
        )

    def ask(self, model: Any, method: str, rows: Ints, width: int = 1) -> Floats:
        """Return a method's finite results on these rows, as rows × width."""
        origin = f"{type(model).__name__}.{method}"
        with blaming(model, method, self.advice):
            result = getattr(model, method)(self.at(rows))
        values = as_floats(result, f"The result of {origin}")
        shape = (len(rows),) if width == 1 else (len(rows), width)
        if values.shape not in [shape, (len(rows), width)]:
            raise InputError(f"{origin} returned shape {values.shape}, not {shape}.")
        if not np.isfinite(values).all():
            raise InputError(f"{origin} returned NaN or infinity.")
        return values.reshape(len(rows), width)
