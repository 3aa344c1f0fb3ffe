"""The parameters that a result reports, as functions of those that were solved for."""

from collections.abc import Callable

import numpy as np

from tlgee._typing import Floats, Ints
from tlgee.errors import InputError, TlgeeError
from tlgee.estimands.base import TooLittleSupport
from tlgee.inference.contrasts import Contrast
from tlgee.inference.labels import Labels


def _odds_ratio(own: Floats, other: Floats) -> Floats:
    return own * (1 - other) / (other * (1 - own))


_COMPARISONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "difference": np.subtract,
    "ratio": np.divide,
    "odds-ratio": _odds_ratio,
}


class Effects:
    """Each is the parameter at ``arms``, either as it is or against the one at ``references``."""

    def __init__(self, solved: Labels, reported: Labels) -> None:
        self._solved, lines = solved.names, reported.lines
        firsts: Ints = np.arange(0, len(solved.names), len(solved.lines))[:, None]
        self.arms: Ints = np.ravel(firsts + [line.position for line in lines])
        self.references: Ints = np.ravel(firsts + [line.reference or 0 for line in lines])
        scales = [line.comparison.scale if line.comparison else "" for line in lines]
        self._scales = np.tile(scales, len(firsts))
        self._rows = {scale: np.flatnonzero(self._scales == scale) for scale in set(scales) - {""}}
        self.compares, self.linear = any(scales), set(scales) <= {"", "difference"}

    def __call__(self, params: Floats) -> Floats:
        values, other = params[self.arms], params[self.references]
        with np.errstate(all="ignore"):
            for scale, rows in self._rows.items():
                values[rows] = _COMPARISONS[scale](values[rows], other[rows])
        return values

    def tangents(self, params: Floats) -> list[Contrast]:
        """Each one's linear part, up to a factor. If they are ``linear``, that is all of it."""
        own, other, scales = params[self.arms], params[self.references], self._scales
        with np.errstate(all="ignore"):
            slopes = [own / other, own * (1 - own) / (other * (1 - other))]
        against = np.select([scales == "ratio", scales == "odds-ratio"], slopes, 1).tolist()
        lines = zip(self.arms.tolist(), self.references.tolist(), against, scales, strict=True)
        return [
            tuple(sorted([(arm, 1.0), (reference, -slope)])) if scale else ((arm, 1.0),)
            for arm, reference, slope, scale in lines
        ]

    def bounds(self, solved: Floats) -> Floats:
        """Return the least and greatest value of each, given those of the solved parameters."""
        own, other, scales = solved[self.arms], solved[self.references], self._scales[:, None]
        positive = np.minimum(own[:, :1], other[:, :1]) >= 0
        ratios = np.where(positive, [0, np.inf], [-np.inf, np.inf])
        return np.select(
            [scales == "", scales == "difference"], [own, own - other[:, ::-1]], ratios
        )

    def infinite(self, params: Floats, bounds: Floats) -> dict[int, TlgeeError]:
        """Return the reason for each solved parameter that no ratio can be taken of."""
        odds, reasons = self._scales == "odds-ratio", {}
        for k in np.append(self.arms[odds], self.references[odds]):
            if not np.isnan(params[k]) and (bounds[k, 0] < 0 or bounds[k, 1] > 1):
                raise InputError(
                    f"An odds ratio compares shares, and {self._solved[k]!r} is not one. Code "
                    'the outcome as 0 and 1, or use scale="ratio".'
                )
        at_zero = (odds | (self._scales == "ratio")) & (params[self.references] == 0)
        for k in np.append(self.references[at_zero], self.arms[odds & (params[self.arms] == 1)]):
            reasons[int(k)] = TooLittleSupport(
                f"The ratio is infinite, as {self._solved[k]!r} is {params[k]:g}. Take the "
                "difference, or another arm as the reference."
            )
        return {**reasons}
