"""The two samples, read and checked."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tlgee._typing import Bools, Floats, Ints
from tlgee.data.arms import Arms
from tlgee.data.column import Column, dense_codes
from tlgee.data.covariates import Covariate, Covariates, checked_levels, read_covariates
from tlgee.data.design import SampleDesign, with_mean_one
from tlgee.data.margins import Margin
from tlgee.data.names import Names, locate
from tlgee.data.outcomes import Outcome, Outcomes, with_stand_ins
from tlgee.data.pair import TablePair
from tlgee.data.strata import Strata
from tlgee.data.table import Table


@dataclass(frozen=True, eq=False)
class Samples:
    """A source of n rows and a target of m, about one outcome. Arrays of N put the source first.

    Attributes:
        designs: How the source and the target were drawn, as they were given.
        outcome: The one that ``y`` holds. It is None until one is chosen, unless there is just one
            and every row has answered it.
        y: A row that is not ``labelled`` holds another row's as a stand-in.
        weights: With mean 1 in each sample, and 0 for a source row that is not labelled.
        clusters: Codes 0..G-1, common to both samples.
        total: How many people the target stands for; NaN if that is not known.
        cells: If the target was given as cells, the cell that each of its rows is part of.
        margins: If the target was given as those. Its rows are then the source's, reweighted.
        arms: The source's, if it has a treatment.
        origins: If the target's rows are then the source's own, the one that each is. The two are
            in one cluster.
        arm: The only one whose rows are labelled, if one was chosen.
        labels: If the source is made of the target's labelled rows, whether it is those "alone",
            or those "pooled" with the source that was given.
    """

    tables: TablePair
    covariates: Covariates
    designs: tuple[SampleDesign, SampleDesign]
    outcomes: Outcomes
    outcome: Outcome | None
    y: Floats
    weights: Floats
    weighted: bool
    clusters: Ints | None
    given_strata: Strata | None
    total: float
    cells: Ints | None
    margins: list[Margin] | None
    arms: Arms | None = None
    origins: Ints | None = None
    arm: int | None = None
    labels: str | None = None

    @property
    def source_name(self) -> str:
        return "labelled part of the target" if self.labels == "alone" else "source"

    @property
    def source(self) -> Table:
        return self.tables.source

    @property
    def target(self) -> Table:
        return self.tables.target

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def m(self) -> int:
        return len(self.weights) - len(self.y)

    @property
    def labelled(self) -> Bools:
        """Which of the source's rows have an outcome that counts."""
        return self.weights[: self.n] > 0

    @cached_property
    def n_labelled(self) -> int:
        return int(np.count_nonzero(self.labelled))

    @property
    def only_weighted(self) -> bool:
        """Whether the source's weights carry the whole transfer, as they do to plain margins."""
        return self.margins is not None and self.arms is None

    @property
    def targets_own_rows(self) -> bool:
        return self.origins is not None and self.margins is None

    @cached_property
    def target_shares(self) -> Floats:
        """Each source row's share of the target, which is 0 unless it is the target's too."""
        if self.origins is None or self.margins is not None:
            return np.zeros(self.n)
        return np.bincount(self.origins, self.weights[self.n :], self.n) / self.m

    @property
    def in_target(self) -> Bools:
        return self.target_shares > 0

    @cached_property
    def seen_shares(self) -> Floats:
        """The same for the labelled rows alone: the part of the target that needs no transfer."""
        return self.target_shares * self.labelled

    @cached_property
    def observes_target(self) -> bool:
        """Whether the labelled rows are just the target's, so that nothing is left to transfer."""
        return self.targets_own_rows and np.array_equal(self.in_target, self.labelled)

    @cached_property
    def unit_name(self) -> str:
        """A row and its copy in the target make a cluster, but not one that a user would know."""
        single = self.clusters is None or (
            self.origins is not None and self.clusters.max() + 1 == self.n
        )
        return "rows" if single else "clusters"

    @property
    def carried(self) -> Names:
        """The columns that both samples have beside the covariates."""
        covariates = set(self.covariates.names)
        return tuple(name for name in self.tables.given_target.names if name not in covariates)

    def name_of(self, key: Hashable) -> Hashable:
        return locate(self.source.names, key, "X_source")

    def covariate(self, name: Hashable) -> Covariate:
        """Return any column that both samples have, as a learner would take it."""
        if name in self.covariates.names:
            return self.covariates[self.covariates.names.index(name)]
        return read_covariates(self.tables, (name,))[0]

    def levels(self, name: Hashable) -> tuple[Column, Ints]:
        """Return a column's distinct values in the user's order, and the N rows' codes, or −1."""
        column = self.tables.column(name)
        # A covariate's text was checked when it was read.
        known = name in self.covariates.names
        return column.levels() if known else checked_levels(column, name, self.n)

    def with_covariates(self, names: Names) -> Samples:
        """Return the samples with these carried columns after the covariates."""
        return replace(
            self, covariates=self.covariates.followed_by(read_covariates(self.tables, names))
        )

    @property
    def y_type(self) -> np.dtype[Any]:
        return self.y.dtype if self.outcome is None else self.outcome.dtype

    @cached_property
    def strata(self) -> Strata:
        """A sample that was given none is one stratum."""
        return self.given_strata or Strata.of(np.repeat([0, 1], [self.n, self.m]), self.clusters)

    @cached_property
    def unit_rows(self) -> Ints:
        """A row of each cluster; or each row, if there are none."""
        rows = np.arange(len(self.weights))
        if self.clusters is None:
            return rows
        members = np.empty(self.clusters.max() + 1, np.int64)
        members[self.clusters] = rows
        return members

    @property
    def given_target_rows(self) -> Ints | slice:
        """One of the target's rows for each that the user gave."""
        return slice(None) if self.cells is None else np.unique(self.cells, return_index=True)[1]

    def about(self, outcome: Outcome, factors: Floats | None = None) -> Samples:
        """Return the samples with this outcome, and any factors on the source's weights."""
        samples, labelled = self, self.labelled & outcome.answered
        if factors is not None or not np.array_equal(labelled, self.labelled):
            own = self.weights[: self.n] * labelled * (1 if factors is None else factors)
            own = with_mean_one(own, f"The weight of those who answered {outcome.label}")
            samples = replace(self, weights=np.append(own, self.weights[self.n :]), weighted=True)
        y = outcome.values.view() if labelled.all() else outcome.values[with_stand_ins(labelled)]
        y.flags.writeable = False  # users' functions receive it
        return replace(samples, outcome=outcome, y=y)

    def in_arm(self, arm: int) -> Samples:
        """Return the samples in which only this arm's rows are labelled."""
        assert self.arms is not None
        members, wanted = self.arms.codes == arm, self.in_target
        if wanted.any() and members[wanted].all():  # those that trimming left out have no use
            members = wanted
        own = with_mean_one(self.weights[: self.n] * members, f"Arm {self.arms.names[arm]}")
        weights = np.append(own, self.weights[self.n :])
        return replace(self, weights=weights, weighted=True, outcome=None, arm=arm)

    def split_source_into_blocks(self, block_count: int) -> Samples:
        """Return the samples with each run of adjacent source rows as one cluster, for folds."""
        n = self.n
        clusters = np.arange(len(self.weights)) if self.clusters is None else self.clusters.copy()
        clusters[:n] = clusters.max() + 1 + np.arange(n) * block_count // n
        if self.origins is not None:
            clusters[n:] = clusters[self.origins]
        return replace(self, clusters=dense_codes(clusters))

    def with_target_rows(self, kept: Ints) -> Samples:
        """Return the samples with these of the target's rows. The covariates keep their codes."""
        n, tables, weights = self.n, self.tables, self.weights[self.n + kept]
        rows = np.concatenate([np.arange(n), n + kept])
        return replace(
            self,
            tables=TablePair(tables.source, tables.given_target.take(kept), tables.categorical),
            covariates=replace(self.covariates, values=self.covariates.values.T.take(rows, 1).T),
            weights=np.append(
                self.weights[:n], with_mean_one(weights, "The weight of the kept target rows")
            ),
            clusters=None if self.clusters is None else dense_codes(self.clusters[rows]),
            given_strata=self.strata.take(rows),
            total=self.total * float(weights.sum()) / self.m,
            cells=None if self.cells is None else self.cells[kept],
            origins=None if self.origins is None else self.origins[kept],
        )
