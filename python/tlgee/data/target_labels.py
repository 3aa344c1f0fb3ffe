"""Reads ``y_target``, and lays out the samples in which those labels are a source."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from tlgee._typing import Bools, Ints
from tlgee.data.column import dense_codes
from tlgee.data.covariates import Covariate
from tlgee.data.design import SampleDesign, with_mean_one
from tlgee.data.join import join
from tlgee.data.names import listing
from tlgee.data.outcomes import Outcome, Outcomes, read_outcome
from tlgee.data.pair import TablePair
from tlgee.data.samples import Samples
from tlgee.data.table import ArrayTable, Table
from tlgee.data.vectors import Given, Vector
from tlgee.errors import InputError

# The probability that random labels are refused: 1% over a monitor's maximum of 10,000 batches.
_RANDOM_LABELS_ALPHA = 1e-6
_MAX_QUARTILE_ROWS = 4096
_MARKERS = ("nan", "none", "<na>", "null")


def read_target_labels(samples: Samples, X_target: Any, y_target: Any) -> Outcomes | None:
    """Return the outcomes at all N rows; None if the target has no label."""
    if y_target is None:
        return None
    if samples.arms is not None:
        raise InputError(
            "y_target cannot go with a treatment, as its labels have no arm. Add those rows to "
            "the source, with their arms."
        )
    if samples.margins is not None or samples.cells is not None:
        raise InputError(
            "y_target needs a row for each member of the target, not cells or Margins."
        )
    source = samples.outcomes.table
    given = Given(X_target, samples.tables.given_target, "X_target").paired(y_target, "y_target")
    table = _under_the_names_of(source, given)
    vectors = {name: Vector.of(table, name, "y_target") for name in source.names}
    if all(vector.column.missing.all() for vector in vectors.values()):
        return None
    columns, each = {}, []
    for own in samples.outcomes.each:
        vector = vectors[own.name]
        if vector.column.missing.all():
            raise InputError(f"{vector.subject} has no label. Fit that outcome by itself.")
        assert own.column is not None
        if vector.column.kind == "numbers":
            vector.refuse(np.isinf(vector.column.numbers()), "infinite", "Use NaN for no label.")
        columns[own.name] = join(own.column, vector.column, "The outcome", "y")
        each.append(read_outcome(own.name, replace(vector, column=columns[own.name])))
        _refuse_markers(each[-1], samples.n, vector.subject)
    return Outcomes(source.stack(table, columns.get), tuple(each))


def _under_the_names_of(source: Table, given: Table) -> Table:
    by_position = (
        len(source.names) == 1 or isinstance(source, ArrayTable) or isinstance(given, ArrayTable)
    )
    if set(source.names) <= set(given.names) and len(given.names) >= len(source.names) > 1:
        return given.select(source.names)
    if by_position and len(source.names) == len(given.names):
        return given.select(given.names, source.names)
    raise InputError(
        f"y_target has the columns {listing(given.names, 12)}, and y_source has "
        f"{listing(source.names, 12)}. Give both the same."
    )


def _refuse_markers(outcome: Outcome, n: int, subject: str) -> None:
    """A stand-in for no label, such as −1 or "nan", would be taken for an outcome."""
    source, target = np.split(outcome.values, [n])
    values, counts = np.unique(target[~np.isin(target, source)], return_counts=True)
    if np.isnan(values).any() or not len(values):
        return
    value = outcome.as_given(values[[counts.argmax()]]).tolist()[0]
    if 2 * counts.max() > len(target) or str(value).lower() in _MARKERS:
        raise InputError(
            f"{subject} is {value!r} in {counts.max():,} rows, and y_source never is. Mark a row "
            "that has no label with NaN or None."
        )


def labelled_rows(samples: Samples, outcomes: Outcomes) -> Bools:
    """Which of the target's rows have a label that counts."""
    answered = np.any([each.answered[samples.n :] for each in outcomes.each], axis=0)
    return np.asarray(answered & (samples.weights[samples.n :] > 0))


def alone(samples: Samples, outcomes: Outcomes) -> Samples:
    """The source is the target's rows, of which only the labelled have weight.

    No method reads the new target, which is the labelled rows again.
    """
    n, labelled, design = samples.n, labelled_rows(samples, outcomes), samples.designs[1]
    own, kept = np.arange(n, n + samples.m), np.flatnonzero(labelled)
    tables = replace(samples.tables, source=samples.target, given_target=samples.target.take(kept))
    weights = with_mean_one(design.weights * labelled, "The weight of the labelled rows")
    designs = design, SampleDesign(np.ones(len(kept)), design.total, {})
    rows = np.append(own, n + kept)
    return _laid_out(
        samples,
        outcomes.take(own),
        rows,
        tables=tables,
        designs=designs,
        weights=np.append(weights, designs[1].weights),
        clusters=None if design.clusters is None else _units(samples, rows),
        given_strata=None if design.strata is None else samples.strata.take(rows),
        labels="alone",
    )


def pooled(samples: Samples, outcomes: Outcomes) -> Samples:
    """The source is all N rows, and the target's are a copy of the last of those."""
    n, m, (source, target) = samples.n, samples.m, samples.designs
    labelled = np.append(np.ones(n, bool), labelled_rows(samples, outcomes))
    own, table = np.arange(n, n + m), samples.tables.stacked(samples.tables.given_target.names)
    rows = np.append(np.arange(n + m), own)
    weights = with_mean_one(samples.weights * labelled, "The weight of the labelled rows")
    return _laid_out(
        samples,
        outcomes,
        rows,
        tables=TablePair(table, table.take(own), samples.tables.categorical),
        designs=(replace(source, options=target.options | source.options), target),
        weights=np.append(weights, target.weights),
        clusters=_units(samples, rows),
        given_strata=samples.given_strata and samples.strata.take(rows),
        origins=own,
        labels="pooled",
    )


def _units(samples: Samples, rows: Ints) -> Ints:
    return dense_codes(rows if samples.clusters is None else samples.clusters[rows])


def _laid_out(samples: Samples, outcomes: Outcomes, rows: Ints, **parts: Any) -> Samples:
    """``rows`` are the given samples' rows that the new ones are. Covariates keep their codes."""
    covariates = replace(samples.covariates, values=samples.covariates.values.T.take(rows, 1).T)
    y = np.zeros(len(outcomes.table))
    return replace(
        samples,
        covariates=covariates,
        outcomes=outcomes,
        outcome=None,
        y=y,
        weighted=True,
        **parts,
    )


def require_random(samples: Samples, labelled: Bools) -> None:
    """Raise if some quarter or level of a covariate has far too many labels, or too few."""
    rows = samples.n + np.flatnonzero(samples.weights[samples.n :])
    chosen, least, tests = labelled[rows - samples.n], {}, 0
    share, clusters = chosen.mean(), samples.clusters
    for column in samples.covariates if share < 1 else ():
        codes = _parts(column, rows)
        sizes, hits = (np.bincount(codes, each) * 1.0 for each in (None, chosen))
        if clusters is not None:  # whole clusters may have been labelled
            cells = dense_codes(codes * (clusters.max() + 1) + clusters[rows])
            together = np.bincount(codes, np.bincount(cells)[cells]) / np.maximum(sizes, 1)
            sizes, hits = (each / np.maximum(together, 1) for each in (sizes, hits))
        too_few = scipy.special.betainc(sizes - hits + 1e-9, hits + 1, 1 - share)
        too_many = scipy.special.betainc(hits + 1e-9, sizes - hits + 1, share)
        least[column.name], tests = min(too_few.min(), too_many.min()), tests + 2 * len(sizes)
    if uneven := sorted(
        (k for k in least if least[k] * tests < _RANDOM_LABELS_ALPHA), key=least.__getitem__
    ):
        raise InputError(
            f"y_target's labels are not on a random part of the target: the labelled rows differ "
            f'from the others in {listing(uneven)}. method="pooled" takes any rows, if Y given X '
            "is the same as in the source."
        )


def _parts(column: Covariate, rows: Ints) -> Ints:
    values = column.values[rows]
    known = ~np.isnan(values)
    if column.levels is None and known.any():
        cuts = np.quantile(
            values[known][:: known.sum() // _MAX_QUARTILE_ROWS + 1],
            [0.25, 0.5, 0.75],
            method="lower",
        )
        values = np.sum([(values >= cut) * 1.0 + (values > cut) for cut in cuts], axis=0)
    return np.where(known, values + 1, 0).astype(np.int64)
