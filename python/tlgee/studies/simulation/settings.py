"""The part of a study that is plain data."""

from dataclasses import dataclass
from typing import Any

from tlgee.estimands.scorer import METHODS


@dataclass(frozen=True)
class Settings:
    """A checkpoint stores these as JSON, so a change of a field is a change of its format.

    Attributes:
        methods: Their names.
        names: The parameters' names. None if they are not known yet.
        truth: The parameters' true values.
        alpha: One minus the level of the intervals.
        random_state: The seed from which each replication's is derived.
        n_boot: Bootstrap refits in each replication. None is the warp-speed bootstrap.
        estimand, transfer, by: Descriptions, which serve only to tell two studies apart.
    """

    methods: list[str]
    names: list[str] | None
    truth: list[float]
    alpha: float
    random_state: int
    n_boot: int | None
    estimand: Any
    transfer: Any
    by: Any

    def is_warp_speed(self, method: str) -> bool:
        return self.n_boot is None and method in METHODS and METHODS[method].bootstrapped
