"""Which arms a tilt moves. Moving them all alike would leave every effect as it is."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlgee.errors import InputError
from tlgee.inference.analysis import Analysis
from tlgee.nuisance.nuisances import Nuisances
from tlgee.studies.sensitivity.tilt import Tilt


class Tilts:
    """The tilt of the one outcome that an analysis is about. A positive γ raises an effect.

    The other arms are tilted by γ and the reference is not. If the target is the source's own rows,
    only their unseen outcomes move, so the reference's are tilted too, by −γ.
    """

    def __init__(self, analysis: Analysis, s: Any) -> None:
        self._nuisances, samples = analysis.recipe.nuisances, analysis.recipe.nuisances.samples
        assert analysis.recipe.outcomes is not None
        self._plain = [own.about(analysis.recipe.outcomes[0]) for own in self._nuisances.each_arm]
        signs, self.in_words = {0: 1}, []
        if samples.arms is not None:
            reference = _reference(analysis)
            signs = {
                arm: -1 if arm == reference else 1
                for arm, own in enumerate(self._plain)
                if (arm != reference or samples.targets_own_rows)
                and not own.samples.observes_target
            }
            names = samples.arms.names
            moves = (f"{names[k]} by {'-' * (sign < 0)}gamma" for k, sign in signs.items())
            self.in_words = [f"Only unseen outcomes are tilted: those under {', '.join(moves)}."]
        self._tilts = {arm: (Tilt(self._plain[arm], s), sign) for arm, sign in signs.items()}
        self.spread = float(np.mean([tilt.spread for tilt, _ in self._tilts.values()]))

    def nuisances(self, gamma: float) -> Nuisances:
        """Return the tilted nuisances, or raise ``TiltTooStrong``."""
        each = list(self._plain)
        for arm, (tilt, sign) in self._tilts.items():
            each[arm] = tilt.nuisances(sign * gamma)
        if self._nuisances.samples.arms is None:
            return each[0]
        return replace(self._nuisances, tilted_arms=tuple(each))


def _reference(analysis: Analysis) -> int:
    references = {each.comparison.reference for each in analysis.questions if each.comparison}
    if len(references) > 1:
        raise InputError("A tilt is against one reference arm, and these effects have several.")
    return next(iter(references), 0)
