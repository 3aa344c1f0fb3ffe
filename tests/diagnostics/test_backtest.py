"""The backtest's rows against fits made by hand, and its interval against the formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import tlgee
from tlgee import InputError, Mean, Quantile


def sites(count=5, rows=150, seed=0):
    """Sites differ in x, which a transfer corrects, and by an offset, which it cannot."""
    rng = np.random.default_rng(seed)
    site = np.arange(count).repeat(rows)
    x = rng.standard_normal(len(site)) + np.linspace(-0.7, 0.7, count)[site]
    y = 2 * x + 0.15 * rng.standard_normal(count)[site] + rng.standard_normal(len(site))
    return pd.DataFrame({"x": x, "site": [f"s{k}" for k in site]}), y


@pytest.fixture(scope="module")
def study():
    return tlgee.backtest(*sites(), "site", Mean())


@pytest.fixture(scope="module")
def transfer():
    X, y = sites()
    return tlgee.Transfer().fit(X[["x"]], y, sites(seed=1)[0][["x"]])


def test_a_row_is_the_fit_made_by_hand_with_weights_and_clusters():
    X, y = sites(3)
    X = X.assign(w=np.random.default_rng(0).uniform(0.5, 2, len(X)), day=np.arange(len(X)) % 50)
    settings, design = (
        tlgee.Transfer(n_folds=3, random_state=7),
        {"weights": "w", "clusters": "day"},
    )
    study = tlgee.backtest(X, y, "site", Mean(), transfer=settings, alpha=0.2, **design)
    with pytest.raises(InputError, match="not fitted"):
        settings.estimate(Mean())
    own = (X["site"] == "s1").to_numpy()
    result = settings.fit(X[~own], y[~own], X[own], covariates=["x"], **design).estimate(Mean())
    np.testing.assert_allclose(study.estimates[1], result.params, atol=1e-6)
    np.testing.assert_allclose(study.intervals[1], result.conf_int(0.2), atol=1e-6)
    assert study.observed[1, 0] == pytest.approx(np.average(y[own], weights=X["w"][own]))
    assert study.baseline[1, 0] == pytest.approx(np.average(y[~own], weights=X["w"][~own]))


def test_transfer_beats_the_baseline_when_covariates_shift(study):
    assert np.abs(study.errors).mean() < np.abs(study.baseline - study.observed).mean() / 2


def test_containers_and_kinds_of_label_agree(study):
    X, y = sites()
    codes = X["site"].str[1].astype(int).to_numpy()
    for table, groups in [
        (pl.from_pandas(X), "site"),
        (X[["x"]].to_numpy(), X["site"].tolist()),
        (np.column_stack([codes, X["x"]]), 0),
    ]:
        other = tlgee.backtest(table, y, groups, Mean())
        np.testing.assert_array_equal(other.estimates, study.estimates)
    assert other.groups == ["0", "1", "2", "3", "4"]


def test_quantiles_and_coefficients_are_compared_with_the_groups_own():
    X, y = sites(3, rows=151)
    study = tlgee.backtest(X, y, "site", [Quantile(0.5), tlgee.OLS(["x"])])
    slope, intercept = np.polyfit(X["x"][:151], y[:151], 1)
    np.testing.assert_allclose(study.observed[0], [np.median(y[:151]), intercept, slope])
    row = study.to_frame().set_index(["name", "group"]).loc["x", "s0"]
    assert (row["observed"], row["error"]) == (study.observed[0, 2], study.errors[0, 2])


def test_a_group_without_overlap_stays_as_a_row(transfer):
    X, y = sites(4)
    X.loc[X["site"] == "s3", "x"] += 50
    study = tlgee.backtest(X, y, "site", Mean())
    assert list(study.notes) == ["s3"]
    assert np.isnan(study.estimates[:, 0]).tolist() == [False, False, False, True]
    assert study.observed[3, 0] == pytest.approx(y[450:].mean())
    assert "s3: Refused for overlap" in study.summary()
    assert "'x'" in study.to_frame()["note"][3]
    assert np.isfinite(study.conf_int(transfer.estimate(Mean()))).all()


def test_the_interval_is_students_prediction_interval_joined_with_the_results_own(study, transfer):
    result, errors = transfer.estimate(Mean()), study.errors[:, 0]
    reach = stats.t.ppf(0.95, 4) * errors.std(ddof=1) * np.sqrt(1 + 1 / 5)
    own = result.conf_int(0.1)[0] - result.params[0]
    expected = result.params[0] - errors.mean() + np.array([-1, 1]) * np.hypot(reach, own)
    np.testing.assert_allclose(study.conf_int(result, 0.1)[0], expected)


def test_a_common_bias_extends_the_interval_against_it(study, transfer):
    result = transfer.estimate(Mean())
    too_high = replace(study, estimates=study.observed + 3)
    np.testing.assert_allclose(too_high.conf_int(result), result.conf_int() - [3, 0])


def test_a_proportion_stays_within_its_range(study):
    X, y = sites()
    result = tlgee.Transfer().fit(X[["x"]], y > 0, X[["x"]]).estimate(Mean())
    erratic = replace(study, estimates=study.observed + np.linspace(-0.5, 0.5, 5)[:, None])
    assert erratic.conf_int(result).tolist() == [[0, 1]]


def test_two_groups_give_a_table_but_no_interval(transfer):
    study = tlgee.backtest(*sites(2), "site", Mean())
    with pytest.raises(InputError, match="3 or more groups"):
        study.conf_int(transfer.estimate(Mean()))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda t: t.estimate(Quantile(0.5)), "the parameters"),
        (lambda t: t.estimate(Mean(of=lambda X, y: y**2)), "same estimand"),
        (lambda t: t.estimate(Mean()).contrast([2], ["mean"]), "contrasts"),
        (lambda t: t.estimate(Mean(), "source"), "by 'source'"),
        (lambda t: t, "must come from"),
    ],
)
def test_a_result_for_another_question_is_refused(study, transfer, result, message):
    with pytest.raises(InputError, match=message):
        study.conf_int(result(transfer))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": "sight"}, "sight"),
        ({"groups": None}, "groups must be"),
        ({"groups": np.zeros(300)}, "needs 2 to"),
        ({"groups": [0, 1]}, "has 2 values"),
        ({"groups": [np.nan] + [0] * 149 + [1] * 150}, "groups for X is missing in 1"),
        ({"covariates": ["x", "site"]}, "cannot be a covariate"),
        ({"weights": [1, 2]}, "weights has 2 values"),
        ({"transfer": "sieve"}, "transfer must be"),
        ({"clusters": "site", "covariates": ["x"]}, "clusters"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        tlgee.backtest(*sites(2), **{"groups": "site", "estimand": Mean(), **change})
