"""Coverage of what surveys report, under each design and kind of target.

Both samples are drawn from one made-up population of people in areas, so the truths are exact. The
chance of volunteering is linear in the margins' columns, which is what Margins assume. Each
estimand is asked of the whole target and by subgroup.
"""

import argparse
import sys
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from tally import Tally, coverage

import tlgee

AREAS, PER_AREA, STRATA, PER_CLUSTER, MOVED = 4000, 100, 20, 25, 0.25
COVARIATES, ANSWERS = ["age", "sex", "school"], ["income", "smokes", "party", "packs"]
FITS = [
    "plain",
    "strata, weights, repeats",
    "strata, clusters, known",
    "strata, target's clusters, weights, trim",
    "single-cluster strata, clusters, repeats, trim",
    "source's clusters, known, weights",
    "census cells",
    "census cells, source's clusters, weights, repeats",
    "sample's cells, strata, known, trim",
    "exact margins",
    "exact margins, strata, source's clusters",
    "sample's margins, weights",
]


def volunteering(X):
    return 0.15 + 0.03 * np.minimum(X["age"], 11) + 0.15 * X["sex"] + 0.15 * X["school"]


@cache
def population():
    """Areas differ in age and income, and are stratified by a blend of the two."""
    rng, size = np.random.default_rng(0), AREAS * PER_AREA
    effects = rng.normal(size=(AREAS, 2))
    older, richer = effects[np.argsort(effects.sum(axis=1))].repeat(PER_AREA, axis=0).T
    age = np.clip(np.round(5.5 + 0.8 * older + 2.6 * rng.normal(size=size)), 0, 11)
    sex, school = rng.integers(2, size=size), rng.choice(3, size, p=[0.3, 0.4, 0.3])
    signal = 0.25 * school + 0.25 * np.sin(age / 2) + 0.03 * age * sex
    income = np.exp(signal + 0.1 * richer + 0.45 * rng.normal(size=size))
    smokes = rng.logistic(size=size) < 0.5 - 0.5 * school + 0.4 * sex - 0.3 * np.log(income)
    liking = np.column_stack([0.1 * age - 0.5, 0.5 * school - 0.5, 0.6 * sex - 0.8])
    party = np.array(["blue", "green", "red"])[(liking + rng.gumbel(size=(size, 3))).argmax(axis=1)]
    packs = np.where(smokes, rng.gamma(3, 1 + 0.1 * age + 0.3 * sex), np.nan)
    table = pd.DataFrame({"age": age, "sex": sex, "school": school, "income": income})
    return table.assign(smokes=smokes * 1.0, party=party, packs=packs, older=age > 5)


def poverty(X, y, theta):
    return np.column_stack([(y <= theta[0]) - 0.5, (y <= 0.6 * theta[0]) - theta[1]])


def smoker(X, y):
    return y["smokes"] == 1


# The estimand, and its outcome.
ESTIMANDS = {
    "Mean, some skipping": (tlgee.Mean(), "smokes"),
    "Share": (tlgee.Share(), "party"),
    "Total": (tlgee.Total(), "income"),
    "Gini": (tlgee.Gini(), "income"),
    "Poverty line and rate": (tlgee.Moment(poverty, [1.5, 0.2]), "income"),
    "One answer by another": (tlgee.Mean(lambda X, y: y["party"] == "red", smoker), None),
    "Asked only of some": (tlgee.Mean(where=smoker), "packs"),
}


def values_in(people):
    income, smokers = np.sort(people["income"]), people[people["smokes"] == 1]
    ranks, median = (np.arange(len(income)) + 0.5) / len(income), np.median(income)
    values = [
        [people["smokes"].mean()],
        people["party"].value_counts(normalize=True).sort_index(),
        [income.sum() / len(population())],
        [2 * np.mean(ranks * income) / income.mean() - 1],
        [median, np.mean(income <= 0.6 * median)],
        [np.mean(smokers["party"] == "red")],
        [smokers["packs"].mean()],
    ]
    return dict(zip(ESTIMANDS, map(np.array, values), strict=True))


@cache
def truths():
    people = population()
    whole, halves = values_in(people), [values_in(each) for _, each in people.groupby("sex")]
    found = {name: np.hstack([whole[name], *(each[name] for each in halves)]) for name in whole}
    found["Crosstab"] = people.groupby(["sex", "older"])["income"].mean().to_numpy()
    found["Transform"] = np.array(ratios([people["income"].mean(), people["smokes"].mean()]))
    return found


def ratios(means):
    return means[0] / means[1], np.log(means[1] / (1 - means[1]))


def draw(rng, size, chance, weighted, strata, clustered):
    """Draw with replacement, in proportion to ``chance`` and any ``weighted`` preference."""
    parts, width = [], AREAS * PER_AREA // len(strata)
    for stratum, share in enumerate(strata):
        count = round(size * share / PER_CLUSTER) * PER_CLUSTER
        span = slice(stratum * width, (stratum + 1) * width)
        keep = chance[span] * weighted[span]
        if clustered:  # a cluster's size varies with who in it takes part
            tries = int(PER_CLUSTER / np.mean(chance * weighted))
            labels = np.arange(count // PER_CLUSTER).repeat(tries)
            areas = rng.integers(width // PER_AREA, size=count // PER_CLUSTER)
            rows = areas[labels] * PER_AREA + rng.integers(PER_AREA, size=len(labels))
            kept = rng.random(len(rows)) < keep[rows]
            rows, labels, scale = rows[kept], labels[kept], size / len(strata) / len(labels)
        else:
            rows = np.searchsorted(np.cumsum(keep), rng.random(count) * keep.sum())
            labels, scale = rows, size / len(strata) * keep.mean() / count
        own = {"stratum": stratum, "cluster": labels, "weight": scale / weighted[span][rows]}
        parts.append(pd.DataFrame({"row": span.start + rows, **own}))
    drawn = pd.concat(parts, ignore_index=True)
    return drawn.join(population(), on="row")


@cache
def chances(weighted):
    """Of taking part, and the sampler's preference. In the source that depends on income."""
    people, ones = population(), np.ones(AREAS * PER_AREA)
    rich, old = 0.3 + 0.7 * (people["income"] > 1.5), 0.4 + 0.05 * people["age"]
    preferred = (rich.to_numpy(), old.to_numpy()) if weighted else (ones, ones)
    return list(zip((volunteering(people).to_numpy(), ones), preferred, strict=True))


def margins_of(people, size):
    shares = {c: people.groupby(c)["weight"].sum() / people["weight"].sum() for c in COVARIATES[1:]}
    return tlgee.Margins(
        {"age": np.average(people["age"], weights=people["weight"]), **shares}, size
    )


@cache
def census():
    people = population().groupby([*COVARIATES, "older"], as_index=False).size()
    return people.assign(weight=100 * people["size"])


def fitted(rng, size, fit):
    """Return the fit, and the total that its target stands for; NaN if it has none."""
    options, strata = fit.split(", "), [1.0]
    if "strata" in options:
        strata = [1 / STRATA] * STRATA
    if "single-cluster strata" in options:
        strata = [0.5 / STRATA] * 4 + [1 / STRATA] * 12 + [1.5 / STRATA] * 4
    sides = ["source's", "target's"]
    clustered = ["clusters" in options or f"{side} clusters" in options for side in sides]
    source, target = (
        draw(rng, size, *each, strata, own)
        for each, own in zip(chances("weights" in options), clustered, strict=True)
    )
    target[["stratum", "cluster"]] += AREAS
    chance = 0.85 if "margins" in fit else 0.95 - 0.03 * source["age"]
    answers = source[ANSWERS].assign(
        smokes=source["smokes"].where(rng.random(len(source)) < chance)
    )
    answers["packs"] = answers["packs"].where(rng.random(len(source)) < 0.9 - 0.2 * source["sex"])
    settings, total = {"n_threads": 1, "n_repeats": 3 if "repeats" in options else 1}, size
    pairs = {"weights": ["weight"] * 2, "clusters": ["cluster" if c else None for c in clustered]}
    pairs["strata"] = ["stratum" if len(strata) > 1 else None] * 2
    if "trim" in options:
        target["age"] += 40 * (rng.random(len(target)) < MOVED)
        settings["overlap"], total = "trim", size * (1 - MOVED)
    if "known" in options:
        scale = volunteering(population()).mean() * total / size
        settings["ratio"] = tlgee.KnownRatio(
            lambda X: np.where(X["age"] > 11, np.inf, scale / volunteering(X))
        )
    keywords = {"covariates": COVARIATES}
    if "cells" in fit or "margins" in fit:
        pairs["weights"][1] = None
    if "sample's cells" in options:
        columns = [*COVARIATES, "older", "stratum"]
        target, keywords["counts"] = target.groupby(columns, as_index=False).size(), "size"
    elif "census cells" in options:
        target, keywords["counts"], total = census(), "weight", census()["weight"].sum()
    elif "exact margins" in options:
        target, total, pairs["strata"][1] = margins_of(census(), None), np.nan, None
    elif "sample's margins" in options:
        target = margins_of(draw(rng, size, *chances(False)[1], [1.0], False), size)
    source = source.drop(columns=["row", *ANSWERS])
    tables = (pl.from_pandas(t) if hasattr(t, "iloc") else t for t in (source, answers, target))
    return tlgee.Transfer(**settings).fit(*tables, **keywords, **pairs), total


def replicate(seed, size, fit):
    """Return whether each interval holds. A refusal is a miss."""
    transfer, total = fitted(np.random.default_rng(seed), size, fit)

    def ends(estimand, outcome, by):
        return transfer.estimate(estimand, outcome=outcome, by=by).conf_int()

    found = {
        name: np.vstack([ends(*asked, None), ends(*asked, "sex")])
        / (total if name == "Total" else 1)
        for name, asked in ESTIMANDS.items()
        if name != "Total" or np.isfinite(total)
    }
    found["Crosstab"] = ends(tlgee.Mean(), "income", ["sex", "older"])
    means = transfer.estimate(tlgee.Mean(), outcome=["income", "smokes"])
    found["Transform"] = means.transform(ratios).conf_int()
    return {k: (own[:, 0] <= truths()[k]) & (truths()[k] <= own[:, 1]) for k, own in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1000, help="rows in each sample")
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--fits", type=int, nargs="*", default=range(len(FITS)))
    args = parser.parse_args()
    names, tally = list(truths()), Tally()
    print("| Design and target |", " | ".join(names), "|")
    print("| --- " * (1 + len(names)) + "|")
    for k in args.fits:
        found = coverage(partial(replicate, size=args.size, fit=FITS[k]), k, args.reps)
        line = [tally.cell(found[name]) if name in found else "" for name in names]
        print(f"| {FITS[k]} | {' | '.join(line)} |", flush=True)
    print(f"\n{tally}")
    return bool(tally.misses)


if __name__ == "__main__":
    import survey  # so that workers find the functions by name, and keep their caches

    sys.exit(survey.main())
