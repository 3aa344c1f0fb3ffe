"""With no shift the regressions are statsmodels'. Terms are read as users write them."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.sandbox.regression.gmm import IV2SLS

import tlgee
from helpers import covers, design, oracle, shifted
from tlgee import GLM, IV, OLS, ConvergenceError, InputError, QuantileRegression

FAMILIES = {
    "binomial": ("binary", sm.families.Binomial()),
    "poisson": ("count", sm.families.Poisson()),
    "gamma": ("positive", sm.families.Gamma(sm.families.links.Log())),
    "gaussian": ("normal", sm.families.Gaussian()),
}
X, Y, _ = shifted()


def unshifted(X=X, y=Y, **options):
    return tlgee.Transfer(ratio=tlgee.KnownRatio(lambda X: 1.0), n_folds=1).fit(X, y, X, **options)


@pytest.fixture(scope="module")
def transfer():
    return unshifted()


def test_ols(transfer):
    expected = sm.OLS(Y, design(X, "a", "b")).fit(cov_type="HC2")
    assert_allclose(transfer.estimate(OLS(["a", "b"])).params, expected.params)
    source = transfer.estimate(OLS(["a", "b"]), "source")
    assert_allclose(source.cov_params(), expected.cov_params())


@pytest.mark.parametrize("family", FAMILIES)
def test_glm(family):
    outcome, reference = FAMILIES[family]
    y = shifted(outcome=outcome).y
    transfer = unshifted(y=y).set_params(corrections=False).fit(X, y, X)
    estimand = GLM(["a", "b"], family)
    expected = sm.GLM(y, design(X, "a", "b"), reference).fit(tol=1e-13, cov_type="HC0")
    assert_allclose(transfer.estimate(estimand).params, expected.params, rtol=1e-6)
    assert_allclose(transfer.estimate(estimand, "source").bse, expected.bse, rtol=1e-5)


def test_just_identified_iv_is_two_stage_least_squares(transfer):
    expected = IV2SLS(Y, design(X, "a", "b"), design(X, "a", "z")).fit()
    assert_allclose(transfer.estimate(IV(["a", "b"], ["a", "z"])).params, expected.params)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.8])
def test_quantile_regression(q):
    X, y, _ = shifted(3000)
    expected = sm.QuantReg(y, design(X, "a", "b")).fit(q)
    result = unshifted(X, y).estimate(QuantileRegression(["a", "b"], q))
    assert np.abs((result.params - expected.params) / expected.bse).max() < 0.25


def test_quantile_regression_is_as_precise_as_theory_says():
    transfer = oracle(kappa=64).fit(*shifted(5000, 5000))
    result = transfer.estimate(QuantileRegression(["b"]), "source")
    assert_allclose(result.bse, np.sqrt(np.pi / 5000), rtol=0.12)  # the errors' variance is 2
    assert_allclose(np.diff(result.conf_int())[:, 0], 2 * 1.96 * result.bse, rtol=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_a_low_quantile_of_a_very_skewed_outcome(seed):
    source, y, target = shifted(2000, 2000, seed=seed)
    transfer = tlgee.Transfer().fit(source, np.exp(1.5 * y), target)
    result = transfer.estimate(QuantileRegression(["a", "b"], 0.1))
    assert_allclose(np.diff(result.conf_int()), np.diff(result.conf_int(method="wald")), rtol=0.6)


def test_a_misspecified_regression_is_the_targets_and_not_the_sources():
    source, y, target = shifted(4000, 4000)
    transfer = tlgee.Transfer().fit(source, y + source["a"] ** 2, target)
    truth = [1 + 1 - 0.4**2, 1 + 2 * 0.4]
    assert covers(transfer.estimate(OLS(["a"])), truth)
    assert not covers(transfer.estimate(OLS(["a"]), "source"), truth)


@pytest.mark.parametrize(
    "formula",
    ["a + b", "a * group", "0 + a", "0 + group", "1", "I(a**2) + np.exp(b)", "C(year) + a:b"],
)
def test_formulas(formula):
    table = X.assign(year=2020.0 + np.arange(400) % 3)
    result = unshifted(table).estimate(OLS(formula))
    expected = smf.ols(f"y ~ {formula}", table.assign(y=Y).astype({"year": int})).fit().params
    assert_allclose(result.params, expected[result.names], rtol=1e-7)


def test_small_whole_numbers_in_a_formula_are_real_numbers():
    table = X.assign(k=1 + np.arange(400) % 90)
    result = unshifted(table).estimate(OLS("I(k**12) + I(k**-1)"))
    k = table["k"].to_numpy(dtype=float)
    expected = sm.OLS(Y, np.column_stack([k**0, (k / 90) ** 12, 1 / k])).fit().params
    assert_allclose(result.params * [1, 90.0**12, 1], expected)


def test_categorical_terms_are_expanded_and_named(transfer):
    result = transfer.estimate(OLS(["group", "a"]))
    assert result.names == ["Intercept", "group[T.north]", "group[T.west]", "a"]
    assert_allclose(result.params, smf.ols("y ~ group + a", X.assign(y=Y)).fit().params)


def test_every_container_and_odd_name_gives_the_same_fit(transfer):
    expected = transfer.estimate(OLS(["a", "b"])).params
    array, odd = X[["a", "b"]].to_numpy(), X.rename(columns={"a": "a + b ($)", "b": "class"})
    for table, terms, names in [
        (array, [0, 1], ["x0", "x1"]),
        (array, np.arange(2), ["x0", "x1"]),
        (array, "x0 + x1", ["x0", "x1"]),
        (X, [0, "b"], ["a", "b"]),
        (pl.from_pandas(X), "a + b", ["a", "b"]),
        (odd, ["a + b ($)", "class"], ["a + b ($)", "class"]),
        (odd, "`a + b ($)` + `class`", ["a + b ($)", "class"]),
    ]:
        result = unshifted(table).estimate(OLS(terms))
        assert result.names == ["Intercept", *names]
        assert_allclose(result.params, expected)
    assert unshifted(odd).estimate(OLS("a + b ($)")).names == ["Intercept", "a + b ($)"]


def test_a_term_need_not_be_a_covariate(transfer):
    result = unshifted(covariates=["a"]).estimate(OLS(["a", "b"]))
    assert_allclose(result.params, transfer.estimate(OLS(["a", "b"])).params)


@pytest.mark.parametrize(
    ("estimand", "message"),
    [
        (OLS(["a", "bb"]), "bb"),
        (OLS("a + bb"), "bb"),
        (OLS("y ~ a"), "right side"),
        (OLS("a | b"), "right side"),
        (OLS("a +* b"), "formula"),
        (OLS("I(a +)"), "formula"),
        (OLS("nothing(a)"), "nothing"),
        (OLS("0"), "no terms"),
        (OLS("np.log(a)"), "NaN or infinite"),
        (OLS(None), "None"),
        (OLS(["a", "a"]), "collinear"),
        (IV(["a", "b"], ["z"]), "only 2 instruments"),
        (IV(["b"], "z + I(2 * z)"), "instrument.*collinear"),
        (GLM(["a"], "binomial"), "from 0 to 1"),
        (GLM(["a"], "poisson"), "0 or more"),
        (GLM(["a"], "gamma"), "positive"),
    ],
    ids=repr,
)
def test_bad_regressions_are_named(transfer, estimand, message):
    with pytest.raises(InputError, match=message):
        transfer.estimate(estimand)


def test_a_term_with_missing_values_is_refused():
    with pytest.raises(InputError, match="'a' is missing in"):
        unshifted(X.assign(a=X["a"].where(X["b"] < 1))).estimate(OLS(["a"]))


def test_a_level_that_the_target_lacks_has_no_coefficient_there():
    source, y, target = shifted()
    transfer = tlgee.Transfer().fit(source, y, target[target["group"] != "west"])
    with pytest.raises(InputError, match=r"group\[T.west\].*X_target"):
        transfer.estimate(OLS(["group"]))


@pytest.mark.parametrize("outcome", ["binary", "zero-heavy"])
def test_quantile_regression_at_a_heavy_tie_is_refused(outcome):
    transfer = tlgee.Transfer().fit(*shifted(outcome=outcome))
    with pytest.raises(ConvergenceError, match="tied outcome"):
        transfer.estimate(QuantileRegression(["z"], 0.2))
