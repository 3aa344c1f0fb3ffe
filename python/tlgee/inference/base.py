"""What a result needs from a way of doing inference."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.inference.answer import Answer
from tlgee.inference.calibration import Calibration
from tlgee.inference.combination import Share
from tlgee.inference.contrasts import Contrast, Contrasts


@dataclass(frozen=True)
class HypothesisTest:
    """A test's ``statistic``, its degrees of freedom ``df``, and its ``pvalue``."""

    __test__ = False

    statistic: float
    df: int
    pvalue: float

    @property
    def normalized(self) -> float:
        """(statistic − df) / √(2 df), which is standard normal as the number of moments grows."""
        return float((self.statistic - self.df) / (2 * self.df) ** 0.5)


class Inference(ABC):
    """Answers for contrasts of all the parameters. None may involve a parameter that is NaN."""

    name: str

    def __init__(self, answers: list[Answer], size: int) -> None:
        self.answers, self.params, self._owners = answers, np.full(size, np.nan), [-1] * size
        for index, each in enumerate(answers):
            self.params[each.span] = each.estimate.params
            self._owners[each.span] = [index] * len(each.estimate.params)
        self.corrected = any(each.support is not None for each in answers)

    def owners(self, contrast: Contrast) -> tuple[int, ...]:
        """The places in ``answers`` of the systems that it involves."""
        return tuple(dict.fromkeys(self._owners[position] for position, _ in contrast))

    def shares(self, contrasts: Contrasts) -> list[Share]:
        """Return each system's share in the contrasts, if it has one."""
        lines: dict[int, dict[int, Floats]] = {}
        for k, contrast in enumerate(contrasts):
            for position, coefficient in contrast:
                answer, own = (
                    self.answers[self._owners[position]],
                    lines.setdefault(self._owners[position], {}),
                )
                if k not in own:
                    own[k] = np.zeros(len(answer.estimate.params))
                own[k][position - answer.first] = coefficient
        return [
            Share(self.answers[owner], np.array(list(own)), np.array(list(own.values())))
            for owner, own in sorted(lines.items())
        ]

    def independent_sets(self, contrasts: Contrasts) -> list[Ints]:
        """Split the contrasts into sets whose errors are known to be independent."""
        return [np.arange(len(contrasts))]

    def critical_values(self, contrasts: Contrasts, alpha: float) -> list[float]:
        """The likelihood ratio at which each interval ends; NaN if it is not found that way."""
        return [np.nan] * len(contrasts)

    def contains_wald(self, contrasts: Contrasts) -> list[bool]:
        """Whether each likelihood interval is extended to contain Wald's."""
        return [False] * len(contrasts)

    @abstractmethod
    def calibrations(self, contrasts: Contrasts) -> list[Calibration]: ...

    @abstractmethod
    def covariance(self, contrasts: Contrasts) -> Floats: ...

    @abstractmethod
    def standard_errors(self, contrasts: Contrasts) -> Floats: ...

    @abstractmethod
    def intervals(
        self, contrasts: Contrasts, alpha: float, simultaneous: bool, wald: bool
    ) -> Floats: ...

    @abstractmethod
    def test(self, contrasts: Contrasts, values: Floats) -> HypothesisTest: ...

    @abstractmethod
    def overid_test(self) -> HypothesisTest: ...
