"""Weights, clusters and subgroups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import tlgee
from helpers import design, oracle, plain_profile, plain_scores, plain_statistic, shifted
from tlgee import IV, OLS, InputError, Mean, Quantile

DATA = shifted()


def slope(X, y, theta):
    return design(X, "a") * (y - design(X, "a") @ theta)[:, None]


def test_weights_give_the_unweighted_likelihood_of_weighted_scores():
    rng = np.random.default_rng(1)
    weights = rng.exponential(size=400), rng.exponential(size=300)
    transfer = oracle().fit(*DATA, weights=weights)
    expected = plain_statistic(transfer.scores(Mean(), 1.3))
    assert transfer.estimate(Mean()).test(1.3).statistic == pytest.approx(expected)
    reference = sm.WLS(DATA.y, design(DATA.source, "a"), weights[0]).fit(cov_type="HC0")
    result = oracle(corrections=False).fit(*DATA, weights=weights).estimate(OLS(["a"]), "source")
    assert_allclose([result.params, result.bse], [reference.params, reference.bse])


def test_rows_of_zero_weight_do_not_count():
    source, y, target = DATA
    weights = np.arange(400) >= 100, np.arange(300) >= 75
    estimands = [Mean(), OLS(["a"]), Quantile(0.5)]
    padded = oracle().fit(*DATA, weights=weights).estimate(estimands)
    trimmed = oracle().fit(source[100:], y[100:], target[75:]).estimate(estimands)
    assert_allclose(padded.conf_int(), trimmed.conf_int(), atol=0.02)
    assert_allclose(padded.params[:3], trimmed.params[:3])


@pytest.mark.parametrize("offset", [0, 30, 1000], ids=["shared", "partly shared", "apart"])
def test_scores_are_summed_within_clusters(offset):
    clusters = np.arange(400) % 60, offset + np.arange(300) % 50
    result = oracle().fit(*DATA, clusters=clusters).estimate(OLS(["a"]))

    def summed(theta):
        scores = pd.DataFrame(plain_scores(slope, theta, DATA))
        return scores.groupby(np.concatenate(clusters)).sum().to_numpy()

    value = result.params + np.array([0, 0.1])
    assert result.test(value).statistic == pytest.approx(plain_statistic(summed(value)))
    profiled = plain_profile(summed, value, [1])[0]
    assert result.test({"a": value[1]}).statistic == pytest.approx(profiled, abs=1e-4)


@pytest.mark.parametrize("corrections", [False, True])
def test_clustered_errors_are_statsmodels(corrections):
    clusters = np.arange(400) % 40, np.arange(300) % 40
    transfer = oracle(corrections=corrections).fit(*DATA, clusters=clusters)
    result = transfer.estimate(OLS(["a"]), "source")
    options = {"groups": clusters[0], "use_correction": corrections}
    model = sm.OLS(DATA.y, design(DATA.source, "a"))
    expected = model.fit(cov_type="cluster", cov_kwds=options).bse
    assert_allclose(result.bse, expected, rtol=5e-3 if corrections else 1e-7)


def test_errors_allow_for_leverage_as_statsmodels_hc2_does():
    source, y, target = shifted(40)
    result = oracle().fit(source, y, target).estimate(OLS(["a", "b"]), "source")
    assert_allclose(result.bse, sm.OLS(y, design(source, "a", "b")).fit(cov_type="HC2").bse)


def test_copies_of_a_row_in_one_cluster_add_nothing():
    source, y, target = DATA
    rows, others = np.arange(400).repeat(4), np.arange(300).repeat(4)
    copied = oracle().fit(
        source.iloc[rows], y[rows], target.iloc[others], clusters=(rows, 400 + others)
    )
    estimands = [Mean(), Quantile(0.5), OLS(["a"])]
    expected = oracle().fit(*DATA).estimate(estimands)
    assert_allclose(copied.estimate(estimands).conf_int(), expected.conf_int(), atol=0.02)


def test_few_clusters_widen_the_interval_and_the_test_agrees():
    result = oracle().fit(*DATA, clusters=(np.arange(400) % 6, 6 + np.arange(300) % 6))
    result = result.estimate([Mean(), OLS(["a"])])
    ends = result.conf_int()
    assert (np.diff(ends)[:, 0] > 2 * 2.2 * result.bse).all()
    for k, end in np.ndindex(ends.shape):
        assert result.test({k: ends[k, end]}).pvalue == pytest.approx(0.05, abs=1e-4)


def test_a_subgroup_is_the_mean_where_its_rows_are():
    transfer = tlgee.Transfer().fit(*DATA)
    result = transfer.estimate([Mean(), Quantile(0.5)], by="group")
    assert result.names[:3] == ["group=east: mean", "group=east: q0.5", "group=north: mean"]
    where = transfer.estimate(Mean(of=lambda X, y: y <= 1, where=lambda X, y: X["group"] == "west"))
    by = transfer.estimate(Mean(of=lambda X, y: y <= 1), by="group")
    assert_allclose(by.conf_int()[2], where.conf_int()[0], atol=0.003)
    assert result.cov_params()[0, 2] == 0 < result.cov_params()[0, 1]


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi", "source"])
def test_a_subgroups_estimate_is_that_of_its_own_rows(method):
    source, y, target = DATA
    estimands = [OLS(["a"]), IV(["b"], ["z"])]
    result = oracle().fit(*DATA).estimate(estimands, method, by="group")
    rows, others = source["group"] == "north", target["group"] == "north"
    alone = oracle().fit(source[rows], y[rows], target[others]).estimate(estimands, method)
    # The two samples' shares of the subgroup differ a little, which reweights DRW-MI's two terms.
    assert_allclose(result.params[4:8], alone.params, atol=0.03 if method == "drw-mi" else 1e-9)


def test_subgroups_that_share_clusters_covary():
    source, y, target = DATA
    clusters = np.arange(400) % 40, 40 + np.arange(300) % 40
    effects = np.random.default_rng(0).normal(0, 3, 40)[clusters[0]]
    result = oracle().fit(source, y + effects, target, clusters=clusters)
    result = result.estimate(Mean(), by="group")
    assert result.cov_params()[0, 1] > 0.15 * result.bse[0] * result.bse[1]


def test_numbers_and_missing_values_name_their_subgroups():
    source, y, target = DATA
    tables = [X.assign(k=np.resize([1, 2.5, np.nan], len(X))) for X in (source, target)]
    result = oracle().fit(tables[0], y, tables[1]).estimate(Mean(), by="k")
    assert result.names == ["k=1: mean", "k=2.5: mean", "k=(missing): mean"]


@pytest.mark.parametrize(("by", "message"), [("grup", "group"), ("a", "Too few rows")])
def test_a_bad_by_is_named(by, message):
    with pytest.raises(InputError, match=message):
        oracle().fit(*DATA).estimate(Mean(), by=by)


def test_by_a_continuous_column_is_refused_at_once():
    with pytest.raises(InputError, match="1,300 distinct values"):
        oracle().fit(*shifted(1000)).estimate(Mean(), by="a")
