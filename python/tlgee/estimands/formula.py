"""Hands formulaic the columns that a formula reads, as the user has them."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from tlgee.data import Samples
from tlgee.data.names import hint, label
from tlgee.errors import InputError


def evaluate_formula(samples: Samples, text: str, role: str) -> tuple[Any, tuple[Hashable, ...]]:
    """Return formulaic's sparse matrix over all N rows, and the columns that it read."""
    try:
        import formulaic
        import pandas
    except ImportError:
        raise InputError(
            f"{text!r} is no column, and reading it as a formula needs formulaic: install it, "
            f"or give the {role}s as a list."
        ) from None

    def attempt(verbatim: str) -> tuple[Any, tuple[Hashable, ...]]:
        columns = _Columns(samples, text, role, verbatim)
        rows = pandas.DataFrame(index=range(len(samples.weights)))
        with np.errstate(all="ignore"):
            matrix = formula.get_model_matrix(rows, columns, na_action="ignore", output="sparse")
        return matrix, tuple(columns.read)

    try:
        formula: Any = formulaic.Formula(text)
        if not isinstance(formula, formulaic.SimpleFormula):
            raise InputError(f"Give only the right side of the formula {text!r}, in one part.")
        factors = [factor.expr for term in formula for factor in term.factors]
        try:
            return attempt(" ".join(each for each in factors if each.startswith("C(")))
        except formulaic.errors.FactorEvaluationError:  # such as day.dt.month, or bits & 4
            return attempt(text)
    except InputError:
        raise
    except (formulaic.errors.FormulaicError, SyntaxError, TypeError, ValueError) as error:
        raise _explained(error, text, samples) from None


def _explained(error: Exception, text: str, samples: Samples) -> InputError:
    cause = error.__cause__
    if isinstance(cause, InputError):
        return cause
    if isinstance(cause, NameError) and (unknown := re.search("[`'](.*)[`']", str(cause))):
        names = tuple(map(label, samples.source.names))
        return InputError(f"X_source has no column {unknown[1]!r}. {hint(names, unknown[1])}")
    return InputError(f"The formula {text!r} cannot be used: {error}")


class _Columns(Mapping[str, Any]):
    """Reads a column when formulaic asks for it, which its list of variables cannot foretell.

    Whole numbers become floats, which cannot wrap around, and times become days, unless the
    column is named in ``verbatim``.
    """

    def __init__(self, samples: Samples, text: str, role: str, verbatim: str) -> None:
        self._samples, self._role, self._verbatim = samples, role, verbatim
        self._names = {label(name): name for name in samples.source.names}
        # A column called "scale" must not hide the function.
        self._called = set(re.findall(r"(\w+)\s*\(", re.sub("`.*?`", "", text)))
        self.read: dict[Hashable, Any] = {}

    def __contains__(self, key: object) -> bool:
        return key == "Q" if key in self._called else key in self._names

    def __getitem__(self, key: str) -> Any:
        return self._series if key == "Q" and key in self._called else self._series(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.keys() - self._called)

    def __len__(self) -> int:
        return len(self._names.keys() - self._called)

    def _series(self, key: str) -> Any:
        import pandas

        if key not in self._names:
            raise NameError(f"`{key}`")
        name = self._names[key]
        if name not in self.read:
            self.read[name] = pandas.Series(self._values(name, pandas))
        return self.read[name]

    def _values(self, name: Hashable, pandas: Any) -> Any:
        column = self._samples.tables.column(name)
        require_complete(column.missing, name, self._role)
        if column.has_levels:
            levels, codes = self._samples.levels(name)
            categories = levels.labels() if levels.kind == "text" else levels.values
            return pandas.Categorical.from_codes(codes, categories, ordered=True)
        values = column.rows()
        long = values.dtype.kind in "iuO" and max(-int(values.min()), values.max()) > 2**53
        named = re.search(rf"(?<!\w){re.escape(label(name))}(?!\w)", self._verbatim)
        if named and values.dtype.kind == "f" and np.all((values % 1 == 0) & (abs(values) < 2**53)):
            return values.astype(np.int64)  # C() calls a code 1, and not 1.0
        return values if named or long or values.dtype.kind in "bf" else column.numbers()


def require_complete(missing: Any, name: Hashable, role: str) -> None:
    if missing.any():
        raise InputError(
            f"The {role} {name!r} is missing in {missing.sum()} rows, where the regression is "
            "undefined. Fill them in, or leave it out."
        )
