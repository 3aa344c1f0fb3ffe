"""The measures, tables and plots, on an estimator whose law is known."""

import io
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import tlgee

REPS = 3000
AWKWARD = r"_cost in $\nonsense$"


@pytest.fixture(scope="module")
def study(run):
    return run(
        draw=lambda rng: (None, rng.normal(1, 2), None),
        methods=[(AWKWARD, lambda X, y, T: (y, y - 3, y + 3))],
        truth={AWKWARD: 0.0},
        null=5,
        reps=REPS,
    )


def test_measures_and_their_errors_match_the_normal_law(study):
    law = stats.norm(1, 2)
    covered, rejected = law.cdf(3) - law.cdf(-3), law.cdf(2) + law.sf(8)
    expected = {
        "bias": (1, 2),
        "sd": (2, 2**0.5),
        "rmse": (5**0.5, (48 / 20) ** 0.5),
        "coverage": (covered, (covered * (1 - covered)) ** 0.5),
        "rejection": (rejected, (rejected * (1 - rejected)) ** 0.5),
    }
    for name, (value, spread) in expected.items():
        error = spread / REPS**0.5
        assert study.performance[name].item() == pytest.approx(value, abs=4 * error), name
        assert study.performance[f"{name}_se"].item() == pytest.approx(error, rel=0.1), name
    assert study.performance["width"].item() == pytest.approx(6)


def test_the_summary_shows_each_measure_with_its_error(study):
    table = study.performance
    assert f"{table['bias'].item():.3f} ({table['bias_se'].item():.3f})" in study.summary()
    assert pickle.loads(pickle.dumps(study)).summary() == study.summary()


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_frame_has_a_row_for_each_method_replication_and_parameter(run, backend):
    study = run(estimand=tlgee.Cdf([0, 1]), truth=[0.4, 0.7], methods=["drw-mi", "mi"], reps=3)
    frame = study.to_frame(backend)
    row = {name: np.asarray(frame[name])[9] for name in ["method", "replication", "name", "upper"]}
    assert len(frame) == 12
    assert row == {
        "method": "mi",
        "replication": 1,
        "name": "cdf(1)",
        "upper": study.upper[1, 1, 1],
    }


def test_the_coverage_plot_draws_the_measures_and_keeps_names_as_text(study):
    figure = Figure()
    given = figure.subplots(1, 2)
    left, right = study.plot_coverage(given)
    figure.savefig(io.BytesIO())
    assert [left, right] == list(given)
    assert left.lines[0].get_xdata() == study.performance["coverage"][0]
    assert right.lines[0].get_xdata() == study.performance["width"][0]
    assert left.get_yticklabels()[0].get_text() == AWKWARD.replace("$", r"\$")
    assert right.get_legend().get_texts()[0].get_text() == AWKWARD.replace("$", r"\$")
    with pytest.raises(tlgee.InputError, match="pair"):
        study.plot_coverage(left)


def test_the_statistic_is_plotted_against_its_own_degrees_of_freedom(run, study):
    two = run(estimand=tlgee.Cdf([0, 1]), truth=[0.4, 0.7], methods=["drw-mi", "mi"])
    ax = two.plot_statistic(Figure().subplots())
    assert ax.lines[0].get_xdata() == pytest.approx(stats.chi2(2).ppf((np.arange(6) + 0.5) / 6))
    assert np.array_equal(ax.lines[0].get_ydata(), np.sort(two.el_statistics[0]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["drw-mi", "χ²"]
    with pytest.raises(tlgee.InputError, match="no EL statistic"):
        study.plot_statistic()
