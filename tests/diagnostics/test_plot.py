"""Each plot renders, on the axes that it was given, and shows the numbers that it stands for."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tlgee
from tlgee import InputError, Mean, Quantile, plot

# Read as mathematics, this would fail to parse.
AWKWARD = r"cost $\oops^$"


def table(rows, shift, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({AWKWARD: rng.normal(shift, 1, rows), "age": rng.standard_normal(rows)})
    return X, X[AWKWARD].to_numpy() + rng.standard_normal(rows)


@pytest.fixture(scope="module")
def transfer():
    return tlgee.Transfer().fit(*table(600, 0, 0), table(300, 0.6, 1)[0])


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return np.asarray(line.get_xdata()), np.asarray(line.get_ydata())


def spans(ax):
    return np.array(ax.collections[-1].get_segments())[:, :, 0]


def test_overlap_of_a_refused_target_shows_two_separate_samples(ax):
    with pytest.raises(tlgee.OverlapError) as refusal:
        tlgee.Transfer().fit(*table(200, 0, 0), table(200, 30, 1)[0])
    assert plot.overlap(refusal.value.report, ax=ax) is ax
    source, target = (patch.get_data().values for patch in ax.patches)
    np.testing.assert_allclose([source.sum(), target.sum()], 1)
    assert np.minimum(source, target).sum() < 0.05
    assert source.argmax() < target.argmax()


def test_balance_puts_the_largest_gap_first(transfer, ax):
    assert plot.balance(transfer, most=1, ax=ax) is ax
    shown = [drawn(ax, when)[0].item() for when in ("before", "after")]
    assert tuple(shown) == transfer.diagnostics().balance[AWKWARD]


def test_imputation_reports_the_share_of_known_outcomes_in_its_band(transfer, ax):
    y = table(300, 0.6, 1)[1]
    y[:100], y[100:200] = np.nan, 1e3
    y[200:] = np.median(transfer.impute(), axis=1)[200:]
    assert plot.imputation(transfer, y, x=-np.arange(300), ax=ax) is ax
    assert ax.collections[0].get_label() == "95% band, holding 50%"
    np.testing.assert_array_equal(drawn(ax, "known")[1], y[::-1])


def test_profile_crosses_the_critical_value_at_the_ends_of_the_interval(transfer, ax):
    result = transfer.estimate(tlgee.OLS([AWKWARD]))
    assert plot.profile(result, AWKWARD, ax=ax) is ax
    heights = np.interp(result.conf_int()[1], *ax.lines[-1].get_data())
    np.testing.assert_allclose(heights, result.corrections.critical_values[1], rtol=0.01)


def test_intervals_are_those_of_each_result(transfer, ax):
    results = {
        AWKWARD: transfer.estimate([Quantile(0.5), Mean()]),
        "plain": transfer.estimate(Mean(), "source"),
    }
    assert plot.intervals(results, "mean", truth=0.6, alpha=0.2, ax=ax) is ax
    np.testing.assert_array_equal(spans(ax), [each.conf_int(0.2)[-1] for each in results.values()])


def test_an_interval_with_no_end_runs_to_the_edge(transfer, ax):
    result = transfer.estimate(Quantile(0.999))
    assert result.conf_int()[0, 1] == np.inf
    plot.intervals(result, ax=ax)
    assert spans(ax).tolist() == [[result.conf_int()[0, 0], ax.get_xlim()[1]]]


def test_backtest_keeps_a_line_for_a_refused_group(ax):
    X, y = table(450, 0, 0)
    X.loc[300:, "age"] += 50
    study = tlgee.backtest(X, y, np.repeat(["a", AWKWARD, "far"], 150), Mean())
    assert plot.backtest(study, ax=ax) is ax
    assert ax.get_yticklabels()[2].get_text() == "far (no answer)"
    np.testing.assert_array_equal(drawn(ax, "own")[0], study.observed[:, 0])
    np.testing.assert_array_equal(drawn(ax, "transfer")[0], study.estimates[:, 0])


def test_sensitivity_sorts_gamma_and_marks_the_tipping_point(transfer, ax):
    analysis = transfer.sensitivity(Mean(), [0.5, -0.5, 0])
    assert plot.sensitivity(analysis, value=0, ax=ax) is ax
    np.testing.assert_array_equal(drawn(ax, "estimate")[1], analysis.params[[1, 2, 0], 0])
    assert drawn(ax, "tips")[0].item() == analysis.tipping_point(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: plot.overlap(tlgee.Transfer()), "not fitted"),
        (lambda t: plot.overlap(t, ax=Figure()), "ax must be"),
        (lambda t: plot.balance(t.estimate(Mean())), "fit must be"),
        (lambda t: plot.imputation(t, [1, 2]), "y_target has shape"),
        (lambda t: plot.imputation(t, np.full(300, np.nan)), "no known outcome"),
        (lambda t: plot.profile(t.estimate(Mean(), "mi")), "no likelihood ratio"),
        (lambda t: plot.profile(t.estimate(Quantile([0.2, 0.8]))), "name must be"),
        (lambda t: plot.intervals([]), "must be a Result"),
        (lambda t: plot.backtest(t), "study must be"),
        (lambda t: plot.sensitivity(t), "analysis must be"),
    ],
)
def test_bad_arguments_are_named(transfer, call, message):
    with pytest.raises(InputError, match=message):
        call(transfer)


def test_matplotlib_is_not_imported_until_something_is_drawn():
    code = "import sys, tlgee; tlgee.plot.overlap; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
