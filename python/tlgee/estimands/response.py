"""How a system's equations depend on each row's outcome.

It is all that inference needs in order to tell which rows a parameter rests on, whatever the
estimand: a subgroup, a domain, a regression's term or a user's moment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tlgee._typing import Bools, Floats
from tlgee.estimands.scorer import Scorer, at_rows


@dataclass(frozen=True, eq=False)
class Observed:
    """g = slopes × values + (something free of y) on the source's members, at least roughly.

    ``possible`` gives the values that the rest of the source shows such a row might have had.
    With ``sides_alike``, events at rows of either sign of slope are of one kind, as errors are.
    """

    values: Floats
    slopes: Floats
    possible: Callable[[], Floats]
    sides_alike: bool = False


@dataclass(frozen=True, eq=False)
class Response:
    """Row i's g, were its outcome drawn from the source's, has covariance scale² Σₖ cₖᵢ cₖᵢᵀ.

    Attributes:
        changes: The cₖ, each members × r. The first, times ``scale``, is the change as the
            outcome rises.
        scale: The factor that they share.
        power: g grows as this power of an extreme outcome; 0 if it is bounded.
        domain: The members that the question is about; None for all.
        observed: What the source's rows showed, from which events are counted.
        level: If g only tells whether y passes a threshold, the share of rows on one side.
        parts: Sets of members that some equation is about alone, such as a term's level.
        variances: Gives a factor on each member's covariance, if the imputer can tell one.
    """

    changes: Sequence[Floats]
    scale: float
    power: int = 1
    domain: Bools | None = None
    observed: Observed | None = None
    level: float | None = None
    parts: Sequence[Bools] = ()
    variances: Callable[[], Floats] | None = None


def spread(values: Floats, weights: Floats) -> float:
    """Return the weighted standard deviation."""
    weights = weights[: len(values)]
    centred = values - np.sum(weights * values) / weights.sum()
    return float(np.sqrt(np.sum(weights * centred * centred) / weights.sum()))


def through_values(
    scorer: Scorer, instruments: Floats, of: Callable[[Floats], Floats] = np.asarray, power: int = 1
) -> Response:
    """The response of g = instruments × of(y). It keeps no value of another subgroup's rows."""
    samples, rows = scorer.samples, scorer.source_rows
    values = of(at_rows(samples.y, rows))
    observed = Observed(values, instruments[: len(rows)], lambda: of(samples.y[samples.labelled]))
    scale = spread(values if scorer.subgroup is None else of(samples.y), samples.weights)
    # A constant's square is no yes or no, though it is 0.
    return Response([instruments], scale, power, observed=observed if scale or power < 2 else None)


def through_rank(instruments: Floats, level: float) -> Response:
    """The response of g = instruments × (1{y ≤ the quantile} − level)."""
    return Response([instruments], -((level * (1 - level)) ** 0.5), power=0, level=level)
