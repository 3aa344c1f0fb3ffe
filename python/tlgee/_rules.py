"""The names of the corrections, and the parsing of ``Transfer(corrections=...)``."""

from enum import StrEnum
from typing import Any

import numpy as np

from tlgee._arguments import one_of
from tlgee.errors import InputError


class Rule(StrEnum):
    """The values are public: they are those of ``Correction.rule`` and of ``corrections=``."""

    AUXILIARY_COVARIATES = "carried column"
    SERIAL_CORRELATION = "row order"
    RATIO_CALIBRATION = "ratio calibration"
    RESIDUAL_MODEL = "leftover structure"
    BALANCE = "balance"
    LEVERAGE = "leverage"
    SAMPLING_DESIGN = "sampling design"
    SCOPE = "scope"
    NUISANCE_VARIANCE = "learners' error"
    EXTRAPOLATION = "unsupported part"
    DEGREES_OF_FREEDOM = "few units"
    RARE_EVENTS = "few events"
    RANGE = "range"

    def __repr__(self) -> str:
        return repr(self.value)


def parse_rules(corrections: Any) -> frozenset[Rule]:
    """Return the rules that ``corrections`` enables: all for True, none for False, or a list."""
    if isinstance(corrections, bool | np.bool_):
        return frozenset(Rule if corrections else ())
    if not isinstance(corrections, list | tuple | set | frozenset):
        raise InputError(
            f"corrections must be True, False or a list of rule names, not {corrections!r}."
        )
    names = [rule.value for rule in Rule]
    return frozenset(Rule(one_of(name, "Each rule in corrections", names)) for name in corrections)
