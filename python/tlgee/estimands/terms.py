"""The design matrix of a regression, over all N rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import require_memory
from tlgee._typing import Bools, Floats, Ints
from tlgee.data import Samples
from tlgee.data.names import label
from tlgee.errors import InputError
from tlgee.estimands.base import require_ordinary_scale
from tlgee.estimands.formula import evaluate_formula, require_complete
from tlgee.estimands.scorer import at_rows

INTERCEPT = "Intercept"
_MAX_TERMS = 1000
_COLLINEARITY_TOLERANCE = 1e-12
_ROWS_TO_SCREEN = 16


@dataclass(frozen=True, eq=False)
class Whitened:
    """Terms that are orthonormal over the rows that define the estimand: values = raw @ basis.

    ``levels`` marks the rows of each category among the raw terms.
    """

    values: Floats
    basis: Floats
    levels: list[Bools]


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    names: list[str]
    values: Floats  # N × p, in Fortran order
    role: str
    columns: tuple[Hashable, ...]

    def __post_init__(self) -> None:
        for name, column in zip(self.names, self.values.T, strict=True):
            require_ordinary_scale(column, f"The {self.role} {name!r}")

    @property
    def has_intercept(self) -> bool:
        return self.names[0] == INTERCEPT

    @cached_property
    def _levels(self) -> list[Bools]:
        """The rows of each term that is 0 or 1, and those of none of them."""
        head = self.values[:_ROWS_TO_SCREEN]
        suspects = (self.values[:, j] for j in np.flatnonzero(np.isin(head, [0, 1]).all(axis=0)))
        levels = [each == 1 for each in suspects if np.isin(each, [0, 1]).all() and not each.all()]
        return [*levels, ~np.any(levels, axis=0)] if levels else []

    def at(self, rows: Ints) -> Floats:
        return at_rows(self.values, rows)

    def whitened(self, rows: Ints, samples: dict[str, Ints]) -> Whitened:
        """Check that the terms are independent in each sample, and whiten them over the last."""
        for sample, own in samples.items():
            centre = self.at(own).mean(axis=0) * self.has_intercept
            centre[0] = 0
            centred = np.subtract(self.at(own), centre, order="F")
            # A constant's mean may be off by a rounding error.
            centred[:, 1:][:, np.ptp(centred[:, 1:], axis=0) == 0] *= not self.has_intercept
            basis = self._orthonormal_basis(_core.cross(centred, centred) / len(own), sample)
        values = _core.multiply(np.subtract(self.at(rows), centre, order="F"), basis)
        basis[0] -= centre @ basis
        return Whitened(values, basis, [each[rows] for each in self._levels])

    def _orthonormal_basis(self, gram: Floats, sample: str) -> Floats:
        """Gram-Schmidt in the inner product ``gram``."""
        basis = np.eye(len(gram))
        for j, name in enumerate(self.names):
            basis[:, j] -= basis[:, :j] @ (basis[:, :j].T @ gram[:, j])
            left = basis[:, j] @ gram @ basis[:, j]
            if not left > _COLLINEARITY_TOLERANCE * gram[j, j]:
                shares = np.abs(basis[:j, j]) * np.sqrt(np.diag(gram)[:j])
                others = [
                    repr(self.names[k]) for k in np.flatnonzero(shares > 1e-6 * gram[j, j] ** 0.5)
                ]
                fault = f"is collinear with {', '.join(others)}" if others else "is constant"
                raise InputError(f"The {self.role} {name!r} {fault} in {sample}. Leave it out.")
            basis[:, j] /= np.sqrt(left)
        return basis


def build_design(samples: Samples, terms: Any, role: str = "term") -> DesignMatrix:
    """``terms`` is a list of column names or positions, one of them, or a formula's right side."""
    if isinstance(terms, str) and terms not in samples.source.names:
        return _from_formula(samples, terms, role)
    keys = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    columns, names = tuple(map(samples.name_of, keys)), [INTERCEPT]
    blocks = [np.ones((1, len(samples.weights)))]
    for name in columns:
        covariate = samples.covariate(name)
        require_complete(np.isnan(covariate.values), name, role)
        if covariate.levels is None:
            names.append(label(name))
            blocks.append(covariate.values[None])
        else:
            levels, codes = samples.levels(name)
            names += [f"{label(name)}[T.{level}]" for level in levels.labels()[1:]]
            _require_room(len(codes), len(names), role)
            blocks.append(codes == np.arange(1, len(levels))[:, None])
    _require_room(len(samples.weights), len(names), role)
    return DesignMatrix(names, np.concatenate(blocks, dtype=np.float64).T, role, columns)


def _require_room(rows: int, count: int, role: str) -> None:
    if count > _MAX_TERMS:
        raise InputError(f"There are {count:,} {role}s; the limit is {_MAX_TERMS:,}. Merge levels.")
    require_memory((rows, count), f"The {role}s", f"Use fewer {role}s.")


def _from_formula(samples: Samples, text: str, role: str) -> DesignMatrix:
    matrix, columns = evaluate_formula(samples, text, role)
    names = list(matrix.model_spec.column_names)
    if not names:
        raise InputError(f"The formula {text!r} has no {role}s.")
    _require_room(len(samples.weights), len(names), role)
    values = np.asfortranarray(matrix.toarray(), dtype=np.float64)
    for name in np.array(names)[~np.isfinite(values).all(axis=0)][:1]:
        raise InputError(f"The {role} {str(name)!r} is NaN or infinite in some rows.")
    return DesignMatrix(names, values, role, columns)
