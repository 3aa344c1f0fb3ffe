"""Names, tidy tables, plots, and functions of the parameters."""

import datetime
import pickle
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import tlgee
from people import COVARIATES, samples
from tlgee import InputError, Mean, Quantile, Share, Transfer

SOURCE, TARGET = (
    each.assign(
        old=each["age"] > 4,
        estimate=each["school"].where(each["school"] > 0),
        day=np.datetime64("2024-03-01") + each["school"].to_numpy().astype("m8[D]"),
        tiny=each["sex"].where(each.index > 2, "X"),
    )
    for each in samples()
)


@pytest.fixture(scope="module")
def transfer():
    y = SOURCE[["income", "smokes", "party"]].rename(columns={"income": "<b>$ a $"})
    y["rare"], y["noise"] = SOURCE.index % 700 == 0, np.random.default_rng(0).normal(size=len(y))
    return Transfer().fit(SOURCE, y, TARGET, covariates=COVARIATES)


def test_a_dict_names_the_estimands(transfer):
    asked = {"average": Mean(), "cuts": Quantile([0.2, 0.8])}
    names = transfer.estimate(asked, outcome="noise", by=["sex", "old"]).names
    assert names[:4] == [
        "sex=F, old=False: noise: average",
        "sex=F, old=False: noise: cuts: q0.2",
        "sex=F, old=False: noise: cuts: q0.8",
        "sex=F, old=True: noise: average",
    ]
    assert asked["average"].label is None


def test_a_crosstab_is_the_subgroups_of_the_combined_column(transfer):
    crossed = transfer.estimate(Mean(), "source", by=["sex", "old"], outcome="smokes")
    assert_allclose(crossed.params, SOURCE.groupby(["sex", "old"])["smokes"].mean())


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_frame_is_tidy_and_holds_the_users_values(transfer, backend):
    result = transfer.estimate([Mean(), Share()], by=["old", "estimate", "day"])
    frame = result.to_frame(backend=backend)
    frame = frame.reset_index() if backend == "pandas" else frame.to_pandas()
    labels = ["name", "old", "estimate_", "day", "outcome", "parameter", "level"]
    assert list(frame) == [*labels, "estimate", "std_err", "lower", "upper"]
    assert frame["old"].dtype == bool
    assert frame["day"].min() == datetime.datetime(2024, 3, 1)
    assert_array_equal(frame["estimate_"].unique(), [1, 2, np.nan])
    assert not frame.duplicated(labels[1:]).any()
    red = frame[(frame["level"] == "red") & frame["old"] & (frame["estimate_"] == 2)]
    assert red["name"].item() == "old=True, estimate=2, day=2024-03-03: party: share(red)"


def test_a_column_has_one_number_of_decimals_and_text_stays_text(transfer):
    result = transfer.estimate([Mean(), tlgee.Total()])
    body = result.summary().split("---\n")[1].splitlines()[1:-1]
    assert len({len(each) for line in body for each in re.findall(r"\.(\d+)", line)}) == 1
    assert "&lt;b&gt;$ a $: mean" in result._repr_html_()


def test_a_whole_table_is_drawn(transfer):
    def lines(result, *name):
        ax = tlgee.plot.intervals(result, *name, ax=Figure().subplots())
        return [each.get_text() for each in ax.get_yticklabels()], ax.lines[0].get_xdata()

    result = transfer.estimate(Share(), outcome="smokes", by="tiny")
    assert lines(result)[0] == result.names
    labels, points = lines(result, "smokes: share(True)")
    assert labels == ["tiny=F", "tiny=M", "tiny=X"]
    assert_array_equal(points, result.params[1::2])


def test_a_monotone_function_maps_the_interval(transfer):
    for result in (
        transfer.estimate(Mean(), outcome="smokes"),
        transfer.estimate(Mean(), outcome="rare"),
        transfer.estimate(Quantile(0.9), outcome="noise"),
        transfer.estimate(Mean(), "drw", outcome="smokes", n_boot=30),
    ):
        odds = result.transform(lambda p: p[0] / (1 + p[0]))
        assert_allclose(odds.conf_int(0.1), result.conf_int(0.1) / (1 + result.conf_int(0.1)))
        assert_allclose(odds.bse, result.bse / (1 + result.params) ** 2, rtol=1e-5)
        value = result.params[0] + result.bse[0]
        assert odds.test(value / (1 + value)).pvalue == pytest.approx(
            result.test(value).pvalue, 1e-4
        )


def test_a_ratio_gets_fiellers_interval(transfer):
    result = transfer.estimate(Mean(), outcome=["smokes", "noise"])
    offset = 4 * result.bse[1] - result.params[1]
    ratio = result.transform(lambda p: p[0] / (p[1] + offset), "ratio")
    for end in ratio.conf_int()[0]:
        assert result.contrast([1, -end]).test(end * offset).pvalue == pytest.approx(
            0.05, abs=0.002
        )
        assert ratio.test(end).pvalue == pytest.approx(0.05, abs=0.002)
    low, high = ratio.conf_int()[0] / ratio.params[0]
    assert high - 1 > 2.5 * (1 - low)


def test_poles_turns_and_edges(transfer):
    result = transfer.estimate(Mean(), outcome="noise")
    (low, high), near = result.conf_int()[0], result.params[0] - 0.77 * result.bse[0]
    odd = result.transform(lambda p: [1 / (p[0] - near), (p[0] - near) ** 2, (p[0] - near) ** 0.5])
    expected = [[-np.inf, np.inf], [0, (high - near) ** 2], [0, (high - near) ** 0.5]]
    assert low < near
    assert_allclose(odd.conf_int(), expected, atol=2e-6)
    assert odd.test({1: -1}).pvalue == 0


@pytest.mark.parametrize("above", [0.1, 1, 30])
def test_a_denominator_that_may_be_zero_bounds_nothing(transfer, above):
    result = transfer.estimate(Mean(), outcome=["smokes", "noise"])
    offsets = np.array([above, 1.5]) * result.bse - result.params
    ratio = result.transform(lambda p: (p[0] + offsets[0]) / (p[1] + offsets[1]))
    assert np.isinf(ratio.conf_int()).all()
    assert ratio.test(-1e4).pvalue > 0.05


def test_an_endless_interval_keeps_to_the_functions_range(transfer):
    result = transfer.estimate(Quantile(0.9999), outcome="noise")
    assert result.conf_int()[0, 1] == np.inf
    ends = result.transform(lambda p: [np.tanh(p[0] / 4), np.log(p[0]), -p[0]]).conf_int()
    assert [ends[0, 1], ends[1, 1], ends[2, 0]] == [1, np.inf, -np.inf]


def test_a_function_of_shares_stays_in_range(transfer):
    result = transfer.estimate(Mean(), outcome=["rare", "smokes"])
    low, high = result.transform(lambda p: p[0] / p.sum()).conf_int()[0]
    assert 0 <= low < high < 0.02
    assert_allclose(transfer.estimate(Share(), outcome="party").transform(np.sum).conf_int(), 1)


def test_transforms_compose_and_travel(transfer):
    result = transfer.estimate(Mean(), outcome="smokes", by="sex")
    logs = result.transform(np.log)
    assert logs.names == ["log[0]", "log[1]"]
    ratio = logs.contrast([1, -1]).transform(np.exp)
    assert_allclose(ratio.conf_int(), result.transform(lambda p: p[0] / p[1]).conf_int(), rtol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(ratio)).conf_int(), ratio.conf_int())
    assert logs.test(logs.params).pvalue == pytest.approx(1)
    difference = result.transform(lambda p: p[0] - p[1])
    assert_allclose(difference.conf_int(), result.contrast([1, -1]).conf_int(), rtol=1e-6)


def test_a_declined_parameter_spoils_only_what_uses_it(transfer):
    result = transfer.estimate(Mean(), outcome="smokes", by="tiny")
    ratios = result.transform(lambda p: p[1:] / p[0], ["M", "X"])
    assert np.isfinite(ratios.conf_int()).tolist() == [[True, True], [False, False]]
    assert "Too few rows" in ratios.notes["X"]
    assert "Too few rows" in ratios.summary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([3], "function"),
        ([lambda p: 1.0], "no slope"),
        ([lambda p: p[0] > 0.3], "no slope"),
        ([lambda p: np.log(-p)], "must be finite"),
        ([lambda p: np.outer(p, p)], "shape"),
        ([np.exp, ["a", "b"]], "2 entries for 1"),
    ],
)
def test_transform_refuses(transfer, arguments, message):
    with pytest.raises(InputError, match=message):
        transfer.estimate(Mean(), outcome="smokes").transform(*arguments)
