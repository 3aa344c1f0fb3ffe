"""The rules by which text is taken as levels, or refused."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from tlgee._typing import Ints
from tlgee.data.limits import MIN_SOURCE_ROWS
from tlgee.data.names import listing, plain
from tlgee.errors import InputError

# By specification: the days of a month are levels, and the ages of adults are numbers.
_MAX_FEW_LEVELS = 32
# Text is taken for identifiers, numbers or dates if this share of it is. 1,500 notes drawn from
# 30,000 have 0.95 in levels of one row, and are refused by specification.
_MIN_DOMINANT_SHARE = 0.9
# Among many names a few near-duplicates are ordinary, as in the colleges of causaldata/scorecard.
_MAX_RESPELT_SHARE = 0.01
_MAX_SAMPLED_LEVELS = 500
_MAX_VALUE_LENGTH = 64

_NUMBER = r"\W*\d[\d.,'’_\s]*(e[-+]?\d+)?[-%)$€£¥₹\s]*"
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = (
    r"\d:\d\d|\d([-/])\d\d?\1\d\d|\d\d\.\d\d\.\d\d|\d\.\d\d?\.\d{4}|\d{4}[-/.年]\d\d?([-/.月]|$)"
    rf"|\d\W?{_MONTH}\W*\d\d|\d\W+[^\W\d]{{3,9}}\W+\d{{4}}|{_MONTH}\W\d\d?\w*\W+\d{{4}}"
)


def require_levels(labels: Sequence[str], source: Ints, target: Ints, name: object) -> None:
    """Raise unless text can work as levels. The arrays count each label's rows in each sample."""
    shared = 2 * target[source > 0].sum() >= target.sum()
    way_out = f"If its values are categories, pass categorical=[{name!r}]."
    if len(labels) > _MAX_FEW_LEVELS or not shared:
        refuse_unparsed(labels, f"Column {name!r}", way_out)
    singletons = np.flatnonzero(source == 1)
    if len(singletons) >= max(MIN_SOURCE_ROWS, _MIN_DOMINANT_SHARE * source.sum()):
        raise InputError(
            f"Column {name!r} of X_source has different text in nearly every row "
            f"({listing([labels[k][:40] for k in singletons[:4]])}), as row identifiers and prose "
            f"do. Leave it out of covariates=, or turn it into numbers. {way_out}"
        )


def refuse_unparsed(labels: Sequence[str], subject: str, way_out: str = "") -> None:
    """Raise if most of the distinct labels are numbers, perhaps with a unit, or dates."""
    some = [label.strip() for label in labels[:: len(labels) // _MAX_SAMPLED_LEVELS + 1]]
    some = [label for label in some if len(label) <= _MAX_VALUE_LENGTH]
    endings = {re.sub(r".*\d", "", label) for label in some if label[:1].isdigit()}
    unit = endings.pop() if len(endings) == 1 and len(labels) > _MAX_FEW_LEVELS else ""
    dates = [label for label in some if re.search(_DATE, label.lower())]
    if dates and len(dates) >= _MIN_DOMINANT_SHARE * len(some):
        raise InputError(
            f"{subject} holds dates or times as text, such as {listing(dates)}. Parse it with its "
            f"format (pandas.to_datetime, or str.to_datetime in polars). {way_out}".strip()
        )
    numbers = [label for label in some if is_number(label.removesuffix(unit))]
    if numbers and len(numbers) >= _MIN_DOMINANT_SHARE * len(some):
        # The cells that stopped a reader make the most useful examples.
        examples = sorted(set(labels) - set(numbers), key=is_number)[:1] + numbers
        raise InputError(
            f"{subject} holds numbers as text, such as {listing(examples)}. Convert it, or load "
            "it with its decimal mark, thousands separator and missing-value marks (decimal=, "
            f"thousands= and na_values= in pandas.read_csv). {way_out}".strip()
        )


def is_number(label: str) -> bool:
    return re.fullmatch(_NUMBER, label[:_MAX_VALUE_LENGTH].lower()) is not None


def refuse_respellings(labels: Sequence[str], source: Ints, target: Ints, subject: str) -> None:
    """Raise if labels differ only by spaces, or between the samples only by case.

    A column of many levels may have such labels in ``_MAX_RESPELT_SHARE`` of each sample's rows.
    """
    respellings = list(_find_respellings(labels, source, target))
    indices = list({index for pair, _ in respellings for index in pair})
    tolerance = _MAX_RESPELT_SHARE if len(labels) > _MAX_FEW_LEVELS else 0
    if any(counts[indices].sum() > tolerance * counts.sum() for counts in (source, target)):
        raise InputError(f"{subject} has {respellings[0][1]}")


def _find_respellings(
    labels: Sequence[str], source: Ints, target: Ints
) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the indices of each pair of near-duplicate labels, and a message."""
    first_indices: dict[str, int] = {}
    for index, label in enumerate(labels):
        first = first_indices.setdefault(" ".join(label.split()), index)
        if first != index:
            message = (
                f"both {labels[first]!r} and {label!r}, which differ only by spaces. "
                "Strip the spaces in both samples."
            )
            yield (first, index), message
    if source.all():
        return
    in_source, in_target, unseen = (
        {plain(labels[index]): index for index in np.flatnonzero(rows).tolist()}
        for rows in (source, target, source == 0)
    )
    # Where each sample tells labels apart by case, as in "AA" and "Aa", case has meaning.
    if len(in_source) < np.count_nonzero(source) and len(in_target) < np.count_nonzero(target):
        return
    for spelling in sorted(unseen.keys() & in_source):
        first, second = in_source[spelling], unseen[spelling]
        message = (
            f"{labels[first]!r} in X_source and {labels[second]!r} in X_target, which differ only "
            "by case, spaces or Unicode form. Spell them alike in both samples."
        )
        yield (first, second), message
