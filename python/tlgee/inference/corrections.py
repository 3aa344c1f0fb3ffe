"""Everything that moved an estimate or widened an interval, as the user sees it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlgee._rules import Rule
from tlgee._tables import Summary, data_frame
from tlgee._typing import Floats

# What a summary leaves out: a move below this many standard errors, and such a change of width.
_MIN_SHOWN_SHIFT = 0.1
_MIN_SHOWN_CHANGE = 0.02
_MAX_SHOWN_NAMES = 3
_ASKED_FOR = (Rule.SAMPLING_DESIGN, Rule.SCOPE)

RULES: dict[str, str] = {
    Rule.AUXILIARY_COVARIATES: "The learners got a column that is used, in case it bears on y",
    Rule.SERIAL_CORRELATION: "Successive rows are dependent, so it has a long-run variance",
    Rule.RATIO_CALIBRATION: "The learned ratio was calibrated on held-out rows, and truncated",
    Rule.RESIDUAL_MODEL: "Both learners missed the same structure, whose bias was taken out",
    Rule.BALANCE: "The source was reweighted to match the target in what the question asks",
    Rule.LEVERAGE: "Each row's or cluster's score is corrected for its leverage (HC2, CR2)",
    Rule.SAMPLING_DESIGN: "Strata, counts, margins or a total's size change the scores' variance",
    Rule.SCOPE: "The noise of the target's own outcomes takes the place of its sampling error",
    Rule.NUISANCE_VARIANCE: "The product of the learners' errors may add a bias",
    Rule.EXTRAPOLATION: "No source row resembles part of the target",
    Rule.DEGREES_OF_FREEDOM: "The variance is estimated, so Student's t replaces the normal",
    Rule.RARE_EVENTS: "Few events are behind it, so the interval also holds exact binomial limits",
    Rule.RANGE: "The estimate was brought within its range, or into order",
}


@dataclass(frozen=True)
class Correction:
    """One rule's effect on one parameter.

    Attributes:
        rule: Its short name.
        shift: How far it moved the estimate.
        factor: By how much it multiplied the interval's width.
        detail: What it found in the data, if there is more to say.
    """

    rule: str
    shift: float = 0.0
    factor: float = 1.0
    detail: str = ""

    @property
    def reason(self) -> str:
        return RULES[self.rule] + (f" ({self.detail})." if self.detail else ".")


class Corrections(Mapping[str, tuple[Correction, ...]]):
    """For each parameter's name, its corrections in the order that they apply.

    ``critical_values`` has the likelihood ratio at which each interval ends, or NaN.
    """

    def __init__(
        self, names: Sequence[str], found: Sequence[Sequence[Correction]], critical_values: Floats
    ) -> None:
        self.critical_values = critical_values
        self._names, self._found = list(names), [tuple(each) for each in found]
        self._by_name = dict(zip(self._names, self._found, strict=True))

    def __getitem__(self, name: str) -> tuple[Correction, ...]:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def _columns(self) -> dict[str, Any]:
        pairs = [(name, each) for name, found in self.items() for each in found]
        return {
            "name": [name for name, _ in pairs],
            "rule": [str(each.rule) for _, each in pairs],
            "shift": np.array([each.shift for _, each in pairs], np.float64),
            "factor": np.array([each.factor for _, each in pairs], np.float64),
            "reason": [each.reason for _, each in pairs],
        }

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return a row for each correction, as a "pandas", "polars" or "pyarrow" table."""
        return data_frame(self._columns(), backend)

    def summary(self) -> Summary:
        columns = self._columns()
        table = {
            "": columns["name"],
            "rule": columns["rule"],
            "moved by": [f"{shift:+.3g}" if shift else "" for shift in columns["shift"]],
            "width ×": [f"{factor:.3f}" for factor in columns["factor"]],
        }
        return Summary("Corrections", [], table, list(dict.fromkeys(columns["reason"])))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def in_words(self, errors: Floats, plain_critical: float) -> list[str]:
        """A sentence for each rule whose effect is notable beside these standard errors."""
        by_rule: dict[str, list[tuple[str, Correction]]] = {rule: [] for rule in RULES}
        for name, found, error in zip(self._names, self._found, errors, strict=True):
            for each in found:
                moved = abs(each.shift) > _MIN_SHOWN_SHIFT * np.nan_to_num(error)
                refitted = each.rule in (Rule.AUXILIARY_COVARIATES, Rule.SERIAL_CORRELATION)
                changed = abs(each.factor - 1) > _MIN_SHOWN_CHANGE and each.rule not in _ASKED_FOR
                if refitted or moved or changed:
                    by_rule[each.rule].append((name, each))
        sentences = [self._sentence(pairs) for pairs in by_rule.values() if pairs]
        known = self.critical_values[~np.isnan(self.critical_values)]
        if np.any(known > plain_critical * (1 + _MIN_SHOWN_CHANGE) ** 2):
            span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (known.min(), known.max())))
            sentences.append(
                f"The likelihood ratio's critical value is {span}, and not {plain_critical:.3g}."
            )
        return sentences

    def _sentence(self, pairs: list[tuple[str, Correction]]) -> str:
        pairs = sorted(pairs, key=lambda pair: -np.nan_to_num(abs(pair[1].factor - 1)))
        effects = [
            f"{name} {_effect(each)}" for name, each in pairs[:_MAX_SHOWN_NAMES] if _effect(each)
        ]
        if effects and len(pairs) > _MAX_SHOWN_NAMES:
            effects.append(f"and {len(pairs) - _MAX_SHOWN_NAMES} more")
        return f"{pairs[0][1].reason} {'; '.join(effects)}{'.' if effects else ''}".strip()


def _effect(correction: Correction) -> str:
    words = [f"moved by {correction.shift:+.2g}"] if correction.shift else []
    if correction.factor == np.inf:
        words.append("is far wider")
    elif abs(correction.factor - 1) > _MIN_SHOWN_CHANGE / 4:
        words.append(f"is {correction.factor:.2f} times as wide")
    return " and ".join(words)
