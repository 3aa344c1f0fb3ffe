"""What the studies of surveys and of treatment effects share."""

import numpy as np
from joblib import Parallel, delayed

LEAST, MOST = 0.92, 0.98


def _shares(replicate, seeds):
    runs = list(map(replicate, seeds))
    return {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}


def coverage(replicate, stream, reps):
    """Average the dicts that ``replicate(seed)`` returns. Each of two workers keeps its caches."""
    seeds = [[stream, k] for k in range(reps)]
    halves = seeds[: (reps + 1) // 2], seeds[(reps + 1) // 2 :]
    parts = Parallel(-1)(delayed(_shares)(replicate, each) for each in halves)
    return {key: np.mean([part[key] for part in parts], axis=0).round(6) for key in parts[0]}


class Tally:
    """Counts the parameters that cover too seldom or too often."""

    def __init__(self):
        self.count = self.misses = 0

    def cell(self, values):
        outside = (values < LEAST) | (values > MOST)
        self.count, self.misses = self.count + len(values), self.misses + outside.sum()
        ends = dict.fromkeys(f"{100 * end:.1f}" for end in (values.min(), values.max()))
        return "-".join(ends) + " MISS" * int(outside.any())

    def __str__(self):
        return (
            f"{self.count - self.misses} of {self.count} parameters cover {LEAST:.0%} to {MOST:.0%}"
        )
