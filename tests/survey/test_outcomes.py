"""Tables of outcomes, text answers, skipped questions, and functions of several answers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import tlgee
from people import COVARIATES, assert_near, chance, everyone, samples
from tlgee import GLM, OLS, Gini, InputError, Mean, Quantile, Share, Total, Transfer

ANSWERS = ["income", "smokes", "party", "packs"]
SOURCE, TARGET = samples()
X, Z = SOURCE[COVARIATES], TARGET[COVARIATES]


@pytest.fixture(scope="module")
def transfer():
    return Transfer().fit(X, SOURCE[ANSWERS], Z)


@pytest.mark.parametrize("name", ["income", "smokes", "packs"])
def test_an_outcome_of_a_table_is_answered_as_if_alone(transfer, name):
    alone = Transfer().fit(X, SOURCE[name], Z).estimate([Mean(), Quantile(0.4)])
    among = transfer.estimate([Mean(), Quantile(0.4)], outcome=name)
    assert among.names == [f"{name}: mean", f"{name}: q0.4"]
    assert_array_equal(among.conf_int(), alone.conf_int())


@pytest.mark.parametrize(
    ("estimand", "outcomes"),
    [
        (Mean(), ["income", "smokes", "packs"]),
        (Share(), ["smokes", "party"]),
        (Gini(), ["income"]),
        (GLM(["age"], "binomial"), ["smokes"]),
        (Mean(lambda X, y: y > 0.5), ["income", "smokes", "packs"]),
        (Mean(where=lambda X, y: X["age"] > 2), ["income", "smokes", "packs"]),
    ],
)
def test_an_estimand_takes_the_outcomes_that_it_suits(transfer, estimand, outcomes):
    assert transfer.estimate(estimand).to_frame()["outcome"].unique().tolist() == outcomes


def test_outcomes_have_a_joint_covariance():
    y = pd.DataFrame({"a": SOURCE["income"], "b": 3 - 2 * SOURCE["income"].to_numpy()})
    result = Transfer().fit(X, y, Z).estimate(Mean(), "source")
    assert_allclose(result.cov_params() / result.bse[0] ** 2, [[1, -2], [-2, 4]])


def test_the_ratio_is_fitted_once_for_each_pattern_of_skips():
    fits = []

    class Counting(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            fits.append(len(y))
            return super().fit(X, y, sample_weight)

    y = SOURCE[ANSWERS].assign(more=SOURCE["packs"] ** 2)
    Transfer(ratio=tlgee.ClassifierRatio(Counting())).fit(X, y, Z).estimate([Mean(), Share()])
    assert len(fits) == 2 * 5


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi", "source"])
@pytest.mark.parametrize("by", [None, "sex", ["school", "sex"]])
def test_shares_add_up_in_the_levels_order(transfer, method, by):
    result = transfer.estimate(Share(), method, by=by, outcome="party")
    assert [name.split("share")[1] for name in result.names[:3]] == ["(red)", "(green)", "(blue)"]
    assert_allclose(result.params.reshape(-1, 3).sum(axis=1), 1, atol=1e-12)


def test_shares_are_right(transfer):
    truth = everyone()["party"].value_counts(normalize=True, sort=False).to_numpy()
    result = transfer.estimate(Share(), outcome="party")
    assert_near(result, truth)
    assert np.abs(transfer.estimate(Share(), "source", outcome="party").params - truth).max() > 0.03
    assert result.test(truth).df == 2
    assert result.test(truth).pvalue > 0.01
    assert result.test(truth + np.array([0.05, -0.05, 0])).pvalue < 0.01
    yes = transfer.estimate(Share(), outcome="smokes").conf_int()[1]
    assert_allclose(yes, transfer.estimate(Mean(), outcome="smokes").conf_int()[0])


def test_clipped_shares_still_add_up():
    answers = SOURCE["party"].astype(str).where(SOURCE.index % 45 + SOURCE["age"] > 3, "other")
    fit = Transfer().fit(X, answers, Z)
    result = fit.estimate(Share(), by=["age", "school"])
    assert np.any(result.params == 0)
    sums = result.params.reshape(-1, 4).sum(axis=1)
    assert_allclose(sums[~np.isnan(sums)], 1, atol=1e-12)


def test_a_level_that_nobody_chose_has_a_share_and_an_interval():
    y = SOURCE["party"].cat.set_categories(["red", "pink", "green", "blue"])
    result = Transfer().fit(X, y, Z).estimate(Share())
    assert result.params[1] == 0
    assert 0.001 < result.conf_int()[1, 1] < 0.01


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_tables_give_the_same(convert):
    y = SOURCE[ANSWERS].assign(party=SOURCE["party"].astype(str).where(SOURCE.index % 7 > 0))
    own, theirs = (
        Transfer().fit(X, each, Z).estimate([Mean(), Share()]) for each in (y, convert(y))
    )
    assert own.names == theirs.names
    assert_array_equal(own.params, theirs.params)


@pytest.mark.parametrize("known", [False, True])
def test_skipping_that_follows_the_covariates_adds_no_bias(known):
    source, target = samples(6000)
    answered = np.random.default_rng(1).random(6000) < 0.95 - 0.09 * source["age"]
    ratio = tlgee.KnownRatio(lambda X: chance(everyone()).mean() / chance(X)) if known else None
    fit = Transfer(ratio=ratio).fit(source[COVARIATES], source["income"].where(answered), target)
    result, truth = fit.estimate(Mean()), everyone()["income"].mean()
    assert_near(result, truth)
    assert fit.estimate(Mean(), "drw").params[0] == pytest.approx(truth, abs=0.07)
    assert f"left out of it: {np.sum(~answered):,}." in result.summary()


def test_an_outcome_with_few_answers_is_declined_alone():
    y = SOURCE[["income"]].assign(rare=SOURCE["packs"].where(SOURCE.index < 8))
    result = Transfer().fit(X, y, Z).estimate(Mean())
    assert np.isfinite(result.conf_int()[0]).all()
    assert "answered it" in result.notes["rare: mean"]


def test_one_answer_by_another(transfer):
    people = everyone()
    asked = Mean(lambda X, y: y["party"] == "red", lambda X, y: y["smokes"] & (X["age"] > 1))
    chosen = people[people["smokes"] & (people["age"] > 1)]
    assert_near(transfer.estimate(asked), np.mean(chosen["party"] == "red"))
    by_sex = (chosen["party"] == "red").groupby(chosen["sex"]).mean().to_numpy()
    assert_near(transfer.estimate(asked, by="sex"), by_sex)
    own = SOURCE[SOURCE["smokes"] & (SOURCE["age"] > 1)]
    assert transfer.estimate(asked, "source").params[0] == pytest.approx(
        np.mean(own["party"] == "red")
    )
    assert np.ptp(transfer.estimate(asked, "mi", n_boot=10).conf_int()) < 0.2


def test_a_question_that_only_some_were_asked():
    source, target = samples(8000)
    answered = np.random.default_rng(2).random(8000) < 0.95 - 0.1 * source["age"]
    y = source[ANSWERS].assign(packs=source["packs"].where(answered))
    fit = Transfer().fit(source[COVARIATES], y, target)
    result = fit.estimate(Mean(where=lambda X, y: y["smokes"]), outcome="packs")
    assert result.names == ["packs: mean"]
    assert_near(result, everyone()["packs"].mean())
    assert result.bse[0] < 0.07  # the mean of all, had they smoked, is 1.5 higher


def test_functions_get_text_as_text(transfer):
    share = transfer.estimate(Share(), outcome="party").params[2]
    assert transfer.estimate(Mean(lambda X, y: y == "blue"), outcome="party").params[0] == (
        pytest.approx(share)
    )
    assert set(transfer.impute(3, outcome="party").ravel()) == {"red", "green", "blue"}
    tilted = transfer.sensitivity(Share(), [0, 1], s=lambda y: y == "blue", outcome="party")
    assert tilted.params[0, 2] == pytest.approx(share)
    assert tilted.params[1, 2] > share + 0.1


def test_another_target_reuses_each_outcomes_model(transfer):
    older = Z[Z["age"] > 3]
    again = transfer.retarget(older)
    assert_near(
        again.estimate(Mean(), outcome="income"), everyone().query("age > 3")["income"].mean()
    )
    income = again._nuisances.samples.outcomes.each[0]
    models = (each._nuisances.about(income).laws[0].models for each in (transfer, again))
    assert next(models) is next(models)


def test_a_carried_column_is_taken_in_for_any_outcome():
    fit = Transfer().fit(X, SOURCE[["smokes", "income"]], Z, covariates=["age", "sex"])
    result = fit.estimate(Mean(), by="school")
    assert_near(
        result, everyone().groupby("school")[["smokes", "income"]].mean().to_numpy().ravel()
    )
    assert result.corrections[result.names[0]][0].rule == "carried column"


def test_pickles_keep_the_outcomes(transfer):
    result = transfer.estimate([Share(), Total(), OLS(["age"])])
    assert_array_equal(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())
    again = pickle.loads(pickle.dumps(transfer)).estimate(Share())
    assert_array_equal(again.params, result.params[:5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.estimate(Mean(), outcome="party"), "'party'.* holds text.* Share"),
        (lambda t: t.estimate(Mean(), outcome="incme"), "Did you mean 'income'"),
        (lambda t: t.estimate(Share(), outcome="income"), "at most 100 levels"),
        (lambda t: t.estimate(Gini(), outcome="packs"), "0 or more"),
        (lambda t: t.estimate(Mean(lambda X, y: y["packs"].isna())), "was skipped"),
        (lambda t: t.estimate(Mean(lambda X, y: y.income > y.income.mean())), "among other rows"),
        (lambda t: t.estimate(Mean(), by="party"), "is an outcome"),
        (lambda t: t.impute(), "for one outcome"),
        (lambda t: t.sensitivity(Share(), outcome="party"), "give s"),
        (
            lambda t: t.sensitivity(Mean(where=lambda X, y: y.smokes), outcome="income"),
            "tilts one outcome",
        ),
        (
            lambda t: Transfer().fit(SOURCE[["age", "party"]], SOURCE[ANSWERS], TARGET),
            "'party' of X_source equals",
        ),
        (
            lambda t: (
                Transfer(imputer=tlgee.SamplerImputer(lambda X, k, rng: rng.random((len(X), k))))
                .fit(X, SOURCE[ANSWERS], Z)
                .estimate(Mean())
            ),
            "one numeric outcome",
        ),
        (lambda t: tlgee.backtest(X, SOURCE["packs"], "sex", Mean()), "missing"),
    ],
)
def test_refusals(transfer, call, message):
    with pytest.raises(InputError, match=message):
        call(transfer)


def test_a_misspelt_answer_is_the_functions_own_error(transfer):
    with pytest.raises(KeyError, match="smoke"):
        transfer.estimate(Mean(where=lambda X, y: y["smoke"]))


@pytest.mark.parametrize(
    "settings",
    [
        {"imputer": tlgee.ModelImputer(LogisticRegression())},
        {"imputer": tlgee.KernelImputer()},
        {"imputer": tlgee.DensityRatioImputer()},
        {"kappa": 20, "n_repeats": 2},
        {"n_folds": 1, "corrections": False},
    ],
)
def test_shares_under_other_learners(settings):
    y = SOURCE["party"].where(SOURCE.index % 9 > 0)
    result = Transfer(**settings).fit(X, y, Z).estimate(Share())
    assert_near(result, everyone()["party"].value_counts(normalize=True, sort=False).to_numpy())
    assert result.params.sum() == pytest.approx(1)
