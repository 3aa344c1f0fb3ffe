"""Finds columns by name or position."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from unicodedata import normalize

import numpy as np

from tlgee.errors import InputError

Names = tuple[Hashable, ...]


def is_key(value: object) -> bool:
    return isinstance(value, str | int | np.integer)


def locate(names: Names, key: object, table: str, purpose: str = "") -> Hashable:
    """Return the name that ``key`` stands for, or raise. A name wins over a position."""
    if isinstance(key, bool | np.bool_):  # equal to 0 or 1, but most likely part of a mask
        if any(name is bool(key) for name in names):
            return bool(key)
    elif isinstance(key, Hashable) and key in names:
        return names[names.index(key)]
    elif isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return names[key]
    wanted = f" for {purpose}" if purpose else ""
    raise InputError(f"{table} has no column {key!r}{wanted}. {hint(names, key)}")


def label(name: Hashable) -> str:
    """A column's name in results and formulas. An array's columns are x0, x1, and so on."""
    return f"x{name}" if isinstance(name, int | np.integer) else str(name)


def hint(names: Names, key: object) -> str:
    """Return a sentence giving the name nearest to ``key``, or else all the names."""
    if names == tuple(range(len(names))):
        return f"Its columns go by position, 0 to {len(names) - 1}."
    if close := nearest(names, key):
        return f"Did you mean {close[0]!r}?"
    return f"Its columns are {listing(names, limit=12)}."


def nearest(names: Names, key: object) -> list[Hashable]:
    """Return the names that resemble ``key``, the closest first."""
    spellings = {plain(name): name for name in names}
    return [spellings[close] for close in get_close_matches(plain(key), spellings)]


def plain(name: object) -> str:
    """Return ``name`` without regard to case, spaces or how its accents are encoded."""
    return "".join(normalize("NFC", str(name)).casefold().split())


def listing(items: Sequence[object], limit: int = 3) -> str:
    """Return the first few items, for a message."""
    return ", ".join(map(repr, items[:limit])) + (", ..." if len(items) > limit else "")


def as_keys(keys: object) -> list[object]:
    """Return one key, or any collection of keys, as a list."""
    if isinstance(keys, set | frozenset):  # a set's order changes from run to run
        return sorted(keys, key=str)
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def require_unique(names: Names, argument: str) -> Names:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"{argument} has more than one column named {listing(repeated)}. "
            "Rename or drop the repeats."
        )
    return names
