"""What ``Transfer(overlap=...)`` does about a target that the source does not cover."""

from dataclasses import dataclass, field, replace

import numpy as np

from tlgee._runtime import Runtime
from tlgee.data.outcomes import Outcomes
from tlgee.diagnostics.report import Diagnostics
from tlgee.errors import InputError, OverlapError
from tlgee.inference.evaluator import Evaluator
from tlgee.inference.overlap import assess_overlap
from tlgee.nuisance.nuisances import Nuisances
from tlgee.nuisance.target_labels import TargetLabels

POLICIES = ("require", "trim", "extrapolate")

# By specification: a smaller part no longer represents the target that was given.
_MIN_COVERED_SHARE = 0.02
_REMEDY = 'overlap="trim" answers for the covered part, and overlap="extrapolate" for all.'


@dataclass(frozen=True, eq=False)
class Fitted:
    """Nuisances, with the settings of the fit and remarks for summaries.

    A target's own ``labels`` need no overlap, so with them a ``refusal`` waits until it matters.
    """

    nuisances: Nuisances
    policy: str
    report: Diagnostics
    remarks: tuple[str, ...]
    evaluator: Evaluator
    labels: TargetLabels | None = None
    refusal: str | None = None
    _pooled: list[Fitted] = field(default_factory=list, init=False)

    def covered(self) -> Fitted:
        """Return itself, if the source may stand for the target."""
        if self.refusal is not None:
            raise OverlapError(self.refusal, self.report)
        return self

    def for_method(self, method: str, scope: str, runtime: Runtime) -> Fitted:
        """Return the fit that this method answers from."""
        labels = self.labels
        if labels is None or method == "source":
            return self
        if method in ("drw-mi", "labels"):
            nuisances = labels.alone_in_hand if scope == "sample" else labels.alone
            return replace(self, nuisances=nuisances)
        if method == "pooled" and not self._pooled:
            self._pooled.append(apply_policy(labels.pooled, self.policy, runtime))
        return self._pooled[0] if method == "pooled" else self.covered()


def with_labels(
    nuisances: Nuisances, outcomes: Outcomes | None, policy: str, runtime: Runtime
) -> Fitted:
    """``outcomes`` are those of all N rows, if the target has some."""
    if outcomes is None:
        return apply_policy(nuisances, policy, runtime)
    labels = TargetLabels(nuisances, outcomes)
    try:
        return replace(apply_policy(nuisances, policy, runtime), labels=labels)
    except OverlapError as error:
        return Fitted(nuisances, policy, error.report, (), Evaluator(nuisances), labels, str(error))


def apply_policy(nuisances: Nuisances, policy: str, runtime: Runtime) -> Fitted:
    """Each arm must cover the target, and a row that one lacks is trimmed for them all."""
    samples, remarks = nuisances.samples, []
    by_arm, given = list(map(assess_overlap, nuisances.each_arm)), samples.given_target_rows
    report = Diagnostics(nuisances, by_arm, np.ones(samples.m, bool)[given], 1.0, runtime)
    overlap, trims = report.overlap, policy == "trim" and samples.margins is None
    if samples.only_weighted:  # the margins were reached, or reading them would have raised
        return Fitted(nuisances, policy, report, (), Evaluator(nuisances))
    if trims and overlap.uncovered.any():
        kept = ~overlap.uncovered
        if samples.cells is not None:  # a cell is kept or left out whole
            kept = (2 * np.bincount(samples.cells, kept) > np.bincount(samples.cells))[
                samples.cells
            ]
        share = float(np.mean(samples.weights[samples.n :] * kept))
        nuisances = _trimmed(nuisances, np.flatnonzero(kept), share, report)
        report = Diagnostics(nuisances, by_arm, kept[given], share, runtime)
        covers = "the source covers" if samples.arms is None else "every arm covers"
        remarks.append(
            f"Trimmed: these answers are for the {share:.1%} of the target that {covers} "
            f"({np.count_nonzero(report.kept):,} of {len(report.kept):,} rows)."
        )
    elif overlap.failures:
        if policy != "extrapolate" and not trims:
            remedy = 'overlap="extrapolate" answers all the same; margins cannot be trimmed.'
            raise _refusal(report, _REMEDY if samples.margins is None else remedy)
        failures = " ".join(report.overlap_failures())
        remarks.append(f"Extrapolated: the source does not cover the target. {failures}")
    return Fitted(nuisances, policy, report, tuple(remarks), Evaluator(nuisances))


def _trimmed(
    nuisances: Nuisances, rows: np.ndarray, share: float, report: Diagnostics
) -> Nuisances:
    too_little = f"Only {share:.1%} of the target is covered, too little to trim to."
    if share < _MIN_COVERED_SHARE:
        raise _refusal(report, too_little)
    try:
        return nuisances.trimmed(rows, share)
    except InputError:
        raise _refusal(report, too_little) from None


def _refusal(report: Diagnostics, remedy: str) -> OverlapError:
    return OverlapError(
        f"The source does not cover the target. {' '.join(report.overlap_failures())} If the "
        f"outcome does not depend on such a column, leave it out with covariates=. {remedy}",
        report,
    )
