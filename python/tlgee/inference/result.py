"""What ``Transfer.estimate`` returns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from tlgee._arguments import as_floats, one_of, probability
from tlgee._arguments import function as as_function
from tlgee._tables import Summary, data_frame
from tlgee._typing import Floats, Ints
from tlgee.errors import InputError
from tlgee.estimands.base import as_names
from tlgee.inference.account import account
from tlgee.inference.analysis import Analysis
from tlgee.inference.base import HypothesisTest
from tlgee.inference.contrasts import Contrasts, combine, pick, themselves, values_of
from tlgee.inference.corrections import Correction, Corrections
from tlgee.inference.facts import design_notes, labels_fact, sample_facts, scope_fact
from tlgee.inference.labels import Labels
from tlgee.inference.reference import Reference
from tlgee.inference.region import Region, Transform

_SPELLED_OUT = {
    "drw-mi": "density-ratio weighting with multiple imputation: doubly robust",
    "drw": "density-ratio weighting alone",
    "mi": "multiple imputation alone",
}


class Result:
    """Estimates for the target, with tests and intervals that are computed when they are asked for.

    Attributes:
        names: The name of each of the p parameters.
        params: Their estimates. One that the data cannot answer is NaN.
        method: "drw-mi", "drw", "mi" or "source"; with labels in the target, "pooled" or "labels".
        scope: "population" or "sample".
        notes: Why, for each name whose estimate is NaN.
    """

    def __init__(
        self,
        analysis: Analysis,
        contrasts: Contrasts | None = None,
        names: list[str] | None = None,
        tabulated: bool = False,
    ) -> None:
        self.analysis, self.is_contrast = analysis, contrasts is not None
        self._tabulated = tabulated
        self._contrasts = contrasts or themselves(range(len(analysis.names)))
        self.names = list(analysis.names if names is None else names)
        self.method, self.scope = analysis.recipe.method, analysis.recipe.scope
        self.params = values_of(self._contrasts, analysis.params)
        self._answered = ~np.isnan(self.params)
        self.notes = {
            self.names[k]: next(
                analysis.reason(j, self.is_contrast)
                for j, _ in self._contrasts[k]
                if j in analysis.errors
            )
            for k in np.flatnonzero(~self._answered).tolist()
        }
        self._intervals: dict[tuple[float, bool, bool], Floats] = {}

    @property
    def labels(self) -> Labels | None:
        """What each parameter is, unless the user combined them."""
        if self.is_contrast:
            return self.analysis.reported if self._tabulated else None
        return self.analysis.labels

    @contextmanager
    def _running(self, label: str) -> Iterator[None]:
        with self.analysis.recipe.runtime.running(label):
            self.analysis.require_unchanged()
            yield

    @cached_property
    def corrections(self) -> Corrections:
        """For each name, what moved its estimate or widened its 95% interval, and by how much."""
        return self._corrections(0.05)

    def _corrections(self, alpha: float) -> Corrections:
        analysis = self.analysis
        found: list[list[Correction]] = [[] for _ in self.names]
        with self._running("inference"):
            each = account(analysis, pick(self._contrasts, np.flatnonzero(self._answered)), alpha)
        for k, corrections in zip(np.flatnonzero(self._answered), each, strict=True):
            found[k] = corrections
        critical = self._where_answered(
            lambda rows: np.array(analysis.inference.critical_values(rows, alpha))
        )
        return Corrections(self.names, found, critical)

    def _where_answered(self, compute: Callable[[Contrasts], Floats], *shape: int) -> Floats:
        values = np.full((len(self.names), *shape), np.nan)
        if self._answered.any():
            with self._running("inference"):
                values[self._answered] = compute(
                    pick(self._contrasts, np.flatnonzero(self._answered))
                )
        return values

    @cached_property
    def bse(self) -> Floats:
        """The standard errors. A quantile at a heavy atom has none, so its entry is NaN."""
        return self._where_answered(self.analysis.inference.standard_errors)

    def cov_params(self) -> Floats:
        """Return the p × p covariance of the estimates."""
        covariance = np.full((len(self.names),) * 2, np.nan)
        covariance[:, self._answered] = self._where_answered(
            self.analysis.inference.covariance, int(self._answered.sum())
        )
        return covariance

    def conf_int(
        self, alpha: float = 0.05, method: str | None = None, simultaneous: bool = False
    ) -> Floats:
        """Return the p × 2 confidence intervals at level 1 − alpha.

        Args:
            alpha: The chance of missing.
            method: None inverts the likelihood-ratio test ("el"), or for DRW and MI runs the
                "bootstrap". "wald" is the estimate ± a multiple of its standard error.
            simultaneous: Whether all p intervals must hold at once.
        """
        inference, alpha = self.analysis.inference, probability(alpha, "alpha")
        wald = one_of(method or inference.name, "method", [inference.name, "wald"]) == "wald"
        key = alpha, bool(simultaneous), wald
        if key not in self._intervals:
            low, high = self._ends(*key).T
            # An estimate may have been clipped, sorted or rescaled since its interval was found.
            self._intervals[key] = np.column_stack(
                [np.minimum(low, self.params), np.maximum(high, self.params)]
            )
        return self._intervals[key].copy()

    def _ends(self, alpha: float, simultaneous: bool, wald: bool) -> Floats:
        analysis = self.analysis
        ends = self._where_answered(
            lambda rows: analysis.intervals(rows, alpha, simultaneous, wald), 2
        )
        if not self.is_contrast:
            return np.column_stack([*map(analysis.tidy, ends.T)])
        return ends if self.labels is None else np.clip(ends.T, *analysis.reported_bounds.T).T

    def test(self, value: Any) -> HypothesisTest:
        """Test that the parameters equal ``value``.

        ``value`` is one number for all, p numbers, or a dict by name or position. Parameters that
        the dict leaves out, or whose number is NaN or None, are free and profiled out.
        """
        values = self._by_parameter(value, "value", np.nan)
        fixed = ~np.isnan(values)
        if not fixed.any() or np.isinf(values).any():
            raise InputError("value must fix at least one parameter, at a finite number.")
        for k in np.flatnonzero(fixed & ~self._answered)[:1]:
            raise InputError(f"{self.names[k]!r} has no estimate. {self.notes[self.names[k]]}")
        with self._running("testing"):
            return self._test(np.flatnonzero(fixed), values[fixed])

    def _test(self, positions: Ints, values: Floats) -> HypothesisTest:
        return self.analysis.test(pick(self._contrasts, positions), values)

    def overid_test(self) -> HypothesisTest:
        """Test that all r > p moments can hold at once: 2ℓ(θ̂) against χ² with r − p degrees."""
        with self._running("testing"):
            return self.analysis.inference.overid_test()

    def contrast(self, weights: Any, names: Sequence[str] | None = None) -> Result:
        """Return the result for linear combinations of the parameters.

        ``weights`` is p numbers or a dict by name or position, or a list of those.
        """
        single = _is_keyed(weights) or not np.iterable(weights)
        lines = [weights] if single or not any(map(np.iterable, weights)) else list(weights)
        matrix = np.array([self._by_parameter(line, "weights", 0.0) for line in lines])
        if not np.isfinite(matrix).all() or not all(combine(self._contrasts, w) for w in matrix):
            raise InputError("Each contrast needs finite weights that are not all zero.")
        labels = [self._describe(line) for line in matrix] if names is None else as_names(names)
        if len(labels) != len(matrix):
            raise InputError(f"names has {len(labels)} entries for {len(matrix)} contrasts.")
        return self._combined(matrix, labels)

    def _combined(self, matrix: Floats, names: list[str]) -> Result:
        return Result(self.analysis, [combine(self._contrasts, line) for line in matrix], names)

    def transform(
        self, function: Callable[[Floats], Any], names: Sequence[str] | None = None
    ) -> Result:
        """Return the result for ``function(params)``, which gives one number or several.

        An interval holds the values that it takes over the parameters' confidence region, so it
        stays within the function's range. A standard error is the delta method's.
        """
        return _Transformed(self, function, names)

    def _region(self) -> Region:
        return Region(self.analysis, self._contrasts, self.is_contrast)

    def _composed(self, function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        """Return a function of ``params`` as a function of the region's coordinates."""
        return function

    def _by_parameter(self, given: Any, argument: str, default: float) -> Floats:
        count = len(self.names)
        if not _is_keyed(given):
            values = as_floats(given, argument)
            if values.shape not in [(), (count,)]:
                raise InputError(f"{argument} has shape {values.shape} for {count} parameters.")
            return np.full(count, values)
        positions: dict[Any, int] = {k: k for k in range(count)}
        positions.update({name: k for k, name in enumerate(self.names)})
        values = np.full(count, default)
        for key, number in given.items():
            if key not in positions:
                raise InputError(f"{argument} names {key!r}; the parameters are {self.names}.")
            if np.ndim(number) != 0:
                raise InputError(f"{argument} must have one number for {key!r}, not {number!r}.")
            values[positions[key]] = as_floats(number, argument)
        return values

    def _describe(self, weights: Floats) -> str:
        terms = []
        for k in np.flatnonzero(weights):
            sign, size = "-" if weights[k] < 0 else "+", abs(weights[k])
            terms.append(f"{sign} {'' if size == 1 else f'{size:g} '}[{self.names[k]}]")
        return " ".join(terms).removeprefix("+ ")

    def _columns(self, alpha: float) -> dict[str, Any]:
        low, high = self.conf_int(alpha).T
        return {
            "name": self.names,
            "estimate": self.params,
            "std_err": self.bse,
            "lower": low,
            "upper": high,
        }

    def to_frame(self, alpha: float = 0.05, backend: str = "pandas") -> Any:
        """Return a row for each parameter, as a "pandas", "polars" or "pyarrow" table.

        Columns give each one's subgroup, arm, outcome and level, if it has them.
        """
        figures = self._columns(alpha)
        labels = {} if self.labels is None else self.labels.columns([*figures, "note"])
        columns = {"name": self.names} | labels | figures
        if self.notes:
            columns["note"] = [self.notes.get(name, "") for name in self.names]
        return data_frame(columns, backend, index="name")

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return a table of the estimates and intervals, which prints as text or in a notebook."""
        recipe, inference = self.analysis.recipe, self.analysis.inference
        labels, columns = recipe.labels, self._columns(alpha)
        samples = (recipe.nuisances if labels is None else labels.given).samples
        kind = (
            "empirical likelihood"
            if inference.name == "el"
            else f"{recipe.n_boot} bootstrap refits"
        )
        wald_count = int(
            np.nansum(self._where_answered(lambda rows: np.array(inference.contains_wald(rows))))
        )
        if wald_count:
            kind = "Wald's method joined with empirical likelihood"
            kind += (
                ""
                if wald_count == self._answered.sum()
                else f" for {wald_count}, and the latter for the rest"
            )
        facts = [
            *sample_facts(samples),
            *([] if labels is None else [labels_fact(int(labels.rows.sum()), self.method)]),
            scope_fact(recipe.scoring),
            f"{100 * (1 - alpha):g}% intervals by {kind}",
        ]
        if not recipe.nuisances.corrected:
            facts[-1] += ", with no corrections"
        asked = [] if recipe.nuisances.samples.labels else self.analysis.questions
        notes = [*recipe.remarks, *design_notes(samples, asked)]
        notes += [f"{name}: {note}" for name, note in self.notes.items()]
        corrections = self.corrections if alpha == 0.05 else self._corrections(alpha)
        notes += corrections.in_words(self.bse, Reference().critical(alpha))
        if np.isnan(self.bse[self._answered]).any():
            notes.append(
                "A quantile on tied or extreme outcomes has an interval but no standard error."
            )
        headers = ["", "estimate", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        title = f"Transfer by {self.method.upper()} ({_SPELLED_OUT.get(self.method)})"
        if self.method == "pooled":
            title = "Doubly robust transfer, from the source and the target's labels together"
        elif recipe.scoring.of_labels:
            title = "The target's own labels" + (", with the source" if recipe.controls else "")
        elif not recipe.scoring.transfers:
            weighted = recipe.scoring.calibrated
            title = "The source, " + ("weighted to the margins" if weighted else "with no transfer")
        return Summary(title, facts, dict(zip(headers, columns.values(), strict=True)), notes)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={value:.6g}" for name, value in zip(self.names[:8], self.params, strict=False)
        )
        return f"<Result by {self.method}: {shown}{', ...' if len(self.names) > 8 else ''}>"


class _Transformed(Result):
    """Its contrasts are the function's gradients, which give all but its intervals and tests."""

    def __init__(
        self, of: Result, function: Any, names: Sequence[str] | None, tabulated: bool = False
    ) -> None:
        self._of = of
        with of._running("inference"):
            self._transform = Transform(
                of._region(), of._composed(as_function(function, "function"))
            )
        count = len(self._transform.values)
        given = getattr(function, "__name__", "<lambda>").replace("<lambda>", "f")
        labels = [f"{given}[{k}]" for k in range(count)] if count > 1 else [given]
        labels = labels if names is None else as_names(names)
        if len(labels) != count:
            raise InputError(f"names has {len(labels)} entries for {count} values.")
        super().__init__(of.analysis, self._transform.contrasts, labels, tabulated)
        self.params = self._transform.values

    def _region(self) -> Region:
        return self._of._region()

    def _composed(self, function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        return partial(_of_values, function, self._transform)

    def _combined(self, matrix: Floats, names: list[str]) -> Result:
        return self.transform(partial(_weighted_sums, matrix), names)

    def _ends(self, alpha: float, simultaneous: bool, wald: bool) -> Floats:
        if wald:
            return super()._ends(alpha, simultaneous, wald)
        level = alpha / max(int(self._answered.sum()), 1) if simultaneous else alpha
        with self._running("inference"):
            return self._transform.intervals(level)

    def _test(self, positions: Ints, values: Floats) -> HypothesisTest:
        return self._transform.test(positions, values)


def result_of(analysis: Analysis) -> Result:
    """Return the parameters that the user asked for: effects, and not the arms behind them."""
    effects, names = analysis.effects, analysis.reported.names
    if not effects.compares:
        return Result(analysis)
    if effects.linear:
        return Result(analysis, effects.tangents(analysis.params), names, True)
    return _Transformed(Result(analysis), effects, names, True)


def _of_values(function: Callable[[Floats], Any], inner: Transform, params: Floats) -> Any:
    return function(inner(params))


def _weighted_sums(matrix: Floats, values: Floats) -> Floats:
    """A value that is NaN spoils only the sums that it is in."""
    sums: Floats = np.where(matrix != 0, matrix * values, 0).sum(axis=1)
    return sums


def _is_keyed(given: Any) -> bool:
    """A dict, or a pandas Series, whose labels would be lost if it were read in order."""
    return hasattr(given, "items")
