"""Reads and checks the arguments of ``Transfer.fit``; docs/inputs.md gives the rules."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlgee._arguments import one_of
from tlgee._typing import Ints
from tlgee.data.arms import OWN_ROWS, Arms
from tlgee.data.calibration import calibration_factors, likelihood
from tlgee.data.checks import refuse_empty_rows, refuse_outcome_as_covariate, refuse_row_counters
from tlgee.data.covariates import read_covariates
from tlgee.data.design import SampleDesign, split_option, with_mean_one
from tlgee.data.margins import Margins, stated_margin
from tlgee.data.names import Names, as_keys, is_key, listing, locate
from tlgee.data.outcomes import Outcomes, read_outcomes
from tlgee.data.pair import TablePair
from tlgee.data.samples import Samples
from tlgee.data.strata import shared_units, units_and_strata
from tlgee.data.table import ArrayTable, Table
from tlgee.data.vectors import Given
from tlgee.errors import InputError


def read_samples(
    X_source: Any,
    y_source: Any,
    X_target: Any,
    *,
    covariates: Any = None,
    categorical: Any = None,
    weights: Any = None,
    clusters: Any = None,
    strata: Any = None,
    counts: Any = None,
    treatment: Any = None,
) -> Samples:
    given, target = Given.read(X_source, "X_source"), _read_target(X_target)
    header, outcomes = given.table.names, read_outcomes(given, y_source)
    theirs = target.table.names if isinstance(target, Given) else None
    options = {"weights": weights, "clusters": clusters, "strata": strata}
    pairs = {key: split_option(value, key, header, theirs) for key, value in options.items()}
    own, others = ({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
    design = SampleDesign.read(given, **own)
    arms = None if treatment is None else Arms.read(given, treatment, design.weights)
    if covariates is None:
        taken = _named(header, list(filter(is_key, [*own.values(), treatment])), "the design")
        taken += (counts,) if isinstance(counts, str) else ()
        names = tuple(name for name in header if name not in taken)
    else:
        names = _named(header, covariates, "covariates=")
    if not names:
        raise InputError("There are no covariates. Name a column of X_source in covariates=.")
    if arms is not None and arms.column in names:
        raise InputError(f"The treatment {arms.column!r} cannot be in covariates= too. Drop it.")
    coded = frozenset(() if categorical is None else _named(header, categorical, "categorical="))
    source = _Source(given.table, design, outcomes, coded, arms)
    samples = source.beside(target, names, others | {"counts": counts})
    if covariates is None:
        refuse_row_counters(samples.covariates, samples.n if samples.margins is None else 0)
    elif unknown := [name for name in names if name not in samples.covariates.names]:
        raise InputError(f"covariates= has {listing(unknown)}, of which Margins has no margin.")
    for outcome in outcomes.each:
        refuse_outcome_as_covariate(samples.covariates, outcome)
    return samples


def retargeted(samples: Samples, X_target: Any, **given: Any) -> Samples:
    """Return the same source beside another target, with a design of its own."""
    design, earlier = samples.designs
    options = dict.fromkeys(["weights", "clusters", "strata", "counts"]) | given
    target = _read_target(X_target)
    categorical, arms = samples.tables.categorical, samples.arms
    source = _Source(samples.source, design, samples.outcomes, categorical, arms)
    options = earlier.carried_over(**options) if isinstance(target, Given) else options
    return source.beside(target, samples.covariates.names, options)


def _read_target(X_target: Any) -> Given | Margins | str:
    if isinstance(X_target, str) and X_target.isalpha():  # other text gets the advice on files
        return one_of(X_target, "X_target, unless a table or Margins,", OWN_ROWS)
    if isinstance(X_target, Margins):
        return Margins(X_target.values, X_target.size)
    return Given.read(X_target, "X_target")


def _named(header: Names, keys: Any, purpose: str) -> Names:
    return tuple(dict.fromkeys(locate(header, key, "X_source", purpose) for key in as_keys(keys)))


@dataclass(frozen=True)
class _Source:
    table: Table
    design: SampleDesign
    outcomes: Outcomes
    categorical: frozenset[Hashable]
    arms: Arms | None

    def beside(
        self, target: Given | Margins | str, names: Names, options: dict[str, Any]
    ) -> Samples:
        if not isinstance(target, Given):
            for option in [key for key, value in options.items() if value is not None][:1]:
                subject = f"X_target={target!r} has" if isinstance(target, str) else "Margins have"
                raise InputError(f"{subject} no rows beside the source's, and so no {option}.")
            if isinstance(target, str):
                return self._beside_own_rows(target, names)
            return self._beside_margins(target, names)
        design, table = SampleDesign.read(target, len(self.table), **options), target.table
        if is_key(counts := options["counts"]):  # an array's columns match by position
            column = locate(table.names, counts, "X_target")
            if not isinstance(column, str) and len(table.names) > len(self.table.names):
                rest = tuple(name for name in table.names if name != column)
                table = table.select(rest, tuple(range(len(rest))))
        samples = self._paired(
            table if design.cells is None else table.take(design.cells), names, design
        )
        if design.cells is None:
            refuse_empty_rows(table, samples.covariates.values[samples.n :])
        return samples

    def _beside_own_rows(self, target: str, names: Names) -> Samples:
        if self.arms is None:
            raise InputError(f"X_target={target!r} picks rows by their arm, so give treatment=.")
        rows = np.flatnonzero(self.arms.rows_of(target))
        weights = self.design.weights[rows]
        total = self.design.total * float(weights.sum()) / len(self.table)
        design = SampleDesign(with_mean_one(weights, "The target"), total, {})
        return self._paired(self.table.take(rows), names, design, rows)

    def _beside_margins(self, given: Margins, covariates: Names) -> Samples:
        """With a treatment, the covariates that have no margin still adjust each arm."""
        names = _named(self.table.names, list(given.values), "Margins")
        if len(names) < len(given.values):
            raise InputError("Margins names one column twice, by its name and by its position.")
        size, weights = np.nan if given.size is None else float(given.size), self.design.weights
        origins = None if self.arms is None else np.arange(len(weights))
        names = names if self.arms is None else tuple(dict.fromkeys(names + covariates))
        samples = self._paired(self.table, names, SampleDesign(weights, size, {}), origins)
        pairs = zip(samples.covariates, given.values.values(), strict=False)
        margins = [stated_margin(column, samples.n, value) for column, value in pairs]
        calibrated = weights * calibration_factors(margins, weights, likelihood)
        return replace(
            samples, weights=np.append(weights, calibrated), weighted=True, margins=margins
        )

    def _paired(
        self, target: Table, names: Names, design: SampleDesign, origins: Ints | None = None
    ) -> Samples:
        tables, own = self._matched(target, names), self.design
        covariates = read_covariates(tables, names)
        samples = Samples(
            tables.sharing(names, covariates.values),
            covariates,
            (own, design),
            self.outcomes,
            None,
            np.zeros(len(self.table)),
            np.concatenate([own.weights, design.weights]),
            own.weighted or design.weighted,
            *(units_and_strata(own, design) if origins is None else shared_units(own, origins)),
            design.total,
            design.cells,
            None,
            self.arms,
            origins,
        )
        first, *others = self.outcomes.each
        plain = not others and first.answered.all() and not first.by_level
        return samples.about(first) if plain else samples

    def _matched(self, target: Table, names: Names) -> TablePair:
        """The target is asked about under every arm, so any arm that it has is no use."""
        if self.arms is None or (column := self.arms.column) is None:
            return TablePair.match(self.table, target, names, self.categorical)
        if isinstance(self.table, ArrayTable) or isinstance(target, ArrayTable):
            raise InputError(
                "An array's columns match by position, so the treatment cannot be one of them. "
                "Take it out of X_source, and pass its values as treatment=."
            )
        if column in names:
            raise InputError(f"The treatment {column!r} cannot have a margin. Drop it.")
        target = target.select(name for name in target.names if name != column)
        return TablePair.match(self.table, target, names, self.categorical)
