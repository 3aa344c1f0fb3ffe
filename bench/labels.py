"""Labels on a random part of the target: coverage, width beside ppi-python, and the drift test.

The source has 2,000 rows and the target 5,000, with shifted covariates. ppi-python tunes its λ,
and is given either the source's true regression, or LightGBM trained on the source. Under drift the
outcome's level, a slope and its scatter all change.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import ppi_py
from lightgbm import LGBMRegressor
from scipy.special import expit
from tally import Tally, coverage

import tlgee

SOURCE_ROWS, TARGET_ROWS, LABELS = 2000, 5000, (100, 300, 1000)


def regression(X):
    return 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 0] * X[:, 2]


def draw(rng, rows, shifted, drift, binary):
    X = rng.normal(size=(rows, 5)) + shifted * np.array([0.5, -0.3, 0.3, 0, 0])
    mean = regression(X) + drift * (0.5 + 0.5 * X[:, 1])
    if binary:
        return X, 1.0 * (rng.random(rows) < expit(mean - 1))
    return X, mean + (1 + 0.3 * drift) * rng.normal(size=rows)


def estimands(binary):
    if binary:
        score = tlgee.metrics
        return {
            "share": tlgee.Mean(),
            "accuracy": score.Accuracy(0, threshold=0.5),
            "AUC": score.AUC(0),
        }
    return {"mean": tlgee.Mean(), "median": tlgee.Quantile(0.5), "OLS": tlgee.OLS([1])}


def own_values(X, y, binary):
    if not binary:
        return np.array(
            [y.mean(), np.quantile(y, 0.5, method="inverted_cdf"), *np.polyfit(X[:, 1], y, 1)[::-1]]
        )
    ranks, positives = X[:, 0].argsort().argsort() + 1, y.sum()
    auc = (ranks @ y - positives * (positives + 1) / 2) / (positives * (len(y) - positives))
    return np.array([y.mean(), np.mean((X[:, 0] >= 0.5) == y), auc])


def ppi_widths(X, y, labelled, f, binary):
    given = y[labelled], f[labelled], f[~labelled]
    ends = [np.ravel(ppi_py.ppi_mean_ci(*given, alpha=0.05))]
    if binary:
        return np.append(np.diff(ends), [np.nan, np.nan])
    terms = np.column_stack([np.ones(len(X)), X[:, 1]])
    ends.append(ppi_py.ppi_quantile_ci(*given, 0.5, alpha=0.05))
    ends += list(
        np.transpose(
            ppi_py.ppi_ols_ci(terms[labelled], *given[:2], terms[~labelled], given[2], alpha=0.05)
        )
    )
    return np.diff(ends)[:, 0]


def replicate(binary, drift, truth, peers_every, seed):
    rng, found, asked = np.random.default_rng(seed), {}, list(estimands(binary).values())
    source, (X, y) = draw(rng, SOURCE_ROWS, 0, 0, binary), draw(rng, TARGET_ROWS, 1, drift, binary)
    transfer, models = tlgee.Transfer().fit(*source, X), {}
    if compared := seed[1] % peers_every == 0:
        boosted = LGBMRegressor(verbose=-1, n_jobs=1, learning_rate=0.05).fit(*source).predict(X)
        models = {"true": expit(regression(X) - 1) if binary else regression(X), "boosted": boosted}
    for count in LABELS:
        labelled = rng.permutation(TARGET_ROWS) < count
        own = transfer.retarget(X, y_target=np.where(labelled, y, np.nan))
        cases = [
            ("population", {}, truth),
            ("sample", {"scope": "sample"}, own_values(X, y, binary)),
        ]
        for name, options, values in cases + [("pooled", {"method": "pooled"}, truth)] * (
            count == 300 and not drift
        ):
            low, high = own.estimate(asked, **options).conf_int().T
            found[name, count] = (low <= values) & (values <= high)
            found[name, "width", count] = high - low
        found["rejects", count] = own.drift_test().pvalue < 0.05
        found["alone", count] = np.diff(own.estimate(asked, "labels").conf_int())[:, 0]
        found["wider", count] = found["population", "width", count] > 1.005 * found["alone", count]
        for name in ("true", "boosted"):
            with warnings.catch_warnings(action="ignore"):
                widths = ppi_widths(X, y, labelled, models[name], binary) if compared else 0 * truth
            found[name, count] = widths
        found["compared", count] = found["population", "width", count] * compared
    return found


def main(reps):
    tally, sizes = Tally(), []
    print(
        "| Outcome | Drift | Labels | Population | Sample | Pooled | Width / labels alone "
        "| Wider than those | / ppi, true model | / ppi, LightGBM | Test rejects |"
    )
    for stream, (binary, drift) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        truth = own_values(*draw(np.random.default_rng(0), 4_000_000, 1, drift, binary), binary)
        means = coverage(partial(replicate, binary, drift, truth, 20), stream, reps)
        for count in LABELS:
            scopes = ["population", "sample", "pooled"]
            cells = [
                tally.cell(means[name, count]) if (name, count) in means else "" for name in scopes
            ]
            cells.append(span(means["population", "width", count] / means["alone", count]))
            cells.append(f"{means['wider', count].max():.1%}")
            cells += [
                span(means["compared", count] / means[name, count]) for name in ("true", "boosted")
            ]
            sizes += [] if drift else [means["rejects", count]]
            labels = ["continuous", "yes or no"][binary], ["no", "yes"][drift], f"{count:,}"
            print(
                "|",
                " | ".join([*labels, *cells, f"{means['rejects', count]:.1%}"]),
                "|",
                flush=True,
            )
    print(tally)
    return int(tally.misses > 0 or min(sizes) < 0.03 or max(sizes) > 0.07)


def span(ratios):
    return "-".join(dict.fromkeys(f"{end(ratios):.2f}" for end in (np.nanmin, np.nanmax)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=1000)
    raise SystemExit(main(parser.parse_args().reps))
