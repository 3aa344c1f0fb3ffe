"""The weight of an estimated correction, as a smooth function of its z statistic."""

# The z at which half of a correction is applied, and the steepness of the weight around it.
# See docs/benchmarks.md#constants.
HALF_WEIGHT_Z = 3.2
WEIGHT_EXPONENT = 6
_MAX_ODDS_BASE = 1e10  # avoids overflow


def compute_shrinkage_weight(z: float) -> float:
    """Return a weight that rises from 0 to 1 with |z|, with odds (z / ``HALF_WEIGHT_Z``)⁶."""
    odds = min(abs(z) / HALF_WEIGHT_Z, _MAX_ODDS_BASE) ** WEIGHT_EXPONENT
    return float(odds / (1 + odds))
