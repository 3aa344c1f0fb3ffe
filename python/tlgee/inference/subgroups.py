"""The subgroups of ``by=``."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee._typing import Ints
from tlgee.data import Samples
from tlgee.data.column import Column, dense_codes
from tlgee.data.names import Names, label
from tlgee.errors import InputError

_MAX_SUBGROUPS = 1000


@dataclass(frozen=True, eq=False)
class Subgroup:
    """``prefix`` opens its parameters' names. ``codes`` are its level in each column."""

    prefix: str = ""
    rows: Ints | None = None
    codes: tuple[int, ...] = ()


def _by_columns(samples: Samples, by: Any) -> Names:
    """A tuple is a list of columns, unless a column has it for a name."""
    one = not isinstance(by, list | tuple) or (isinstance(by, tuple) and by in samples.source.names)
    keys = [] if by is None else [by] if one else by
    for key in keys:
        if (
            isinstance(key, str)
            and key in samples.outcomes.table.names
            and key not in samples.source.names
        ):
            raise InputError(
                f"by={key!r} is an outcome, which the target lacks. To tabulate by it, ask for "
                f"Mean(where=lambda X, y: y[{key!r}] == level) at each level."
            )
    names = tuple(dict.fromkeys(map(samples.name_of, keys)))
    if samples.arms is not None and samples.arms.column in names:
        raise InputError(
            f"by={samples.arms.column!r} is the treatment, and each arm is answered already. For "
            'the effect among those who had it, fit with X_target="treated".'
        )
    return names


def _subgroups(samples: Samples, names: Names) -> tuple[list[Column], list[Subgroup]]:
    """Return the columns' levels, and each combination that has rows. Missing comes last."""
    if not names:
        return [], [Subgroup()]
    levels, codes = zip(*map(samples.levels, names), strict=True)
    cells = np.zeros(len(samples.weights), np.int64)
    for own, each in zip(levels, codes, strict=True):
        cells = dense_codes(cells * (len(own) + 1) + np.where(each < 0, len(own), each))
    if (count := int(cells.max()) + 1) > _MAX_SUBGROUPS + any((each < 0).any() for each in codes):
        raise InputError(
            f"by={names[0] if len(names) == 1 else list(names)!r} has {count:,} distinct values; "
            f"the limit is {_MAX_SUBGROUPS:,}. Make a column that groups them."
        )
    labels, found = [distinct([*own.labels(), "(missing)"]) for own in levels], []
    for rows in np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1]):
        places = tuple(int(each[rows[0]]) for each in codes)
        words = (f"{label(n)}={own[k]}" for n, own, k in zip(names, labels, places, strict=True))
        found.append(Subgroup(f"{', '.join(words)}: ", rows, places))
    return list(levels), found


def distinct(names: list[str]) -> list[str]:
    """Number the later copies of a name: mean, mean (2)."""
    seen: dict[str, int] = {}
    numbered = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered


class Subgroups:
    """``levels`` has those of each column of ``by``."""

    def __init__(self, samples: Samples, by: Any) -> None:
        names = _by_columns(samples, by)
        levels, self.each = _subgroups(samples, names)
        self.levels = dict(zip(names, levels, strict=True))
