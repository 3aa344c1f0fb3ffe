"""The user's own estimating equations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from tlgee import _core
from tlgee._arguments import as_floats, function, numbers, require_memory
from tlgee._typing import Floats, Ints
from tlgee._watch import Watch
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.estimands.base import Estimand, EstimatingEquations, Pilot, Question, Search, as_names
from tlgee.estimands.integrand import integrand
from tlgee.estimands.probe import NO_INTERPOLATION, Probe, trial_outcomes
from tlgee.estimands.response import Observed, Response, spread, through_values
from tlgee.estimands.row_function import RowFunction
from tlgee.estimands.scorer import Scorer
from tlgee.nuisance.outcome_mean import two_values

MomentFunction = Callable[[Any, Floats, Floats], Any]

_SIGNATURE = "void (double *, double, double *, double *, void *)"
_WATCHED_ROWS = 4096


class Moment(Estimand):
    """The θ that solves E g(X, y, θ) = 0 in the target, with r ≥ p equations, smooth or not.

    Args:
        g: ``g(X, y, theta)`` takes k rows and k outcomes and returns k × r, or k values when
            r = 1. Each row's result must depend on that row alone. X is indexed as the user's was.
            A ``scipy.LowLevelCallable`` of ``void (double *x, double y, double *theta,
            double *out, void *data)`` runs on all threads; ``x`` holds one row's covariates.
        start: The p values where the search begins.
        jacobian: ``jacobian(X, y, theta)`` returns ∂g/∂θ, k × r × p. By default, differences.
        names: A name for each parameter.
        bounds: (least, greatest), each a number or p of them. Results are clipped to them.
    """

    def __init__(
        self,
        g: Any,
        start: Any,
        *,
        jacobian: MomentFunction | None = None,
        names: Sequence[str] | None = None,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        self.g, self.start, self.names, self.bounds = g, start, names, bounds
        self.jacobian = None if jacobian is None else function(jacobian, "jacobian")
        if not isinstance(g, scipy.LowLevelCallable):
            function(g, "g")
        elif g.signature != _SIGNATURE:
            raise InputError(f"A compiled g must be {_SIGNATURE!r}, not {g.signature!r}.")
        self._names(), self._bounds()

    def _names(self) -> list[str]:
        count = len(numbers(self.start, "start"))
        if self.names is None:
            return [f"theta{j}" for j in range(count)]
        names = as_names(self.names)
        if len(names) != count:
            raise InputError(f"names has {len(names)} entries and start has {count}.")
        return names

    def _bounds(self) -> tuple[Floats, Floats]:
        count = np.size(self.start)
        try:
            low, high = (None, None) if self.bounds is None else self.bounds
            low = np.full(count, -np.inf if low is None else low, dtype=np.float64)
            high = np.full(count, np.inf if high is None else high, dtype=np.float64)
            if np.all(low < high):
                return low, high
        except TypeError, ValueError:
            pass
        raise InputError(f"bounds must be (least, greatest), each a number or {count} of them.")

    def bind(self, samples: Samples) -> Question:
        start, trials = numbers(self.start, "start"), trial_outcomes(samples.y, samples.weights)
        if isinstance(self.g, scipy.LowLevelCallable):
            width = self._compiled(samples, np.arange(1)).width
        else:
            width = self._at(samples, start).values.shape[1]
        if width < len(start):
            raise InputError(
                f"g returns {width} moments for {len(start)} parameters. "
                "There must be at least as many moments as parameters."
            )
        checked = "g has a solution" + ("" if self.jacobian is None else " and jacobian is right")
        search = Search(
            start,
            jumps_at=np.sort(samples.y) if width == 1 else None,
            stride=float(np.std(samples.y)) / 10 or 1.0,
            advice=f"Try a start nearer the answer, and check that {checked}. Several "
            "moments that jump at tied outcomes have none: ask for them as a list.",
        )
        return Question(
            self._names(),
            lambda scorer, pilot: [self._system(scorer, pilot, search, width, trials)],
            function=partial(self._at, samples),
        )

    def _at(self, samples: Samples, theta: Floats) -> Watch:
        if not isinstance(self.g, scipy.LowLevelCallable):
            return RowFunction("g", lambda X, y: self._interpreted(X, y, theta.copy()), samples)
        # It sees one row's covariates at a time, but its data can change.
        rows = np.arange(min(samples.n, _WATCHED_ROWS))
        compiled = self._compiled(samples, rows)
        return Watch("g", lambda: compiled.values(0, samples.y[rows, None], theta))

    def _system(
        self,
        scorer: Scorer,
        solve: Pilot,
        search: Search,
        width: int,
        trials: tuple[Floats, Floats],
    ) -> EstimatingEquations:
        samples, start = scorer.samples, search.start
        require_memory((len(scorer.rows), width), "The scores", "Use fewer moments.")
        # The source's own solution needs no imputations, and so is cheap to search for.
        source = scorer.using("source")
        cheap = self._equation(source, width, NO_INTERPOLATION, True)
        pilot = solve(EstimatingEquations(cheap, search, width))
        over_members = self._integrand(samples, scorer.members, width)
        probe = Probe(scorer, over_members, start if pilot is None else pilot, trials)
        # A moment can be a polynomial, or free of y, at one θ alone. So it is tried at two.
        polynomial = np.isin(probe.degrees, [1, 2]) & (pilot is not None)
        if polynomial.any() and scorer.method.imputes:
            polynomial &= Probe(source, over_members, start, trials).degrees <= probe.degrees
        equation = self._equation(scorer, width, probe.interpolation(polynomial), polynomial.all())
        if pilot is None or not np.isfinite(equation.scores(pilot)).all():
            _require_finite(equation.scores(start), scorer.rows, samples.n)
            pilot = start
        search, response = replace(search, start=pilot), _response(scorer, probe)
        return EstimatingEquations(
            equation, search, width, bounds=self._bounds(), response=response
        )

    def _equation(
        self, scorer: Scorer, width: int, interpolation: _core.Interpolation, suffices: Any
    ) -> _core.Equation:
        return _core.CustomEquation(
            scorer.score,
            [] if suffices else scorer.imputations,
            interpolation,
            self._integrand(scorer.samples, scorer.rows, width),
            self._derivative(scorer, width, np.size(self.start)),
            True,
        )

    def _integrand(self, samples: Samples, rows: Ints, width: int) -> _core.Integrand:
        if isinstance(self.g, scipy.LowLevelCallable):
            return self._compiled(samples, rows)
        return integrand(samples, rows, self._interpreted, width)

    def _compiled(self, samples: Samples, rows: Ints) -> _core.Integrand:
        capsule = next(iter(self.g))  # a LowLevelCallable is a tuple that starts with its capsule
        covariates = np.ascontiguousarray(samples.covariates.values[rows])
        start = numbers(self.start, "start")
        return _core.Integrand.compiled(capsule, covariates, samples.y[0], start)

    def _interpreted(self, X: Any, y: Floats, theta: Floats) -> Floats:
        return _as_moments(self.g(X, y, theta), len(y))

    def _derivative(self, scorer: Scorer, r: int, p: int) -> _core.Integrand:
        jacobian = self.jacobian
        if jacobian is None:
            return _core.Integrand()

        def flattened(X: Any, y: Floats, theta: Floats) -> Floats:
            values = as_floats(jacobian(X, y, theta), "The result of jacobian")
            shape = (len(y), r, p)
            if values.squeeze().shape != tuple(size for size in shape if size != 1):
                raise InputError(f"jacobian returned shape {values.shape}; it must be {shape}.")
            return values.reshape(len(y), r * p)

        return integrand(scorer.samples, scorer.rows, flattened, r * p)


def _response(scorer: Scorer, probe: Probe) -> Response:
    nonzero = np.asarray(probe.values.any(axis=0))
    domain, sources = np.asarray(nonzero.any(axis=1)), len(scorer.source_rows)
    parts = [each for each in nonzero.T if (each != domain).any()]
    parts += [domain & ~np.any(parts, axis=0)] if parts else []
    response = replace(probe.response(slice(None), domain), parts=parts)
    if (response.power > 0 and response.scale > 0) or probe.values.shape[2] > 1:
        # The first change is the trend in y, for a standard deviation of it.
        size = response.scale / (spread(scorer.samples.y, scorer.samples.weights) or 1.0)
        linear = through_values(scorer, size * response.changes[0][:sources])
        return replace(response, observed=linear.observed)
    # A single bounded moment, such as a share's or a quantile's, is counted by its own values.
    values, chosen = probe.observed[:, 0], domain[:sources]
    possible = probe.values[:, :sources, 0][:, chosen].ravel()
    ends = two_values(possible) if len(possible) else None
    level = None
    if ends is not None and ends[0] < 0 < ends[1]:
        # The moment has mean zero when this share of the rows has the value of the least outcome.
        level = float(abs(possible[-1]) / (ends[1] - ends[0]))
    observed = Observed(values, chosen[:, None].astype(np.float64), lambda: possible)
    return replace(response, observed=observed, level=level)


def _require_finite(scores: Floats, rows: Ints, n: int) -> None:
    for line, column in np.argwhere(~np.isfinite(scores))[:1]:
        place = f"source row {rows[line]}" if rows[line] < n else f"target row {rows[line] - n}"
        raise InputError(
            f"g is NaN or infinite for moment {column} at {place}, with theta at start. Check for "
            "missing values in the columns that it reads, and that start is in its domain."
        )


def _as_moments(result: Any, rows: int) -> Floats:
    values = as_floats(result, "The result of g")
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise InputError(
            f"g returned shape {values.shape} for {rows} rows. It must return ({rows}, r), with a "
            f"column for each moment, or ({rows},)."
        )
    return values.reshape(rows, -1)
