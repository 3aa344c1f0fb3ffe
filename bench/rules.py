"""The contribution of each correction.

The first table gives each rule a problem that calls for it. Unless a problem says otherwise, each
sample has 2,000 rows, x is standard normal in the source and has mean 0.3 in the target, and y is x
plus standard normal noise. The second leaves out one rule at a time on natural_tables.py.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from natural_tables import TABLES, Problem
from scipy import signal, special

import tlgee
from tlgee import OLS, Mean, Quantile

ROWS, SHIFT = 2000, 0.3
RULES = [
    "carried column",
    "row order",
    "ratio calibration",
    "leftover structure",
    "balance",
    "leverage",
    "learners' error",
    "unsupported part",
    "few units",
    "few events",
]


def plain(rng, rows=ROWS):
    x = rng.normal(size=rows)
    return x, x + rng.normal(size=rows), rng.normal(SHIFT, 1, rows)


def with_group(rng, source_share, target_share, effect=0.0):
    x, y, target = plain(rng)
    a, b = rng.random(ROWS) < source_share, rng.random(ROWS) < target_share
    return np.c_[x, a], y + effect * a, np.c_[target, b]


def ordinary(rng, transfer):
    return transfer.fit(*plain(rng)).estimate(Mean()), SHIFT


def ordinary_subgroup(rng, transfer):
    return transfer.fit(*with_group(rng, 0.05, 0.05)).estimate(Mean(), by=1), SHIFT


def sorted_rows(rng, transfer):
    x, y, target = plain(rng)
    order = y.argsort()
    return transfer.fit(x[order], y[order], np.sort(target)).estimate(Mean()), SHIFT


def carried_column(rng, transfer):
    transfer.fit(*with_group(rng, 0.3, 0.7, effect=1), covariates=[0])
    return transfer.estimate(Mean(), by=1), SHIFT + 1


def time_series(rng, transfer):
    x, noise, target = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(3, ROWS + 100)))[:, 100:]
    return transfer.fit(x, x + noise, target + SHIFT).estimate(Mean()), SHIFT


def noisy_ratio(rng, transfer):
    design = tlgee.designs.sparse_50d(300, 300)
    return transfer.fit(*design.draw(rng)).estimate(Mean()), design.mean()


def rare_levels(rng, transfer):
    effects = np.random.default_rng(0).normal(size=1000)
    shares = special.softmax(0.6 * effects)
    source, target = rng.integers(1000, size=ROWS), rng.choice(1000, ROWS, p=shares)
    transfer.fit(source, effects[source] + rng.normal(size=ROWS), target, categorical=[0])
    return transfer.estimate(Mean()), shares @ effects


def shifted_subgroup(rng, transfer):
    source, y, target = with_group(rng, 0.012, 0.02, effect=0.5)
    idle = rng.normal(size=(2, ROWS, 10))
    transfer.fit(np.c_[source, idle[0]], y, np.c_[target, idle[1]])
    return transfer.estimate(Mean(), by=1), SHIFT + 0.5


def thin_tail(rng, transfer):
    design = tlgee.designs.steps(200, 200)
    return transfer.fit(*design.draw(rng)).estimate(Quantile(0.9)), design.quantile(0.9)


def few_clusters(rng, transfer):
    x, y, target = plain(rng)
    labels = rng.integers(6, size=(2, ROWS))
    y, target = (
        v + 0.4 * rng.normal(size=6)[own] for v, own in zip((y, target), labels, strict=True)
    )
    return transfer.fit(x, y, target, clusters=(labels[0], 6 + labels[1])).estimate(Mean()), SHIFT


def heavy_row(rng, transfer):
    weights = np.r_[ROWS / 4, np.ones(ROWS - 1)]
    return transfer.fit(*plain(rng), weights=(None, weights)).estimate(Mean()), SHIFT


def unseen_level(rng, transfer):
    effects, source = np.array([-2, 0, 2, 3]), rng.integers(3, size=ROWS)
    target = rng.choice(4, ROWS, p=[0.32, 0.32, 0.32, 0.04])
    transfer.fit(source, effects[source] + rng.normal(size=ROWS), target, categorical=[0])
    return transfer.estimate(Mean()), 0.04 * 3


def steep_tail(rng, transfer):
    x, target = rng.normal(size=(2, ROWS))
    target[rng.random(ROWS) < 0.01] = 5
    transfer.fit(x, np.exp(x) + rng.normal(size=ROWS), target)
    return transfer.estimate(Mean()), 0.99 * np.exp(0.5) + 0.01 * np.exp(5)


def skewed_term(rng, transfer):
    x, target = rng.lognormal(0, 1.5, (2, ROWS))
    return transfer.fit(x, 0.5 * x + rng.normal(size=ROWS), target).estimate(OLS([0])), 0.5


def few_claims(rng, transfer):
    source, _, target = with_group(rng, 0.05, 0.05)
    claims = (rng.random(ROWS) < 0.02) * rng.gamma(2, 500, ROWS)
    return transfer.fit(source, claims, target).estimate(Mean(), by=1), 20


def uncovered_subgroup(rng, transfer):
    source, y, target = with_group(rng, 0.05, 0.04)
    target[:, 0] += 6 * target[:, 1]
    return transfer.fit(source, y, target).estimate(Mean(), by=1), SHIFT + 6


PROBLEMS = {
    "None: the mean": ordinary,
    "None: a subgroup of 5%": ordinary_subgroup,
    "None: rows sorted by y and by x": sorted_rows,
    "Carried column: it adds 1 to y, and is the `by`": carried_column,
    "Row order: autoregressions with correlation 0.8": time_series,
    "Ratio calibration: `sparse_50d`, 300 rows": noisy_ratio,
    "Leftover structure: 1,000 levels, whose effects tilt their shares": rare_levels,
    "Balance: a subgroup of 1.2%, and 2% in the target; ten idle columns": shifted_subgroup,
    "Learners' error: the 0.9 quantile of `steps`, 200 rows": thin_tail,
    "Leverage, few units: six clusters a sample": few_clusters,
    "Leverage, few units: a fifth of the target's weight on one row": heavy_row,
    "Unsupported part: 4% of the target in a new level": unseen_level,
    "Unsupported part: 1% of the target at x = 5, with y = exp(x)": steep_tail,
    "Unsupported part: the slope in a log-normal term": skewed_term,
    "Few events: about two claims in a subgroup": few_claims,
    "Unsupported part: a subgroup six standard deviations from its source": uncovered_subgroup,
}


def replicate(problem, corrections, seed):
    transfer = tlgee.Transfer(corrections=corrections, n_threads=1)
    try:
        result, truth = problem(np.random.default_rng(seed), transfer)
    except tlgee.TlgeeError:
        return np.nan, np.nan
    low, high = result.conf_int()[-1]
    return low <= truth <= high, high - low


def cell(problem, corrections, reps):
    held, widths = np.transpose(
        Parallel(-1)(delayed(replicate)(problem, corrections, seed) for seed in range(reps))
    )
    answered = ~np.isnan(widths)
    parts = (
        [f"{held[answered].mean():.3f} / {np.median(widths[answered]):.3g}"]
        if answered.any()
        else []
    )
    return "; ".join(parts + [f"{np.mean(~answered):.1%} declined"] * (not answered.all()))


def exclude_rules(label):
    """Return the rules that are not named before the colon in ``label``."""
    excluded = label.split(":")[0].lower().split(", ")
    return [rule for rule in RULES if rule not in excluded]


def print_targeted_table(reps):
    print("| Rule and problem | `corrections=False` | Without the rule | Default |")
    print("| --- " * 4 + "|")
    for label, problem in PROBLEMS.items():
        rules = exclude_rules(label)
        without_rule = cell(problem, rules, reps) if rules != RULES else ""
        cells = [label, cell(problem, False, reps), without_rule, cell(problem, True, reps)]
        print(f"| {' | '.join(cells)} |", flush=True)


def estimate_errors(problem, corrections, reps):
    """Return the errors of the mean and of its interval's ends, reps × 3."""
    rows = []
    for seed in range(reps):
        transfer = tlgee.Transfer(corrections=corrections, n_threads=1)
        result = transfer.fit(*problem.draw(ROWS, seed)).estimate(Mean())
        rows.append([*result.params, *result.conf_int()[0]])
    return np.array(rows) - problem.truths()[0]


def score_errors(errors):
    """Return the coverage, and the mean width, RMSE and interval score of each table."""
    error, lower, upper = np.moveaxis(errors, -1, 0)
    distance = np.maximum(lower, 0) + np.maximum(-upper, 0)
    width = np.mean(upper - lower, axis=1)
    rmse = np.sqrt(np.mean(error**2, axis=1))
    return np.mean(distance == 0), np.array([width, rmse, width + 40 * distance.mean(axis=1)])


def print_ablation_table(reps):
    problems = [Problem(recipe) for recipe in TABLES.values()]
    variants = {"None": True, "All": False} | {r.capitalize(): exclude_rules(r) for r in RULES}
    print("| Rule left out | Coverage | Width | RMSE | Interval score |")
    print("| --- " * 5 + "|")
    scores = {}
    for label, corrections in variants.items():
        errors = Parallel(-1)(delayed(estimate_errors)(p, corrections, reps) for p in problems)
        coverage, scores[label] = score_errors(np.array(errors))
        ratios = np.exp(np.log(scores[label] / scores["None"]).mean(axis=1))
        print(
            f"| {label} | {coverage:.3f} | {' | '.join(f'{r:.2f}' for r in ratios)} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--table-reps", type=int, default=20)
    args = parser.parse_args()
    print_targeted_table(args.reps)
    print()
    print_ablation_table(args.table_reps)


if __name__ == "__main__":
    main()
