"""The score Ψ of one method, over all rows or those of one subgroup.

A score is a sum of terms. With τ = m / N, the orthogonal one of Yan and Chen (2024) is

    source rows:  ρ(X) / (1 − τ) × g(X, Y, θ)  −  ρ(X) / (1 − τ) × m(X, θ)
    target rows:  1 / τ × m(X, θ)

and each baseline keeps one of those three. A row with no label has weight 0, and so no g.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tlgee import _core
from tlgee._arguments import one_of
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.errors import InputError
from tlgee.nuisance.law import ConditionalLaw
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.second_order import SecondOrderCorrection

Sample = Literal["source", "target"]


@dataclass(frozen=True)
class Term:
    """A sample's rows, each with its weight in that sample's mean, times ± g or ± m."""

    sample: Sample
    function: Literal["g", "m"]
    sign: int = 1


@dataclass(frozen=True)
class Method:
    """``uses_ratio`` says whether the density ratio multiplies the source's terms.

    A ``calibrated`` one has that ratio from the target's margins, and no rows of the target.
    One that is ``in_hand`` answers for the target's own rows, and not for their population.
    One that is ``of_labels`` has the target itself for a source, labelled at random.
    """

    terms: tuple[Term, ...]
    uses_ratio: bool
    bootstrapped: bool
    calibrated: bool = False
    in_hand: bool = False
    of_labels: bool = False

    @cached_property
    def imputes(self) -> bool:
        return any(term.function == "m" for term in self.terms)

    @cached_property
    def samples(self) -> frozenset[Sample]:
        return frozenset(term.sample for term in self.terms)

    @property
    def transfers(self) -> bool:
        """Whether it reads the target's rows."""
        return self.imputes or (self.uses_ratio and not self.calibrated)

    @property
    def exact(self) -> bool:
        """Whether it answers for just the rows whose outcomes it reads."""
        return self.in_hand and not (self.uses_ratio or self.of_labels)


_OBSERVED, _IMPUTED = Term("source", "g"), Term("target", "m")
METHODS = {
    "drw-mi": Method((_OBSERVED, Term("source", "m", -1), _IMPUTED), True, bootstrapped=False),
    "drw": Method((_OBSERVED,), uses_ratio=True, bootstrapped=True),
    "mi": Method((_IMPUTED,), uses_ratio=False, bootstrapped=True),
    "source": Method((_OBSERVED,), uses_ratio=False, bootstrapped=False),
}
METHODS |= {"pooled": METHODS["drw-mi"], "labels": replace(METHODS["source"], of_labels=True)}
NEEDS_LABELS = ("pooled", "labels")
SCOPES = ("population", "sample")
_IMPUTING_ALL = Method((Term("source", "m"), _IMPUTED), uses_ratio=False, bootstrapped=False)
_CALIBRATED = Method((_OBSERVED,), uses_ratio=True, bootstrapped=False, calibrated=True)


def method_for(name: str, samples: Samples, scope: str = "population") -> Method:
    """Margins leave no rows to impute for, so the source's reweighted term is the whole score.

    With a treatment they do: each arm is carried to the whole source, reweighted.
    """
    method = METHODS[one_of(name, "method", METHODS)]
    if name in NEEDS_LABELS and samples.labels is None:
        raise InputError(f"method={name!r} needs labels in the target: fit(..., y_target=).")
    if samples.labels == "alone":
        method = METHODS["labels"]
    if samples.margins is not None and method.transfers:
        if name == "mi" or (name == "drw" and samples.arms is not None):
            raise InputError(f"method={name!r} needs the target's rows, and Margins have none.")
        method = _CALIBRATED if samples.only_weighted else replace(method, calibrated=True)
    if one_of(scope, "scope", SCOPES) == "population":
        return method
    if name not in ("drw-mi", *NEEDS_LABELS):
        raise InputError(f'scope="sample" needs method="drw-mi", and not {name!r}.')
    return replace(method, in_hand=True)


def method_in(samples: Samples, method: Method) -> Method:
    """An arm that is itself the target needs no nuisance."""
    if not samples.observes_target:
        return method
    return replace(METHODS["source"], in_hand=method.in_hand)


class Scorer:
    """Gives the score of a function of y from the part of the conditional law that it needs.

    ``rows`` are the positions, among the N, of the rows that have a score. ``members`` are those
    that the answer concerns: under a baseline, the other sample's too.
    """

    def __init__(self, nuisances: Nuisances, method: Method, subgroup: Ints | None = None) -> None:
        self.nuisances, self.method, self.subgroup = nuisances, method, subgroup
        self.samples = nuisances.samples
        rows = np.arange(len(self.samples.weights)) if subgroup is None else subgroup
        self.source_rows, self.target_rows = np.split(rows, [np.searchsorted(rows, self.samples.n)])
        self._rows_in = {"source": self.source_rows, "target": self.target_rows}
        self.rows = rows if len(method.samples) == 2 else self._rows_in[method.terms[0].sample]
        self.members = rows if method.transfers else self.source_rows

    @property
    def n_labelled(self) -> int:
        return int(np.count_nonzero(at_rows(self.samples.weights, self.source_rows)))

    @cached_property
    def people(self) -> Floats | None:
        """Of cells or margins, how many people each of the target's rows stands for."""
        samples = self.samples
        people = None if samples.cells is None else samples.strata.people
        if samples.margins is not None:
            people = samples.weights * (np.nan_to_num(samples.total, nan=1e100) / samples.m)
        return None if people is None else people[self.target_rows]

    @property
    def laws(self) -> list[ConditionalLaw]:
        return self.nuisances.laws if self.method.imputes else []

    @cached_property
    def ones(self) -> Floats:
        """A column with a 1 for each member."""
        return np.ones((len(self.members), 1), order="F")

    @cached_property
    def second_order(self) -> SecondOrderCorrection | None:
        """The structure that both nuisances missed, if both are used, at its own source rows."""
        found = (
            self.nuisances.second_order if self.method.uses_ratio and self.method.imputes else None
        )
        return found and replace(found, factors=at_rows(found.factors, self.source_rows))

    def _coefficients(self, sample: Sample) -> tuple[float, Floats, Floats]:
        """Their three factors: N over the sample's size, the weights, and each repeat's ratio."""
        samples, rows, ratios = self.samples, self._rows_in[sample], np.empty((0, 0))
        if sample == "source" and self.method.uses_ratio:
            ratios = at_rows(self.nuisances.ratios, rows)
            if self.second_order is not None:
                ratios = ratios * self.second_order.factors[:, None]
        size = samples.n if sample == "source" else samples.m
        return self._to_size * len(samples.weights) / size, at_rows(samples.weights, rows), ratios

    @cached_property
    def sizes(self) -> Floats:
        """Each row's part in the size of the target, labelled or not, on the scale of ``mass``."""
        if not self.method.of_labels:
            return self.mass
        samples = self.samples
        return at_rows(samples.designs[0].weights, self.rows) * (len(samples.weights) / samples.n)

    @cached_property
    def _to_size(self) -> float:
        """A subgroup's labelled rows stand for all its rows, however many chance gave it."""
        if not self.method.of_labels:
            return 1.0
        own = at_rows(self.samples.weights, self.rows).sum() * len(self.samples.weights)
        return float(self.sizes.sum() * self.samples.n / (own or np.inf))

    @property
    def unseen_share(self) -> float:
        """Of a partly labelled target's rows."""
        return 1 - self.n_labelled / int(np.count_nonzero(self.sizes))

    @cached_property
    def member_weights(self) -> Floats:
        """Each member's weight in its sample's term of the score, with any ratio."""
        samples, sources = self.samples, len(self.source_rows)
        weights = at_rows(samples.weights, self.members) * (len(samples.weights) / samples.m)
        weights[:sources] *= self._to_size * samples.m / samples.n
        if self.method.uses_ratio:
            weights[:sources] *= at_rows(self.nuisances.ratios, self.source_rows).mean(axis=1)
        return weights

    def using(self, method: str) -> Scorer:
        return Scorer(self.nuisances, METHODS[method], self.subgroup)

    def imputing_all(self) -> Scorer:
        """Return the scorer that gives each row of both samples its own m, times a weight."""
        return Scorer(self.nuisances, _IMPUTING_ALL, self.subgroup)

    @cached_property
    def _labels(self) -> Floats:
        """The outcomes that the terms in g read."""
        observes = "source" in self.method.samples
        return at_rows(self.samples.y, self.source_rows) if observes else np.empty(0)

    @cached_property
    def score(self) -> _core.Score:
        sources = int(np.searchsorted(self.rows, self.samples.n))
        terms = []
        for term in self.method.terms:
            factor, weights, ratios = self._coefficients(term.sample)
            begin = 0 if term.sample == "source" else sources
            terms.append((begin, term.sign * factor, weights, ratios, term.function == "m"))
        return _core.Score(self.rows, sources, self._labels, terms, len(self.laws))

    @property
    def mass(self) -> Floats:
        """The score of the constant 1."""
        return self.score.mass

    @property
    def imputations(self) -> list[_core.Imputation]:
        return [law.imputation for law in self.laws]

    def outcome(self, centre: float = 0.0) -> Floats:
        """The score of y − centre."""
        means = [at_rows(law.mean, self.rows) - centre for law in self.laws]
        return self._apply(self._labels - centre, means)

    def squared_distance(self, centre: float) -> Floats:
        """The score of (y − centre)²."""
        means = [
            at_rows(law.variance, self.rows) + (at_rows(law.mean, self.rows) - centre) ** 2
            for law in self.laws
        ]
        return self._apply((self._labels - centre) ** 2, means)

    def at_most(self, t: float) -> Floats:
        """The score of 1{y ≤ t}."""
        return self.score.at_most(self.imputations, t)

    def score_of(self, values: Floats, means: list[Floats]) -> Floats:
        """The score of what has these n values, and at ``rows`` these means for each repeat."""
        return self._apply(values[self.source_rows[: len(self._labels)]], means)

    def _apply(self, values: Floats, means: list[Floats]) -> Floats:
        return self.score.apply(
            values, means[0][:, None] if len(means) == 1 else np.array(means, ndmin=2).T
        )


def at_rows(values: Floats, rows: Ints) -> Floats:
    """Return these rising rows: a view if they are adjacent, and otherwise in Fortran order."""
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return values[rows[0] : rows[-1] + 1]
    return values.T.take(rows, axis=-1).T
