"""Tables for people and for data-frame libraries."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from tlgee._arguments import one_of

_MOST_DECIMALS = 9


class Summary(str):
    """A titled table. It is its own plain text, and shows as HTML in a notebook.

    The first column holds labels. Cells are text or numbers, and NaN is left blank.
    """

    _html: str

    def __new__(
        cls,
        title: str,
        facts: Sequence[str],
        columns: Mapping[str, Any],
        notes: Sequence[str] = (),
    ) -> Summary:
        rows = [list(map(_one_line, columns)), *_cells(list(zip(*columns.values(), strict=True)))]
        summary = super().__new__(cls, _as_text(title, facts, rows, notes))
        summary._html = _as_html(title, facts, rows, notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (str(self), self._html)

    def as_text(self) -> str:
        return str(self)

    def as_html(self) -> str:
        return self._html

    _repr_html_ = as_html


def _restored(text: str, html: str) -> Summary:
    summary = str.__new__(Summary, text)
    summary._html = html
    return summary


def _decimals(row: Sequence[Any]) -> int | None:
    """The decimals that show three digits of the usual gap among a row's numbers."""
    finite = [cell for cell in row if isinstance(cell, float) and np.isfinite(cell)]
    gaps = np.diff(np.unique([0.0, *finite]))
    gaps = gaps[gaps > 1e-14 * max(map(abs, finite), default=0)]  # the others are rounding errors
    return 2 - _exponent(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else None


def _cells(rows: list[Sequence[Any]]) -> list[list[str]]:
    """All numbers get the decimals that the finest row needs, but for rows that need exponents."""
    needs = list(map(_decimals, rows))
    common = max(
        (each for each in needs if each is not None and abs(each) < _MOST_DECIMALS), default=0
    )
    own = [common if each is None or abs(each) < _MOST_DECIMALS else each for each in needs]
    return [
        [_number(cell, decimals) if isinstance(cell, float) else _label(cell) for cell in row]
        for row, decimals in zip(rows, own, strict=True)
    ]


def _exponent(size: float) -> int:
    return int(np.floor(np.log10(size)))


def _number(value: float, decimals: int) -> str:
    if np.isnan(value):
        return ""
    if abs(decimals) < _MOST_DECIMALS or value == 0 or np.isinf(value):
        return f"{value:.{min(max(decimals, 0), 8)}f}"
    return f"{value:.{min(max(_exponent(abs(value)) + 1 + decimals, 3), 17)}g}"


def _label(cell: Any) -> str:
    return f"{cell:,}" if isinstance(cell, int | np.integer) else _one_line(str(cell))


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _as_text(title: str, facts: Sequence[str], rows: list[list[str]], notes: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = (
        "   ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    )
    rule = "-" * (sum(widths) + 3 * (len(widths) - 1))
    return "\n".join([title, *facts, rule, header, *body, rule, *notes])


def _as_html(title: str, facts: Sequence[str], rows: list[list[str]], notes: Sequence[str]) -> str:
    def line(row: list[str], tag: str) -> str:
        cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row[1:])
        return f'<tr><th style="text-align: left">{escape(row[0])}</th>{cells}</tr>'

    above = "<br>".join([f"<b>{escape(title)}</b>", *map(escape, facts)])
    body = "".join(line(row, "td") for row in rows[1:])
    table = f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes stop a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}{below}</div>'


def data_frame(columns: Mapping[str, Any], backend: str, index: str | None = None) -> Any:
    """Return a table of the chosen library. In pandas, the column ``index`` becomes the index."""
    import narwhals as nw

    library: Any = one_of(backend, "backend", ["pandas", "polars", "pyarrow"])
    frame = nw.from_dict(dict(columns), backend=library)
    return (frame if index is None else nw.maybe_set_index(frame, index)).to_native()
