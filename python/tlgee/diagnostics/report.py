"""What ``Transfer.diagnostics`` returns, and what an ``OverlapError`` carries."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from tlgee import _core
from tlgee._runtime import Runtime
from tlgee._tables import Summary, data_frame
from tlgee._typing import Bools, Floats
from tlgee.data import Covariate
from tlgee.data.names import label, listing
from tlgee.estimands.scorer import METHODS, Scorer
from tlgee.estimands.summaries import plain_mean
from tlgee.inference.facts import design_notes
from tlgee.inference.overlap import Overlap, of_all_arms
from tlgee.nuisance.nuisances import Nuisances

_BANDS = (0.5, 0.8, 0.95)
_MAX_LEVELS_SHOWN = 10
_MAX_ROWS_SHOWN = 15
_FEWEST_ANSWERS = 100
_NOTABLE = 0.25  # the certainty of shared structure


class Diagnostics:
    """Evidence on whether a transfer can be trusted. Each figure is computed on first use.

    Attributes:
        overlap: The evidence on overlap, for the target as it was given.
        kept: Which of the target's rows the answers are for: all, unless they were trimmed.
        covered_share: Their share of the target's weight.
        arms: With a treatment, each arm's own report, by its value. The figures here are then
            for the whole source, but for the overlap and the warnings, which gather the arms'.
    """

    def __init__(
        self,
        nuisances: Nuisances,
        by_arm: list[Overlap],
        kept: Bools,
        covered_share: float,
        runtime: Runtime,
    ) -> None:
        self._nuisances, self._runtime = nuisances, runtime
        self.overlap, self.kept, self.covered_share = of_all_arms(by_arm), kept, covered_share
        arms = nuisances.samples.arms if len(by_arm) > 1 else None
        self.arms: dict[Any, Diagnostics] = {
            value: Diagnostics(nuisances.in_arm(k), [by_arm[k]], kept, covered_share, runtime)
            for k, value in enumerate(arms.values if arms else [])
        }

    def by_name(self) -> dict[str, Diagnostics]:
        """Return each arm's report under the name that results give it; without arms, none."""
        arms = self._nuisances.samples.arms
        return dict(zip(arms.names if arms else [], self.arms.values(), strict=False))

    def _from_each_arm(self, sentences: Callable[[Diagnostics], list[str]]) -> list[str]:
        pairs = self.by_name().items()
        return [f"Arm {name}: {each}" for name, report in pairs for each in sentences(report)]

    @cached_property
    def _shares(self) -> Floats:
        """Each source row's share of the total weight, after the ratio."""
        return _shares_of(self._nuisances)

    @property
    def _first(self) -> Nuisances:
        """Those of the first outcome that its rows have."""
        samples = self._nuisances.samples
        each = (own for own in samples.outcomes.each if np.any(own.answered & samples.labelled))
        return self._nuisances.about(next(each, samples.outcomes.each[0]))

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective number of source rows: (Σw)² / Σw², with w the ratio × the weight."""
        return float(1 / np.square(self._shares).sum())

    @property
    def largest_weights(self) -> Floats:
        """The shares of the total weight that the five heaviest source rows carry."""
        return np.sort(self._shares)[:-6:-1]

    @property
    def divergence(self) -> float:
        """The same as ``Transfer.divergence_``."""
        return self._nuisances.ratio.divergence

    @property
    def log_ratios(self) -> tuple[Floats, Floats]:
        """The held-out log ratio, unclipped, on the source's rows and on the target's."""
        values = self._nuisances.ratio.log_ratio.copy()
        return values[: self._nuisances.samples.n], values[self._nuisances.samples.n :]

    @property
    def weights(self) -> tuple[Floats, Floats]:
        """The sampling weights of the source's rows and of the target's, each with mean 1."""
        weights, n = self._nuisances.samples.weights.copy(), self._nuisances.samples.n
        return weights[:n], weights[n:]

    @cached_property
    def balance(self) -> dict[str, tuple[float, float]]:
        """The target's mean less the source's, before and after weighting, in standard deviations.

        There is an entry for each number, each frequent level and each column's missingness.
        """
        covariates = self._nuisances.samples.covariates
        return {name: gaps for column in covariates for name, gaps in self._gaps(column).items()}

    def _gaps(self, column: Covariate) -> dict[str, tuple[float, float]]:
        samples, name, values = self._nuisances.samples, label(column.name), column.values
        missing = np.isnan(values)
        features: dict[str, Any] = {name: values}
        if column.levels is not None:
            counts = np.bincount(values[~missing].astype(np.int64))
            frequent = np.sort(np.argsort(-counts, kind="stable")[:_MAX_LEVELS_SHOWN])
            features = {f"{name}={column.levels[code]}": values == code for code in frequent}
        if missing.any():
            features[f"{name} is missing"] = missing
        gaps = {}
        for key, feature in features.items():
            source, target = np.split(_within_unit_range(feature), [samples.n])
            mean, variance = _moments(target, samples.weights[samples.n :])
            before, source_variance = _moments(source, samples.weights[: samples.n])
            spread = np.sqrt((variance + source_variance) / 2) + 1e-12
            gaps[key] = (
                float((mean - before) / spread),
                float((mean - _moments(source, self._shares)[0]) / spread),
            )
        return gaps

    def most_shifted(self, count: int = 3) -> list[Hashable]:
        """Return the columns that differ most between the samples."""
        covariates = self._nuisances.samples.covariates
        each = (self._gaps(column).values() for column in covariates)
        gaps = np.array([max((abs(before) for before, _ in own), default=0) for own in each])
        order = np.argsort(-gaps, kind="stable")[:count]
        return [covariates.names[j] for j in order if gaps[j] >= gaps.max() / 3]

    @cached_property
    def calibration(self) -> dict[float, float]:
        """For central bands of the imputer, the share of held-out source outcomes inside.

        Rows are weighted to the target, and a tied outcome counts by the part of its atom inside.
        It is for the first outcome, and empty for ``Margins``, which impute nothing.
        """
        if self._nuisances.samples.only_weighted or self._nuisances.samples.observes_target:
            return {}
        with self._runtime.running("diagnosing"):
            y, rows, shares = (
                self._first.samples.y,
                np.arange(self._first.samples.n),
                _shares_of(self._first),
            )
            exact = _core.Imputation(self._first.laws[0].distribution, False, 1, 0)
            below, upto = exact.cdf(rows, np.nextafter(y, -np.inf)), exact.cdf(rows, y)

        def share_below(level: float) -> Floats:
            return np.clip((level - below) / np.maximum(upto - below, 1e-12), 0, 1)

        return {
            band: float(
                np.sum(shares * (share_below(0.5 + band / 2) - share_below(0.5 - band / 2)))
            )
            for band in _BANDS
        }

    @cached_property
    def autocorrelation(self) -> dict[str, float] | None:
        """The correlation of successive rows' scores for the mean, in each sample.

        It is for the first outcome. None with clusters, strata, counts, margins or a treatment.
        """
        samples = self._nuisances.samples
        if samples.margins or samples.arms or any(each.described for each in samples.designs):
            return None
        with self._runtime.running("diagnosing"):
            system = plain_mean(Scorer(self._first, METHODS["drw-mi"]))
            scores = system.equation.scores(system.search.start)[:, 0]
        halves = (half - half.mean() for half in np.split(_within_unit_range(scores), [samples.n]))
        return {
            sample: float(np.sum(half[1:] * half[:-1]) / (np.square(half).sum() + 1e-20))
            for sample, half in zip(["source", "target"], halves, strict=True)
        }

    @property
    def shared_structure(self) -> list[Hashable]:
        """The columns in which both learners missed the same structure, if any."""
        samples = self._nuisances.samples
        if self.arms or samples.observes_target:
            return list(
                dict.fromkeys(n for arm in self.arms.values() for n in arm.shared_structure)
            )
        with self._runtime.running("diagnosing"):
            outcomes = (
                each
                for each in samples.outcomes.each
                if np.sum(each.answered & samples.labelled) >= _FEWEST_ANSWERS
            )
            found = [self._nuisances.about(outcome).second_order for outcome in outcomes]
        notable = (each for each in found if each is not None and each.shrinkage_weight >= _NOTABLE)
        return list(dict.fromkeys(name for each in notable for name in each.columns))

    @property
    def warnings(self) -> list[str]:
        """What deserves attention, in words."""
        found = self._from_each_arm(Diagnostics._doubts) if self.arms else self._doubts()
        samples = self._nuisances.samples
        found += design_notes(samples, [])
        sizes = {"source": samples.n, "target": samples.m}
        for sample, value in (self.autocorrelation or {}).items():
            if value > max(0.05, 4 / np.sqrt(sizes[sample])):
                found.append(
                    f"Successive {sample} rows are correlated. If they are in time order or come "
                    "in groups, pass clusters=. Without it, estimates use blocks of rows."
                )
        return found

    def _doubts(self) -> list[str]:
        samples, found = self._nuisances.samples, self.overlap_failures()
        if self.effective_sample_size < min(50, samples.n_labelled / 4):
            found.append("Few source rows resemble the target, so the answers rest on those few.")
        if max((abs(after) for _, after in self.balance.values()), default=0) > 0.1 + 4 * np.sqrt(
            1 / self.effective_sample_size + 1 / samples.m
        ):
            found.append("Weighting leaves some covariates unbalanced. Try another ratio learner.")
        if self.calibration.get(0.95, 1) < 0.93 - 3 * np.sqrt(0.05 / self.effective_sample_size):
            found.append("The imputer's bands are too narrow. Try another imputer.")
        if columns := self.shared_structure:
            found.append(
                f"Both learners miss structure in {listing(columns, 6)}. Estimates are corrected "
                "for it, and intervals widened. A column that captures it would narrow them."
            )
        return found

    def overlap_failures(self) -> list[str]:
        """Return a sentence for each way in which the source does not cover the target."""
        if self.arms:
            return self._from_each_arm(Diagnostics.overlap_failures)
        return [
            f"In column {name!r}, {reason}."
            if name is not None
            else f"{reason}; the samples differ most in {listing(self.most_shifted())}."
            for name, reason in self.overlap.failures.items()
        ]

    def _balance_columns(self) -> dict[str, Any]:
        reports = self.arms or {None: self}
        lines = [(arm, *pair) for arm, own in reports.items() for pair in own.balance.items()]
        arms, names, gaps = zip(*lines, strict=True)
        before, after = np.transpose(gaps)
        by_arm = {"arm": list(arms)} if self.arms else {}
        return {"covariate": list(names), **by_arm, "before": before, "after": after}

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the balance, of any arms in turn, as a "pandas", "polars" or "pyarrow" table."""
        return data_frame(self._balance_columns(), backend, index="covariate")

    def _facts(self) -> list[str]:
        samples, overlap = self._nuisances.samples, self.overlap
        bands = ", ".join(f"{band:.0%} hold {held:.1%}" for band, held in self.calibration.items())
        rows = samples.n if samples.arms is None else samples.n_labelled
        facts = [
            f"Effective source rows: {self.effective_sample_size:,.0f} of {rows:,}",
            f"Largest weights: {', '.join(f'{share:.2%}' for share in self.largest_weights)}",
            f"Divergence ({self._nuisances.learning.ratio.divergence}): {self.divergence:.3f}",
            f"Target beyond the source's reach: {overlap.beyond_reach:.1%}",
            *(
                f"Target outside the source in {name!r}: {share:.2%}"
                for name, share in overlap.outside.items()
            ),
        ]
        if bands:
            facts.append(f"Imputer's bands on held-out rows: {bands}")
        return facts

    def summary(self) -> Summary:
        """Return the report, which prints as text or in a notebook."""
        reports = {f"{name} ": own for name, own in self.by_name().items()} or {"": self}
        facts = self._from_each_arm(Diagnostics._facts) or self._facts()
        if not self.kept.all():
            facts.append(f"Target kept after trimming: {self.covered_share:.1%}")
        if self.autocorrelation is not None:
            shown = ", ".join(
                f"{sample} {value:.2f}" for sample, value in self.autocorrelation.items()
            )
            facts.append(f"Correlation of successive scores: {shown}")
        gaps = [own.balance for own in reports.values()]
        names = sorted(gaps[0], key=lambda name: -max(abs(own[name][0]) for own in gaps))
        columns = {"standardised difference": names[:_MAX_ROWS_SHOWN]}
        for arm, own in zip(reports, gaps, strict=True):
            for k, stage in enumerate(["before", "after"]):
                columns[arm + stage] = [f"{own[name][k]:.3f}" for name in names[:_MAX_ROWS_SHOWN]]
        return Summary("Transfer diagnostics", facts, columns, self.warnings)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _shares_of(nuisances: Nuisances) -> Floats:
    weights: Floats = (
        nuisances.ratios.mean(axis=1) * nuisances.samples.weights[: nuisances.samples.n]
    )
    return weights / float(weights.sum())


def _within_unit_range(values: Any) -> Floats:
    """Shift and scale into [0, 1], so that squares neither overflow nor lose digits."""
    halves = np.asarray(values, np.float64) / 2
    shifted = halves - np.fmin.reduce(halves)
    return np.asarray(shifted / (np.fmax.reduce(shifted) or 1.0))


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean and variance of the values that are not missing."""
    known = ~np.isnan(values)
    shares = weights[known] / (weights[known].sum() or 1.0)
    mean = np.sum(shares * values[known])
    return float(mean), float(np.sum(shares * (values[known] - mean) ** 2))
