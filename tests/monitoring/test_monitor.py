"""Each batch gets the answer that a transfer to its rows would give."""

import io
import pickle
import runpy
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.distributed import Client, LocalCluster
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import tlgee
from tlgee import InputError, Transfer, monitor
from tlgee.metrics import AUC, Accuracy, Calibration

ROOT = Path(__file__).parents[2]
CENSUS = ROOT.parent / "shared" / "data" / "census_employment"
ASKED = [Accuracy("p"), AUC("p")]


def draw(batches, rows, seed, shift=0.0, between=0.0):
    """Each batch is a week, from a Monday. ``between`` scatters the weeks' own laws."""
    rng, week = np.random.default_rng(seed), np.arange(batches).repeat(rows)
    a, b = rng.normal(size=(2, len(week))) + np.array([shift * week, 0 * week])
    hours = pd.to_timedelta(168 * week + rng.integers(168, size=len(week)), "h")
    X = pd.DataFrame(
        {"a": a, "b": b, "p": expit(1.5 * a), "at": pd.Timestamp("2024-01-01") + hours}
    )
    chances = expit(a * (1 + between * rng.normal(size=batches)[week]) + 0.5 * b)
    return X, 1 * (rng.random(len(week)) < chances), week


@pytest.fixture(scope="module")
def data():
    (reference, y, _), (X, labels, week) = draw(5, 300, 0), draw(4, 400, 1, 0.25)
    return reference, y, X, labels, week


@pytest.fixture(scope="module")
def study(data):
    reference, y, X, _, _ = data
    return monitor(reference, y, X, "at", ASKED, period="week")


def test_each_batch_is_a_transfer_to_its_own_rows(data, study):
    reference, y, X, _, week = data
    assert study.groups == ["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22"]
    transfer = Transfer().fit(reference, y, reference, covariates=["a", "b", "p"])
    for k in range(4):
        result = transfer.retarget(X[week == k]).estimate(ASKED, scope="sample")
        np.testing.assert_allclose(study.estimates[k], result.params)
        np.testing.assert_allclose(study.intervals[k], result.conf_int())
    assert study.reference[1] == pytest.approx(roc_auc_score(y, reference.p))
    assert study.notes == {}


@pytest.mark.parametrize("form", ["values", "column", "polars", "arrays", "dates", "zone"])
def test_batches_may_be_given_in_any_way(data, study, form):
    reference, y, X, _, week = data
    reference, times, X = reference.drop(columns="at"), X["at"], X.drop(columns="at")
    zoned = times.dt.tz_localize("Asia/Tokyo")
    arguments, options = {
        "values": ((reference, y, X, week, ASKED), {}),
        "column": ((reference, y, X.assign(k=[f"w{k}" for k in week]), "k", ASKED), {}),
        "polars": (
            (pl.from_pandas(reference), y, pl.from_pandas(X.assign(t=zoned)), "t", ASKED),
            {"period": "week"},
        ),
        "arrays": ((reference.to_numpy(), y, X.to_numpy(), week, [Accuracy(2), AUC(2)]), {}),
        "dates": ((reference, y, X, list(times.dt.date), ASKED), {"period": "week"}),
        "zone": ((reference, y, X, zoned, ASKED), {"period": "week"}),
    }[form]
    np.testing.assert_allclose(monitor(*arguments, **options).intervals, study.intervals)


@pytest.mark.parametrize(
    ("period", "code"),
    [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q"), ("year", "Y")],
)
def test_periods_are_those_of_pandas(period, code):
    from tlgee.data.groups import read_groups
    from tlgee.data.vectors import Given

    times = pd.Series(pd.date_range("1969-06-01 05:00", periods=300, freq="61h"))
    levels, codes = read_groups(Given.read(times.to_frame("t"), "X"), "t", period, "batches")
    np.testing.assert_array_equal(levels.values[codes], times.dt.to_period(code).dt.start_time)


def test_the_reference_is_learned_once(data):
    class Counted(LogisticRegression):
        def fit(self, X, y):
            fits.append(len(y))
            return super().fit(X, y)

    reference, y, X, _, week = data
    fits, transfer = [], Transfer(imputer=tlgee.ModelImputer(Counted()))
    monitor(reference, y, X, week, ASKED, transfer=transfer, covariates=["a", "b"])
    assert fits == [1200] * 5
    with pytest.raises(InputError, match="not fitted"):
        transfer.diagnostics()


def test_a_batch_that_is_declined_keeps_its_row(data, study):
    reference, y, X, _, week = data
    X, week = X.assign(b=X["b"] + 40 * (week == 1)), np.where(np.arange(1600) >= 1598, 9, week)
    own = monitor(reference, y, X, week, ASKED, covariates=["a", "b", "p"])
    assert own.notes["1"].startswith("Refused for overlap")
    assert "too few rows" in own.notes["9"]
    assert np.isnan(own.estimates).all(axis=1).tolist() == [False, True, False, False, True]
    np.testing.assert_allclose(own.intervals[2], study.intervals[2])
    assert own.to_frame().query("group == 1")["note"].str.contains("'b'").all()
    assert "Refused for overlap" in own.summary()


def test_labels_show_the_real_value_or_give_the_answer(data, study):
    reference, y, X, labels, week = data
    labels = np.where(week == 1, 1 - labels, labels)
    arrived = np.random.default_rng(0).random(1600) < np.array([1, 0.4, 0.02, 0])[week]
    own = monitor(
        reference, y, X, "at", ASKED, period="week", y_target=np.where(arrived, labels, np.nan)
    )
    real = [roc_auc_score(labels[week == k], X.p[week == k]) for k in range(2)]
    np.testing.assert_allclose(own.observed[:, 1], [real[0], *[np.nan] * 3])
    np.testing.assert_allclose(own.intervals[[0, 2, 3]], study.intervals[[0, 2, 3]])
    assert own.intervals[1, 1, 0] < real[1] < own.intervals[1, 1, 1] < 0.5
    np.testing.assert_array_equal(own.labelled, np.bincount(week, arrived))
    assert "they hold 1 of 1 real values" in own.summary()


def test_a_backtest_lets_intervals_hold_where_the_law_moves():
    (reference, y, _), (X, labels, _) = draw(10, 800, 2, between=0.5), draw(12, 800, 3, between=0.5)
    past = tlgee.backtest(reference, y, "at", Accuracy("p"), period="week")
    options = {"period": "week", "y_target": labels}
    held = []
    for backtest in (None, past):
        own = monitor(reference, y, X, "at", Accuracy("p"), backtest=backtest, **options)
        held.append(
            np.sum(
                (own.intervals[..., 0] <= own.observed) & (own.observed <= own.intervals[..., 1])
            )
        )
    assert held[0] <= 8
    assert held[1] >= 11
    with pytest.raises(InputError, match="the backtest has the parameters"):
        monitor(reference, y, X, "at", AUC("p"), backtest=past, period="week")


def test_parameters_that_some_batches_lack_match_by_name(data):
    reference, y, X, _, week = data
    reference, X = (
        own.assign(side=np.where(own["b"] > 0, "up", "down"), w=1 + own["p"])
        for own in (reference, X)
    )
    kept = (week > 0) | (X["side"] == "up")
    asked, options = (
        [ASKED[0], Calibration("p", n_bins=2)],
        {"covariates": ["a", "b"], "weights": "w"},
    )
    own = monitor(reference, y, X[kept], week[kept], asked, by="side", **options)
    assert own.names[::3] == ["side=down: accuracy", "side=up: accuracy"]
    np.testing.assert_array_equal(
        np.isnan(own.estimates), np.outer([1, 0, 0, 0], [1, 1, 1, 0, 0, 0])
    )


@pytest.mark.parametrize("backend", ["loky", "threading", "dask"])
def test_workers_give_the_same_answers(data, study, backend):
    reference, y, X, _, _ = data
    cluster = (
        LocalCluster(n_workers=2, processes=False, dashboard_address=None)
        if backend == "dask"
        else io.StringIO()
    )
    with (
        cluster,
        Client(cluster) if backend == "dask" else io.StringIO(),
        joblib.parallel_config(backend),
    ):
        own = monitor(reference, y, X, "at", ASKED, period="week", n_jobs=2)
    np.testing.assert_array_equal(own.intervals, study.intervals)


def test_progress_counts_the_batches(data, capsys):
    reference, y, X, _, _ = data
    monitor(reference, y, X, "at", ASKED, period="week", transfer=Transfer(progress=True))
    assert "/4" in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_table_has_the_users_own_values(study, backend):
    frame = pickle.loads(pickle.dumps(study)).to_frame(backend)
    frame = frame if backend == "pandas" else frame.to_pandas()
    assert frame["group"][1] == pd.Timestamp("2024-01-08")
    np.testing.assert_array_equal(frame["upper"], study.intervals[..., 1].T.ravel())


def test_the_plot_shows_bands_real_values_and_refusals(data):
    plt.switch_backend("Agg")
    reference, y, X, labels, week = data
    X, batches = X.assign(b=X["b"] + 40 * (week == 1)), [f"${k}^$" for k in week]
    own = monitor(reference, y, X, batches, ASKED, y_target=labels, covariates=["a", "b"])
    first, second = tlgee.plot.monitor(own)
    first.figure.savefig(io.BytesIO())
    bands = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in second.patches]
    np.testing.assert_allclose(bands, own.intervals[[0, 2, 3], 1])
    lines = {line.get_label(): line for line in second.lines}
    np.testing.assert_array_equal(lines["real value"].get_ydata(), own.observed[:, 1])
    assert lines["reference"].get_ydata()[0] == own.reference[1]
    assert lines["no answer"].get_xdata().tolist() == [1]
    assert tlgee.plot.monitor(own, "auc", ax=first) is first
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": "b"}, "1,600 batches for 1,600 rows"),
        ({"batches": "day"}, "no column 'day'"),
        ({"batches": "a", "period": "day"}, "period= needs dates"),
        ({"period": "W"}, "period must be one of"),
        ({"covariates": ["a", "at"]}, "cannot be a covariate"),
        ({"weights": np.ones(1600)}, "name of a column"),
        ({"y_target": [0, 1]}, "2 values but X has 1600"),
        ({"backtest": 3}, "what tlgee.backtest returns"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"estimand": AUC("q")}, "no column 'q'"),
    ],
)
def test_a_mistake_is_named(data, options, message):
    reference, y, X, _, _ = data
    with pytest.raises(InputError, match=message):
        monitor(
            reference,
            y,
            X,
            **{
                "batches": "at",
                "estimand": ASKED,
                "period": None if "batches" in options else "week",
            }
            | options,
        )


@pytest.mark.skipif(not CENSUS.exists(), reason="needs the census data")
def test_the_example_holds_the_real_values():
    plt.switch_backend("Agg")
    study = runpy.run_path(ROOT / "examples" / "model_monitoring.py")["main"](CENSUS, 2)
    seen = ~np.isnan(study.observed)
    assert np.abs(study.estimates - study.observed)[seen].max() < 0.015
    plt.close("all")


def test_a_backtest_in_the_samples_scope_holds_each_groups_own_value():
    X, y, _ = draw(20, 300, 4)
    past = tlgee.backtest(
        X, np.where(y, "yes", "no"), "at", Accuracy("p"), period="week", scope="sample"
    )
    assert (
        np.sum(
            (past.intervals[..., 0] <= past.observed) & (past.observed <= past.intervals[..., 1])
        )
        >= 17
    )
