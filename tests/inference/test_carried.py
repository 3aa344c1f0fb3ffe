"""Columns that a question uses, though they are not covariates."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import tlgee
from helpers import covers, factors
from tlgee import OLS, InputError, Mean, Moment, Quantile, Transfer

ROWS = 2500


def tables():
    """The arm's share is 0.3 in the source and 0.8 in the target."""
    rng = np.random.default_rng(0)
    source, target = (
        pd.DataFrame(
            {
                "x": rng.normal(shift, 1, ROWS),
                "spare": rng.normal(size=ROWS),
                "arm": 1.0 * (rng.random(ROWS) < share),
                "idle": 1.0 * (rng.random(ROWS) < share),
            }
        )
        for shift, share in [(0, 0.3), (0.5, 0.8)]
    )
    return source, target, rng.normal(size=ROWS)


SOURCE, TARGET, NOISE = tables()
Y = SOURCE["x"] * (1 + 2 * SOURCE["arm"]) + NOISE  # the arm changes only the slope


def taken_in(result):
    return [each.detail for each in result.corrections[result.names[0]] if "carried" in each.rule]


@pytest.mark.parametrize(
    ("estimand", "by", "truth"),
    [
        (Mean(), "arm", [0.5, 1.5]),
        (OLS("x * arm"), None, [0, 1, 0, 2]),
        (Mean(where=lambda X, y: X["arm"] == 0), None, [0.5]),
        (Moment(lambda X, y, theta: y - theta[0] * X["arm"], 0), None, [1.3 / 0.8]),
    ],
)
def test_a_column_that_bears_on_y_is_taken_in(estimand, by, truth):
    result = Transfer().fit(SOURCE, Y, TARGET, covariates=["x"]).estimate(estimand, by=by)
    assert taken_in(result) == ["'arm'"]
    assert covers(result, truth)
    assert "bears on y" in result.summary()


def test_so_is_one_that_changes_only_the_spread():
    transfer = Transfer().fit(SOURCE, NOISE * (1 + 2 * SOURCE["arm"]), TARGET, covariates=["x"])
    result = transfer.estimate(Quantile(0.8), by="arm")
    assert taken_in(result) == ["'arm'"]
    assert covers(result, stats.norm.ppf(0.8, 0, [1, 3]))


@pytest.mark.parametrize("container", [np.asarray, pl.from_pandas, pa.table])
def test_a_functions_columns_are_found_in_any_table(container):
    def where(X, y):
        return np.asarray(X[:, 2] if isinstance(X, np.ndarray) else X["arm"]) == 1

    transfer = Transfer().fit(container(SOURCE), Y.to_numpy(), container(TARGET), covariates=[0])
    assert taken_in(transfer.estimate(Mean(where=where))) in (["'arm'"], ["2"])


def test_other_questions_keep_the_fit():
    transfer = Transfer().fit(SOURCE, Y, TARGET, covariates=["x"])
    before = transfer.estimate(Mean()).params
    transfer.estimate(Mean(), by="arm")
    assert_array_equal(transfer.estimate(Mean()).params, before)


@pytest.mark.parametrize("column", ["arm", "idle"])
def test_a_carried_column_gives_the_answer_of_a_covariate(column):
    carried, listed = (
        Transfer().fit(SOURCE, Y, TARGET, covariates=names).estimate(Mean(), by=column)
        for names in (["x"], ["x", column])
    )
    assert_array_equal(carried.conf_int(), listed.conf_int())


@pytest.mark.parametrize("method", ["drw-mi", "mi"])
def test_an_estimand_does_not_depend_on_the_columns_of_another(method):
    transfer = Transfer().fit(SOURCE, Y, TARGET, covariates=["x"])
    estimands = [Mean(), OLS(["arm"]), Mean(where=lambda X, y: X["idle"] == 1)]
    joint = transfer.estimate(estimands, method, n_boot=3)
    separate = [transfer.estimate(estimand, method, n_boot=3) for estimand in estimands]
    assert_allclose(joint.conf_int(), np.vstack([item.conf_int() for item in separate]), 1e-12)
    assert "carried column" not in factors(joint)


def test_a_moments_columns_are_found_though_its_start_hides_them():
    moment = Moment(lambda X, y, theta: y - theta[0] * (1 + theta[0] ** 2 * X["arm"]), 0)
    result = Transfer().fit(SOURCE, Y + 2, TARGET, covariates=["x"]).estimate(moment)
    assert taken_in(result) == ["'arm'"]


def test_learners_that_choose_their_own_columns_get_a_refusal_by_name():
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    transfer = Transfer(imputer=tlgee.ModelImputer(model)).fit(SOURCE, Y, TARGET, covariates=["x"])
    with pytest.raises(InputError, match=r"'arm', which bears on y.*covariates="):
        transfer.estimate(Mean(), by="arm")
    assert not transfer.estimate(Mean(), by="idle").notes
