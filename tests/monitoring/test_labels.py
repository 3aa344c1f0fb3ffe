"""Labels on a part of the target: what they answer, what the source adds, and the drift test."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import tlgee
from helpers import OUTCOMES, covariates, signal, true_ratio
from tlgee import InputError, Mean, OverlapError, Quantile, Share, Transfer, _core, metrics

ESTIMANDS = [
    Mean(),
    Mean(of=lambda X, y: np.log(y), where=lambda X, y: X["b"] > -0.5),
    Quantile([0.3, 0.5]),
    tlgee.Cdf(2),
    tlgee.Variance(),
    tlgee.Total(),
    tlgee.Gini(),
    tlgee.OLS(["a", "group"]),
    tlgee.GLM(["a"], "gamma"),
    tlgee.IV(["b"], ["b", "z"]),
    tlgee.QuantileRegression(["a"]),
    tlgee.Moment(lambda X, y, theta: np.tanh(y - theta[0]), [1.0]),
    metrics.RMSE("a"),
    metrics.MAE("a"),
]


def draw(labels=300, drift=0.0, n=1500, m=2000, seed=0, outcome="normal", noise=0.5):
    """Return fit's three arguments, the target's labels, and all its outcomes."""
    rng = np.random.default_rng(seed)
    source, target = covariates(n, rng), covariates(m, rng, 0.4)
    y, every = (
        OUTCOMES[outcome](signal(X) + shift, noise * rng.normal(size=len(X)))
        for X, shift in [(source, 0), (target, drift)]
    )
    return (source, y, target), np.where(rng.permutation(m) < labels, every, np.nan), every


def widths(result):
    return np.diff(result.conf_int())[:, 0]


def from_labels(X, y, estimand, **options):
    known = ~pd.isna(y)
    return Transfer().fit(X[known], y[known], X[known]).estimate(estimand, "source", **options)


@pytest.fixture(scope="module")
def drifted():
    samples, labels, every = draw(drift=1.0, outcome="positive")
    return Transfer().fit(*samples, y_target=labels), samples[2], labels, every


@pytest.mark.parametrize("scope", ["population", "sample"])
@pytest.mark.parametrize("estimand", ESTIMANDS, ids=lambda each: type(each).__name__)
def test_every_estimand_holds_under_drift_and_is_narrowed(drifted, estimand, scope):
    transfer, target, _, every = drifted
    result, alone = (transfer.estimate(estimand, m, scope=scope) for m in ("drw-mi", "labels"))
    errors = (result.params - from_labels(target, every, estimand).params) / result.bse
    assert np.abs(errors).max() < 3.3
    assert np.all(widths(result) <= widths(alone))
    noisy = isinstance(estimand, tlgee.Variance | metrics.RMSE)  # squares are mostly noise
    assert noisy or np.min(result.bse / alone.bse) < 0.95


def test_the_labels_alone_are_a_source_with_no_transfer(drifted):
    transfer, target, labels, _ = drifted
    asked = [Mean(), Quantile(0.5), tlgee.OLS(["a"])]
    alone, plain = transfer.estimate(asked, "labels"), from_labels(target, labels, asked)
    np.testing.assert_allclose(alone.conf_int(), plain.conf_int(), rtol=2e-3)


def test_the_mean_is_the_plain_formula():
    (source, y, target), labels, _ = draw(drift=0.7)
    law = tlgee.SamplerImputer(lambda X, size, rng: np.tile(signal(X)[:, None], size))
    transfer = Transfer(imputer=law, corrections=False).fit(source, y, target, y_target=labels)
    known, h = ~np.isnan(labels), signal(target) - signal(target).mean()
    own = np.where(known, labels - np.nanmean(labels), 0) / known.mean()
    control = (1 - known / known.mean()) * h
    shrinkage = 1 - np.sum((own * control) ** 2) / (own @ control) ** 2
    weight = -shrinkage * (own @ control) / (control @ control)
    estimate = np.nanmean(labels) + weight * control.mean()
    scores = np.where(known, labels - estimate, 0) / known.mean() + weight * control
    result = transfer.estimate(Mean())
    np.testing.assert_allclose([*result.params, *result.bse], [estimate, scores.std() / 2000**0.5])
    residuals = (labels - estimate - weight * h)[known]
    in_hand = transfer.estimate(Mean(), scope="sample")
    assert in_hand.bse[0] == pytest.approx(residuals.std() * (0.85 / 300) ** 0.5, rel=0.01)


def test_an_offset_is_added_to_the_scores_alone():
    rng = np.random.default_rng(0)
    y, x, offsets = rng.normal(size=50), rng.normal(size=(50, 2)), rng.normal(size=(50, 2))
    inner = _core.MeanEquation("gaussian", y, np.ones(50), x, np.empty((0, 0)))
    equation, theta = _core.OffsetEquation(inner, offsets), np.array([0.3, -1.0])
    np.testing.assert_allclose(equation.scores(theta), x * (y - x @ theta)[:, None] + offsets)
    np.testing.assert_allclose(equation.jacobian(theta, np.empty(0)), -x.T @ x)


@pytest.mark.parametrize("source", ["noise", "reversed", "far away", "constant"])
def test_the_source_may_be_anything(source):
    ratios = []
    for seed in range(6):
        (X, y, target), labels, every = draw(100, seed=seed, n=300, m=600)
        y = {
            "noise": np.random.default_rng(9).normal(size=300),
            "reversed": -y,
            "constant": 0 * y,
        }.get(source, y)
        X = X.assign(a=X["a"] - 30 * (source == "far away"))
        transfer = Transfer().fit(X, y, target, y_target=labels)
        result, alone = (
            transfer.estimate([Mean(), Quantile(0.5)], m) for m in ("drw-mi", "labels")
        )
        ratios.append(widths(result) / widths(alone))
        assert result.bse[0] <= alone.bse[0]
        assert abs(result.params[0] - every.mean()) < 3.5 * result.bse[0]
    # The tuning minimises the variance. A quantile's ends then move by whole order statistics.
    assert np.all(np.median(ratios, axis=0) < 1.005)


def test_a_lack_of_overlap_is_refused_only_where_it_matters():
    (X, y, target), labels, _ = draw()
    transfer = Transfer().fit(X.assign(a=X["a"] - 30), y, target, y_target=labels)
    for call in (
        lambda: transfer.estimate(Mean(), "drw"),
        transfer.impute,
        transfer.calibrated_weights,
    ):
        with pytest.raises(OverlapError, match="does not cover"):
            call()
    assert "Labels in the target: 300" in transfer.estimate(Mean()).summary()


def test_with_every_label_the_rows_in_hand_are_known():
    samples, _, every = draw(drift=1)
    result = Transfer().fit(*samples, y_target=every).estimate(Mean(), scope="sample")
    np.testing.assert_allclose(result.conf_int(), every.mean(), atol=1e-5)


def test_with_no_label_nothing_changes():
    samples, _, every = draw()
    none, plain = (
        Transfer().fit(*samples, y_target=y).estimate(Mean()) for y in (every * np.nan, None)
    )
    np.testing.assert_array_equal(none.conf_int(), plain.conf_int())


def test_retarget_takes_labels_and_does_not_keep_them():
    samples, labels, _ = draw(drift=1)
    plain, given = Transfer().fit(*samples), Transfer().fit(*samples, y_target=labels)
    for first, second in [
        (plain.retarget(samples[2], y_target=labels), given),
        (given.retarget(samples[2]), plain),
    ]:
        np.testing.assert_allclose(
            first.estimate(Mean()).conf_int(), second.estimate(Mean()).conf_int()
        )


def test_a_total_in_a_subgroup_has_the_size_of_all_its_rows():
    samples, labels, _ = draw()
    result = Transfer().fit(*samples, y_target=labels).estimate([Mean(), tlgee.Total()], by="group")
    sizes = samples[2]["group"].value_counts().sort_index()
    np.testing.assert_allclose(result.params[1::2] / result.params[::2], sizes)


def test_an_imputer_that_was_never_wrong_may_still_be():
    (X, _, target), labels, _ = draw(100, m=20_000)
    labels = np.where(np.isnan(labels), np.nan, target["a"] > 0)
    transfer = Transfer().fit(X, X["a"] > 0, target, y_target=labels)
    assert 0.05 < widths(transfer.estimate(Mean(), scope="sample"))[0] < 0.09


@pytest.mark.parametrize(
    ("settings", "design"),
    [
        ({}, {"weights": "w"}),
        ({}, {"clusters": "k"}),
        ({}, {"clusters": (None, "k")}),
        ({}, {"clusters": ("k", None), "strata": (None, "s")}),
        ({"n_repeats": 2, "kappa": 4}, {"clusters": "k", "strata": "s", "weights": "w"}),
        ({"overlap": "trim", "n_folds": 1}, {}),
        ({"ratio": tlgee.KnownRatio(true_ratio)}, {}),
        (
            {
                "ratio": tlgee.ClassifierRatio(LogisticRegression()),
                "imputer": tlgee.ModelImputer(LinearRegression()),
            },
            {},
        ),
        ({"imputer": tlgee.KernelImputer(), "corrections": False}, {"covariates": ["a", "b"]}),
    ],
)
@pytest.mark.parametrize("scope", ["population", "sample"])
def test_both_uses_of_labels_go_with_other_options(settings, design, scope):
    (X, y, target), labels, every = draw(n=600, m=1000)
    X, target = (
        own.assign(w=1 + (own["z"] > 0), k=first + own.index // 10, s=own.index // 200)
        for own, first in [(X, 0), (target, 100)]
    )
    design = {"covariates": ["a", "b", "group"]} | design
    transfer = Transfer(**settings).fit(X, y, target, y_target=labels, **design)
    weights = target["w"] if "weights" in design else np.ones(1000)
    truth = [
        np.average(every[rows.index], weights=weights[rows.index])
        for _, rows in target.groupby("group")
    ]
    results = [
        transfer.estimate(Mean(), m, by="group", scope=scope)
        for m in ("labels", "drw-mi", "pooled")
    ]
    results = pickle.loads(pickle.dumps(results))
    for result in results:
        assert np.abs((result.params - truth) / result.bse).max() < 3.5
        assert "Target rows: 1,000" in result.summary()
    assert np.all(np.diff([result.bse.mean() for result in results]) < 0)
    assert transfer.drift_test().pvalue > 0.001


def test_pooling_relies_on_one_law():
    samples, labels, every = draw(drift=1)
    transfer = Transfer().fit(*samples, y_target=labels)
    assert transfer.estimate(Mean(), "pooled").conf_int()[0, 1] < every.mean()
    assert transfer.drift_test().pvalue < 1e-10


@pytest.mark.parametrize("form", ["None", "NaN", "category", "polars", "list"])
def test_text_labels_may_be_held_in_any_way_and_a_level_may_be_unseen(form):
    (X, y, target), labels, _ = draw(60)
    words = np.array(["low", "mid", "top"], object)
    y, given = words[np.digitize(y, [1, 3.5])], words[np.digitize(labels, [1])]
    given[np.isnan(labels)] = np.nan if form == "NaN" else None
    held = {"category": pd.Series(given, dtype="category"), "list": list(given)}.get(form, given)
    held = pl.Series(list(given)) if form == "polars" else held
    result = Transfer().fit(X, y, target, y_target=held).estimate(Share(), "labels")
    assert result.names == ["share(low)", "share(mid)", "share(top)"]
    np.testing.assert_allclose(
        result.params, [np.sum(given == word) / 60 for word in words], atol=1e-12
    )
    assert result.conf_int()[2, 1] == pytest.approx(1 - 0.025 ** (1 / 60), rel=0.01)


def test_several_outcomes_each_have_their_own_labels():
    (X, y, target), labels, every = draw(drift=1)
    given = pd.DataFrame({"high": np.where(np.isnan(labels), np.nan, every > 2), "y": labels})
    given.loc[:999, "high"] = np.nan
    transfer = Transfer().fit(X, pd.DataFrame({"y": y, "high": y > 2}), target, y_target=given)
    result = transfer.estimate([Mean(), Mean(of=lambda X, y: y["y"] * y["high"])])
    truth = [every.mean(), np.mean(every > 2), np.mean(every * (every > 2))]
    assert np.abs((result.params - truth) / result.bse).max() < 3
    assert np.all(
        result.bse
        < transfer.estimate([Mean(), Mean(of=lambda X, y: y["y"] * y["high"])], "labels").bse
    )
    assert transfer.estimate(Mean(), outcome="high").params == pytest.approx(result.params[1])
    assert transfer.drift_test().df > transfer.drift_test(outcome="y").df


def test_labels_that_are_not_at_random_are_refused_but_can_be_pooled():
    samples, _, every = draw()
    transfer = Transfer().fit(*samples, y_target=np.where(samples[2]["a"] > 1, every, np.nan))
    with pytest.raises(InputError, match=r"not on a random part.*'a'"):
        transfer.estimate(Mean())
    pooled = transfer.estimate(Mean(), "pooled", scope="sample")
    assert abs(pooled.params[0] - every.mean()) < 3 * pooled.bse[0]


def test_whole_clusters_may_be_labelled():
    (X, y, target), _, every = draw()
    target = target.sort_values("a").assign(k=np.arange(2000) // 20)
    chosen = target["k"].isin(np.random.default_rng(0).choice(100, 20, replace=False))
    labels = np.where(chosen, every[target.index], np.nan)
    result = Transfer().fit(X, y, target, clusters="k", y_target=labels).estimate(Mean())
    assert abs(result.params[0] - every.mean()) < 3 * result.bse[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: {"y_target": y[:-1]}, "1999 values but X_target has 2000"),
        (lambda y: {"y_target": np.nan_to_num(y, nan=-1)}, "is -1.0 in 1,700 rows"),
        (lambda y: {"y_target": np.nan_to_num(y, nan=np.inf)}, "infinite"),
        (
            lambda y: {"y_target": np.where(np.isnan(y), None, "yes")},
            "numbers in y_source but text in y_target",
        ),
        (lambda y: {"y_target": np.column_stack([y, y])}, "Give both the same"),
        (lambda y: {"y_target": pd.Series(y)[::-1]}, "different order"),
        (lambda y: {"y_target": y, "treatment": np.arange(1500) % 2}, "no arm"),
        (lambda y: {"y_target": y, "counts": np.ones(2000)}, "not cells"),
        (
            lambda y: {"y_target": np.where(np.arange(2000) < 4, 1, np.nan)},
            "4 of the labelled part of the target",
        ),
    ],
)
def test_a_mistake_is_named(change, message):
    samples, labels, _ = draw()
    with pytest.raises(InputError, match=message):
        Transfer().fit(*samples, **change(labels)).estimate(Mean())


def test_what_needs_labels_says_so():
    transfer = Transfer().fit(*draw()[0])
    for call in (transfer.drift_test, lambda: transfer.estimate(Mean(), "pooled")):
        with pytest.raises(InputError, match="y_target="):
            call()


@pytest.mark.parametrize("outcome", ["normal", "binary", "count"])
def test_the_drift_tests_pvalues_are_uniform_under_a_shift_alone(outcome):
    pvalues = []
    for seed in range(40):
        samples, labels, _ = draw(150, n=400, m=300, seed=seed, outcome=outcome, noise=1)
        test = Transfer().fit(*samples, y_target=labels).drift_test()
        assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, test.df))
        pvalues.append(test.pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.005


@pytest.mark.parametrize("change", ["slope", "scatter", "one level", "text"])
def test_the_drift_test_sees_more_than_the_mean(change):
    (X, y, target), labels, _ = draw(400)
    labels = {
        "scatter": signal(target) + 1.7 * (labels - signal(target)),
        "one level": labels + 0.6 * ((target["group"] == "east") - 1 / 3),
    }.get(change, labels + 0.4 * target["b"])
    if change == "text":
        words = np.array(["low", "mid", "top"], object)
        y, labels = (
            words[np.digitize(y, [1, 2])],
            np.where(np.isnan(labels), None, words[np.digitize(labels, [1, 2])]),
        )
    assert Transfer().fit(X, y, target, y_target=labels).drift_test().pvalue < 1e-4
