"""How a result is read, shown and stored."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tlgee
from helpers import covariates, covers, shifted
from tlgee import OLS, InputError, Mean, Moment, Quantile
from tlgee._tables import Summary


@pytest.fixture(scope="module")
def transfer():
    return tlgee.Transfer().fit(*shifted())


@pytest.fixture(scope="module")
def result(transfer):
    return transfer.estimate([OLS(["a"]), Quantile(0.5)])


def numbers_in(summary, name):
    line = next(line for line in summary.splitlines() if line.startswith(name))
    return [float(cell) for cell in line.split()[1:]]


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1e9, 1), (0, 1e-12), (0, 1e20), (1, 1e-9)])
def test_a_summary_shows_enough_digits_to_read_the_interval(centre, scale):
    source, y, target = shifted()
    result = tlgee.Transfer().fit(source, centre + scale * y, target).estimate(Mean())
    expected = [*result.params, *result.bse, *result.conf_int(0.1)[0]]
    summary = result.summary(0.1)
    assert_allclose(numbers_in(summary, "mean"), expected, rtol=0, atol=0.02 * result.bse[0])
    assert "90% intervals" in summary
    assert max(map(len, summary.splitlines())) < 100


def test_users_text_stays_text(transfer):
    name = "<b>$x$ & {y}</b>\nsecond line"
    summary = transfer.estimate(Moment(lambda X, y, t: y - t, 0, names=[name])).summary()
    assert "<b>$x$ & {y}</b> second line" in str(summary) == repr(summary)
    assert "&lt;b&gt;$x$ &amp; {y}&lt;/b&gt;" in summary._repr_html_()
    assert "<b>$x$" not in summary._repr_html_()


def test_a_summary_escapes_all_its_parts_and_survives_a_copy():
    summary = Summary("<1>", ["<2>"], {"<3>": ["<4>"], "<5>": [np.nan]}, ["<6>"])
    for each in (summary, copy.deepcopy(summary), pickle.loads(pickle.dumps(summary))):
        assert all(f"&lt;{k}&gt;" in each.as_html() and f"<{k}>" in each for k in range(1, 7))
        assert "nan" not in each


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_to_frame(result, backend):
    frame = result.to_frame(0.1, backend)
    assert type(frame).__module__.startswith(backend)
    table = frame if backend == "pandas" else frame.to_pandas().set_index("name")
    assert list(table.index) == result.names == ["Intercept", "a", "q0.5"]
    assert list(table.columns) == ["estimate", "std_err", "lower", "upper"]
    assert_array_equal(table, np.column_stack([result.params, result.bse, result.conf_int(0.1)]))


def test_values_may_be_given_by_name_position_or_with_gaps(result):
    expected = result.test({"a": 0.9})
    for value in ({1: 0.9}, [None, 0.9, np.nan], pd.Series({"q0.5": np.nan, "a": 0.9})):
        assert result.test(value) == expected
    weights = pd.Series({"q0.5": 1.0, "a": 0.0, "Intercept": -2.0})
    contrast = result.contrast(weights, names="gap")
    assert contrast.names == ["gap"]
    assert contrast.params[0] == pytest.approx(result.params[2] - 2 * result.params[0])
    assert result.contrast([weights, {"a": 1}]).names == ["- 2 [Intercept] + [q0.5]", "[a]"]


def test_changing_a_returned_interval_changes_no_other(result):
    result.conf_int()[:] = 0
    assert result.conf_int().all()


@pytest.mark.parametrize("method", ["drw-mi", "drw"])
def test_a_pickled_result_answers_alike(transfer, method):
    result = transfer.estimate([Mean(), OLS("a + b")], method, by="group", n_boot=3)
    result = result.contrast(np.eye(12)[::5])
    assert_array_equal(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())


def test_a_result_outlives_a_refit_and_a_retarget():
    source, y, target = shifted(1000, 1000)
    transfer = tlgee.Transfer().fit(source, y, target)
    result, expected = transfer.estimate(Mean()), transfer.estimate(Mean()).conf_int()
    moved = transfer.retarget(covariates(700, np.random.default_rng(5), -0.4))
    assert covers(moved.estimate([Mean(), Quantile(0.5), OLS(["a"])]), [0.6, 0.6, 1, 1])
    transfer.fit(source, -y, target)
    assert_array_equal(result.conf_int(), expected)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.conf_int(95), "alpha"),
        (lambda result: result.conf_int(method="bootstrap"), "'el', 'wald'"),
        (lambda result: result.test([1, 2]), "3 parameters"),
        (lambda result: result.test({"b": 1}), "the parameters are"),
        (lambda result: result.test({"a": [1, 2]}), "one number"),
        (lambda result: result.test({}), "at least one"),
        (lambda result: result.test(np.inf), "finite"),
        (lambda result: result.contrast([0, 0, 0]), "not all zero"),
        (lambda result: result.contrast([[1, 0, 0], [1]]), "3 parameters"),
        (lambda result: result.contrast([1, 0, 0], names=["u", "v"]), "names has 2"),
        (lambda result: result.to_frame(backend="excel"), "backend"),
    ],
)
def test_bad_questions_are_named(result, ask, message):
    with pytest.raises(InputError, match=message):
        ask(result)
