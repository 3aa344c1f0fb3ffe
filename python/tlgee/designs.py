"""Simulated problems whose answers, efficiency bounds and nuisances are known.

Each draws latent covariates Z from one population, and sends a row to the target with log odds that
depend on Z alone, so both samples share the law of Y given Z. For example::

    design = tlgee.designs.wavy(n=1000, m=1000)
    tlgee.simulate(design.draw, tlgee.Mean(), design.mean(), reps=1000)
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from tlgee._arguments import as_floats, probabilities, whole_number
from tlgee._typing import Floats
from tlgee.errors import InputError

_LOG2_NODES = 18


@dataclass(frozen=True)
class Population:
    """The joint law of the covariates, the choice of sample and the outcome.

    Attributes:
        columns: The number of latent covariates, which are independent.
        log_odds: Of a row's being in the target.
        family: The name of Y's distribution in ``scipy.stats``.
        parameters: That distribution's arguments, given Z.
        gaussian: Whether Z is standard normal, or else uniform on (−1, 1).
        observe: X from Z. None shows Z itself.
    """

    columns: int
    log_odds: Callable[[Floats], Floats]
    family: str
    parameters: Callable[[Floats], tuple[Any, ...]]
    gaussian: bool = False
    observe: Callable[[Floats, np.random.Generator], Floats] | None = None

    @property
    def law(self) -> Any:
        return getattr(stats, self.family)

    def outcomes(self, z: Floats, size: int, rng: np.random.Generator) -> Floats:
        draws = self.law.rvs(*self.parameters(z), size=(size, len(z)), random_state=rng)
        return np.asarray(draws, dtype=np.float64).T


@dataclass(frozen=True, eq=False)
class _Quadrature:
    """At each node: Y's parameters, the target's weight and the ratio, which is odds × scale."""

    parameters: tuple[Any, ...]
    weights: Floats
    ratio: Floats
    scale: float

    def average(self, values: Floats) -> float:
        return float(np.sum(self.weights * values))


@cache
def _quadrature(population: Population) -> _Quadrature:
    # No design reads more than its first five columns.
    sobol = stats.qmc.Sobol(min(population.columns, 5), bits=52, seed=0)
    unit = sobol.random_base2(_LOG2_NODES)
    z = special.ndtri(unit) if population.gaussian else 2 * unit - 1
    log_odds = population.log_odds(z)
    chance = special.expit(log_odds)
    scale = float(1 / chance.mean() - 1)
    weights = chance / chance.sum()
    return _Quadrature(population.parameters(z), weights, np.exp(log_odds) * scale, scale)


@dataclass(frozen=True)
class Design:
    """A population, with n source rows and m target rows. Calling it gives one of other sizes."""

    name: str
    population: Population = field(repr=False)
    n: int = 1000
    m: int = 1000

    def __call__(self, n: int = 1000, m: int = 1000) -> Design:
        return replace(self, n=whole_number(n, "n"), m=whole_number(m, "m"))

    @property
    def continuous(self) -> bool:
        """Whether Y has a density."""
        return isinstance(self.population.law, stats.rv_continuous)

    @property
    def observed(self) -> bool:
        """Whether X is Z, which ``ratio`` and ``sample`` need."""
        return self.population.observe is None

    def draw(self, rng: np.random.Generator | int) -> tuple[Floats, Floats, Floats]:
        """Return X_source, y_source and X_target, from a generator or a seed."""
        rng, population = np.random.default_rng(rng), self.population
        sources: list[Floats] = []
        targets: list[Floats] = []
        while sum(map(len, sources)) < self.n or sum(map(len, targets)) < self.m:
            shape = (self.n + self.m) * 5 // 8 + 50, population.columns
            z = rng.standard_normal(shape) if population.gaussian else rng.uniform(-1, 1, shape)
            in_target = rng.random(len(z)) < special.expit(population.log_odds(z))
            sources.append(z[~in_target])
            targets.append(z[in_target])
        source, target = np.concatenate(sources)[: self.n], np.concatenate(targets)[: self.m]
        y = population.outcomes(source, 1, rng)[:, 0]
        if population.observe is None:
            return source, y, target
        return population.observe(source, rng), y, population.observe(target, rng)

    def mean(self) -> float:
        """Return the target's mean."""
        return _quadrature(self.population).average(self._at_nodes("mean"))

    def mean_se(self) -> float:
        """Return the efficient standard error of the mean."""
        return self._bound(self._at_nodes("mean"), self._at_nodes("var"))

    def quantile(self, q: Any) -> Any:
        """Return the target's quantile at a level, or an array for a list of levels."""
        return _for_each_level(self._quantile, q)

    def quantile_se(self, q: Any) -> Any:
        """Return the efficient standard error of each quantile; NaN if Y has no density."""
        return _for_each_level(self._quantile_se, q)

    def ratio(self, X: Any) -> Floats:
        """Return the true density ratio, for ``KnownRatio(design.ratio)``."""
        odds: Floats = np.exp(self.population.log_odds(self._latent(X)))
        return odds * _quadrature(self.population).scale

    def sample(self, X: Any, size: int, rng: np.random.Generator) -> Floats:
        """Return draws from the true law of Y given X, for ``SamplerImputer(design.sample)``."""
        return self.population.outcomes(self._latent(X), size, rng)

    def _latent(self, X: Any) -> Floats:
        if not self.observed:
            raise InputError(f"{self.name} hides its covariates, so its nuisances are not known.")
        z, columns = as_floats(X, "X"), self.population.columns
        if z.shape[1:] != (columns,):
            raise InputError(f"X has shape {z.shape}, and {self.name} has {columns} columns.")
        return z

    def _at_nodes(self, function: str, *point: float) -> Floats:
        parameters = _quadrature(self.population).parameters
        values: Floats = getattr(self.population.law, function)(*point, *parameters)
        return values

    def _bound(self, mean: Floats, variance: Floats) -> float:
        """√(E_target[ρ Var(g | X)] / n + Var_target(E[g | X]) / m)."""
        nodes = _quadrature(self.population)
        between = nodes.average((mean - nodes.average(mean)) ** 2)
        return float(np.sqrt(nodes.average(nodes.ratio * variance) / self.n + between / self.m))

    def _quantile(self, level: float) -> float:
        def excess(t: float) -> float:
            return _quadrature(self.population).average(self._at_nodes("cdf", t)) - level

        if not self.continuous:
            return float(next(t for t in range(1000) if excess(t) >= 0))
        # A mixture's quantile lies among those of its components.
        own = self._at_nodes("ppf", level)
        return float(optimize.brentq(excess, own.min(), own.max(), xtol=1e-9))

    def _quantile_se(self, level: float) -> float:
        if not self.continuous:
            return np.nan
        theta = self._quantile(level)
        below = self._at_nodes("cdf", theta)
        density = _quadrature(self.population).average(self._at_nodes("pdf", theta))
        return self._bound(below, below * (1 - below)) / density


def _for_each_level(compute: Callable[[float], float], q: Any) -> Any:
    values = np.array([compute(level) for level in probabilities(q, "q")])
    return values if np.ndim(q) else float(values[0])


# These are named functions, not lambdas, so that the standard pickle can send a design.


def _linear_tilt(z: Floats) -> Floats:
    return 0.5 * z[:, 0] - 0.4 * z[:, 1]


def _linear_outcome(z: Floats) -> tuple[Any, ...]:
    return (z[:, 0] - z[:, 1] + 0.5 * z[:, 2] + 0.5 * z[:, 3],)


def _curved_tilt(z: Floats) -> Floats:
    tilt: Floats = z[:, 0] + 1.2 * z[:, 1] ** 2 + 0.8 * z[:, 0] * z[:, 2] - 0.5 * z[:, 3] - 0.4
    return tilt


def _steep_tilt(z: Floats) -> Floats:
    return 2 * _curved_tilt(z)


def _no_tilt(z: Floats) -> Floats:
    return np.zeros(len(z))


def _waves(z: Floats) -> Floats:
    mean: Floats = 2 * np.sin(2.5 * z[:, 0]) + 2 * z[:, 1] ** 2 + 1.5 * z[:, 0] * z[:, 2] + z[:, 3]
    return mean


def _wavy_outcome(z: Floats) -> tuple[Any, ...]:
    return (_waves(z),)


def _skewed_outcome(z: Floats) -> tuple[Any, ...]:
    return 0.45 + 0.2 * z[:, 1], 0.0, np.exp(0.3 * _waves(z))


def _binary_outcome(z: Floats) -> tuple[Any, ...]:
    return (special.expit(_waves(z) - 2),)


def _count_outcome(z: Floats) -> tuple[Any, ...]:
    return (np.exp(0.4 * _waves(z)),)


def _step_tilt(z: Floats) -> Floats:
    return 1.2 * (z[:, 0] > 0.2) + 0.8 * (z[:, 1] * z[:, 2] > 0) - 0.9


def _step_outcome(z: Floats) -> tuple[Any, ...]:
    return (3.0 * (z[:, 0] > 0.2) * (z[:, 3] > -0.5) + 2.0 * (z[:, 1] * z[:, 2] > 0),)


def _kang_schafer_tilt(z: Floats) -> Floats:
    return z[:, 0] - 0.5 * z[:, 1] + 0.25 * z[:, 2] + 0.1 * z[:, 3]


def _kang_schafer_outcome(z: Floats) -> tuple[Any, ...]:
    return (210 + 27.4 * z[:, 0] + 13.7 * z[:, 1:].sum(axis=1),)


def _kang_schafer_view(z: Floats, rng: np.random.Generator) -> Floats:
    a, b, c, d = z.T
    return np.column_stack(
        [np.exp(a / 2), 10 + b / (1 + np.exp(a)), (0.6 + a * c / 25) ** 3, (20 + b + d) ** 2]
    )


def _manifold_view(z: Floats, rng: np.random.Generator) -> Floats:
    fixed = np.random.default_rng(7)
    x: Floats = np.sin(z @ fixed.normal(0, 0.8, (4, 100)) + fixed.uniform(0, 2 * np.pi, 100))
    return x + rng.normal(0, 0.01, x.shape)


_WAVY = Population(5, _curved_tilt, "norm", _wavy_outcome)

linear = Design("linear", Population(5, _linear_tilt, "norm", _linear_outcome, gaussian=True))
wavy = Design("wavy", _WAVY)
no_shift = Design("no_shift", replace(_WAVY, log_odds=_no_tilt))
weak_overlap = Design("weak_overlap", replace(_WAVY, log_odds=_steep_tilt))
sparse_50d = Design("sparse_50d", replace(_WAVY, columns=50))
manifold_100d = Design("manifold_100d", replace(_WAVY, columns=4, observe=_manifold_view))
steps = Design("steps", Population(6, _step_tilt, "norm", _step_outcome))
skewed = Design("skewed", Population(5, _curved_tilt, "lognorm", _skewed_outcome))
binary = Design("binary", Population(5, _curved_tilt, "bernoulli", _binary_outcome))
counts = Design("counts", Population(5, _curved_tilt, "poisson", _count_outcome))
# Kang and Schafer (2007), with the non-respondents as the target.
kang_schafer = Design(
    "kang_schafer",
    Population(
        4,
        _kang_schafer_tilt,
        "norm",
        _kang_schafer_outcome,
        gaussian=True,
        observe=_kang_schafer_view,
    ),
)

DESIGNS = {each.name: each for each in list(globals().values()) if isinstance(each, Design)}
