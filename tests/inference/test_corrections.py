"""What ``Result.corrections`` reports, and what ``corrections=False`` leaves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tlgee
from helpers import Data, factors, held, oracle, plain_statistic, shifted, true_ratio
from tlgee import IV, OLS, InputError, Mean, Moment, Quantile, Transfer

SMALL = tlgee.designs.manifold_100d(150, 150).draw(1)


class GivenRatio:
    def fit(self, X_source, X_target):
        pass

    def predict(self, X):
        return 1.3 * true_ratio(X) ** 2


def test_without_corrections_the_ratio_is_untouched_and_the_interval_is_chi_squared():
    data = shifted(80, 60)
    transfer = Transfer(ratio=GivenRatio(), corrections=False).fit(*data)
    assert_allclose(transfer.ratio_, GivenRatio().predict(data.source))
    result = transfer.estimate(Mean(), by="group")
    for k, ends in enumerate(result.conf_int()):
        assert result.test({k: ends[0]}).statistic == pytest.approx(stats.chi2.isf(0.05, 1), 1e-5)
    joint = result.test(1)
    assert joint.pvalue == pytest.approx(stats.chi2.sf(joint.statistic, 3))
    assert not any(result.corrections.values())
    assert "no corrections" in result.summary()
    whole = transfer.estimate(Mean())
    scores = transfer.scores(Mean(), whole.params)
    assert whole.bse[0] == pytest.approx(np.linalg.norm(scores) / len(scores))


def test_corrections_must_be_true_or_false():
    with pytest.raises(InputError, match="corrections must be True, False or a list"):
        Transfer(corrections="no")


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("estimand", [Mean(), OLS(["a", "b"])], ids=repr)
def test_the_report_leads_from_the_papers_answer_to_the_corrected_one(estimand, by):
    plain, result = (
        Transfer(ratio=GivenRatio(), corrections=each)
        .fit(*shifted(150, 90))
        .estimate(estimand, by=by)
        for each in (False, True)
    )
    found = [result.corrections[name] for name in result.names]
    shifts = [sum(each.shift for each in own) for own in found]
    assert_allclose(plain.params + shifts, result.params, atol=1e-9)
    widening = [np.prod([each.factor for each in own]) for own in found]
    widths = [np.diff(each.conf_int(method="wald"))[:, 0] for each in (plain, result)]
    assert_allclose(widths[0] * widening, widths[1], rtol=0.1)


def test_the_summary_gives_the_critical_value_that_is_used():
    result = Transfer().fit(*SMALL).estimate(Mean())
    critical = result.corrections.critical_values[0]
    assert critical > 4.2
    assert f"critical value is {critical:.3g}, and not 3.84" in result.summary()
    assert "The product of the learners' errors" in result.summary()
    ordinary = Transfer().fit(*shifted(3000, 3000)).estimate(Mean())
    assert ordinary.summary().endswith("--")


def test_errors_covariances_contrasts_and_intervals_carry_the_same_factors():
    result = Transfer().fit(*SMALL, clusters=(np.arange(150) % 25, np.arange(150) % 25 + 25))
    result = result.estimate([Mean(), OLS([0, 1])])
    covariance, weights = result.cov_params(), np.array([1, -1, 2, 0.5])
    assert_allclose(np.diag(covariance), result.bse**2)
    assert result.contrast(weights).bse[0] ** 2 == pytest.approx(weights @ covariance @ weights)
    for k, ends in enumerate(result.conf_int(method="wald")):
        multiple = stats.norm.isf(0.025) * factors(result, k).get("few units", 1)
        assert np.ptp(ends) == pytest.approx(2 * multiple * result.bse[k])
    for k, end in np.ndindex(4, 2):
        assert result.test({k: result.conf_int()[k, end]}).pvalue == pytest.approx(0.05, abs=1e-4)


def test_the_overidentification_test_allows_for_an_unsupported_part():
    source, y, target = shifted(2000, 2000)
    pvalues = []
    for level in ("east", "south"):
        target.loc[np.arange(2000) % 22 == 0, "group"] = level
        transfer = Transfer(corrections=["ratio calibration", "balance", "unsupported part"])
        result = transfer.fit(source, y, target).estimate(IV(["a", "b"], ["a", "b", "z"]))
        test = result.overid_test()
        pvalues.append(stats.chi2.isf(test.pvalue, 1) / test.statistic)
    assert pvalues[0] == pytest.approx(1, abs=0.02)
    assert pvalues[1] < 0.5


def test_the_table_has_a_row_for_each_correction():
    corrections = Transfer().fit(*SMALL).estimate([Mean(), Quantile(0.9)]).corrections
    table = corrections.to_frame()
    assert list(table) == ["name", "rule", "shift", "factor", "reason"]
    assert len(table) == sum(map(len, corrections.values())) > 2
    assert all(rule in repr(corrections) for rule in table["rule"])


def test_only_learned_nuisances_add_the_learners_error():
    assert factors(Transfer().fit(*SMALL).estimate(Mean()))["learners' error"] > 1.1
    known = Transfer(ratio=tlgee.KnownRatio(lambda X: 1)).fit(*SMALL)
    assert "learners' error" not in factors(known.estimate(Mean()))


def test_imputation_alone_does_not_depend_on_the_ratio():
    data = shifted(120, 100)
    first, second = (
        Transfer(ratio=ratio).fit(*data).estimate(Mean(), "mi", n_boot=20).conf_int()
        for ratio in (None, tlgee.KnownRatio(true_ratio))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("estimand", [OLS(["a", "b"]), Mean(where=lambda X, y: y > X["a"])])
def test_the_scores_are_those_that_the_estimate_solves(estimand):
    transfer = Transfer().fit(*shifted())
    result = transfer.estimate(estimand)
    assert_allclose(transfer.scores(estimand, result.params).sum(axis=0), 0, atol=1e-7)
    value = result.params + result.bse
    expected = plain_statistic(transfer.scores(estimand, value))
    assert result.test(value).statistic == pytest.approx(expected)


def test_balancing_fits_the_residuals_to_the_terms_by_weighted_least_squares():
    source, y, target = shifted()
    imputer = tlgee.SamplerImputer(lambda X, size, rng: np.outer(X["a"] ** 2, np.ones(size)))
    transfer = Transfer(imputer=imputer).fit(source, y, target)
    slopes = np.polyfit(source["a"], y - source["a"] ** 2, 1, w=transfer.ratio_**0.5)
    expected = (slopes + np.polyfit(target["a"], target["a"] ** 2, 1))[::-1]
    for estimand in (
        OLS(["a"]),
        Moment(lambda X, y, t: np.c_[y**0, X["a"]] * np.c_[y - t[0] - t[1] * X["a"]], [0, 0]),
    ):
        assert_allclose(transfer.estimate(estimand).params, expected)


@pytest.mark.parametrize("corrections", [True, False])
def test_trimming_rescales_a_known_ratio(corrections):
    source, y, target = shifted()
    far = target.assign(b=target["b"] + 50)
    ratio = tlgee.KnownRatio(lambda X: np.where(X["b"] > 20, np.inf, true_ratio(X) / 2))
    doubled = Data(source, y, np.concatenate([target, far]))
    doubled = doubled._replace(
        target=type(target)(doubled.target, columns=target.columns).infer_objects()
    )
    transfer = Transfer(ratio=ratio, overlap="trim", corrections=corrections).fit(*doubled)
    assert_allclose(transfer.ratio_, true_ratio(source))
    assert_allclose(transfer.retarget(target).ratio_, true_ratio(source) / 2)


def test_rows_of_zero_weight_do_not_narrow_an_interval():
    def ask(rng, padding):
        source, y, target = shifted(120 + padding, 300, seed=rng)
        weights = rng.permutation(120 + padding) < 120, None
        return Transfer().fit(source, y, target, weights=weights).estimate(Mean())

    widths = [held(lambda rng, k=padding: ask(rng, k), 1.4, 60)[1] for padding in (0, 900)]
    assert widths[1] == pytest.approx(widths[0], rel=0.12)


def test_a_quantile_is_corrected_alike_built_in_or_written_out():
    transfer = Transfer().fit(*SMALL)
    written = Moment(lambda X, y, theta: 0.9 - (y <= theta[0]), [1.0])
    first, second = (factors(transfer.estimate(each)) for each in (Quantile(0.9), written))
    assert first["learners' error"] == pytest.approx(second["learners' error"], rel=1e-4)
    beyond = Moment(lambda X, y, theta: (y <= theta[0]) - 0.99, [1.0])
    assert oracle().fit(*shifted(100)).estimate(beyond).conf_int()[0, 1] == np.inf


def test_a_variance_counts_its_most_influential_row_twice():
    data = shifted(outcome="positive")
    transfer = oracle("positive").fit(*data)
    result = transfer.estimate(tlgee.Variance())
    squares = np.square(transfer.scores(tlgee.Variance(), result.params))
    expected = np.sqrt(1 + squares.max() / squares.sum())
    assert factors(result)["unsupported part"] == pytest.approx(expected, rel=0.02)
