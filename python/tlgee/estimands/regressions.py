"""Regression coefficients in the target. The regression need not be the true model."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._arguments import one_of, probability
from tlgee._typing import Floats
from tlgee.data import Samples
from tlgee.data.outcomes import Outcome
from tlgee.errors import ConvergenceError, InputError
from tlgee.estimands.base import (
    NOTHING,
    Estimand,
    EstimatingEquations,
    Pilot,
    Question,
    Search,
    inverse,
)
from tlgee.estimands.response import Response, through_rank, through_values
from tlgee.estimands.scorer import Scorer
from tlgee.estimands.summaries import density_window
from tlgee.estimands.terms import DesignMatrix, Whitened, build_design
from tlgee.nuisance.outcome_mean import without_outliers

_RANK_TOLERANCE = 1e-8
_MAX_CONDITION_NUMBER = 1e9
_SAME_AS_TERMS = np.empty((0, 0))


def _whitened(design: DesignMatrix, scorer: Scorer) -> Whitened:
    """The terms at the scorer's members."""
    samples = {"X_source": scorer.source_rows}
    if scorer.method.transfers:
        samples["X_target"] = scorer.target_rows
    return design.whitened(scorer.members, samples)


def _scored(terms: Whitened, scorer: Scorer) -> Floats:
    """The terms at the rows that have a score, which are the first members or the last."""
    first = np.searchsorted(scorer.members, scorer.rows[0])
    return terms.values[first : first + len(scorer.rows)]


def _intercept(design: DesignMatrix, value: float) -> Floats:
    """The coefficients of a constant fit; zeros if the design has no intercept."""
    coefficients = np.zeros(len(design.names))
    coefficients[0] = value if design.has_intercept else 0
    return coefficients


def _whitened_system(
    equation: _core.Equation, x: Whitened, start: Floats, response: Response, advice: str
) -> EstimatingEquations:
    """The system of g = x × a residual, from a start in the user's coordinates."""
    search, response = (
        Search(inverse(x.basis) @ start, advice=advice),
        replace(response, parts=x.levels),
    )
    return EstimatingEquations(
        equation, search, len(start), 0.0, x.basis, x.basis, response=response
    )


def _linear_system(
    scorer: Scorer, terms: DesignMatrix, instruments: DesignMatrix | None = None
) -> EstimatingEquations:
    origin = _intercept(terms, scorer.samples.y.mean())
    x = _whitened(terms, scorer)
    z = x if instruments is None else _whitened(instruments, scorer)
    values = _SAME_AS_TERMS if instruments is None else _scored(z, scorer)
    equation = _core.MeanEquation(
        "gaussian", scorer.outcome(origin[0]), scorer.mass, _scored(x, scorer), values
    )
    zero = np.zeros(len(origin))
    slope = equation.jacobian(zero, NOTHING)
    assert slope is not None
    start, _, rank, _ = np.linalg.lstsq(
        slope, -equation.scores(zero).sum(axis=0), rcond=_RANK_TOLERANCE
    )
    response = replace(through_values(scorer, z.values), parts=z.levels)
    system = EstimatingEquations(
        equation, Search(zero + start), len(slope), origin, x.basis, z.basis, response=response
    )
    # Any other fit goes through the search, which also checks that it is identified.
    exact = bool(rank == len(zero)) and system.fits_exactly
    return replace(system, search=replace(system.search, exact=exact))


class OLS(Estimand):
    """Least squares: g = x (y − xᵀθ).

    Args:
        terms: A list of column names or positions, or the right side of a formula. An intercept
            comes first, and a categorical column gets a term for each level but its first.
    """

    def __init__(self, terms: Any) -> None:
        self.terms = terms

    def bind(self, samples: Samples) -> Question:
        design = build_design(samples, self.terms)
        return Question(
            design.names,
            lambda scorer, _: [_linear_system(scorer, design)],
            columns=design.columns,
        )


class IV(Estimand):
    """Instrumental variables: g = z (y − xᵀθ).

    Args:
        terms: The regressors x, as for ``OLS``.
        instruments: All of z, so an exogenous regressor is in both lists. With more instruments
            than terms, the estimate is that of empirical likelihood.
    """

    def __init__(self, terms: Any, instruments: Any) -> None:
        self.terms, self.instruments = terms, instruments

    def bind(self, samples: Samples) -> Question:
        x = build_design(samples, self.terms)
        z = build_design(samples, self.instruments, "instrument")
        if len(z.names) < len(x.names):
            raise InputError(
                f"IV has {len(x.names)} terms and only {len(z.names)} instruments, counting "
                "intercepts. List each exogenous term among the instruments too."
            )
        return Question(
            x.names,
            lambda scorer, _: [_linear_system(scorer, x, z)],
            columns=x.columns + z.columns,
        )


# For each family: what y must be, and a test of that.
_FAMILIES: dict[str, tuple[str, Any]] = {
    "binomial": ("from 0 to 1", lambda y: (y >= 0) & (y <= 1)),
    "poisson": ("0 or more", lambda y: y >= 0),
    "gamma": ("positive", lambda y: y > 0),
    "gaussian": ("finite", np.isfinite),
}


class GLM(Estimand):
    """A generalised linear model: g = x (y − μ), or x (y / μ − 1) for the gamma family.

    Args:
        terms: As for ``OLS``.
        family: "binomial" (logit link), "poisson" or "gamma" (log link), or "gaussian".
    """

    def __init__(self, terms: Any, family: str) -> None:
        self.terms, self.family = terms, one_of(family, "family", _FAMILIES)

    def suits(self, outcome: Outcome) -> bool:
        allowed = _FAMILIES[self.family][1](outcome.values[outcome.answered])
        return super().suits(outcome) and bool(allowed.all())

    def bind(self, samples: Samples) -> Question:
        wanted, allowed = _FAMILIES[self.family]
        for row in np.flatnonzero(~allowed(samples.y))[:1]:
            raise InputError(
                f"The {self.family} family needs y_source to be {wanted}, "
                f"but row {row} is {samples.y[row]:g}."
            )
        design = build_design(samples, self.terms)
        return Question(
            design.names,
            lambda scorer, pilot: [self._fitted_start(scorer, design, pilot)],
            columns=design.columns,
        )

    def _system(self, scorer: Scorer, design: DesignMatrix, theta: Floats) -> EstimatingEquations:
        x = _whitened(design, scorer)
        equation = _core.MeanEquation(
            self.family, scorer.outcome(), scorer.mass, _scored(x, scorer), _SAME_AS_TERMS
        )
        advice = "The terms may nearly separate the outcomes: drop or merge some."
        unit = scorer.samples.y.mean() if self.family == "gamma" else 1.0
        response = through_values(scorer, x.values, lambda y: y / unit)
        return _whitened_system(equation, x, theta, response, advice)

    def _fitted_start(
        self, scorer: Scorer, design: DesignMatrix, pilot: Pilot
    ) -> EstimatingEquations:
        """Start from the source's own fit, which also finds separation that imputation can hide."""
        separated = ConvergenceError(
            "The GLM has no finite estimate: its terms separate the source's outcomes, so that "
            "some fitted means reach the end of their range. Drop or merge those terms."
        )
        constant = _core.MeanEquation.link(self.family, scorer.samples.y[scorer.source_rows].mean())
        if not np.isfinite(constant):
            raise separated
        source = self._system(scorer.using("source"), design, _intercept(design, constant))
        root = pilot(source)
        if root is None:
            raise separated
        information = source.equation.jacobian(root, NOTHING)
        if information is None or np.linalg.cond(information) > _MAX_CONDITION_NUMBER:
            raise separated
        return self._system(scorer, design, source.to_user(root))


class QuantileRegression(Estimand):
    """Linear quantile regression: g = x (1{y ≤ xᵀθ} − q).

    Args:
        terms: As for ``OLS``.
        q: The level, between 0 and 1.
    """

    def __init__(self, terms: Any, q: float = 0.5) -> None:
        self.terms, self.q = terms, probability(q, "q")

    def bind(self, samples: Samples) -> Question:
        design = build_design(samples, self.terms)

        return Question(
            design.names,
            lambda scorer, _: [self._system(scorer, design)],
            columns=design.columns,
        )

    def _system(self, scorer: Scorer, design: DesignMatrix) -> EstimatingEquations:
        # The start is least squares on the source, moved to the quantile of its residuals.
        rows = scorer.source_rows
        source = design.whitened(rows, {"X_source": rows})
        y = without_outliers(scorer.samples.y[rows])
        origin = _intercept(design, float(np.median(y)))
        slopes = _core.cross(source.values, (y - origin[0])[:, None]) / len(rows)
        residuals = y - origin[0] - _core.multiply(source.values, slopes)[:, 0]
        window = density_window(scorer, self.q)
        low, middle, high = np.quantile(residuals, self.q + window * np.array([-0.5, 0, 0.5]))
        theta = origin + source.basis @ slopes[:, 0] + _intercept(design, middle)

        x, bandwidth = _whitened(design, scorer), (high - low) / 2 or residuals.std() or 1.0
        equation = _core.QuantileEquation(
            scorer.score, scorer.imputations, _scored(x, scorer), self.q, window, bandwidth
        )
        advice = (
            "Quantile regression needs a continuous outcome with rows on both sides of the fit. "
            "For a tied outcome, use Quantile with by=."
        )
        return _whitened_system(equation, x, theta, through_rank(x.values, self.q), advice)
