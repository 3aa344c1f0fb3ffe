"""Coverage of treatment effects, on each scale, for each kind of target and in both scopes.

Every person has an outcome under each arm, so the truth is known for a population and for the rows
in hand. No data show how those outcomes go together. They are drawn in the way that is hardest for
a sample's interval: independently for a separate target, and with one noise for the source's own
rows. "--easy" swaps the two.
"""

import argparse
import sys
from functools import cache, partial

import numpy as np
import polars as pl
from scipy.special import expit, ndtr
from tally import Tally, coverage

import tlgee
from tlgee import Effect, Mean, Quantile

PER_CLUSTER = 10
COVARIATES, OWN_ROWS, SCOPES = (
    ["age", "stage", "sex"],
    ["treated", "controls", "all"],
    ["population", "sample"],
)
FITS = [
    "sample",
    "sample, confounded, unequal",
    "sample, three arms, clusters",
    "cells, confounded, three arms",
    "margins, unequal",
    "margins, confounded, clusters",
    "treated, confounded",
    "controls, confounded, unequal, clusters",
    "all, confounded, three arms",
    "all, unequal, clusters",
]
# The estimand, its outcome, and any subgroups.
ASKED = {
    "Arms' means": (Mean(), "cost", None),
    "Difference": (Effect(), "cost", None),
    "By subgroup": (Effect(), "cost", "sex"),
    "Ratio": (Effect(scale="ratio"), "cost", None),
    "Medians": (Effect(Quantile(0.5)), "cost", None),
    "Odds ratio": (Effect(scale="odds-ratio"), "event", None),
    "Rare: difference": (Effect(), "rare", None),
    "Rare: ratio": (Effect(scale="ratio"), "rare", None),
}


def draw(rng, size, options, selected, shared):
    """Return people's covariates, arms and clusters, and each outcome's rows × arms."""
    count = 3 * size if selected else size
    age, stage, sex = (rng.integers(levels, size=count) for levels in (12, 5, 2))
    chance = 0.2 + 0.04 * age + 0.25 * sex  # linear, as margins assume
    kept = np.flatnonzero(rng.random(count) < chance)[:size] if selected else slice(None)
    age, stage, sex = age[kept], stage[kept], sex[kept]
    clustered, arms = "clusters" in options, 3 if "three arms" in options else 2
    clusters = np.arange(size) // (PER_CLUSTER if clustered else 1)

    def noise():
        own, common = rng.normal(size=(2, size, 1 if shared else arms))
        return np.sqrt(0.9) * own + np.sqrt(0.1) * common[clusters] if clustered else own

    leaning = 0.35 * (stage - 2) + 0.5 * np.sin(age / 2) if "confounded" in options else 0 * age
    if clustered and "confounded" not in options:  # clusters are randomised whole
        luck = rng.gumbel(size=(size, arms))[clusters]
    else:
        luck = rng.gumbel(size=(size, arms))
    liking = np.outer(leaning - 1.1 * ("unequal" in options), np.linspace(0, 1, arms))
    risk = (0.3 * (stage - 2) + 0.4 * np.cos(age / 3) + 0.03 * age * sex)[:, None]
    gain = np.outer(0.2 + 0.04 * age - 0.2 * sex, np.arange(arms))
    outcomes = {
        "cost": np.exp(0.5 * (risk + gain) + 0.35 * noise()),
        "event": 1.0 * (ndtr(noise()) < expit(risk - gain - 0.5)),
        "rare": 1.0 * (ndtr(noise()) < expit(risk - 0.5 * gain - 3.4)),
    }
    columns = {"age": age, "stage": stage, "sex": sex, "cluster": clusters}
    return pl.DataFrame({**columns, "arm": (liking + luck).argmax(axis=1)}), outcomes


def values_in(people, outcomes):
    def against_first(values):
        return values[1:] - values[0]

    means, sex = {k: own.mean(axis=0) for k, own in outcomes.items()}, people["sex"].to_numpy()
    odds = means["event"] / (1 - means["event"])
    with np.errstate(all="ignore"):
        values = [
            means["cost"],
            against_first(means["cost"]),
            np.ravel([against_first(outcomes["cost"][sex == k].mean(axis=0)) for k in (0, 1)]),
            means["cost"][1:] / means["cost"][0],
            against_first(np.quantile(outcomes["cost"], 0.5, axis=0, method="inverted_cdf")),
            odds[1:] / odds[0],
            against_first(means["rare"]),
            means["rare"][1:] / means["rare"][0],
        ]
    return dict(zip(ASKED, values, strict=True))


def among(kind, people, outcomes):
    arms = people["arm"].to_numpy()
    rows = {"treated": arms > 0, "controls": arms == 0}.get(kind, arms >= 0)
    return people.filter(rows), {name: own[rows] for name, own in outcomes.items()}


@cache
def population(fit):
    kind, *options = fit.split(", ")
    drawn = draw(np.random.default_rng(0), 2_000_000, options, kind in OWN_ROWS, True)
    return values_in(*among(kind, *drawn))


def replicate(seed, size, fit, easy):
    """Return whether each interval holds, by scope. A refusal is a miss."""
    rng, (kind, *options) = np.random.default_rng(seed), fit.split(", ")
    shared = (kind in OWN_ROWS) != easy
    source, outcomes = draw(rng, size, options, True, shared)
    y = pl.DataFrame({k: own[np.arange(size), source["arm"]] for k, own in outcomes.items()})
    keywords = {"clusters": ("cluster", None)} if "clusters" in options else {}
    if kind in OWN_ROWS:
        target, in_hand = kind, among(kind, source, outcomes)
    else:
        own = [each for each in options if each != "clusters" or kind == "sample"]
        in_hand = draw(rng, size, own, False, shared)
        target = in_hand[0].with_columns(pl.col("cluster") + size)
    if kind == "sample" and keywords:
        keywords["clusters"] = "cluster"
    elif kind == "cells":
        target, keywords["counts"] = target.group_by(COVARIATES).len().sort(COVARIATES), "len"
    elif kind == "margins":
        target = tlgee.Margins({name: target[name].mean() for name in ("age", "sex")}, size)
    transfer = tlgee.Transfer(n_threads=1)
    transfer.fit(source, y, target, covariates=COVARIATES, treatment="arm", **keywords)
    held = {}
    for scope, truths in zip(SCOPES, [population(fit), values_in(*in_hand)], strict=True):
        for name, (estimand, outcome, by) in ASKED.items():
            try:
                result = transfer.estimate(estimand, outcome=outcome, by=by, scope=scope)
            except tlgee.TlgeeError:
                held[scope, name] = np.zeros(len(truths[name]))
                continue
            low, high = result.conf_int().T
            # An arm that is itself the target has no error in the sample's scope.
            uncertain = (result.bse != 0) | isinstance(estimand, Effect)
            held[scope, name] = ((low <= truths[name]) & (truths[name] <= high))[uncertain]
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=2000, help="rows in each sample")
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--fits", type=int, nargs="*", default=range(len(FITS)))
    parser.add_argument("--easy", action="store_true")
    args, tally = parser.parse_args(), Tally()
    print("| Target and design | Scope |", " | ".join(ASKED), "|")
    print("| --- " * (2 + len(ASKED)) + "|")
    for k in args.fits:
        run = partial(replicate, size=args.size, fit=FITS[k], easy=args.easy)
        found = coverage(run, k, args.reps)
        for scope in SCOPES:
            line = " | ".join(tally.cell(found[scope, name]) for name in ASKED)
            print(f"| {FITS[k]} | {scope} | {line} |", flush=True)
    print(f"\n{tally}")
    return bool(tally.misses)


if __name__ == "__main__":
    import treatment  # so that workers find the functions by name, and keep their caches

    sys.exit(treatment.main())
