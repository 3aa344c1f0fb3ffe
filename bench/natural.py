"""Coverage on the tables of natural_tables.py, beside DoubleML."""

import argparse

import numpy as np
import peers
from joblib import Parallel, delayed
from natural_tables import TABLES, Problem

import tlgee


def own_intervals(problem, size, seeds):
    found = np.full((len(seeds), 5, 2), np.nan)
    for row, seed in zip(found, seeds, strict=True):
        try:
            transfer = tlgee.Transfer(n_threads=1).fit(*problem.draw(size, seed))
            row[:] = transfer.estimate(problem.estimands()).conf_int()
        except tlgee.OverlapError:
            continue
    return found


def peer_interval(source, y, target):
    def coded(X):
        return X.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)

    return peers.doubleml_mean(coded(source), y, coded(target))[-2:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in [("--size", 2000), ("--reps", 200), ("--peer-reps", 30)]:
        parser.add_argument(option, type=int, default=default)
    args = parser.parse_args()
    print("| Table | Mean | DoubleML's mean | Intercept | Slope | Subgroup's mean | Accuracy |")
    print("| --- " * 7 + "|")
    for name, recipe in TABLES.items():
        problem = Problem(recipe)
        truths, halves = problem.truths(), np.array_split(np.arange(args.reps), 2)
        own = np.vstack(Parallel(-1)(delayed(own_intervals)(problem, args.size, s) for s in halves))
        draws = (problem.draw(args.size, seed) for seed in range(args.peer_reps))
        peer = np.array(Parallel(-1)(delayed(peer_interval)(*data) for data in draws))
        spread = np.average((problem.y - truths[0]) ** 2, weights=problem.chance) ** 0.5
        labelled = 2 * 1.96 * spread / args.size**0.5
        means = [
            f"{np.mean((low <= truths[0]) & (truths[0] <= high)):.2f} / "
            f"{np.nanmedian(high - low) / labelled:.1f}"
            for low, high in (own[:, 0].T, peer.T)
        ]
        others = np.mean((own[..., 0] <= truths) & (truths <= own[..., 1]), axis=0)[1:]
        print(f"| {name} | {' | '.join(means + [f'{c:.2f}' for c in others])} |", flush=True)


if __name__ == "__main__":
    main()
