"""Targets without rows, and the weights that are handed on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tlgee
from people import COVARIATES, assert_near, everyone, samples
from tlgee import InputError, Margins, Mean, OverlapError, Quantile, Share, Total, Transfer

SOURCE, TARGET = samples()
X, Y = SOURCE[COVARIATES], SOURCE["income"]
CENSUS = everyone().groupby(COVARIATES, as_index=False).size()
VALUES = {"age": 4.5, "sex": {"F": 0.5, "M": 0.5}, "school": {0: 1 / 3, 1: 1 / 3, 2: 1 / 3}}
H = np.column_stack(
    [X["age"] - 4.5, (X["sex"] == "F") - 0.5, *((X["school"] == k) - 1 / 3 for k in (0, 1))]
)


@pytest.mark.parametrize("size", [300, 2000, 60_000])
def test_cells_answer_as_their_people_would(size):
    people = everyone()[COVARIATES][:size]
    cells = people.groupby(COVARIATES, as_index=False).size()
    asked = [Mean(), Total(), Quantile(0.5)]
    rows = Transfer().fit(X, Y, people).estimate(asked, by="sex")
    counted = Transfer().fit(X, Y, cells, counts="size").estimate(asked, by="sex")
    assert_allclose((counted.params - rows.params) / rows.bse, 0, atol=0.6)
    assert_allclose(np.ptp(counted.conf_int(), axis=1), np.ptp(rows.conf_int(), axis=1), rtol=0.2)


def test_a_census_adds_no_error():
    y = X["age"] + np.random.default_rng(0).normal(0, 0.1, len(X))
    fit = Transfer().fit(X, y, CENSUS.assign(size=1000 * CENSUS["size"]), counts="size")
    result = fit.estimate(Mean())
    assert_near(result, everyone()["age"].mean())
    assert 0.009 < np.ptp(result.conf_int()) < 0.013  # 3.92 × 0.1 / √(effective rows)
    assert "60 cells of 200,000,000 people" in result.summary()
    assert fit.impute(2).shape == (60, 2)


def test_counts_as_values_in_an_array_or_with_empty_cells():
    numbers = [each.assign(sex=each["sex"] == "M").astype(float) for each in (X, CENSUS)]
    expected = Transfer().fit(numbers[0], Y, numbers[1], counts="size").estimate(Mean()).params
    source, target = (each.to_numpy() for each in numbers)
    for given, counts in [(target, 3), (target[:, :3], target[:, 3])]:
        assert_array_equal(
            Transfer().fit(source, Y, given, counts=counts).estimate(Mean()).params, expected
        )
    empty = pd.concat([CENSUS, pd.DataFrame({"age": [90], "sex": "X", "school": 0, "size": 0})])
    assert_near(Transfer().fit(X, Y, empty, counts="size").estimate(Mean()), expected, 0.3)


def test_whole_cells_are_trimmed_and_another_table_keeps_the_column():
    cells = pd.concat([CENSUS, CENSUS.assign(age=CENSUS["age"] + 100)])
    with pytest.raises(OverlapError, match="'age'"):
        Transfer().fit(X, Y, cells, counts="size")
    fit = Transfer(overlap="trim").fit(X, Y, cells, counts="size")
    assert_array_equal(fit.diagnostics().kept, cells["age"] < 100)
    assert fit.calibrated_weights().sum() == pytest.approx(200_000)
    for each in (fit, fit.retarget(CENSUS)):
        assert_near(each.estimate(Total()), everyone()["income"].sum())


def test_margins_give_empirical_likelihoods_weights():
    fit, expected = Transfer().fit(X, Y, Margins(VALUES, 500)), tlgee.el.solve(H).weights
    assert_allclose(fit.calibrated_weights(), 500 * expected, rtol=1e-7)
    assert_allclose(fit.estimate([Mean(), Total()]).params, np.array([1, 500]) * (expected @ Y))


def test_sampling_weights_count_as_copies():
    copies = np.random.default_rng(0).integers(1, 4, len(X))
    weighted = Transfer().fit(X, Y, Margins(VALUES), weights=(copies, None)).estimate(Mean())
    assert weighted.params[0] == pytest.approx(
        tlgee.el.solve(H.repeat(copies, 0)).weights @ Y.repeat(copies)
    )


def test_the_error_under_margins_is_the_jackknifes():
    def estimate(rows, values=VALUES, size=None):
        fit = Transfer().fit(X.iloc[rows], Y.iloc[rows], Margins(values, size))
        return fit.estimate([Mean(), Total()] if size else Mean(), by="school")

    rows, y = np.arange(400), Y[:400].to_numpy()
    left_out = []
    for k in rows:
        own = rows != k
        weights, schools = tlgee.el.solve(H[:400][own]).weights, X["school"][:400][own]
        left_out.append(np.bincount(schools, weights * y[own]) / np.bincount(schools, weights))
    assert_allclose(estimate(rows).bse, 399**0.5 * np.std(left_out, axis=0), rtol=0.1)


def test_margins_of_a_sample_add_their_own_error():
    age = Mean(lambda X, y: X["age"])
    exact, sampled = (Transfer().fit(X, Y, Margins(VALUES, size)) for size in (None, 100))
    assert np.ptp(exact.estimate(age).conf_int()) < 1e-3
    assert sampled.estimate(age).bse[0] == pytest.approx(everyone()["age"].std() / 10, rel=0.05)
    assert np.ptp(sampled.estimate(age).conf_int()) == pytest.approx(3.92 * 0.287, rel=0.06)


def test_each_outcome_is_calibrated_among_those_who_answered():
    y = SOURCE[["party"]].assign(age=X["age"].where((X["age"] > 2) | (X.index % 3 == 0)) + 1)
    y["few"] = Y.where(X["sex"] == "F")
    result = Transfer().fit(X, y, Margins(VALUES)).estimate([Mean(), Share()], outcome=None)
    assert result.params[0] == pytest.approx(5.5)
    assert "margins of 'sex'" in result.notes["few: mean"]


@pytest.mark.parametrize(
    "values",
    [
        {"sex": {"F": 0.3}},
        {"sex": {"F": 0.297, "M": 0.693}},
        {"sex": pd.Series({"M": 0.7, "F": 0.3})},
        {1: {"M": 0.7, "X": 0}},
        {"female": 0.3},
        {"female": {True: 0.3, False: 0.7}},
        {"female": {1: 0.3}, "sex": {"M": 0.7}},
    ],
)
def test_ways_to_state_a_share(values):
    weights = (
        Transfer().fit(X.assign(female=X["sex"] == "F"), Y, Margins(values)).calibrated_weights()
    )
    assert np.average(X["sex"] == "F", weights=weights) == pytest.approx(0.3)
    assert len(np.unique(weights.round(9))) == 2


def test_a_level_that_the_target_lacks_counts_for_nothing():
    result = (
        Transfer().fit(X, Y, Margins({"school": {0: 0.5, 1: 0.5}})).estimate(Mean(), by="school")
    )
    assert_allclose(result.params[:2], Y.groupby(X["school"]).mean()[:2])
    assert "school=2: mean" in result.notes


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"age": 9, "sex": {"F": 0.5}}, "margins of 'age'. Its values run from 0 to 9"),
        ({"age": 4, "sex": {"female": 0.5}}, "margins of 'sex'. It has no row in 'female'"),
        ({"sex": {"F": 0.4, "M": 0.4}}, "'any other level'"),
        ({"age": 7, "school": 1, "old": 0.1}, "margins of 'age', 'old'\\."),
    ],
)
@pytest.mark.parametrize("overlap", ["require", "trim"])
def test_margins_out_of_reach_are_named(values, message, overlap):
    with pytest.raises(OverlapError, match=message):
        Transfer(overlap=overlap).fit(X.assign(old=X["age"] > 4), Y, Margins(values))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Margins({}), "dict by column"),
        (lambda: Margins({"sex": {"F": 51, "M": 49}}), "percentages"),
        (lambda: Margins({"age": np.nan}), "must be a mean"),
        (lambda: Margins({"age": 4}, 0), "size"),
        (lambda: Transfer().fit(X, Y, Margins({"agee": 4})), "Did you mean 'age'"),
        (lambda: Transfer().fit(X, Y, Margins({"sex": 0.5})), "dict of their shares"),
        (lambda: Transfer().fit(X, Y, Margins({"age": 4}), covariates=COVARIATES), "no margin"),
        (lambda: Transfer().fit(X, Y, Margins(VALUES), counts="n"), "no counts"),
        (lambda: Transfer().fit(X, Y, Margins(VALUES)).estimate(Total()), "a size"),
        (lambda: Transfer().fit(X, Y, Margins(VALUES)).estimate(Mean(), "mi"), "have none"),
        (lambda: Transfer().fit(X, Y, Margins(VALUES)).impute(), "have none"),
        (lambda: Transfer().fit(X, Y, CENSUS, counts=CENSUS["size"] / 2e5), "numbers of people"),
        (lambda: Transfer().fit(X, Y, CENSUS, counts=-CENSUS["size"]), "negative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_fit_goes_between_kinds_of_target():
    margins = Transfer().fit(X, Y, Margins(VALUES))
    rows = Transfer().fit(X, Y, TARGET)
    assert_array_equal(
        rows.retarget(Margins(VALUES)).estimate(Mean()).bse, margins.estimate(Mean()).bse
    )
    assert_array_equal(margins.retarget(TARGET).estimate(Mean()).bse, rows.estimate(Mean()).bse)


@pytest.mark.parametrize("ratio", [None, tlgee.DivergenceRatio()])
def test_calibrated_weights(ratio):
    rng = np.random.default_rng(0)
    source, target = (
        each[COVARIATES].assign(
            w=rng.integers(1, 3, len(X)), age=each["age"].where(rng.random(len(X)) > rate)
        )
        for each, rate in [(SOURCE, 0.05), (TARGET, 0.1)]
    )
    source.loc[:4, "sex"] = "X"
    fit = Transfer(ratio=ratio).fit(source, Y, target, weights="w")
    weights = fit.calibrated_weights()

    def margins(table, w):
        known = table["age"].notna()
        columns = [known, table["sex"] == "F", table["sex"] == "X", table["school"]]
        age = np.average(table["age"][known], weights=w[known])
        return [w.sum(), age, *np.average(columns, axis=1, weights=w)]

    assert weights.min() > 0
    assert_allclose(margins(source, weights), margins(target, target["w"]), rtol=1e-9, atol=1e-9)
    equals = pd.Series(weights).groupby([source[c] for c in source], dropna=False)
    assert equals.nunique().max() == 1
    assert_near(fit.estimate(Mean()), np.average(Y, weights=weights), 0.5)


def test_weights_cannot_match_a_level_that_the_source_lacks():
    target = TARGET.assign(sex=TARGET["sex"].where(TARGET.index > 3, "X"))
    with pytest.raises(OverlapError, match="no row in 'X'"):
        Transfer().fit(X, Y, target).calibrated_weights()
